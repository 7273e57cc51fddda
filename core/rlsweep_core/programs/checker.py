"""What can be said of a program's parameters without running it."""

import difflib

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.programs.command import BUILT_IN, placeholders
from rlsweep_core.spec.program import TrainerSpec
from rlsweep_core.training import Parameters, Profile


class ProgramChecker:
    """Implements `training.Checker`."""

    def __init__(self, trainer: TrainerSpec) -> None:
        self._named = placeholders(trainer.command or ())
        self._flags = trainer.flags

    def check(self, parameters: Parameters) -> Profile:
        problems = [
            Problem((name,), _clash(name) if name in BUILT_IN else _missing(name, parameters))
            for name in self._named
            if (name in BUILT_IN) == (name in parameters)
        ]
        problems += [
            Problem((name,), "a command line cannot hold a NUL character")
            for name in (parameters if self._flags else self._named)
            if _has_nul(parameters.get(name))
        ]
        if problems:
            raise InvalidInput(problems)
        task: Parameters = {name: parameters[name] for name in ("env", "env_kwargs") if name in parameters}
        return Profile(parameters, task, objective=("return", "maximize"))


def _has_nul(value: object) -> bool:
    if isinstance(value, list | dict):
        return any(map(_has_nul, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and "\0" in value


def _clash(name: str) -> str:
    return f"{{{{{name}}}}} in trainer.command is filled in by rlsweep, so this parameter needs another name"


def _missing(name: str, parameters: Parameters) -> str:
    close = difflib.get_close_matches(name, [*parameters, *BUILT_IN], 1)
    advice = (
        f"Did you mean {{{{{close[0]}}}}}?"
        if close
        else "Add it to parameters; null counts as absent unless it is written {grid: [null]}. "
        "If only some trials have it, pass it with trainer.flags instead."
    )
    return f"trainer.command uses {{{{{name}}}}}, but a trial has no such parameter. {advice}"
