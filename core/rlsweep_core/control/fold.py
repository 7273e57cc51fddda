"""How each event changes the state. It decides nothing, so readers and a restarted controller agree with the writer."""

from dataclasses import replace
from functools import singledispatch

from rlsweep_core.control import events
from rlsweep_core.control.state import State, Worker
from rlsweep_core.control.trial import Trial, TrialState
from rlsweep_core.plan import trial_id
from rlsweep_core.store import layout

MAX_HOSTS = 32
DEFAULT_KEEP = 1


@singledispatch
def apply(event: object, state: State) -> None:
    raise TypeError(event)


@apply.register
def _configured(event: events.Configured, state: State) -> None:
    if any(event.spec.get(name) != state.spec.get(name) for name in ("resources", "trialsPerJob")):
        state.pack_limit = None
    state.spec, state.metric, state.goal = event.spec, event.metric, event.goal
    state.started_at = state.started_at or event.at
    state.blocked = None


@apply.register
def _sourced(event: events.Sourced, state: State) -> None:
    state.sources = {source.trial: source for source in event.sources}
    state.hold([blob for source in event.sources for blob in source.snapshot.values()], 1)


@apply.register
def _added(event: events.Added, state: State) -> None:
    regrouped = any(variant.id in state.variants for variant in event.variants)
    state.variants.update((variant.id, variant) for variant in event.variants)
    if regrouped:
        state.tasks.clear()
    state.tasks.update(variant.task for variant in (state.variants.values() if regrouped else event.variants))
    for new in event.trials:
        trial = Trial(trial_id(new.variant, new.seed), new.variant, new.seed, list(new.grants), new.confirming)
        state.trials[trial.id] = trial
        state.admit(trial)


@apply.register
def _edited(event: events.Edited, state: State) -> None:
    for names, left in ((event.left, True), (event.returned, False)):
        for name in names:
            with state.editing(name) as trial:
                trial.left = left


@apply.register
def _granted(event: events.Granted, state: State) -> None:
    with state.editing(event.trial) as trial:
        if trial.state == TrialState.DIVERGED:
            head, target = trial.records[-1], trial.grants[-1].until
            step = max(head.step, target)
            trial.records[-1] = replace(head, outcome="finished", snapshot={}, step=step, reached=target, score=None)
            trial.message = ""
        if trial.halted is not None:
            trial.halted, trial.message = None, ""
        trial.grants.append(event.grant)
        # Damage sets a trial back by one resume point, which can lie in the leg before this one but no earlier.
        if len(trial.grants) > 2 and trial.grants[-3].until <= trial.reached:
            trial.grants[-3] = replace(trial.grants[-3], snapshot=None)


@apply.register
def _halted(event: events.Halted, state: State) -> None:
    with state.editing(event.trial) as trial:
        trial.halted, trial.message = event.step, event.message


@apply.register
def _noted(event: events.Noted, state: State) -> None:
    state.notes[event.key] = event.value


@apply.register
def _ordered(event: events.Ordered, state: State) -> None:
    worker = state.workers.setdefault(event.worker, Worker(event.worker))
    state.last_worker = max(state.last_worker, event.worker)
    worker.order += 1
    worker.ordered_at = event.at
    for name, leg in worker.legs.items():
        if name in event.recalled or not state.trials[name].wanted:
            worker.legs[name] = replace(leg, cancelled=True)
    for name in event.trials:
        with state.editing(name) as trial:
            trial.roll_back()
            trial.worker = worker.number
            state.last_leg += 1
            worker.legs[name] = trial.next_leg(state.last_leg, state.variants[trial.variant])
            _introduce(trial, worker)
    worker.parked = [name for name in worker.parked if _may_return(state.trials[name], worker)]
    worker.promised = [name for name in worker.promised if state.is_leaving(name)]
    for name, number in event.recalled.items():
        state.workers[number].promised.append(name)
        state.recalled_at = event.at


def _introduce(trial: Trial, worker: Worker) -> None:
    if worker.writer and trial.writers[-1:] != [worker.writer]:
        trial.writers.append(worker.writer)


