"""Why Jobs do not run, and what to do about it."""

import math
from collections.abc import Collection

from rlsweep_core.control.observation import Trouble
from rlsweep_operator.kube import EVENTS, Kube
from rlsweep_operator.sightings import Presence
from rlsweep_operator.views import JobView, PodView

PATIENCE_SECONDS = 10
"""Pods wait this long for a node, a quota or a volume in the ordinary course of things."""
LOOKUP_SECONDS = 5

ADVICE = {
    "ImageUnavailable": "Correct trainer.image, push the image, or name a pull Secret in pod.imagePullSecrets.",
    "SecretMissing": "Create the Secret or its key in the Sweep's namespace, or correct its name.",
    "ContainerCannotStart": "Create what it names, or correct pod or trainer.image.",
    "VolumeUnavailable": "Create what the volume names, or correct pod.volumes.",
    "Unschedulable": "Lower resources, loosen pod's nodeSelector, affinity or tolerations, or add nodes.",
    "QuotaExceeded": "Lower resources or parallelism, raise the quota, or wait for other work to end.",
    "PodRefused": "Correct pod or resources.",
    "PodStuck": "Its node may be down. Delete the node to replace the pod at once.",
}
CAPACITY = ("Unschedulable", "QuotaExceeded")
"""These are no stall while other workers run: the Sweep has merely asked for more than there is."""

_WAITING = {
    "ErrImagePull": "ImageUnavailable",
    "ImagePullBackOff": "ImageUnavailable",
    "ErrImageNeverPull": "ImageUnavailable",
    "InvalidImageName": "ImageUnavailable",
    "CreateContainerConfigError": "ContainerCannotStart",
    "CreateContainerError": "ContainerCannotStart",
}
_WARNINGS = {
    "FailedCreate": "PodRefused",
    "FailedMount": "VolumeUnavailable",
    "FailedAttachVolume": "VolumeUnavailable",
    "FailedCreatePodSandBox": "ContainerCannotStart",
}


def trouble(reason: str, subject: str, detail: str) -> Trouble:
    """Kubernetes has no reasons of their own for a quota and a missing Secret, so its words decide."""
    if "exceeded quota" in detail:
        reason = "QuotaExceeded"
    elif (
        reason != "ImageUnavailable" and "secret" in detail.lower() and ("not found" in detail or "find key" in detail)
    ):
        reason = "SecretMissing"
    return Trouble(reason, f"{subject}: {detail.strip().rstrip('.')}. {ADVICE[reason]}")


class Diagnosis:
    """One Sweep's. Some causes show only in events, which it asks for sparingly, and for one object at a time."""

    def __init__(self, kube: Kube, stuck_seconds: int) -> None:
        self._kube, self._stuck_seconds = kube, stuck_seconds
        self._placed_at = self._asked_at = -math.inf
        self._warning: tuple[str, Trouble | None] = ("", None)

    def examine(self, workers: Collection[Presence], refusal: Trouble | None, now: float) -> Trouble | None:
        """`refusal` is why the last Job could not be created."""
        pods = sorted((pod for worker in workers for pod in worker.live), key=lambda pod: pod.created_at)
        if any(pod.node for pod in pods):
            self._placed_at = now
        moving = now - self._placed_at < PATIENCE_SECONDS
        found = [refusal, *(self._visible(pod, now) for pod in pods)]
        if not any(found):
            found = [self._from_events(workers, now)]
        return next((each for each in found if each and not (moving and each.reason in CAPACITY)), None)

    def _visible(self, pod: PodView, now: float) -> Trouble | None:
        if pod.due_at is not None:
            if now < pod.due_at + PATIENCE_SECONDS:
                return None
            detail = f"it is replaced {self._stuck_seconds} s after its grace period"
            return trouble("PodStuck", f"Pod {pod.name} on node {pod.node} does not stop", detail)
        if pod.reason in _WAITING:
            return trouble(_WAITING[pod.reason], f"Pod {pod.name} cannot start", pod.message)
        if pod.reason == "Unschedulable" and now - pod.created_at >= PATIENCE_SECONDS:
            return trouble("Unschedulable", f"No node takes pod {pod.name}", pod.message)
        return None

    def _from_events(self, workers: Collection[Presence], now: float) -> Trouble | None:
        suspects: list[JobView | PodView] = []
        for worker in workers:
            # A suspended Job is waiting in a Kueue queue.
            if worker.job and not (worker.pods or worker.job.suspended or worker.job.over):
                suspects.append(worker.job)
            suspects += [pod for pod in worker.live if pod.node and not pod.started and pod.due_at is None]
        oldest = min(suspects, key=lambda suspect: (suspect.created_at, suspect.worker), default=None)
        if oldest is None or now - oldest.created_at < PATIENCE_SECONDS:
            return None
        if now - self._asked_at >= LOOKUP_SECONDS:
            self._asked_at, self._warning = now, (oldest.uid, self._last_warning(oldest))
        return self._warning[1] if self._warning[0] == oldest.uid else None

    def _last_warning(self, suspect: JobView | PodView) -> Trouble | None:
        selector = f"involvedObject.uid={suspect.uid}"
        events = self._kube.request("GET", EVENTS.path(suspect.key.namespace), fieldSelector=selector)["items"]
        last = max(events, key=lambda event: event.get("lastTimestamp") or "", default=None)
        if last is None or last.get("reason") not in _WARNINGS:
            return None
        subject = (
            f"Job {suspect.name} gets no pod" if isinstance(suspect, JobView) else f"Pod {suspect.name} cannot start"
        )
        return trouble(_WARNINGS[last["reason"]], subject, last.get("message", ""))
