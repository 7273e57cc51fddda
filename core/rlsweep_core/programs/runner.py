"""Runs a user's program, once for each leg."""

from collections.abc import Sequence
from pathlib import Path

from rlsweep_core.programs.attempt import Attempt
from rlsweep_core.programs.station import Station
from rlsweep_core.spec.program import TrainerSpec
from rlsweep_core.training import Assignment, Lane, Parameters


class ProgramRunner:
    """Implements `training.Runner`. The current folder is the source."""

    def __init__(self, trainer: TrainerSpec) -> None:
        self._trainer = trainer
        self._source = Path.cwd()
        self.station: Station | None = None
        """Each lane makes its own, after the fork."""

    def batch(self, parameters: Parameters) -> None:
        return None

    def is_movable(self, parameters: Parameters) -> bool:
        return False

    def run(self, legs: Sequence[Assignment], lane: Lane) -> None:
        self.station = self.station or Station(self._source, lane, self._trainer.resumable)
        for leg in legs:
            if not leg.interrupted:
                Attempt(self._trainer, self.station, leg).run()
                self.station.clear()
