"""Which edits a Sweep accepts once it has started: those that leave its results comparable."""

from collections.abc import Iterator
from typing import Any

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.spec.program import TrainerSpec

FIXED = ("steps", "unit", "scheduler", "sampler", "startFrom")
SPACE = ("parameters", "cases", "exclude", "seeds")
UNDO = "undo the edit, or start a new Sweep"


def check_edit(old: SweepSpec, new: SweepSpec, *, reported: bool) -> None:
    """`reported`: whether any trial has results."""
    if problems := [Problem(("spec", *path), f"{why}; {UNDO}") for path, why in _refusals(old, new, reported)]:
        raise InvalidInput(problems)


def what_runs(spec: SweepSpec) -> dict[str, Any]:
    """`trainer`, without the fields that have no bearing on results."""
    return (spec.trainer or TrainerSpec()).model_dump(exclude={"time_limit_seconds", "concurrency"})


def _refusals(old: SweepSpec, new: SweepSpec, reported: bool) -> Iterator[tuple[tuple[str | int, ...], str]]:
    before, after = old.model_dump(by_alias=True), new.model_dump(by_alias=True)
    # By repr, since Python holds that True == 1.
    changed = {name for name in before if repr(before[name]) != repr(after[name])}
    adaptive = bool(old.scheduler or old.sampler.tpe)
    incomparable = "cannot be changed, as results would no longer be comparable"
    yield from (((name,), incomparable) for name in FIXED if name in changed)
    # An edit that makes a program's text parameter vary needs groupBy, so that may be added.
    regrouped = before["objective"] == after["objective"] | {"groupBy": None} and not (adaptive or old.confirm)
    if "objective" in changed and not regrouped:
        yield ("objective",), incomparable
    if "confirm" in changed and old.confirm:
        yield ("confirm",), "can be added, but not changed"
    budgets = {case.name: case.steps or old.steps for case in old.cases}
    for index, case in enumerate(new.cases):
        if case.name in budgets and budgets[case.name] != (case.steps or old.steps):
            yield ("cases", index, "steps"), incomparable
    if adaptive:
        only_samples = "under a scheduler or TPE, the only edit to the trials is to raise samples"
        yield from (((name,), only_samples) for name in SPACE if name in changed)
        if new.samples < old.samples:
            yield ("samples",), only_samples
    was, now = what_runs(old), what_runs(new)
    if reported and was != now:
        what = "the source has changed" if was["code"] != now["code"] else "it cannot be changed"
        keep = " (without --code it keeps the one it has)" if was["code"] and was["code"] != now["code"] else ""
        yield ("trainer",), f"{what} after trials have reported{keep}, so results would no longer be comparable"
    elif old.scheduler and any(bool(was[name]) != bool(now[name]) for name in ("command", "resumable")):
        yield ("trainer", "resumable"), "cannot be changed under a scheduler"
