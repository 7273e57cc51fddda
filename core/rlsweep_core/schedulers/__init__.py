"""Schedulers and samplers: pure functions that choose which legs run."""

from rlsweep_core.schedulers.base import Scheduler
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.training import Checker

__all__ = ["Scheduler", "build"]


def build(spec: SweepSpec, checker: Checker) -> Scheduler:
    return Scheduler()