def _may_return(trial: Trial, worker: Worker) -> bool:
    idle = trial.worker is None and trial.state in (TrialState.PAUSED, TrialState.PENDING, TrialState.DIVERGED)
    return idle and trial.writers[-1] == worker.writer


@apply.register
def _sighted(event: events.Sighted, state: State) -> None:
    state.workers[event.worker].sighted = True


@apply.register
def _joined(event: events.Joined, state: State) -> None:
    worker = state.workers[event.worker]
    worker.writer, worker.joined_at, worker.gpus, worker.sighted = event.writer, event.at, event.gpus, True
    if event.host and len(state.hosts) < MAX_HOSTS:
        state.hosts.append(event.host)
    for name in worker.legs:
        with state.editing(name) as trial:
            _introduce(trial, worker)


@apply.register
def _accepted(event: events.Accepted, state: State) -> None:
    record = event.record
    with state.editing(record.trial) as trial:
        assert trial.worker is not None
        worker = state.workers[trial.worker]
        leg = worker.legs[trial.id]
        if record.outcome == "damaged":
            del trial.records[-1:]
            trial.roll_back()
        elif record.outcome != "released" or record.snapshot:
            reached = leg.until if record.outcome == "finished" else leg.after
            trial.scores.update(record.scores)
            trial.records.append(replace(record, scores={}, reached=reached))
            _retain(trial, state, complete=reached >= leg.budget)
        if record.outcome in ("finished", "diverged", "damaged") and trial.halted is None:
            trial.message = record.message
        if record.outcome:
            del worker.legs[trial.id]
            trial.worker = None
        if record.outcome in ("finished", "diverged"):
            worker.finished += 1
            if leg.until < leg.budget:
                worker.parked.append(trial.id)
    if record.resumable or record.outcome == "diverged":
        state.reported = True
        # Saving again where it started is no progress, or a program that then crashes would be free to for ever.
        worker.progressed |= record.outcome is not None or record.step > leg.start
    if record.resumable and record.snapshot:
        state.last_snapshot_at = event.at
    if worker.number > state.blocked_after:
        state.blocked = None


def _retain(trial: Trial, state: State, *, complete: bool) -> None:
    keep = (state.spec.get("snapshots") or {}).get("keep", DEFAULT_KEEP)
    trial.retain(None if keep == "all" else keep, state.goal, complete=complete)
    if complete:
        trial.grants = [replace(grant, snapshot=None) if grant.snapshot else grant for grant in trial.grants]


@apply.register
def _read(event: events.Read, state: State) -> None:
    state.workers[event.worker].report = event.report


@apply.register
def _pulled(event: events.Pulled, state: State) -> None:
    state.images.append(event.image)


@apply.register
def _dismissed(event: events.Dismissed, state: State) -> None:
    state.workers[event.worker].dismissed = True


@apply.register
def _ended(event: events.Ended, state: State) -> None:
    worker = state.workers[event.worker]
    # In reverse, because each goes to the front of the queue.
    for name in reversed(worker.legs):
        with state.editing(name) as trial:
            trial.worker = None
            trial.pack_limit = event.pack_limit or trial.pack_limit
        if name in state.waiting:
            state.waiting.move_to_end(name, last=False)
    del state.workers[event.worker]
    if worker.writer and worker.joined_at is not None:
        state.gpu_seconds += worker.gpus * max(0, event.at - worker.joined_at)
        state.garbage.append(layout.live(worker.writer))
        if worker.legs:
            state.cut_short.append(worker.writer)
    if event.out_of_memory:
        state.pack_limit = event.pack_limit
    state.disruptions += event.disrupted
    if event.blocked:
        state.blocked, state.blocked_after = event.blocked, state.last_worker
    state.ended_at = event.at


@apply.register
def _charged(event: events.Charged, state: State) -> None:
    with state.editing(event.trial) as trial:
        trial.failures += 1
        trial.failed, trial.message = event.final, event.message
    state.retries += not event.final


@apply.register
def _retried(event: events.Retried, state: State) -> None:
    state.retry_token, state.blocked = event.token, None
    for name in [trial.id for trial in reversed(state.trials.values()) if trial.state == TrialState.FAILED]:
        with state.editing(name) as trial:
            trial.failed, trial.forgiven, trial.pack_limit = False, trial.failures, None
