"""The Sweep. Every field is declared here once; the CRD and the reference page are generated from it."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from rlsweep_core.plan import MAX_TRIALS
from rlsweep_core.spec.base import Section, canonical
from rlsweep_core.spec.program import TrainerSpec
from rlsweep_core.spec.resources import Resources
from rlsweep_core.training import Goal, Unit

GROUP = "rlsweep.io"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"
KIND = "Sweep"
PLURAL = "sweeps"

DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
NAME_PATTERN = rf"^{DNS_LABEL}(\.{DNS_LABEL})*$"
MAX_SEED = 2**32 - 1

Name = Annotated[str, Field(max_length=253, pattern=NAME_PATTERN)]
Steps = Annotated[int, Field(ge=1, le=10**15)]
Seed = Annotated[int, Field(ge=0, le=MAX_SEED)]
Count = Annotated[int, Field(ge=1, le=MAX_TRIALS)]
Word = Annotated[str, Field(min_length=1, max_length=253)]
Words = Annotated[list[Word], Field(max_length=100)]


def _refuse_repeats(values: Iterable[object], what: str) -> None:
    if repeated := [str(value) for value, count in Counter(values).items() if count > 1]:
        raise ValueError(f"each {what} may appear once; repeated: {', '.join(repeated[:10])}")


class Case(Section):
    """Settings that go together."""

    name: Word
    """Its name in the results."""
    parameters: dict[str, Any] = Field({})
    """Laid over the Sweep's `parameters`, name by name."""
    steps: Steps | None = None
    """The budget of this case's trials. By default, the Sweep's."""


class Tpe(Section):
    """Propose each sample from the scores of earlier ones, with the tree-structured Parzen estimator."""

    wave: Count = 4
    """Samples proposed at once, after 8 random ones. Larger waves keep more Jobs busy; smaller ones learn sooner."""


class Sampler(Section):
    """How random parameters are drawn."""

    seed: Seed = 0
    """Fixes the draws."""
    tpe: Tpe | None = None


class Objective(Section):
    """What trials are ranked by. Each built-in algorithm has a default."""

    metric: Word | None = None
    """The metric's name. It needs `goal`."""
    goal: Goal | None = None
    """Whether more or less is better."""
    group_by: Words | None = None
    """The parameters that set tasks apart, in place of the environment's. Only scores within a task are compared."""

    @model_validator(mode="after")
    def _check_goal(self) -> Self:
        if (self.metric is None) != (self.goal is None):
            raise ValueError("metric and goal (maximize or minimize) go together: give both or neither")
        return self


class Asha(Section):
    """Successive halving: pause every variant at each rung, and promote the best."""

    min_steps: Steps
    """The first rung."""
    reduction: int = Field(3, ge=2, le=100)
    """One variant in this many is promoted, to a rung this many times as far."""


class Population(Section):
    interval: Steps
    """The length of a round."""
    quantile: float = Field(0.25, gt=0, le=0.5)
    """The share of members that are replaced after a round, and the share that they copy from."""
    mutate: Annotated[Words, Field(min_length=1)] | None = None
    """The parameters that change after a copy. By default, all random ones."""


class Pbt(Population):
    """Population-based training: the worst members copy the best, and perturb their parameters."""

    resample_probability: float = Field(0.25, ge=0, le=1)
    """The chance that a parameter is drawn afresh rather than perturbed."""


class Pb2(Population):
    """Population-based bandits: as `pbt`, but a Gaussian process chooses the new parameters."""


class Scheduler(Section):
    """Spends the budget where it pays. It holds exactly one of its fields."""

    asha: Asha | None = None
    pbt: Pbt | None = None
    pb2: Pb2 | None = None

    @model_validator(mode="after")
    def _check_one(self) -> Self:
        if sum(part is not None for part in (self.asha, self.pbt, self.pb2)) != 1:
            raise ValueError("give exactly one of asha, pbt and pb2")
        return self


class Confirm(Section):
    """Rerun each task's leaders on fresh seeds, and rank them by those alone."""

    top: Count = 3
    """How many leaders."""
    seed_count: Count = 10
    """How many fresh seeds."""


class StartFrom(Section):
    """Start from the trials of another Sweep, with their seeds and parameters."""

    sweep: str = Field(min_length=1, max_length=1024)
    """Its name, in the same namespace. For a local run, its folder or `s3://` address."""
    top: Count | None = None
    """Take only this many of each task's best variants. By default, all."""
    snapshot: Literal["final", "best"] = "final"
    """Which snapshot of each trial."""


class Snapshots(Section):
    """Which snapshots to keep, besides each trial's final and best ones."""

    every: Steps | None = None
    """The interval between them. By default, a tenth of the budget."""
    keep: Annotated[int, Field(ge=0)] | Literal["all"] = 1
    """How many of the latest to keep, or `all`."""


