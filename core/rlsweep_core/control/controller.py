"""One sweep's controller: observe, decide, journal, act. A shell adds only the starting and stopping of workers."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

from rlsweep_core import schedulers
from rlsweep_core.control import configure
from rlsweep_core.control.decide import decide, enact
from rlsweep_core.control.events import Sourced
from rlsweep_core.control.journal import Writer
from rlsweep_core.control.mailbox import Mailbox
from rlsweep_core.control.messages import Briefing, Live, Report
from rlsweep_core.control.observation import Observation, Placement, Sighting, Trouble
from rlsweep_core.control.state import State
from rlsweep_core.control.status import Status, read_live, summarize
from rlsweep_core.plan import Plan
from rlsweep_core.ranking import Leaderboard
from rlsweep_core.schedulers import sources
from rlsweep_core.spec.edits import check_edit
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.spec.space import expand
from rlsweep_core.store import Store, layout
from rlsweep_core.training import Checker

SLOW_PACES = 20
LIVE_PACES = 40
QUIET_SECONDS = 15
"""A full store silences the workers, so after this long without a write the controller tries one."""
BUSY_SECONDS = 2
"""How long polling stays fast around the end of a leg."""


@dataclass(frozen=True)
class Pass:
    """What the shell is to do. Each list is given again until the sightings show that it was done."""

    start: list[int]
    stop: list[int]
    """Send these SIGTERM, and go on reporting them until they have ended."""
    remove: list[int]
    """Their outcome is stored, or they are strays: end them and forget them."""
    status: Status
    wake_in: float | None
    """Seconds until the next pass is worth making. None: only when the spec or a worker changes."""


class Controller:
    """Not thread-safe. It may be killed between any two writes, and two may briefly run at once.

    Its methods raise `StoreError` while the store is away and `Deposed` once another has taken over. After either, the
    next call takes the sweep over afresh from the journal.
    """

    def __init__(
        self, store: Store, checker_for: Callable[[SweepSpec], Checker], find_sweep: Callable[[str], Store]
    ) -> None:
        """`find_sweep` opens the sweep that `startFrom` names, or raises `NotReady`."""
        self.store = store
        self._checker_for, self._find_sweep = checker_for, find_sweep
        self._session: _Session | None = None
        self._spec: SweepSpec | None = None

    @property
    def state(self) -> State:
        with self._open() as session:
            return session.journal.state

    @property
    def spec(self) -> SweepSpec | None:
        """The last valid spec. Until `configure` succeeds it is the stored one, which has no `pod` values."""
        with self._open() as session:
            return self._spec or session.spec

    def configure(self, spec: SweepSpec, now: float, plan: Plan | None = None) -> None:
        """Put a spec into effect. On `InvalidInput` or `NotReady` nothing changes, and the last valid one runs on.

        `plan` saves expanding it again, for a caller that already has.
        """
        state, before = self.state, self.spec
        if spec.redacted().to_dict() != state.spec:
            checker = self._checker_for(spec)
            if before:
                check_edit(before.redacted(), spec, reported=state.reported)
            starts, origin = state.sources, None
            if spec.start_from and starts is None:
                origin = self._find_sweep(spec.start_from.sweep)
                starts = sources.choose(spec.start_from, origin)
            if before and configure.same_plan(state, spec):
                plan = None
            else:
                plan = plan or expand(spec, checker, sources.described(starts, checker))
                configure.check_objective(state, plan)
            sourced = [Sourced(sources.copy(list(starts.values()), origin, self.store))] if starts and origin else []
            with self._open() as session:
                scheduler = schedulers.build(spec, checker, starts) if plan else session.scheduler
                session.journal.append(
                    enact(state, chain(sourced, configure.changes(state, spec, plan, scheduler, now)))
                )
                session.spec = spec
                if plan:
                    session.replan(scheduler)
        self._spec = spec

    def step(
        self, workers: Mapping[int, Sighting], placement: Placement, now: float, *, retry: str = "", hold: bool = False
    ) -> Pass:
        """Make one pass, once there is a `spec`.

        `workers` holds every Job or process of this sweep that exists, including those that were just started.
        """
        with self._open() as session:
            return session.step(workers, placement, now, retry, hold)

    @contextmanager
    def _open(self) -> Iterator["_Session"]:
        try:
            if self._session is None:
                self._session = _Session(self.store, self._checker_for)
                if self._spec and self._spec.redacted().to_dict() != self._session.journal.state.spec:
                    self._spec = None
            yield self._session
        except BaseException:
            self._session = None
            raise


class _Session:
    """All that is in memory for one epoch of the journal."""

    def __init__(self, store: Store, checker_for: Callable[[SweepSpec], Checker]) -> None:
        self.store = store
        self.journal = Writer(store)
        self.mailbox = Mailbox(store)
        stored = self.journal.state.spec
        self.spec = SweepSpec.model_validate(stored) if stored else None
        starts = self.journal.state.sources
        self.replan(
            schedulers.build(self.spec, checker_for(self.spec), starts) if self.spec else schedulers.Scheduler()
        )
        self._lives: dict[int, Live] = {}
        self._lives_at = self._busy_at = self._wrote_at = 0.0
        self._code: str | None = None
        """The digest of the source that is known to be in the store."""

    def replan(self, scheduler: schedulers.Scheduler) -> None:
        state = self.journal.state
        self.scheduler = scheduler
        self.board = Leaderboard(state)
        state.changed.update(state.trials)
        self._unscheduled = True

    def step(self, workers: Mapping[int, Sighting], placement: Placement, now: float, retry: str, hold: bool) -> Pass:
        assert self.spec
        spec, journal, state = self.spec, self.journal, self.journal.state
        trouble = self._missing_code(spec)
        mail = self.mailbox.collect()
        offers = {number: live.offer for number, live in self._lives.items() if live.offer}
        seen = Observation(now, workers, mail, retry, hold or trouble is not None, offers)
        # A sampler proposes its first trials when none has changed, as there are none.
        decided = enact(state, self.scheduler.advance(state, set())) if self._unscheduled and not state.trials else []
        self._unscheduled = False
        events, changed = decide(spec, state, seen, self.scheduler, placement)
        decided += events

        start = [number for number, worker in state.workers.items() if number not in workers and not worker.dismissed]
        stop = [number for number, worker in state.workers.items() if number in workers and worker.dismissed]
        remove = [number for number in workers if number not in state.workers]
        unpublished = self.mailbox.unpublished(state)
        garbage, state.garbage = [*state.garbage, *self.mailbox.spent(state, mail)], []
        if decided:
            journal.append(decided)
            self._wrote_at = now
        elif start or stop or remove or unpublished or garbage:
            journal.confirm()
        if state.workers and now - self._wrote_at >= QUIET_SECONDS:
            journal.claim()
            self._wrote_at = now
        briefing = Briefing(state.metric, spec.unit, spec.snapshots.every, state.spec.get("trainer"))
        self.mailbox.publish(state, briefing, unpublished)
        self.store.delete(key for key in dict.fromkeys(garbage) if key not in state.references)

        if now - self._lives_at >= LIVE_PACES * self.store.pace:
            self._lives, self._lives_at = read_live(self.store, state), now
        self.board.update(changed)
        status = summarize(state, self.board, self._lives, now, trouble)
        if journal.checkpoint_due or (status.phase.final and journal.unchecked):
            journal.checkpoint()
        if any(not item.number or _ends_a_leg(item.report) for item in mail):
            self._busy_at = now
        return Pass(start, stop, remove, status, self._wake_in(status, now))

    def _missing_code(self, spec: SweepSpec) -> Trouble | None:
        digest = spec.trainer.code if spec.trainer else None
        if digest and digest != self._code:
            if layout.code(digest) not in self.store.keys(layout.CODE):
                advice = "Send it with `rlsweep submit FILE --code DIR`."
                return Trouble("CodeMissing", f"The source that trainer.code names is not in the store. {advice}")
            self._code = digest
        return None

    def _wake_in(self, status: Status, now: float) -> float | None:
        state = self.journal.state
        if not state.workers and (status.phase.final or state.spec.get("suspend")):
            return None
        endings = [live.at + live.ending_in for live in self._lives.values() if live.ending_in is not None]
        distance = min(abs(now - moment) for moment in (self._busy_at, *endings))
        # Each pass takes CPU from training, so the pace eases with the time to the nearest event.
        return max(self.store.pace, distance / 20) if distance < BUSY_SECONDS else self.store.pace * SLOW_PACES


def _ends_a_leg(report: Report | None) -> bool:
    return report is not None and any(record.outcome for record in report.records)
