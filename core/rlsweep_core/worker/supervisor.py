"""A worker's main loop."""

import math
import os
import time
from collections import deque
from collections.abc import Sequence
from multiprocessing.connection import wait
from pathlib import Path

from rlsweep_core.control.messages import Live, Offer, Order
from rlsweep_core.errors import StoreError
from rlsweep_core.exits import Exit
from rlsweep_core.training import Runner
from rlsweep_core.worker.assignment import Save, Ticket
from rlsweep_core.worker.lanes import LaneProcess, StopFlag
from rlsweep_core.worker.lending import Lending
from rlsweep_core.worker.orders import Orders
from rlsweep_core.worker.outbox import Outbox
from rlsweep_core.worker.recorder import Recorder

IDLE_SECONDS = 60
"""An idle worker that hears nothing for this long leaves, so an absent controller holds no GPU."""
EAGER_SECONDS = 3
"""How long polling stays fast after a leg has ended."""
REGROUP_SECONDS = 0.5
"""How long queued legs wait for paused ones of their batch to come back."""
RATE_SECONDS = 60
SLOW_PACES = 20
LIVE_PACES = 50
MOVE_PACES = 400
"""How long legs must have left for a move to pay: 4 s on a directory, and 20 s in a bucket."""


class Supervisor:
    def __init__(
        self,
        orders: Orders,
        first: Order,
        runner: Runner,
        lanes: Sequence[LaneProcess],
        lending: Lending,
        outbox: Outbox,
        scratch: Path,
        stop: StopFlag,
        parent: int | None,
    ) -> None:
        self._orders, self._runner, self._lanes, self._outbox = orders, runner, lanes, outbox
        self._lending, self._scratch, self._stop, self._parent = lending, scratch, stop, parent
        self._pace = orders.store.pace
        self._known: set[int] = set()
        self._cancelled: set[int] = set()
        self._queued: dict[int, Recorder] = {}
        self._batches: dict[int, str | None] = {}
        self._running: dict[int, Recorder] = {}
        self._paused: set[int] = set()
        """Legs that have just ended short of their budget, and that no order has answered yet."""
        self._unfinished = False
        self._steps = 0
        now = time.monotonic()
        self._samples = deque([(now, 0)])
        self._active_at = self._polled_at = self._announced_at = now
        self._ended_at = self._fetch_after = -math.inf
        self._follow(first)

    def run(self) -> Exit:
        try:
            return self._serve()
        finally:
            for recorder in self._running.values():  # after a crash, the last output is what explains it
                recorder.flush_output()

    def _serve(self) -> Exit:
        while True:
            now = time.monotonic()
            if self._orders.dismissed or (self._parent and os.getppid() != self._parent):
                self._stop.set()
            if self._stop and not self._running:
                return Exit.INTERRUPTED if self._queued or self._unfinished else Exit.IDLE
            if self._running or self._queued:
                self._active_at = now
            elif now - self._active_at > IDLE_SECONDS:
                return Exit.IDLE
            eager = now - self._ended_at < EAGER_SECONDS
            interval = self._pace * (1 if eager else SLOW_PACES if self._running else 4)
            if not self._stop:
                if now - self._polled_at >= interval:
                    self._poll()
                self._dispatch(now)
            self._listen(min(interval, 0.2))
            if self._running and now - self._announced_at >= self._pace * LIVE_PACES:
                self._announce(now)

    def _poll(self) -> None:
        try:
            if order := self._orders.poll():
                self._follow(order)
            self._polled_at = time.monotonic()
        except StoreError:
            self._polled_at = time.monotonic() + 2

    def _follow(self, order: Order) -> None:
        self._active_at, self._order = time.monotonic(), order.number
        listed = {leg.id for leg in order.legs}
        for leg in order.legs:
            if leg.id not in self._known:
                self._queued[leg.id] = Recorder(leg, order.briefing, self._outbox, self._scratch)
                self._batches[leg.id] = self._runner.batch(leg.parameters)
        cancelled = {leg.id for leg in order.legs if leg.cancelled}
        self._cancel(cancelled - self._cancelled)
        self._known, self._cancelled = listed, cancelled
        self._paused &= listed

    def _cancel(self, legs: set[int]) -> None:
        for leg in legs.intersection(self._queued):
            self._dequeue(leg).record(Save(outcome="released"))
        for lane in self._lanes:
            lane.cancel(legs)

    def _dequeue(self, leg: int) -> Recorder:
        del self._batches[leg]
        return self._queued.pop(leg)

    def _dispatch(self, now: float) -> None:
        idle = [lane for lane in self._lanes if not lane.legs]
        if not idle or not self._queued or now < self._fetch_after:
            return
        if self._paused and now - self._ended_at < REGROUP_SECONDS:
            return
        batches = share(self._batches, len(idle))
        self._lending.set_busy(len(self._lanes) - len(idle) + min(len(idle), len(batches)))
        for lane, batch in zip(idle, batches, strict=False):
            tickets = [ticket for ticket in self._outbox.store.each(self._fetch, batch) if ticket]
            for leg in batch:
                if self._queued[leg].ended:
                    self._dequeue(leg).close()
                    self._ended_at = now
            self._running.update((ticket.leg.id, self._dequeue(ticket.leg.id)) for ticket in tickets)
            if tickets:
                lane.start(tickets)

    def _fetch(self, leg: int) -> Ticket | None:
        try:
            return self._queued[leg].fetch()
        except StoreError:
            self._fetch_after = time.monotonic() + 2
            return None

    def _listen(self, seconds: float) -> None:
        ready = wait([lane.connection for lane in self._lanes], seconds)
        for lane in self._lanes:
            if lane.connection in ready or not lane.alive:
                batch = lane.legs
                for leg, message in lane.receive():
                    self._hear(self._running[leg], message)
                if not lane.legs:
                    for leg in batch:
                        self._running.pop(leg).close()
                    self._outbox.hurry()
                    if not self._queued:
                        self._lending.set_busy(sum(bool(other.legs) for other in self._lanes))

    def _hear(self, recorder: Recorder, message: dict[str, float] | bytes | Save) -> None:
        if isinstance(message, bytes):
            recorder.log(message)
        elif isinstance(message, Save):
            recorder.record(message)
            if message.outcome:
                self._ended_at = time.monotonic()
                self._unfinished |= message.outcome == "released" and bool(self._stop)
                leg = recorder.leg
                if message.outcome == "finished" and leg.until < leg.budget and self._runner.batch(leg.parameters):
                    self._paused.add(leg.id)
        else:
            before = recorder.step
            recorder.add(message)
            self._steps += recorder.step - before

    def _announce(self, now: float) -> None:
        self._announced_at = now
        for recorder in self._running.values():
            recorder.tick(now)
        if self._steps != self._samples[-1][1]:
            self._samples.append((now, self._steps))
        while len(self._samples) > 2 and now - self._samples[1][0] > RATE_SECONDS:
            self._samples.popleft()
        (then, steps), (last, _) = self._samples[0], self._samples[-1]
        # Steps arrive an iteration at a time, so the time since the last one counts only once it is overdue.
        rate = (self._steps - steps) / max(last - then, (now - then) / 2)
        active = [recorder for recorder in self._running.values() if not recorder.ended]
        remaining = [left for recorder in active if (left := recorder.seconds_left(now)) is not None]
        trials = {recorder.leg.trial: recorder.progress() for recorder in active}
        self._outbox.announce(Live(time.time(), rate, min(remaining, default=None), trials, self._offer(now)))

    def _offer(self, now: float) -> Offer | None:
        """The legs that wait behind long batches, or else the largest batch in which two legs have long to go."""

        def is_long(recorder: Recorder) -> bool:
            left = recorder.seconds_left(now)
            return (now - recorder.started_at if left is None else left) > self._pace * MOVE_PACES

        def is_movable(recorder: Recorder) -> bool:
            return self._runner.is_movable(recorder.leg.parameters)

        wanted = {leg: each for leg, each in self._running.items() if not each.ended and leg not in self._cancelled}
        batches = [[wanted[leg] for leg in lane.legs if leg in wanted] for lane in self._lanes]
        if self._queued:
            # One of these may start before it is recalled.
            waiting = tuple(leg for leg, recorder in self._queued.items() if is_movable(recorder))
            stuck = all(any(map(is_long, batch)) for batch in batches)
            return Offer(self._order, waiting, False, 0) if waiting and stuck else None
        for batch in sorted(batches, key=len, reverse=True):
            if sum(map(is_long, batch)) > 1 and all(map(is_movable, batch)):
                idle = sum(not lane.legs for lane in self._lanes)
                return Offer(self._order, tuple(each.leg.id for each in batch), True, idle)
        return None


def share(batches: dict[int, str | None], lanes: int) -> list[list[int]]:
    """Group legs by batch key, then cut the largest groups until every lane has one."""
    keyed: dict[str | int, list[int]] = {}
    for leg, key in batches.items():
        keyed.setdefault(leg if key is None else key, []).append(leg)
    groups = list(keyed.values())
    parts = [1] * len(groups)
    for _ in range(min(lanes, len(batches)) - len(groups)):
        parts[max(range(len(groups)), key=lambda index: len(groups[index]) / parts[index])] += 1
    return [group[part::count] for group, count in zip(groups, parts, strict=True) for part in range(count)]
