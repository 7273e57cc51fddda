"""From Jobs and pods to what the controller is told of its workers."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from rlsweep_core.control.observation import Sighting
from rlsweep_operator.views import JobView, PodView


@dataclass(slots=True)
class Presence:
    """What there is of one worker in the cluster. Pods outlive a deleted Job while they save."""

    job: JobView | None = None
    pods: list[PodView] = field(default_factory=list)

    @property
    def live(self) -> list[PodView]:
        return [pod for pod in self.pods if not pod.ended]

    @property
    def started(self) -> bool:
        return any(pod.started for pod in self.pods)

    def sighting(self, *, joined: bool) -> Sighting:
        """`joined`: the worker has reported, so it had a pod even if none is left."""
        image = next((pod.image_id for pod in self.pods if pod.image_id), None)
        if self.live:
            return Sighting(image=image)
        if self.pods:
            last = max(self.pods, key=lambda pod: pod.created_at)
            return Sighting(last.ended, last.message, image=image)
        # A Job that Kueue suspended after its start is given up too: a second pod could not take the first's place.
        lost = self.job is None or self.job.over or (self.job.suspended and joined)
        return Sighting("disrupted" if lost else None)


def gather(jobs: Iterable[JobView], pods: Iterable[PodView]) -> dict[int, Presence]:
    """By worker."""
    found = {job.worker: Presence(job) for job in jobs}
    for pod in pods:
        found.setdefault(pod.worker, Presence()).pods.append(pod)
    return found
