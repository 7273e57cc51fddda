"""Reinforcement-learning sweeps on Kubernetes, and on a laptop."""
