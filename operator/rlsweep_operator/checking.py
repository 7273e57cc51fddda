"""Which trainer judges a spec."""

from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.training import Checker


def checker_for(spec: SweepSpec) -> Checker:
    if spec.program:
        from rlsweep_core.programs.checker import ProgramChecker

        return ProgramChecker(spec.program)
    from rlsweep_trainer.settings import checker

    return checker
