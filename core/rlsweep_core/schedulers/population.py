"""The rounds that PBT and PB2 share: after each, the worst members take over from the best, with new parameters.

Each seed of each task is a population. A round ends when no member that was sent to its target is still on the way.
Members that are behind, having been added or retried later, hold nobody up: they have rounds of their own.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, Protocol

from rlsweep_core.control.events import Event, Grant, Granted
from rlsweep_core.control.state import State
from rlsweep_core.control.trial import Trial, TrialState
from rlsweep_core.errors import InvalidInput
from rlsweep_core.plan import Variant
from rlsweep_core.schedulers.base import Scheduler, busy, sign
from rlsweep_core.spec import model
from rlsweep_core.spec.domains import Domain, unit_draw
from rlsweep_core.spec.space import Point, Space

ATTEMPTS = 64
"""Proposals that `exclude` or the trainer may refuse before a member keeps its donor's parameters as they are."""

Values = dict[str, Any]
"""The random and grid parameters that a member trains with, including those with an underscore."""
Domains = dict[str, Domain]


@dataclass(frozen=True)
class Round:
    """A population whose round has just ended."""

    members: Sequence[Trial]
    target: int
    sign: int
    values: Callable[[Trial, Grant], Values]
    key: str
    """Names its random draws."""


class Explorer(Protocol):
    """Chooses the new parameters after one round."""

    def propose(self, domains: Domains, inherited: Values, key: str) -> Iterator[Values]:
        """Values for these domains, in order of preference. The last one to be asked for is taken."""


class Population(Scheduler):
    def __init__(self, settings: model.Population, space: Space, seed: int, explorer: Callable[[Round], Explorer]):
        self._settings, self._space, self._seed, self._explorer = settings, space, seed, explorer
        self._members: defaultdict[tuple[str, int], dict[str, Trial]] = defaultdict(dict)

    def opening(self, variant: Variant, seed: int) -> Grant:
        return Grant(min(self._settings.interval, variant.budget))

    def advance(self, state: State, changed: Set[str]) -> Iterator[Event]:
        due = set()
        for name in changed:
            trial = state.trials[name]
            if not trial.confirming:
                variant = state.variants[trial.variant]
                self._members[variant.task, trial.seed][name] = trial
                if not busy(trial) and _target(trial) < variant.budget:
                    due.add((variant.task, trial.seed, _target(trial)))
        # Furthest first, so that a member that catches up joins the next round, and not one that has ended.
        for task, seed, target in sorted(due, reverse=True):
            members = self._members[task, seed].values()
            if not any(busy(member) and _target(member) == target for member in members):
                ordered = sorted(members, key=lambda member: member.id)
                key = f"{self._seed} {task} {seed} {target}"
                ended = Round(ordered, target, sign(state), lambda t, grant: self._genes(state, t, grant)[1], key)
                yield from self._end_round(state, ended)

    def _end_round(self, state: State, ended: Round) -> Iterator[Event]:
        cohort = [member for member in ended.members if _target(member) == ended.target]
        paused = [member for member in cohort if member.state == TrialState.PAUSED]
        diverged = [member for member in cohort if member.state == TrialState.DIVERGED]
        if not paused:
            return
        until = min(ended.target + self._settings.interval, state.variants[paused[0].variant].budget)
        best, worst = self._select(ended, paused, len(diverged))
        grants = {member.id: _carry_on(member, until) for member in paused}
        # One whose last iteration overshot the coming round too would not train, and be scored for weights it has lost.
        receivers = [*diverged, *(member for member in worst if member.step < until)]
        explorer = self._explorer(ended)
        for member in receivers:
            key = f"{ended.key} {member.id}"
            donor = best[int(unit_draw("donor", key) * len(best))]
            grants[member.id] = self._take_over(state, member, donor, until, explorer, key)
        for name, grant in grants.items():
            yield Granted(name, grant)

    def _select(self, ended: Round, paused: list[Trial], diverged: int) -> tuple[list[Trial], list[Trial]]:
        """The donors, and the sound members to replace. Diverged ones count as the very worst."""
        scored = [member for member in paused if ended.target in member.scores]
        scored.sort(key=lambda member: -ended.sign * member.scores[ended.target])
        count = len(scored) + diverged
        # The allowance keeps 0.1 of 30 at 3.
        share = min(math.ceil(self._settings.quantile * count - 1e-9), count // 2)
        return scored[: max(1, share)] or paused, scored[len(scored) - max(0, share - diverged) :]

    def _take_over(self, state: State, member: Trial, donor: Trial, until: int, explorer: Explorer, key: str) -> Grant:
        founder, inherited = self._genes(state, donor, donor.grants[-1])
        point, _ = self._origin(state, founder)
        variant, domains = state.variants[founder.variant], self._space.domains(point)
        mutable = {name: _ordered(domains[name]) for name in self._space.mutable(point) if name in inherited}
        values, parameters = inherited, donor.parameters(state.variants[donor.variant])
        for proposal in islice(explorer.propose(mutable, inherited, key), ATTEMPTS) if mutable else ():
            raw = self._attempt(point, inherited | proposal, variant, member.seed)
            if raw:
                values, parameters = raw
                break
        notes: dict[str, Any] = {"founder": founder.id, "values": values}
        if member.state == TrialState.DIVERGED:
            notes["revived"] = True
        assert donor.resume_point
        since = max(member.step, _target(member))
        return Grant(until, parameters, since, donor=donor.id, snapshot=donor.resume_point.snapshot, notes=notes)

    def _attempt(self, point: Point, chosen: Values, founder: Variant, seed: int) -> tuple[Values, Values] | None:
        """The values and the trainer's parameters, unless they are excluded, refused, or of another task or shape."""
        sample = founder.sample or 0
        try:
            raw = self._space.values(point, chosen, sample, seed)
            variant = self._space.variant(point, raw, sample)
        except InvalidInput:
            return None
        if variant is None or variant.task != founder.task:
            return None
        # The plan tried only the ends of each range, and an `expr` can change the shape between them.
        shape = self._space.profile(*self._space.origin(founder, seed)).shape
        return (self._free(point, raw), variant.parameters) if self._space.profile(point, raw).shape == shape else None

    def _genes(self, state: State, member: Trial, grant: Grant) -> tuple[Trial, Values]:
        """The member whose constants and expressions a leg trains with, and its values."""
        if grant.notes:
            return state.trials[grant.notes["founder"]], grant.notes["values"]
        return member, self._origin(state, member)[1]

    def _origin(self, state: State, member: Trial) -> tuple[Point, Values]:
        point, raw = self._space.origin(state.variants[member.variant], member.seed)
        return point, self._free(point, raw)

    def _free(self, point: Point, raw: Values) -> Values:
        return {name: raw[name] for name in self._space.domains(point) if name in raw}


def _ordered(domain: Domain) -> Domain:
    """Numbers that are close become neighbours, however they were listed."""
    return replace(domain, choices=tuple(sorted(domain.choices))) if domain.numeric else domain


def _target(member: Trial) -> int:
    return member.grants[-1].until


def _carry_on(member: Trial, until: int) -> Grant:
    last = member.grants[-1]
    notes = last.notes and {name: last.notes[name] for name in ("founder", "values")}
    # If it is past the next target already, it has nothing to do and its score stands.
    since = member.step if member.step < until else last.since
    return replace(last, until=until, since=since, donor=None, snapshot=None, notes=notes)
