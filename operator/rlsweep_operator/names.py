"""The names by which others find the operator's work. The client imports this, so it stays light."""

import hashlib
import re
from enum import StrEnum

from rlsweep_core.spec.model import GROUP

SWEEP_LABEL = f"{GROUP}/sweep"
"""On Jobs and pods: the Sweep's name, through `label_value`."""
UID_LABEL = f"{GROUP}/sweep-uid"
WORKER_LABEL = f"{GROUP}/worker"
"""The worker's number."""
QUEUE_LABEL = "kueue.x-k8s.io/queue-name"

RETRY_ANNOTATION = f"{GROUP}/retry"
"""On a Sweep: any new value reruns its failed trials. `status.observedRetry` echoes it."""
TEMPLATE_ANNOTATION = f"{GROUP}/template"
"""On a Job: a digest of the settings that it was made from."""

CONTAINER = "worker"
MAX_LABEL = 63


class ConditionType(StrEnum):
    COMPLETE = "Complete"
    FAILED = "Failed"
    STALLED = "Stalled"
    SUSPENDED = "Suspended"
    ACCEPTED = "Accepted"
    """False while the spec is invalid. The last valid one, if there was one, runs on."""


class Metric(StrEnum):
    """Those of a Sweep carry the labels `sweep_namespace` and `sweep`, besides the ones named here."""

    PHASE = "rlsweep_sweep_phase"  # phase
    STALLED = "rlsweep_sweep_stalled"  # reason, empty while the value is 0
    TRIALS = "rlsweep_sweep_trials"  # state
    STEPS_DONE = "rlsweep_sweep_steps_done"
    STEPS_PLANNED = "rlsweep_sweep_steps_planned"
    STEPS_PER_SECOND = "rlsweep_sweep_steps_per_second"
    STARTED = "rlsweep_sweep_start_timestamp_seconds"
    FINISH = "rlsweep_sweep_finish_timestamp_seconds"
    BEST_SCORE = "rlsweep_sweep_best_score"  # task, metric
    LEADER_SCORE = "rlsweep_sweep_leader_score"  # task, rank, variant
    LEADER_CURVE = "rlsweep_sweep_leader_curve"  # task, rank, step
    WORKERS = "rlsweep_sweep_workers"
    GPUS = "rlsweep_sweep_gpus"
    GPU_SECONDS = "rlsweep_sweep_gpu_seconds_total"
    RETRIES = "rlsweep_sweep_retries_total"
    DISRUPTIONS = "rlsweep_sweep_disruptions_total"
    SNAPSHOT_BYTES = "rlsweep_sweep_snapshot_bytes"
    LAST_SNAPSHOT = "rlsweep_sweep_last_snapshot_timestamp_seconds"

    LEADING = "rlsweep_operator_leading"
    SWEEPS = "rlsweep_operator_sweeps"  # phase
    STORE_UP = "rlsweep_operator_store_up"
    LAST_LISTING = "rlsweep_operator_last_listing_timestamp_seconds"
    PASS_SECONDS = "rlsweep_operator_pass_duration_seconds"
    ERRORS = "rlsweep_operator_errors_total"  # source: store, kubernetes or internal


def digest(text: str, length: int = 8) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def label_value(sweep: str) -> str:
    """A Sweep's name if it fits a label, and otherwise its start and a digest of the whole."""
    return sweep if len(sweep) <= MAX_LABEL else f"{sweep[: MAX_LABEL - 9]}-{digest(sweep)}"


def job_name(sweep: str, uid: str, worker: int) -> str:
    """Fixed by the worker's number, so that creating a Job twice makes one. The uid tells namesakes apart."""
    stem = re.sub(r"[^a-z0-9]+", "-", sweep)[:38].rstrip("-")
    return f"{stem}-{digest(uid)}-{worker}"
