"""A sweep that has been started, wherever it runs."""

import os
import secrets
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, Self

from rlsweep import listings, text
from rlsweep.records import Record, Records
from rlsweep_core.control.status import Phase, Status
from rlsweep_core.control.trial import Trial
from rlsweep_core.errors import InvalidInput, NotFound, SweepError
from rlsweep_core.ranking import Standing
from rlsweep_core.reading import StoredSweep
from rlsweep_core.store import Store
from rlsweep_core.training import Goal

POLL_SECONDS = 0.5
MAX_POLL_SECONDS = 5


class Run(ABC):
    """Each method reads the sweep as it is now. A trial is named by its id, or by the start of it."""

    name: str
    _stored: StoredSweep | None = None

    def __repr__(self) -> str:
        return f"<Run {self.name}>"

    @property
    @abstractmethod
    def store(self) -> Store: ...

    @property
    def stored(self) -> StoredSweep:
        """The sweep's whole state, as it was last read."""
        if self._stored is None:
            self._stored = StoredSweep(self.store)
        return self._stored

    def refresh(self) -> StoredSweep:
        if self._stored:
            self._stored.refresh()
        return self.stored

    @abstractmethod
    def status(self) -> Status: ...

    def watch(self) -> Iterator[Status]:
        """The status up to twice a second, until the sweep ends."""
        while True:
            started = time.process_time()
            yield (status := self.status())
            if status.phase.final:
                return
            # Watching a huge sweep must not take a core from it.
            time.sleep(min(MAX_POLL_SECONDS, max(POLL_SECONDS, 4 * (time.process_time() - started))))

    def wait(self, timeout: float | None = None, *, progress: bool = True) -> Self:
        """Return once the sweep has ended, also if trials failed. Raises `TimeoutError` after `timeout` seconds."""
        from rlsweep.display.progress import showing

        started = time.monotonic()
        with showing(self.name, progress) as show:
            for status in self.watch():
                show(status)
                if timeout is not None and not status.phase.final and time.monotonic() - started >= timeout:
                    raise TimeoutError(f"{self.name} is still {status.phase} after {text.duration(timeout)}.")
        return self

    def trials(self) -> Records:
        return listings.trials(self.refresh())

    def ranking(
        self, *, metric: str | None = None, goal: Goal | None = None, group_by: Sequence[str] | None = None
    ) -> dict[str, list[Standing]]:
        """Each task's standings, the best first. The arguments rank afresh, in place of the Sweep's objective."""
        stored = self.refresh()
        other = metric not in (None, stored.state.metric)
        if goal not in (None, "maximize", "minimize") or (other and goal is None):
            raise InvalidInput(f"Say whether to maximize or minimize {metric or stored.state.metric!r}, as the goal.")
        ranking = stored.ranking(metric, goal, None if group_by is None else self._grouping(_names(group_by)))
        if other and all(score is None for each in ranking.values() for one in each for score in one.scores):
            self.history(metrics=str(metric))  # refuses a metric that nobody has reported
        return ranking

    def _grouping(self, names: Sequence[str]) -> Callable[[str], str]:
        variants = self.stored.state.variants
        known = {name for variant in variants.values() for name in variant.parameters}
        if unknown := [name for name in names if name not in known]:
            raise InvalidInput(f"Cannot group by {unknown[0]!r}. The parameters are: {', '.join(sorted(known))}.")

        def task_of(variant: str) -> str:
            values = variants[variant].parameters
            return ", ".join(f"{name}={values[name]}" for name in names if name in values)

        return task_of

    def results(
        self, *, metric: str | None = None, goal: Goal | None = None, group_by: Sequence[str] | None = None
    ) -> Records:
        """The `ranking` as records."""
        ranking = self.ranking(metric=metric, goal=goal, group_by=group_by)
        return listings.results(self.stored.state, ranking, goal or self.stored.state.goal)

    def overall(
        self, *, metric: str | None = None, goal: Goal | None = None, group_by: Sequence[str] | None = None
    ) -> Records:
        """The best choices of parameters across tasks. It is empty unless two tasks share two choices."""
        ranking = self.ranking(metric=metric, goal=goal, group_by=group_by)
        return listings.overall(self.stored.state, ranking, goal or self.stored.state.goal)

    def provenance(self) -> Record:
        """What ran: the spec, the source's digest, the images' digests, and each kind of machine with its packages."""
        state = self.refresh().state
        return {
            "address": self.store.address,
            "stored_bytes": state.stored_bytes,
            "spec": state.spec,
            "source": state.spec.get("trainer", {}).get("code"),
            "images": state.images,
            "hosts": state.hosts,
        }

    def history(self, *trials: str, metrics: Sequence[str] = ()) -> Records:
        """Every metric row of these trials, or of all."""
        return Records(self.stream_history(*trials, metrics=metrics), (*listings.HISTORY, *_names(metrics)))

    def stream_history(self, *trials: str, metrics: Sequence[str] = ()) -> Iterator[Record]:
        """The same, without holding it all in memory."""
        chosen = self.select(*trials)
        return listings.history(self.stored, chosen, _names(metrics))

    def schedule(self, *trials: str) -> Records:
        """The parameters that these trials' weights were trained with, traced back through a population's copies.

        By default, the trials of each task's leader: in a population, each seed's winner.
        """
        winners = trials or [trial for standings in self.ranking().values() for trial in standings[0].trials]
        chosen = self.select(*winners)
        return listings.schedule(self.stored.state, chosen)

    def lineage(self, *trials: str) -> Records:
        """Every leg of these trials, or of all: its parameters, its score, and whose weights it took over."""
        chosen = self.select(*trials)
        return listings.lineage(self.stored.state, chosen)

    def select(self, *trials: str) -> list[Trial]:
        """These trials, or all. A variant's id, or the start of it, stands for all its seeds."""
        stored = self.refresh()
        variants = stored.state.by_variant

        def named(name: str) -> list[Trial]:
            if name in stored.state.trials:
                return [stored.state.trials[name]]
            matches = [variant for variant in variants if variant.startswith(name)]
            return variants[matches[0]] if len(matches) == 1 else [stored.trial(name)]

        found = [trial for name in trials for trial in named(name)]
        return list(({trial.id: trial for trial in found} or stored.state.trials).values())

    def best_trial(self) -> str:
        """The best seed of the leading variant."""
        ranking = self.ranking()
        leaders = [standings[0] for standings in ranking.values() if standings[0].score is not None]
        best = {leader.task: leader.best_trial(self.stored.state.goal) for leader in leaders}
        if not best:
            raise SweepError(f"No variant of {self.name} has a score yet.")
        if len(ranking) > 1:
            each = "".join(f"\n  {trial}  {task}" for task, trial in list(best.items())[:20])
            raise InvalidInput(f"Name a trial, as each task of {self.name} has a best one:{each}")
        return next(iter(best.values()))

    def logs(self, trial: str) -> str:
        """A trial's output, over all its attempts."""
        return b"".join(piece for _, piece in self.stream_logs(self.refresh().trial(trial).id)).decode(errors="replace")

    def stream_logs(self, *trials: str, follow: bool = False) -> Iterator[tuple[str, bytes]]:
        """Pieces of these trials' output, or of all. With `follow` it goes on until they have ended."""
        read: set[str] = set()
        drained: set[tuple[object, ...]] = set()
        for _ in self.watch() if follow else [None]:
            # The state is read before the output, so a trial that has ended has no more to come.
            chosen = [trial for trial in self.select(*trials) if _stage(trial) not in drained]
            drained.update(_stage(trial) for trial in chosen if trial.worker is None)
            for trial, keys in zip(chosen, self.store.each(self.stored.log_keys, chosen), strict=True):
                yield from ((trial.id, self.store.get(key)) for key in keys if key not in read)
                read.update(keys)
            if trials and all(trial.state.ended and trial.worker is None for trial in self.select(*trials)):
                return

    def download(
        self, out: str | os.PathLike[str], *trials: str, snapshot: Literal["final", "best"] = "final"
    ) -> dict[str, Path]:
        """Write the files and the output of these trials, or of all, each to `out/TRIAL`."""
        from rlsweep.exporting import download

        return download(self, Path(out).expanduser(), self.select(*trials), snapshot)

    def to_tensorboard(self, out: str | os.PathLike[str], *trials: str, metrics: Sequence[str] = ()) -> None:
        """Write the history as TensorBoard runs, one for each trial."""
        from rlsweep.exporting import to_tensorboard

        history = self.stream_history(*trials, metrics=metrics)
        to_tensorboard(self.stored.state, history, Path(out).expanduser())

    @abstractmethod
    def retry(self, *, progress: bool = True) -> Self:
        """Run the failed trials again. In a folder this returns when they have ended; in a cluster, at once."""

    @abstractmethod
    def suspend(self) -> None:
        """Save every trial and stop all Jobs."""

    @abstractmethod
    def resume(self) -> None: ...

    @abstractmethod
    def delete(self) -> str | None:
        """Delete the Sweep and its Jobs, and return the address at which its data stays."""


