"""Policy gradients over rows of tasks, and through the steps that adapt to them."""
