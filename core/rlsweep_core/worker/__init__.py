"""A worker: it follows orders, runs legs in forked lanes, and proposes records. It needs nothing but the store."""

from rlsweep_core.worker.startup import main

__all__ = ["main"]
