"""What a Sweep's spec expands into."""

from dataclasses import dataclass

from rlsweep_core.training import Goal, Parameters

MAX_TRIALS = 200_000


@dataclass(frozen=True, slots=True)
class Variant:
    """One resolved set of parameters. The journal stores it, so readers never expand a spec again."""

    id: str
    parameters: Parameters
    """Typed by the trainer, without defaults, nulls or the names that start with an underscore."""
    budget: int
    task: str
    """A label such as `env=Hopper-v5`, equal exactly where scores can be compared. Empty if nothing sets it apart."""
    batch: str | None = None
    memory: int = 0
    case: str | None = None
    sample: int | None = None
    """Its sample number, under TPE or in a population."""
    source: str | None = None
    """The variant that it starts from, under `startFrom`. Each trial takes the snapshot of the same seed."""


@dataclass(frozen=True, slots=True)
class PlannedTrial:
    variant: Variant
    seed: int

    @property
    def id(self) -> str:
        return trial_id(self.variant.id, self.seed)


@dataclass(frozen=True)
class Plan:
    trials: list[PlannedTrial]
    """In the order in which they start, a variant's seeds side by side."""
    metric: str
    goal: Goal


def trial_id(variant: str, seed: int) -> str:
    return f"{variant}-{seed}"