def _stage(trial: Trial) -> tuple[object, ...]:
    """It changes whenever the trial has run."""
    return trial.id, trial.worker, len(trial.writers), trial.failures, trial.head and trial.head.id


def _names(names: Sequence[str]) -> Sequence[str]:
    return [names] if isinstance(names, str) else names


def retry_token() -> str:
    return secrets.token_hex(8)


class StoreRun(Run):
    """A sweep in a folder or at an `s3://` address."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = None if store.address.startswith("s3://") else Path(store.address)
        self.name = store.address.rpartition("/")[2]
        try:
            self._stored = StoredSweep(store)
        except NotFound as error:
            raise InvalidInput(str(error)) from None

    @property
    def store(self) -> Store:
        return self._store

    def status(self) -> Status:
        from rlsweep import here

        # Asked first: a run that ends in between has by then stored its last state.
        abandoned = self._folder is not None and not here.is_running(self._folder)
        status = self.refresh().status()
        return here.interrupted(status) if abandoned and not status.phase.final else status

    def watch(self) -> Iterator[Status]:
        for status in super().watch():
            yield status
            if self._folder and status.phase == Phase.SUSPENDED:
                return

    def retry(self, *, progress: bool = True) -> Self:
        from rlsweep import here
        from rlsweep_core.spec.parsing import parse_spec

        if self._folder is None:
            raise self._unmanaged("retry")
        here.run(self.name, parse_spec(self.refresh().state.spec), self._folder, progress=progress, retry=retry_token())
        return self

    def suspend(self) -> None:
        raise self._unmanaged("suspend", "Ctrl-C saves and stops a run in a folder.")

    def resume(self) -> None:
        raise self._unmanaged("resume", "The same `rlsweep run` again resumes a run in a folder.")

    def delete(self) -> str:
        raise self._unmanaged("delete", "rlsweep never deletes data.")

    def _unmanaged(self, verb: str, advice: str = "") -> InvalidInput:
        return InvalidInput(
            f"`{verb}` takes the name of a Sweep in a cluster, not {self.store.address}. {advice}".strip()
        )