class SweepSpec(Section):
    """The trials to run, how to judge them, and where they run."""

    parameters: dict[str, Any] = Field({})
    """Each is a constant (a scalar or a list), or a mapping with one of `value`, `grid`, `choice`, `uniform`,
    `logUniform`, `integer` and `expr`, and optionally `step`, `count` and `when`."""
    cases: list[Case] = Field([], max_length=10_000)
    """Settings that go together. Each is laid over `parameters`, and named in the results."""
    exclude: list[str] = Field([], max_length=100)
    """Expressions. A variant for which one is true is left out."""
    samples: Count = 1
    """Draws at each grid point; in a population, its members. It has no effect when nothing is random."""
    sampler: Sampler = Field(default_factory=Sampler)
    seeds: list[Seed] = Field([0], min_length=1, max_length=MAX_TRIALS)
    """Every variant runs once with each. Under `startFrom` it chooses among the sources' seeds, by default all."""
    steps: Steps
    """Each trial's budget."""
    unit: Unit = "steps"
    """The unit of the budget and of every interval: environment steps, or iterations (generations, epochs)."""
    objective: Objective = Field(default_factory=Objective)
    scheduler: Scheduler | None = None
    confirm: Confirm | None = None
    start_from: StartFrom | None = None
    snapshots: Snapshots = Field(default_factory=Snapshots)
    parallelism: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Jobs at once, 4 by default. Locally, processes at once, by default one for each core."""
    trials_per_job: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Trials at once in a Job. By default up to 16 built-in ones, within memory, or one program for each CPU."""
    resources: Resources = Field(default_factory=Resources)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to train. `auto` is `cuda` where a GPU is requested, except on a laptop that has none."""
    pod: dict[str, Any] = Field({})
    """Merged into the pod template: labels, nodeSelector, tolerations, volumes, env and so on."""
    queue: Annotated[str, Field(max_length=63, pattern=NAME_PATTERN)] | None = None
    """The Kueue queue that Jobs wait in."""
    retries: int = Field(2, ge=0, le=1000)
    """How often a trial is run again after an error of its own. Evictions are free."""
    suspend: bool = False
    """Save every trial and stop all Jobs, until this is false again."""
    trainer: TrainerSpec | None = None

    @model_validator(mode="before")
    @classmethod
    def _canonical(cls, written: Any) -> Any:
        return canonical(written)

    @field_validator("seeds")
    @classmethod
    def _check_seeds(cls, seeds: list[int]) -> list[int]:
        _refuse_repeats(seeds, "seed")
        return seeds

    @field_validator("cases")
    @classmethod
    def _check_cases(cls, cases: list[Case]) -> list[Case]:
        _refuse_repeats((case.name for case in cases), "name")
        return cases

    @property
    def program(self) -> TrainerSpec | None:
        """`trainer`, if it runs a user's own program."""
        return self.trainer if self.trainer and self.trainer.command else None

    @property
    def population(self) -> Pbt | Pb2 | None:
        return (self.scheduler.pbt or self.scheduler.pb2) if self.scheduler else None

    @property
    def gpus(self) -> int:
        return self.resources.gpus

    @property
    def cpus(self) -> float:
        return float(self.resources.size("cpu"))

    @property
    def memory(self) -> int:
        """In bytes."""
        return int(self.resources.size("memory"))

    def redacted(self) -> Self:
        """The same without the values of `pod` variables, which may be secrets: the form to store."""
        return self.model_copy(update={"pod": _without_values(self.pod)}) if self.pod else self


def _without_values(part: Any, in_env: bool = False) -> Any:
    if isinstance(part, list):
        if in_env:
            entries = [entry for entry in part if isinstance(entry, dict)]
            return [{key: entry[key] for key in ("name", "valueFrom") if key in entry} for entry in entries]
        return [_without_values(item) for item in part]
    if isinstance(part, dict):
        return {key: "" if in_env else _without_values(item, key == "env") for key, item in part.items()}
    return part


class Metadata(Section):
    """The part of a Kubernetes object's metadata that its author writes."""

    name: Name
    namespace: Annotated[str, Field(max_length=63, pattern=f"^{DNS_LABEL}$")] | None = None
    labels: dict[str, str] = Field({})
    annotations: dict[str, str] = Field({})


class Sweep(Section):
    """A reinforcement-learning experiment: a space of parameters, run with several seeds and ranked."""

    api_version: Literal["rlsweep.io/v1alpha1"] = "rlsweep.io/v1alpha1"
    kind: Literal["Sweep"] = "Sweep"
    metadata: Metadata
    spec: SweepSpec

    def to_dict(self) -> dict[str, Any]:
        """The object to apply."""
        return {"apiVersion": self.api_version, "kind": self.kind, **super().to_dict()}
