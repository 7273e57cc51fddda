"""`startFrom`: choosing another sweep's trials, and copying their snapshots so that this sweep outlives it."""

import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from rlsweep_core.control.events import Source
from rlsweep_core.control.messages import Record
from rlsweep_core.control.trial import Trial
from rlsweep_core.errors import Damaged, InvalidInput, NotFound, NotReady, Problem
from rlsweep_core.ranking import TROUBLED
from rlsweep_core.reading import StoredSweep
from rlsweep_core.spec import space
from rlsweep_core.spec.model import StartFrom
from rlsweep_core.store import Store, blobs, layout
from rlsweep_core.store.blobs import Blob
from rlsweep_core.training import Checker

Sources = Mapping[str, Source] | None
"""By trial. None without `startFrom`."""


def choose(settings: StartFrom, store: Store) -> dict[str, Source]:
    """The trials to start from, with snapshots that are still in their own store."""
    try:
        sweep = StoredSweep(store)
    except NotFound:
        raise NotReady(f"startFrom names {settings.sweep}, which holds no sweep.", "SourceMissing") from None
    if not sweep.state.spec or not sweep.status().phase.final:
        raise NotReady(f"startFrom names {settings.sweep}, which has not finished.", "SourceUnfinished")
    sources = [
        _source(sweep, trial, record)
        for trial in _trials(settings, sweep)
        for record in [each for each in sweep.snapshots(trial, settings.snapshot) if each.resumable][:1]
    ]
    if not sources:
        raise _refusal(f"{settings.sweep} has no sound trial that saved any files")
    return {source.trial: source for source in sources}


def _trials(settings: StartFrom, sweep: StoredSweep) -> Iterator[Trial]:
    trials = sweep.state.trials
    if settings.top is None:
        yield from (trial for trial in trials.values() if trial.state not in TROUBLED and not trial.left)
        return
    for standings in sweep.ranking().values():
        sound = [standing for standing in standings if standing.state not in TROUBLED and standing.score is not None]
        yield from (trials[name] for standing in sound[: settings.top] for name in standing.trials)


def _source(sweep: StoredSweep, trial: Trial, record: Record) -> Source:
    """In a population the parameters change, so take those of the round that made the snapshot."""
    made_by = next(grant for grant in trial.grants if grant.until >= record.reached + (record.outcome != "finished"))
    parameters = made_by.parameters or sweep.state.variants[trial.variant].parameters
    return Source(trial.id, trial.seed, parameters, blobs.without_experience(record.snapshot))


def described(sources: Sources, checker: Checker) -> list[space.Source]:
    """The sources as expansion needs them."""
    return [space.Source(s.trial, s.seed, s.parameters, _shape(s, checker)) for s in (sources or {}).values()]


def _shape(source: Source, checker: Checker) -> dict[str, object] | None:
    try:
        return checker.check(source.parameters).shape
    except InvalidInput as error:
        raise _refusal(f"this trainer cannot take over from trial {source.trial}: {error}") from None


def copy(sources: list[Source], origin: Store, store: Store) -> list[Source]:
    """Files are named by their checksum, so copying again after an interruption leaves nothing behind."""

    def copy_one(blob: Blob) -> None:
        with tempfile.TemporaryDirectory(prefix="rlsweep-") as folder:
            blobs.restore(origin, {"file": blob}, Path(folder))
            store.put(_own(blob).key, Path(folder, "file"))

    try:
        for blob in {blob.digest: blob for source in sources for blob in source.snapshot.values()}.values():
            copy_one(blob)
    except Damaged as error:
        raise _refusal(f"a snapshot to start from is damaged: {error}") from None
    return [replace(s, snapshot={name: _own(blob) for name, blob in s.snapshot.items()}) for s in sources]


def _own(blob: Blob) -> Blob:
    return replace(blob, key=f"{layout.SOURCES}/{blob.digest}")


def _refusal(message: str) -> InvalidInput:
    return InvalidInput([Problem(("spec", "startFrom"), message)])
