"""Gymnasium environments: making them, stepping them quickly, and restoring them exactly."""
