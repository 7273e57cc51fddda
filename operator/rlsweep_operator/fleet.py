"""One Sweep's Jobs: making the cluster follow what a pass decided."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice

from rlsweep_core.control.controller import Pass
from rlsweep_core.control.observation import Trouble
from rlsweep_operator import diagnosis
from rlsweep_operator.cache import Cache
from rlsweep_operator.jobs import Template
from rlsweep_operator.kube import JOBS, PODS, ApiError, Kube
from rlsweep_operator.sightings import Presence
from rlsweep_operator.views import JobView, PodView

ACT_SECONDS = 0.3
"""How long a pass goes on writing. The rest is left to the next, which sees any edit first."""
AT_ONCE = 8
REFUSAL_SECONDS = 5
REFUSALS = (400, 403, 409, 413, 422)

Action = Callable[[], None]


class Fleet:
    def __init__(self, kube: Kube, cache: Cache, stuck_seconds: int) -> None:
        self._kube, self._cache, self._stuck_seconds = kube, cache, stuck_seconds
        self.refusal: Trouble | None = None
        """Why the API server would not take the last Job."""
        self._refused = ("", -math.inf)
        """The template's digest, and when."""

    def follow(self, result: Pass, workers: Mapping[int, Presence], template: Template | None, now: float) -> bool:
        """Returns whether work was left over. Without a template no Job is created."""
        if not result.start:
            self.refusal = None
        actions = self._actions(result, workers, template, now)
        deadline = time.monotonic() + ACT_SECONDS
        with ThreadPoolExecutor(AT_ONCE) as pool:
            while batch := list(islice(actions, AT_ONCE)):
                for future in [pool.submit(action) for action in batch]:
                    future.result()
                if time.monotonic() > deadline:
                    return True
        return False

    def _actions(
        self, result: Pass, workers: Mapping[int, Presence], template: Template | None, now: float
    ) -> Iterator[Action]:
        unwanted = {*result.stop, *result.remove}
        for number, worker in workers.items():
            job = worker.job
            # An edit may have mended whatever keeps it from starting. Its legs go back to the queue, at no cost.
            outdated = job and template and job.template != template.digest and not worker.started
            stuck = [pod for pod in worker.pods if pod.due_at is not None and now >= pod.due_at + self._stuck_seconds]
            # A Job waits for its stuck pod for ever, and holds it by a finalizer.
            if job and (number in unwanted or outdated or any(not pod.ended for pod in stuck)):
                yield partial(self._delete_job, job)
            yield from (partial(self._give_up, pod) for pod in stuck)
            if number in unwanted and not job:
                orphans = (pod for pod in worker.pods if pod.due_at is None)
                yield from (partial(self._kube.delete, PODS, pod.key.namespace, pod.name, pod.uid) for pod in orphans)
        for number in result.start:
            if not template or (self._refused[0] == template.digest and now - self._refused[1] < REFUSAL_SECONDS):
                return
            yield partial(self._create, template, number, now)

    def _delete_job(self, job: JobView) -> None:
        self._kube.delete(JOBS, job.key.namespace, job.name, job.uid)
        self._cache.jobs.forget(job)

    def _give_up(self, pod: PodView) -> None:
        """If it still runs after all, it does no harm: nothing that it writes is accepted any more."""
        self._kube.delete(PODS, pod.key.namespace, pod.name, pod.uid, force=True)
        self._cache.pods.forget(pod)

    def _create(self, template: Template, worker: int, now: float) -> None:
        body = template.job(worker)
        try:
            self._cache.jobs.put(
                self._kube.request("POST", JOBS.path(template.namespace), body, fieldValidation="Strict")
            )
        except ApiError as error:
            if error.status not in REFUSALS:
                raise
            if not (error.status == 409 and self._adopt(template, body["metadata"]["name"])):
                self.refusal = diagnosis.trouble("PodRefused", "Kubernetes refuses the Job", str(error))
                self._refused = (template.digest, now)
                return
        self.refusal = None

    def _adopt(self, template: Template, name: str) -> bool:
        """Whether the Job of this name is the Sweep's own, from a request whose answer was lost."""
        job = self._cache.jobs.put(self._kube.request("GET", JOBS.path(template.namespace, name)))
        return job is not None and job.key.uid == template.uid
