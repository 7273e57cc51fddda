"""The decision function. It reads no clock, draws no random number and does no I/O."""

from collections.abc import Iterable, Iterator

from rlsweep_core.control import events, fold, packing
from rlsweep_core.control.events import Event
from rlsweep_core.control.messages import Record, shorten
from rlsweep_core.control.observation import Mail, Observation, Placement, Sighting
from rlsweep_core.control.state import State, Worker
from rlsweep_core.control.trial import Trial
from rlsweep_core.schedulers.base import Scheduler
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.store import layout


def decide(
    spec: SweepSpec, state: State, seen: Observation, scheduler: Scheduler, placement: Placement
) -> tuple[list[Event], set[str]]:
    """Bring `state` up to date with what was seen. Returns the events that did so, and the trials that they changed."""
    decided = enact(state, _absorb(spec, state, seen, placement.gpus))
    changed: set[str] = set()
    while state.changed:
        fresh, state.changed = state.changed, set()
        changed |= fresh
        decided += enact(state, scheduler.advance(state, fresh))
    decided += enact(state, packing.place(state, placement, seen.offers, seen.now, hold=seen.hold or spec.suspend))
    return decided, changed | state.changed


def enact(state: State, proposals: Iterable[Event]) -> list[Event]:
    """Apply each event before the next is asked for, so that later ones build on earlier ones."""
    decided = []
    for event in proposals:
        fold.apply(event, state)
        decided.append(event)
    return decided


def _absorb(spec: SweepSpec, state: State, seen: Observation, gpus: int) -> Iterator[Event]:
    for mail in seen.mail:
        if worker := state.workers.get(mail.worker):
            yield from _read(spec, state, worker, mail, seen.now, gpus)
    for worker in list(state.workers.values()):
        sighting = seen.workers.get(worker.number)
        # At any time, because a short-lived pod's status can come after its last report.
        if sighting and sighting.image and sighting.image not in state.images and len(state.images) < fold.MAX_HOSTS:
            yield events.Pulled(sighting.image)
        if sighting is None:
            if worker.sighted or worker.dismissed:
                yield from _end(spec, state, worker, Sighting("disrupted"), seen.now)
        elif sighting.ended:
            yield from _end(spec, state, worker, sighting, seen.now)
        elif not worker.sighted:
            yield events.Sighted(worker.number)
    if seen.retry and seen.retry != state.retry_token:
        yield events.Retried(seen.retry)


def _read(spec: SweepSpec, state: State, worker: Worker, mail: Mail, now: float, gpus: int) -> Iterator[Event]:
    if worker.writer is None:
        if mail.number:  # a listing can show a report and miss the one before it
            return
        host = mail.report.host if mail.report else {}
        yield events.Joined(worker.number, mail.writer, {} if host in state.hosts else host, gpus, now)
        return
    # A second pod of one Job starts from an order that the first has moved beyond. A new worker sorts that out.
    sound = mail.writer == worker.writer
    if sound and mail.number == worker.report + 1:
        sound = mail.report is not None
        for record in mail.report.records if mail.report else ():
            if not _follows(state, worker, record):
                sound = False
            elif not _given_up(worker, record):
                yield from _accept(spec, state, record, now)
        yield events.Read(worker.number, mail.number)
    if not sound and not worker.dismissed:
        yield events.Dismissed(worker.number)


def _follows(state: State, worker: Worker, record: Record) -> bool:
    """Whether a record is the next of a leg that its writer holds, and names only data that is its to name."""
    leg = worker.legs.get(record.trial)
    if leg is None or leg.id != record.leg or not record.id.startswith(f"{worker.writer}/"):
        return False
    trial = state.trials[record.trial]
    if record.parent != (trial.head.id if trial.head else None):
        return False
    if record.outcome == "finished" and record.snapshot is None:
        return False
    inherited = {blob for kept in trial.records for blob in kept.blobs()}
    return all(blob in inherited or layout.owns(str(worker.writer), blob.key) for blob in record.blobs())


def _given_up(worker: Worker, record: Record) -> bool:
    """A leg released unasked stays with its worker, which was signalled: how that ends tells whose fault it was."""
    return record.outcome == "released" and not (worker.dismissed or worker.legs[record.trial].cancelled)


def _accept(spec: SweepSpec, state: State, record: Record, now: float) -> Iterator[Event]:
    yield events.Accepted(record, now)
    trial = state.trials[record.trial]
    if record.outcome == "failed":
        yield from _charge(spec, trial, record.message)
    elif record.outcome == "damaged" and trial.lost_its_donor:
        yield events.Charged(trial.id, shorten(f"No sound snapshot is left to go on from: {record.message}"), True)


def _charge(spec: SweepSpec, trial: Trial, message: str) -> Iterator[Event]:
    if trial.wanted:
        yield events.Charged(trial.id, shorten(message), final=trial.failures - trial.forgiven >= spec.retries)


def _end(spec: SweepSpec, state: State, worker: Worker, sighting: Sighting, now: float) -> Iterator[Event]:
    """A disruption, or a death after new progress, is free. Any other halves the pack, or charges a lone leg."""
    cause, legs = sighting.ended, list(worker.legs)
    if worker.dismissed or cause == "disrupted" or (cause == "exited" and worker.writer):
        at_work = bool(legs and worker.writer) and not worker.dismissed
        yield events.Ended(worker.number, now, disrupted=cause == "disrupted" and at_work)
        return
    message = sighting.message
    if cause == "memory":
        message = f"Ran out of memory. Raise resources.limits.memory. {message}".strip()
    if cause == "blocked" or worker.writer is None:
        yield events.Ended(worker.number, now, blocked=shorten(message or "The worker ended before it had started."))
    elif len(legs) > 1 and (cause == "memory" or not _advanced(state, worker)):
        yield events.Ended(worker.number, now, pack_limit=len(legs) // 2, out_of_memory=cause == "memory")
    else:
        yield events.Ended(worker.number, now)
        if legs and not worker.progressed:
            yield from _charge(spec, state.trials[legs[0]], message or "The worker crashed.")


def _advanced(state: State, worker: Worker) -> bool:
    """Whether a leg that it still holds has saved. Legs that ended before do not show that this pack can run."""
    points = ((leg, state.trials[name].resume_point) for name, leg in worker.legs.items())
    return any(point and point.step > leg.start for leg, point in points)
