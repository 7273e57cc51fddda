"""What a new or edited spec changes."""

from collections.abc import Iterator

from rlsweep_core.control.events import Added, Configured, Edited, Ended, Event
from rlsweep_core.control.state import State
from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.plan import Plan
from rlsweep_core.schedulers.base import Scheduler, enrol
from rlsweep_core.spec.edits import what_runs
from rlsweep_core.spec.model import SweepSpec

PLACEMENT = {"parallelism", "trialsPerJob", "resources", "device", "pod", "queue", "retries", "suspend", "snapshots"}


def same_plan(state: State, spec: SweepSpec) -> bool:
    """Whether the spec differs from the stored one only in ways that leave the trials as they are."""
    written = spec.to_dict()
    return all(written.get(name) == state.spec.get(name) for name in {*written, *state.spec} - PLACEMENT)


def check_objective(state: State, plan: Plan) -> None:
    """An edit of the parameters can change the default objective, which the spec alone does not show."""
    if state.reported and (plan.metric, plan.goal) != (state.metric, state.goal):
        message = f"this edit would change the objective from {state.metric!r} to {plan.metric!r}; start a new Sweep"
        raise InvalidInput([Problem(("spec", "objective"), message)])


def changes(state: State, spec: SweepSpec, plan: Plan | None, scheduler: Scheduler, now: float) -> Iterator[Event]:
    """`plan` is None where it is the same as before."""
    metric, goal = (plan.metric, plan.goal) if plan else (state.metric, state.goal)
    if state.spec and what_runs(spec) != what_runs(SweepSpec.model_validate(state.spec)):
        # A worker builds its trainer once, so nothing more of what these report may be accepted.
        yield from [Ended(number, now) for number in state.workers]
    yield Configured(spec.redacted().to_dict(), metric, goal, now)
    if plan is None or spec.sampler.tpe is not None:
        return
    planned = {trial.id: trial for trial in sorted(plan.trials, key=lambda trial: scheduler.priority(trial.variant))}
    variants = {trial.variant.id: trial.variant for trial in planned.values()}
    left, returned = [], []
    for trial in state.trials.values():
        stays = trial.variant in variants if trial.confirming else trial.id in planned
        if stays and trial.left:
            returned.append(trial.id)
        elif not stays and not trial.left:
            left.append(trial.id)
    if left or returned:
        yield Edited(left, returned)
    new = [trial for name, trial in planned.items() if name not in state.trials]
    yield Added(
        [variant for variant in variants.values() if state.variants.get(variant.id) != variant],
        [enrol(state, trial.variant, trial.seed, scheduler.opening(trial.variant, trial.seed)) for trial in new],
    )
