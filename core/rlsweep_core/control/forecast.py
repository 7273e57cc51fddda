"""How many steps a sweep will take, including those that no trial has been granted yet."""

from itertools import pairwise
from typing import TYPE_CHECKING

from rlsweep_core.control.state import State

if TYPE_CHECKING:
    from rlsweep_core.spec.model import Asha, SweepSpec


def expected_steps(state: State) -> int:
    """An estimate, and never less than what is granted. It takes all tasks to have the Sweep's budget and seeds."""
    if not state.trials or not any(state.spec.get(name) for name in ("scheduler", "sampler", "confirm")):
        return state.steps_planned
    # Confirmation comes last.
    if next(reversed(state.trials.values())).confirming:
        return state.steps_planned
    # Whoever reads a plain sweep's status should not wait for these.
    from rlsweep_core.schedulers.tpe import PROPOSED
    from rlsweep_core.spec.model import SweepSpec

    spec = SweepSpec.model_validate(state.spec)
    growth: float = spec.samples / state.notes.get(PROPOSED, spec.samples)
    tasks, steps = len(state.tasks), state.steps_planned * growth
    variants = round(len(state.variants) * growth / tasks)
    if spec.scheduler and spec.scheduler.asha:
        steps = max(state.steps_planned, tasks * _halving(spec, spec.scheduler.asha, variants))
    if spec.confirm:
        leaders = 1 if spec.population else min(variants, spec.confirm.top)
        steps += tasks * leaders * spec.confirm.seed_count * spec.steps
    return round(steps)


def _halving(spec: "SweepSpec", settings: "Asha", variants: int) -> int:
    """The steps of one task's ladder."""
    from rlsweep_core.schedulers.asha import rungs

    stretches = pairwise([0, *rungs(settings, spec.steps), spec.steps])
    steps = (
        max(1, variants // settings.reduction**rung) * (end - start) for rung, (start, end) in enumerate(stretches)
    )
    return sum(steps) * len(spec.seeds)
