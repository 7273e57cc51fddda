"""What the operator keeps of an object: a few hundred bytes, where the whole takes tens of thousands."""

import json
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from pydantic import ValidationError

from rlsweep_core.control.observation import Cause, cause_of
from rlsweep_operator import names
from rlsweep_operator.clock import to_seconds
from rlsweep_operator.kube import Object
from rlsweep_operator.status_model import SweepStatus


class Key(NamedTuple):
    """A Sweep. The namespace is part of it, so that a label copied in another namespace names nothing."""

    namespace: str
    uid: str


@dataclass(frozen=True, slots=True)
class SweepView:
    key: Key
    uid: str
    name: str
    generation: int
    spec: str = field(repr=False)
    """As JSON, which is far smaller than what it parses into."""
    retry: str
    deleting: bool
    status: SweepStatus

    @classmethod
    def of(cls, body: Object) -> Self:
        meta = body["metadata"]
        try:
            status = SweepStatus.model_validate(body.get("status") or {})
        except ValidationError:
            status = SweepStatus()
        retry = (meta.get("annotations") or {}).get(names.RETRY_ANNOTATION, "")
        return cls(
            key=Key(meta["namespace"], meta["uid"]),
            uid=meta["uid"],
            name=meta["name"],
            generation=meta["generation"],
            spec=json.dumps(body.get("spec") or {}),
            # It is echoed in the status, whose size is bounded.
            retry=retry if len(retry) <= names.MAX_LABEL else names.digest(retry, 32),
            deleting="deletionTimestamp" in meta,
            status=status,
        )


@dataclass(frozen=True, slots=True)
class JobView:
    key: Key
    uid: str
    name: str
    worker: int
    created_at: float
    template: str
    suspended: bool
    over: bool
    """It will start no more pods."""

    @classmethod
    def of(cls, body: Object) -> Self | None:
        meta = body["metadata"]
        if not (owner := _owner(meta)):
            return None
        conditions = _true_conditions(body)
        return cls(
            key=owner[0],
            uid=meta["uid"],
            name=meta["name"],
            worker=owner[1],
            created_at=to_seconds(meta["creationTimestamp"]),
            template=(meta.get("annotations") or {}).get(names.TEMPLATE_ANNOTATION, ""),
            suspended=bool(body["spec"].get("suspend")),
            over="deletionTimestamp" in meta or bool({"Complete", "Failed"} & conditions),
        )


@dataclass(frozen=True, slots=True)
class PodView:
    key: Key
    uid: str
    name: str
    worker: int
    created_at: float
    node: str | None
    started: bool
    """Its worker has run."""
    due_at: float | None
    """When its grace period ends, if it is being deleted."""
    ended: Cause | None
    reason: str
    """What it is waiting for."""
    message: str
    """The details of `ended` or `reason`."""
    image_id: str | None

    @classmethod
    def of(cls, body: Object) -> Self | None:
        meta, status = body["metadata"], body.get("status") or {}
        if not (owner := _owner(meta)):
            return None
        worker: Object = next((c for c in status.get("containerStatuses", ()) if c["name"] == names.CONTAINER), {})
        state = worker.get("state", {})
        # A sidecar that a service mesh injected keeps the pod running after its worker has gone.
        lingering = "terminated" in state and len(status["containerStatuses"]) > 1
        over = lingering or status.get("phase") in ("Succeeded", "Failed")
        ended, ending = _ending(body, worker) if over else (None, "")
        reason, detail = ("", "") if over else _waiting(status)
        return cls(
            key=owner[0],
            uid=meta["uid"],
            name=meta["name"],
            worker=owner[1],
            created_at=to_seconds(meta["creationTimestamp"]),
            node=body["spec"].get("nodeName"),
            started="running" in state or "terminated" in state,
            due_at=to_seconds(meta["deletionTimestamp"]) if "deletionTimestamp" in meta else None,
            ended=ended,
            reason=reason,
            message=ending or detail,
            image_id=worker.get("imageID") or None,
        )


def _owner(meta: Object) -> tuple[Key, int] | None:
    labels = meta.get("labels") or {}
    uid, worker = labels.get(names.UID_LABEL), labels.get(names.WORKER_LABEL, "")
    return (Key(meta["namespace"], uid), int(worker)) if uid and worker.isdecimal() else None


def _true_conditions(body: Object) -> set[str]:
    return {each["type"] for each in (body.get("status") or {}).get("conditions") or () if each["status"] == "True"}


def _ending(body: Object, worker: Object) -> tuple[Cause, str]:
    status = body["status"]
    if "deletionTimestamp" in body["metadata"] or "DisruptionTarget" in _true_conditions(body):
        return "disrupted", ""
    if status.get("reason") == "Evicted" and worker.get("containerID"):
        # Node pressure sets DisruptionTarget. This pod outgrew its own storage limit, and would do so again.
        return "crashed", status.get("message", "")
    states = [each.get("state", {}) for each in (*status.get("initContainerStatuses", ()), worker)]
    exits = [state["terminated"] for state in states if "terminated" in state]
    last = next((each for each in exits if each["exitCode"]), exits[-1] if exits else None)
    # A reason on the pod itself is the kubelet's: it refused the pod, or its node shut down.
    if (reason := status.get("reason", "")).endswith("AdmissionError") or reason.startswith("OutOf"):
        # The next pod may well meet the same, so it must not be made at once and in silence.
        refusal = f"Node {body['spec'].get('nodeName')} refused the pod ({reason}). If that goes on, mend or cordon it."
        return "blocked", f"{refusal} {status.get('message', '')}".strip()
    if last is None or status.get("reason") or last.get("reason") == "ContainerStatusUnknown":
        return "disrupted", ""
    output = last.get("message", "").strip()
    if last.get("reason") == "OOMKilled":
        return "memory", output
    cause = cause_of(last["exitCode"])
    if cause == "crashed":
        output = f"{output}\nThe worker exited with code {last['exitCode']}.".strip()
    return cause, output


def _waiting(status: Object) -> tuple[str, str]:
    for condition in status.get("conditions") or ():
        if condition["type"] == "PodScheduled" and condition.get("reason") == "Unschedulable":
            return "Unschedulable", condition.get("message", "")
    for container in (*status.get("initContainerStatuses", ()), *status.get("containerStatuses", ())):
        if waiting := container.get("state", {}).get("waiting"):
            return waiting.get("reason", ""), waiting.get("message", "")
    return "", ""
