"""The built-in trainer: many trials trained as one batched model."""
