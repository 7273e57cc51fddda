"""A Sweep: its model, its files, and the trials that it expands into."""
