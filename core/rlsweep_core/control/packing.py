"""Which worker holds which legs. Placement changes how long a sweep takes, and never its results."""

import math
from collections.abc import Iterator, Mapping
from itertools import islice

from rlsweep_core.control import balancing, breaker
from rlsweep_core.control.events import Dismissed, Event, Ordered
from rlsweep_core.control.messages import Offer
from rlsweep_core.control.observation import Placement
from rlsweep_core.control.state import State, Worker
from rlsweep_core.control.trial import TrialState

OPEN_SECONDS = 600
"""How long a worker takes new trials: short ones share its start, and long ones go back through the cluster's queue."""
RENEW_SECONDS = 20
"""How often an idle worker is told to stay. Without that it leaves."""
YIELD_SECONDS = 60
"""How long an idle worker stays while another cannot start, which may be waiting for this very GPU."""
BLOCKED_SECONDS = 10
"""The wait between tries while workers cannot run anything."""
LOOKAHEAD = 256
"""How far down the queue to look for trials that batch together."""
MAX_BACKLOG = 64


def place(
    state: State, placement: Placement, offers: Mapping[int, Offer], now: float, *, hold: bool
) -> Iterator[Event]:
    serving = sorted((w for w in state.workers.values() if not w.dismissed), key=lambda w: (not w.writer, w.number))
    allowed = 0 if hold else placement.workers
    for worker in serving[allowed:]:
        # The built-in trainer saves when told to stop. A program may not, so it is left to finish.
        if hold or placement.batched or not (worker.writer and worker.legs):
            yield Dismissed(worker.number)
        elif _has_unwanted(state, worker):
            yield Ordered(worker.number, [], now)
    if hold:
        return
    serving = serving[:allowed]
    packs = {worker.number: _Pack(state, placement, worker, now) for worker in serving}
    fresh = _fill(state, placement, list(packs.values()), now)
    for worker in serving:
        if packs[worker.number].added or _has_unwanted(state, worker):
            yield Ordered(worker.number, packs[worker.number].added, now)
    for pack in fresh:
        yield Ordered(state.last_worker + 1, pack.added, now)
    starved = any(not worker.writer and now - worker.ordered_at > YIELD_SECONDS for worker in serving)
    yield from balancing.recalls(state, placement, offers, now)
    standby = balancing.keeps_idle_workers(state, placement, now)
    for worker in serving:
        yield from _idle(state, worker, now, needed_elsewhere=starved or bool(state.waiting), standby=standby)


def _has_unwanted(state: State, worker: Worker) -> bool:
    return any(not leg.cancelled and not state.trials[name].wanted for name, leg in worker.legs.items())


def _idle(state: State, worker: Worker, now: float, *, needed_elsewhere: bool, standby: bool) -> Iterator[Event]:
    if any(worker.writer or not leg.cancelled for leg in worker.legs.values()):
        return
    between_rounds = state.population and any(
        state.trials[name].state in (TrialState.PAUSED, TrialState.DIVERGED) for name in worker.parked
    )
    round_goes_on = state.counts[TrialState.RUNNING] + state.counts[TrialState.PENDING] > 0
    stays = not needed_elsewhere and (standby or (between_rounds and round_goes_on))
    if not (stays or state.expects_legs(worker)):
        yield Dismissed(worker.number)
    elif now - worker.ordered_at > RENEW_SECONDS:
        yield Ordered(worker.number, [], now)


class _Pack:
    """The legs of one worker, as they are being chosen."""

    def __init__(self, state: State, placement: Placement, worker: Worker | None = None, now: float = 0) -> None:
        self.state, self.worker = state, worker
        self.added: list[str] = []
        self.size = 0
        self.memory = math.inf if placement.memory is None else placement.memory
        self.limit = min(placement.pack, state.pack_limit or placement.pack)
        age = now - worker.joined_at if worker and worker.joined_at is not None else 0
        if worker and not placement.batched and state.pack_limit is None:
            # About a second of work in hand, so that very short programs never wait for an order.
            self.limit += min(MAX_BACKLOG, int(worker.finished / max(1, age)))
        for name in worker.legs if worker else ():
            self._count(name)
        # Topping a running batch up would leave it in fragments for good.
        self.open = age < OPEN_SECONDS and self.size <= (self.limit // 2 if placement.batched else self.limit - 1)

    def take(self, name: str) -> bool:
        trial = self.state.trials[name]
        if self.size >= min(self.limit, trial.pack_limit or self.limit):
            return False
        if self.size and self.state.variants[trial.variant].memory > max(0, self.memory):
            return False
        self._count(name)
        self.added.append(name)
        return True

    def _count(self, name: str) -> None:
        trial = self.state.trials[name]
        self.size += 1
        self.limit = min(self.limit, trial.pack_limit or self.limit)
        self.memory -= self.state.variants[trial.variant].memory


def _fill(state: State, placement: Placement, packs: list[_Pack], now: float) -> list[_Pack]:
    """Add waiting legs to the packs of running workers, and return those of the workers to start."""
    taken: set[str] = set()
    for pack in packs:
        assert pack.worker
        own = [*pack.worker.promised, *pack.worker.parked]
        taken.update(name for name in own if name in state.waiting and name not in taken and pack.take(name))
    slots = placement.workers - len(state.workers)
    if state.blocked:
        slots = min(slots, not state.tries and now - (state.ended_at or 0) >= BLOCKED_SECONDS)
    receivers = [pack for pack in packs if pack.open]
    fresh = [_Pack(state, placement) for _ in range(min(slots, len(state.waiting) - len(taken)))]
    receivers += fresh
    if not receivers:
        return []
    room = sum(pack.limit for pack in receivers)
    candidates = (name for name in breaker.startable(state) if name not in taken)
    queue = _grouped(state, list(islice(candidates, room + (LOOKAHEAD if placement.batched else 0))))
    for place, pack in enumerate(receivers):
        share = math.ceil(len(queue) / (len(receivers) - place)) if placement.spread else len(queue)
        count = 0
        while count < share and pack.take(queue[count]):
            count += 1
        del queue[:count]
    return [pack for pack in fresh if pack.added]


def _grouped(state: State, names: list[str]) -> list[str]:
    """The same order, but with trials that can share a pack and a batch side by side."""
    groups: dict[tuple[int | None, str | None], list[str]] = {}
    for name in names:
        trial = state.trials[name]
        groups.setdefault((trial.pack_limit, state.variants[trial.variant].batch), []).append(name)
    return [name for group in groups.values() for name in group]
