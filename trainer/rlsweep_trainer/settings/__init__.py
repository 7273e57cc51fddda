"""The built-in trainer's settings. The operator imports this package, so it needs no torch, gymnasium or numpy."""

from rlsweep_trainer.settings.checking import ALGORITHMS, checker, resolve

__all__ = ["ALGORITHMS", "checker", "resolve"]
