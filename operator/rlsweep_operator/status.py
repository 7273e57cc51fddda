"""From what a pass found to a Sweep's `status`, and from one status and the next to events."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from rlsweep_core.control.observation import Trouble
from rlsweep_core.control.status import Leader, Status
from rlsweep_core.errors import InvalidInput
from rlsweep_operator import names
from rlsweep_operator.clock import to_stamp
from rlsweep_operator.names import ConditionType
from rlsweep_operator.status_model import Condition, LeaderStatus, StoreStatus, SweepStatus, TrialCounts

MAX_MESSAGE = 2500
DETAILED_TASKS = 4
DETAILED_LEADERS = 3
CURVE_POINTS = 10
MAX_SECONDS_LEFT = 100 * 365 * 86400
FINAL = ("Complete", "Failed")


@dataclass
class Findings:
    """What one pass got to know. Where it was cut short, the rest stays as in the status before."""

    generation: int
    store: StoreStatus | None = None
    accepted: bool = False
    invalid: InvalidInput | None = None
    nothing_to_run: bool = False
    """There has never been a valid spec."""
    summary: Status | None = None
    trouble: Trouble | None = None
    retry: str = ""
    image: str | None = None


class Event(NamedTuple):
    type: str
    reason: str
    message: str


def clip(text: str, limit: int) -> str:
    """At most about `limit` bytes of JSON, with both ends kept."""
    size = len(text)
    # The API server escapes angle brackets and ampersands.
    while (excess := len(json.dumps(text)) + 5 * sum(map(text.count, "<>&")) - limit) > 0 and size:
        size = min(size - 1, size * limit // (limit + excess))
        text = f"{text[: size - size // 3]}…{text[len(text) - size // 3 :]}"
    return text


def render(before: SweepStatus, found: Findings, now: float) -> SweepStatus:
    fields: dict[str, Any] = {"observed_generation": found.generation, "store": found.store or before.store}
    if found.accepted:
        fields["accepted_generation"] = found.generation
    if found.summary:
        fields |= _figures(found.summary, now) | {"observed_retry": found.retry or None, "image": found.image}
    else:
        fields |= {"steps_per_second": 0, "expected_finish_time": None, "completion_time": None}
        if found.invalid and found.nothing_to_run:
            fields["phase"] = "Failed"
        elif before.phase != "Running":
            fields["phase"] = "Pending"
    status = before.model_copy(update=fields)
    conditions = [
        _condition(before, kind, verdict, found.generation, now) for kind, verdict in _verdicts(status, found).items()
    ]
    if (acceptance := _acceptance(found)) is not None:
        conditions.append(_condition(before, ConditionType.ACCEPTED, acceptance, found.generation, now))
    elif earlier := before.condition(ConditionType.ACCEPTED):
        conditions += [earlier] if earlier.observed_generation == found.generation else []
    return status.model_copy(update={"conditions": conditions})


def _figures(summary: Status, now: float) -> dict[str, Any]:
    def stamp(seconds: float | None) -> str | None:
        return None if seconds is None else to_stamp(seconds)

    counts = {state.lower(): count for state, count in summary.trials.items()}
    left = summary.seconds_left
    return {
        "phase": summary.phase.value,
        "progress": f"{summary.done}/{summary.total}",
        "trials": TrialCounts(total=summary.total, done=summary.done, **counts),
        "metric": summary.metric,
        "goal": summary.goal,
        "best_score": None if summary.best_score is None else _rounded(summary.best_score),
        "leaders": list(_leaders(summary)),
        "steps_done": min(summary.steps_done, 2**63 - 1),
        "steps_planned": min(summary.steps_planned, 2**63 - 1),
        "steps_per_second": _rounded(summary.steps_per_second),
        "workers": summary.workers,
        "gpus": summary.gpus,
        "gpu_seconds": round(summary.gpu_seconds, 1),
        "retries": summary.retries,
        "disruptions": summary.disruptions,
        "stored_bytes": summary.stored_bytes,
        "start_time": stamp(summary.started_at),
        "expected_finish_time": stamp(now + left) if left is not None and left < MAX_SECONDS_LEFT else None,
        "completion_time": stamp(summary.ended_at),
        "last_snapshot_time": stamp(summary.last_snapshot_at),
    }


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")


def _leaders(summary: Status) -> Iterator[LeaderStatus]:
    for place, (task, leaders) in enumerate(summary.leaders.items()):
        detailed = place < DETAILED_TASKS
        short = clip(task, 120)
        for rank, leader in enumerate(leaders[: DETAILED_LEADERS if detailed else 1], 1):
            assert leader.standing.score is not None
            written = (f"{k}={v if isinstance(v, str) else json.dumps(v)}" for k, v in leader.parameters.items())
            yield LeaderStatus(
                # Tasks label metrics, so two must never come out the same.
                task=task if short == task else f"{short} {names.digest(task)}",
                rank=rank,
                variant=leader.standing.variant,
                score=_rounded(leader.standing.score),
                steps=leader.standing.steps,
                parameters=clip(" ".join(written), 250),
                curve=_outline(leader) if detailed else None,
            )


def _outline(leader: Leader) -> str | None:
    points = list(leader.curve.items())
    stride = -(-len(points) // CURVE_POINTS) or 1
    return " ".join(f"{step}:{score:.6g}" for step, score in reversed(points[::-stride])) or None


_Verdict = tuple[bool, str, str]


def _verdicts(status: SweepStatus, found: Findings) -> dict[ConditionType, _Verdict]:
    phase, trials = status.phase, status.trials
    verdicts = dict.fromkeys(
        (ConditionType.COMPLETE, ConditionType.FAILED, ConditionType.STALLED, ConditionType.SUSPENDED),
        (False, str(phase), ""),
    )
    if phase == "Complete":
        ends = f"{trials.succeeded} succeeded, {trials.stopped} stopped, {trials.diverged} diverged"
        verdicts[ConditionType.COMPLETE] = True, "TrialsEnded", f"All {trials.total} trials have ended: {ends}."
    elif phase == "Failed":
        failure = found.summary.trouble if found.summary else None
        failure = failure or Trouble("InvalidSpec", f"Correct the Sweep, and it starts.\n{found.invalid}")
        verdicts[ConditionType.FAILED] = True, failure.reason, failure.message
    elif phase == "Suspended":
        verdicts[ConditionType.SUSPENDED] = True, "Suspended", "All Jobs have stopped. `rlsweep resume` goes on."
    if found.trouble and phase != "Failed":
        verdicts[ConditionType.STALLED] = True, found.trouble.reason, found.trouble.message
    return verdicts


def _acceptance(found: Findings) -> _Verdict | None:
    if found.invalid:
        consequence = "" if found.nothing_to_run else "This edit has no effect, and the last valid spec runs on.\n"
        return False, "InvalidSpec", f"{consequence}{found.invalid}"
    return (True, "ValidSpec", "") if found.accepted else None


def _condition(before: SweepStatus, kind: ConditionType, verdict: _Verdict, generation: int, now: float) -> Condition:
    holds, reason, message = verdict
    earlier = before.condition(kind)
    return Condition(
        type=kind.value,
        status="True" if holds else "False",
        reason=reason,
        message=clip(message, MAX_MESSAGE),
        last_transition_time=earlier.last_transition_time if earlier and before.holds(kind) == holds else to_stamp(now),
        observed_generation=generation,
    )


def headline(status: SweepStatus) -> object:
    """The part that someone may be waiting for, and that is therefore written without delay."""
    conditions = [(each.type, each.status, each.reason) for each in status.conditions]
    answered = status.observed_generation, status.accepted_generation, status.observed_retry
    return status.phase, conditions, answered, status.image, status.store


def transitions(before: SweepStatus, after: SweepStatus) -> Iterator[Event]:
    """At most a few for each change of the Sweep as a whole, and none for a trial."""
    accepted = after.condition(ConditionType.ACCEPTED)
    if accepted and accepted.status == "False" and accepted != before.condition(ConditionType.ACCEPTED):
        yield Event("Warning", accepted.reason, accepted.message)
    if after.accepted_generation != before.accepted_generation:
        yield Event("Normal", "Accepted", f"Generation {after.accepted_generation} has {after.trials.total} trials.")
    if after.observed_retry and after.observed_retry != before.observed_retry:
        yield Event("Normal", "Retrying", f"Running {before.trials.failed} failed trials again.")
    stall, earlier = after.condition(ConditionType.STALLED), before.condition(ConditionType.STALLED)
    if stall and stall.status == "True":
        if not earlier or earlier.reason != stall.reason:
            yield Event("Warning", stall.reason, stall.message)
    elif earlier and earlier.status == "True":
        yield Event("Normal", "Unstalled", f"{earlier.reason} is over.")
    if after.phase != before.phase and after.phase != "Pending" and after.accepted_generation:
        detail = next((each.message for each in after.conditions if each.type == after.phase), "Workers have started.")
        yield Event("Warning" if after.phase == "Failed" else "Normal", after.phase, detail)
