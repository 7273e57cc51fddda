"""Judging an edit on this machine, as the operator will."""

from collections.abc import Mapping
from typing import Any

from rlsweep_core.control import configure
from rlsweep_core.control.events import Edited
from rlsweep_core.control.state import State
from rlsweep_core.plan import Plan
from rlsweep_core.schedulers.base import Scheduler
from rlsweep_core.spec.edits import check_edit
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.spec.program import TrainerSpec


def check_against(state: State, spec: SweepSpec, plan: Plan | None) -> None:
    """Raise `InvalidInput` unless a stored sweep may be edited into this spec."""
    if state.spec:
        check_edit(SweepSpec.model_validate(state.spec), spec, reported=state.reported)
    if plan:
        configure.check_objective(state, plan)


def keeping_source(spec: SweepSpec, earlier: Mapping[str, Any]) -> SweepSpec:
    """An edit that names neither a source nor another image goes on with the source that the `earlier` spec has."""
    was, now = earlier.get("trainer") or {}, spec.trainer or TrainerSpec()
    if now.code or not was.get("code") or now.image != was.get("image"):
        return spec
    return spec.model_copy(update={"trainer": now.model_copy(update={"code": was["code"]})})


def dropped(state: State, spec: SweepSpec, plan: Plan) -> list[str]:
    """The trials that the edit takes out."""
    events = configure.changes(state, spec, plan, Scheduler(), now=0)
    return next((event.left for event in events if isinstance(event, Edited)), [])
