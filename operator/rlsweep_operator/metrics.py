"""What Prometheus scrapes. A Sweep's series are made from its status at each scrape: they are as bounded as it is,
need no store, and go when the Sweep does."""

from collections import Counter as Tally
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.core import Metric as Family
from prometheus_client.registry import Collector

from rlsweep_core.control.status import Phase
from rlsweep_core.control.trial import TrialState
from rlsweep_operator.clock import to_seconds
from rlsweep_operator.names import ConditionType, Metric
from rlsweep_operator.status_model import SweepStatus

Source = Literal["store", "kubernetes", "internal"]
Series = Iterable[tuple[tuple[str, ...], float]]


class Sample(NamedTuple):
    namespace: str
    name: str
    status: SweepStatus


class Health:
    """The operator's own metrics, and the registry that is served."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.leading = Gauge(Metric.LEADING, "1 while this operator holds the Lease.", registry=registry)
        self.store_up = Gauge(Metric.STORE_UP, "1 if the bucket could be listed at the last try.", registry=registry)
        self.last_listing = Gauge(Metric.LAST_LISTING, "When the cluster was last listed in full.", registry=registry)
        buckets = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)
        self.passes = Histogram(Metric.PASS_SECONDS, "The length of a pass.", buckets=buckets, registry=registry)
        self._errors = Counter(Metric.ERRORS, "Passes and chores that failed.", ["source"], registry=registry)
        for source in get_args(Source):
            self._errors.labels(source)

    def count_error(self, source: Source) -> None:
        self._errors.labels(source).inc()


@dataclass(frozen=True)
class _Definition:
    name: Metric
    help: str
    series: Callable[[SweepStatus], Series]
    labels: tuple[str, ...] = ()


def _one(value: float) -> Series:
    return [((), value)]


def _moment(stamp: str | None) -> Series:
    return _one(to_seconds(stamp)) if stamp else []


def _stall(status: SweepStatus) -> Series:
    stall = status.condition(ConditionType.STALLED)
    return [((stall.reason,), 1) if stall and stall.status == "True" else (("",), 0)]


def _curves(status: SweepStatus) -> Series:
    for leader in status.leaders:
        for point in (leader.curve or "").split():
            step, _, score = point.partition(":")
            yield (leader.task, str(leader.rank), step), float(score)


_DEFINITIONS = (
    _Definition(Metric.PHASE, "1 for its phase.", lambda s: [((p.value,), p == s.phase) for p in Phase], ("phase",)),
    _Definition(Metric.STALLED, "1 while it is stalled.", _stall, ("reason",)),
    _Definition(
        Metric.TRIALS,
        "Trials in each state.",
        lambda s: [((state.value,), getattr(s.trials, state.lower())) for state in TrialState],
        ("state",),
    ),
    _Definition(Metric.STEPS_DONE, "Steps done, over all trials.", lambda s: _one(s.steps_done)),
    _Definition(Metric.STEPS_PLANNED, "Steps planned, over all trials.", lambda s: _one(s.steps_planned)),
    _Definition(Metric.STEPS_PER_SECOND, "Steps a second, over all workers.", lambda s: _one(s.steps_per_second)),
    _Definition(Metric.STARTED, "When its spec was first accepted.", lambda s: _moment(s.start_time)),
    _Definition(
        Metric.FINISH,
        "When it ended, or is expected to.",
        lambda s: _moment(s.completion_time or s.expected_finish_time),
    ),
    _Definition(
        Metric.BEST_SCORE,
        "The score of each task's best variant.",
        lambda s: [((each.task, s.metric or ""), each.score) for each in s.leaders if each.rank == 1],
        ("task", "metric"),
    ),
    _Definition(
        Metric.LEADER_SCORE,
        "The score of each leading variant.",
        lambda s: [((each.task, str(each.rank), each.variant), each.score) for each in s.leaders],
        ("task", "rank", "variant"),
    ),
    _Definition(Metric.LEADER_CURVE, "A leading variant's score at a step.", _curves, ("task", "rank", "step")),
    _Definition(Metric.WORKERS, "Jobs, running or waiting.", lambda s: _one(s.workers)),
    _Definition(Metric.GPUS, "GPUs held.", lambda s: _one(s.gpus)),
    _Definition(Metric.GPU_SECONDS, "GPU time used.", lambda s: _one(s.gpu_seconds)),
    _Definition(Metric.RETRIES, "Trials run again after an error of their own.", lambda s: _one(s.retries)),
    _Definition(Metric.DISRUPTIONS, "Workers lost to eviction, preemption or deletion.", lambda s: _one(s.disruptions)),
    _Definition(Metric.SNAPSHOT_BYTES, "The size of the kept snapshots and histories.", lambda s: _one(s.stored_bytes)),
    _Definition(Metric.LAST_SNAPSHOT, "When a snapshot was last accepted.", lambda s: _moment(s.last_snapshot_time)),
)


class SweepCollector(Collector):
    def __init__(self, samples: Callable[[], list[Sample]]) -> None:
        self._samples = samples

    def collect(self) -> Iterator[Family]:
        samples = self._samples()
        for each in _DEFINITIONS:
            kind = CounterMetricFamily if each.name.endswith("_total") else GaugeMetricFamily
            family = kind(each.name.value, each.help, labels=["sweep_namespace", "sweep", *each.labels])
            for sample in samples:
                for labels, value in each.series(sample.status):
                    family.add_metric([sample.namespace, sample.name, *labels], float(value))
            yield family
        counts = Tally(sample.status.phase for sample in samples)
        sweeps = GaugeMetricFamily(Metric.SWEEPS.value, "Sweeps in each phase.", labels=["phase"])
        for phase in Phase:
            sweeps.add_metric([phase.value], counts[phase.value])
        yield sweeps
