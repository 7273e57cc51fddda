"""PB2's exploration: a Gaussian process learns which parameters improve a member now, and the bandit tries those.

After Parker-Holder, Nguyen and Roberts, "Provably efficient online hyperparameter optimization with population-based
bandits" (2020).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rlsweep_core.control.trial import Trial, TrialState
from rlsweep_core.schedulers.bandit import MAX_ROWS, Bandit, Rows
from rlsweep_core.schedulers.population import Domains, Round, Values
from rlsweep_core.spec.domains import Domain, unit_draw

CLIP = 2.0
"""Gains count up to this many standard deviations. Divergence counts as the worst."""


@dataclass(frozen=True)
class Outcome:
    """What one member made of one round. Scores are turned so that more is better."""

    round: int
    values: Values
    before: float | None
    """The score of the weights that it began with: after a copy, the donor's. None in the first round."""
    after: float | None
    """None: it diverged."""
    steps: int


class Bandits:
    def __init__(self, ended: Round) -> None:
        self._ended = ended
        self._bandits: dict[str, Bandit] = {}

    def propose(self, domains: Domains, inherited: Values, key: str) -> Iterator[Values]:
        # Members of different cases may have different ranges.
        if (space := repr(domains)) not in self._bandits:
            self._bandits[space] = Bandit(tabulate(self._outcomes, domains))
        generator = np.random.default_rng(int(unit_draw("candidates", key) * 2**53))
        for position in self._bandits[space].choose(np.array(_position(inherited, domains)), generator):
            yield {name: domains[name].from_unit(float(x)) for name, x in zip(domains, position, strict=True)}

    @cached_property
    def _outcomes(self) -> list[Outcome]:
        return outcomes(self._ended)


def outcomes(ended: Round) -> list[Outcome]:
    """The latest rounds, the newest first."""
    members = {member.id: member for member in ended.members}
    last = max(index for m in ended.members for index, grant in enumerate(m.grants) if grant.until == ended.target)
    found: list[Outcome] = []
    for index in range(last, -1, -1):
        found += filter(None, (_outcome(ended, members, member, index) for member in ended.members))
        if len(found) >= MAX_ROWS:
            break
    return found[:MAX_ROWS]


def _outcome(ended: Round, members: dict[str, Trial], member: Trial, index: int) -> Outcome | None:
    if index >= len(member.grants):
        return None
    grant, later = member.grants[index], member.grants[index + 1 :]
    diverged = "revived" in (later[0].notes or {}) if later else member.state == TrialState.DIVERGED
    before = None
    if index:
        previous = member.grants[index - 1]
        before = members[grant.donor or member.id].scores.get(previous.until)
        idle = grant.since == previous.since
        if idle or (before is None and not diverged):
            return None
    if not diverged and grant.until not in member.scores:
        return None
    end = next((other.since for other in later if other.since > grant.since), member.step)
    return Outcome(
        round=index,
        values=ended.values(member, grant),
        before=None if before is None else ended.sign * before,
        after=None if diverged else ended.sign * member.scores[grant.until],
        steps=max(1, end - grant.since),
    )


def tabulate(found: list[Outcome], domains: Domains) -> Rows:
    gains, leads = np.zeros(len(found)), np.zeros(len(found))
    largest = max((abs(score or 0) for row in found for score in (row.before, row.after)), default=0) or 1
    before = np.array([row.before or 0 for row in found]) / largest
    after = np.array([row.after or 0 for row in found]) / largest
    steps, rounds = np.array([row.steps for row in found]), np.array([row.round for row in found])
    sound = np.array([row.after is not None for row in found], dtype=bool)
    # All members begin alike, at a score that nobody measured, so the first round shows only their differences.
    if (first := sound & (rounds == 0)).any():
        gains[first] = _centered(after[first])
    if (later := sound & (rounds > 0)).any():
        gains[later] = _centered((after - before)[later] * steps[later].mean() / steps[later])
    for number in set(rounds[later]):
        peers = later & (rounds == number)
        leads[peers] = _centered(before[peers])
    gains = np.where(sound, _standardized(gains), -CLIP)
    positions = np.array([_position(row.values, domains) for row in found]).reshape(len(found), len(domains))
    return Rows(positions, rounds.max(initial=0) - rounds, _standardized(leads), gains)


def _centered(values: np.ndarray) -> np.ndarray:
    centered: np.ndarray = values - values.mean()
    return centered


def _standardized(deviations: np.ndarray) -> np.ndarray:
    spread = np.sqrt(np.mean(deviations**2)) if deviations.size else 0
    # Anything smaller is the rounding of equal scores.
    return np.clip(deviations / spread, -CLIP, CLIP) if spread > 1e-12 else np.zeros_like(deviations)


def _position(values: Values, domains: Domains) -> list[float]:
    return [_unit(domain, values.get(name)) for name, domain in domains.items()]


def _unit(domain: Domain, value: object) -> float:
    return domain.to_unit(domain.nearest(value)) if isinstance(value, int | float) else 0.5
