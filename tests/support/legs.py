"""Drives the built-in trainer without a worker."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from rlsweep_core.training import Lane
from rlsweep_trainer.runner import runner


@dataclass
class Leg:
    """An `Assignment` that keeps in memory what it is told."""

    parameters: dict
    until: int
    seed: int = 1
    budget: int = 0
    start: int = 0
    unit: str = "steps"
    snapshot: Path | None = None
    donor: Path | None = None
    save_every: int = 0
    interrupt_at: int | None = None
    trial: str = "trial"
    metric: str = "return"

    rows: list = field(default_factory=list)
    saves: dict = field(default_factory=dict)
    output: bytes = b""
    outcome: str | None = None
    reason: str = ""

    def __post_init__(self):
        self.budget = self.budget or self.until

    @property
    def step(self):
        return self.rows[-1]["step"] if self.rows else self.start

    @property
    def interrupted(self):
        return self.interrupt_at is not None and self.step >= self.interrupt_at

    def report(self, step, metrics):
        assert self.outcome is None
        self.rows.append({"step": step, **metrics})

    def log(self, output):
        self.output += output

    def wants_snapshot(self, step):
        return bool(self.save_every) and step % self.save_every == 0

    def save(self, step, files):
        assert self.outcome is None
        self.saves[step] = {name: _taken(data) for name, data in files.items()}

    def finish(self, step, files):
        self.save(step, files)
        self._end("finished")

    def diverge(self, step, reason):
        self._end("diverged", reason)

    def fail(self, reason, files=None):
        self._end("failed", reason)

    def keep(self, files):
        self.save(-1, files)

    def _end(self, outcome, reason=""):
        assert self.outcome is None
        self.outcome, self.reason = outcome, reason

    @property
    def files(self):
        return self.saves[max(self.saves)]

    def write(self, folder, step=None):
        """Put a snapshot, by default the last, into a folder."""
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in (self.files if step is None else self.saves[step]).items():
            (folder / name).write_bytes(content)
        return folder

    def score(self):
        last = [row[self.metric] for row in self.rows if self.metric in row and row["step"] > 0.9 * self.until]
        return sum(last) / len(last)


def _taken(data):
    if isinstance(data, bytes):
        return data
    content = data.read_bytes()
    data.unlink()
    return content


def train(*legs, gpu=None, cpus=1):
    """Run the legs as one batch, and return the first."""
    with tempfile.TemporaryDirectory() as scratch:
        runner.run(legs, Lane(index=0, cpus=cpus, gpu=gpu, scratch=Path(scratch)))
    return legs[0]
