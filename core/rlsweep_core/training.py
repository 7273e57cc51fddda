"""All that core knows of a trainer: a `Checker` for planning, and a `Runner` for the worker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

Parameters = dict[str, Any]
Goal = Literal["maximize", "minimize"]
Unit = Literal["steps", "iterations"]

# A snapshot's files by relative name. A `Path` is handed over: the worker moves it away before `save` returns.
Files = Mapping[str, bytes | Path]
EXPERIENCE = ".npy"
"""Ends the names of files that only resuming reads, such as a replay buffer's. A donor's are not even fetched."""


@dataclass(frozen=True, slots=True)
class Profile:
    """What a trainer says about one variant."""

    parameters: Parameters
    """The parameters as written, without defaults, each converted to its declared type."""
    task: Parameters
    """The values that must be equal for scores to be comparable, without those left at their defaults."""
    batch: str | None = None
    """Trials with equal keys train as one batch. None: each runs by itself."""
    shape: Parameters | None = None
    """The settings that must be equal for one trial to take over another's weights. None: unknown."""
    objective: tuple[str, Goal] | None = None
    """The default objective."""
    memory: int = 0
    """Bytes that one more such trial adds to a worker. 0: unknown."""
    warmup: Mapping[Unit, int] = field(default_factory=dict)
    """How far a new trial goes, in each unit, before it learns anything."""


class Checker(Protocol):
    """The half of a trainer that runs in the operator. It is pure and quick, and never imports users' code."""

    def check(self, parameters: Parameters) -> Profile:
        """Raise `InvalidInput`, with paths that start at the parameter's name, or describe the variant."""


class Assignment(Protocol):
    """One leg, as the trainer that runs it sees it. Every step is counted in `unit`.

    A leg ends with `finish`, `diverge` or `fail`. One that `Runner.run` leaves without any of them is pending again,
    at no cost, which is allowed only once it is `interrupted`.
    """

    trial: str
    seed: int
    parameters: Parameters
    unit: Unit
    metric: str
    """The objective's name."""
    budget: int
    """The trial's whole budget, which schedules run over."""
    start: int
    """The step to go on from. It may be at or past `until`, and above 0 without a `snapshot`."""
    until: int
    """Finish at the first iteration boundary at or after this step."""
    snapshot: Path | None
    """A folder with the files that this trial last saved."""
    donor: Path | None
    """A folder with another trial's files. Take what it learned; keep this trial's step and random streams."""

    @property
    def interrupted(self) -> bool:
        """Whether to save at the next boundary and leave this leg. The others of its batch may go on."""

    def report(self, step: int, metrics: Mapping[str, float]) -> None:
        """Add a row to the history. The worker adds `seconds`, and ends the leg on a non-finite objective."""

    def log(self, output: bytes) -> None:
        """Add to the trial's output."""

    def wants_snapshot(self, step: int) -> bool:
        """Whether to `save` at this boundary: a resume point or one that `snapshots` keeps is due."""

    def save(self, step: int, files: Files) -> None:
        """Make a resume point that covers every row reported so far. The upload happens elsewhere."""

    def finish(self, step: int, files: Files) -> None:
        """Save, and end the leg as done."""

    def diverge(self, step: int, reason: str) -> None:
        """End the trial with a non-finite loss or weight: a result, which is not retried."""

    def fail(self, reason: str, files: Files | None = None) -> None:
        """End the leg with an error of its own, which costs a retry. `files` are kept, but never resumed from."""

    def keep(self, files: Files) -> None:
        """Files to store, but never resume from, if the leg now diverges or its trial has been stopped."""


@dataclass(frozen=True)
class Lane:
    """One of a worker's processes. It runs one batch at a time."""

    index: int
    cpus: int
    """This lane's share of the worker's CPUs, at least 1."""
    gpu: int | None
    """Which of the visible GPUs to use; None to stay on the CPU."""
    scratch: Path
    """A folder of its own, on the file system that `Files` are moved within."""
    lent: Callable[[], int] | None = None
    """Its share of the CPUs at this moment, where those of idle lanes and absent workers are lent to it."""

    def usable_cpus(self) -> int:
        return self.lent() if self.lent else self.cpus


class Runner(Protocol):
    """The half of a trainer that runs in a worker.

    It is built once, so heavy imports belong in its module. Then the worker forks its lanes, so building it must
    start no thread and leave CUDA alone.
    """

    def batch(self, parameters: Parameters) -> str | None:
        """`Profile.batch` for these parameters."""

    def is_movable(self, parameters: Parameters) -> bool:
        """Whether a leg is sure to give the same results if it is interrupted and goes on elsewhere."""

    def run(self, legs: Sequence[Assignment], lane: Lane) -> None:
        """Train legs of one batch until each has ended or is interrupted.

        Raise `Blocked` if this machine can run nothing. Any other exception counts as a crash of the whole pack, so
        an error that one leg caused belongs in its `fail`.
        """
