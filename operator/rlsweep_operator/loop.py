"""Runs the passes. A Sweep with work to do has a thread of its own, so that none waits for another."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from rlsweep_operator.bucket import Bucket
from rlsweep_operator.cache import Cache
from rlsweep_operator.config import Config
from rlsweep_operator.kube import ApiError, Kube
from rlsweep_operator.metrics import Health, Sample
from rlsweep_operator.reconciler import RETRY_SECONDS, Reconciler, Services
from rlsweep_operator.views import Key

GAP_SECONDS = 0.03
"""The least time between a Sweep's passes, in which a burst of changes becomes one."""

logger = logging.getLogger(__name__)


@dataclass
class _Runner:
    dirty: threading.Event = field(default_factory=threading.Event)
    busy_since: float | None = None


class Loop:
    """`may_run` says whether this operator holds the Lease and knows the cluster."""

    def __init__(self, config: Config, kube: Kube, bucket: Bucket, health: Health, may_run: Callable[[], bool]) -> None:
        self.cache = Cache(self.mark)
        self._services = Services(config, kube, self.cache, bucket, health)
        self._may_run = may_run
        self._lock = threading.Lock()
        self._runners: dict[Key, _Runner] = {}
        self._reconcilers: dict[Key, Reconciler] = {}

    def mark(self, key: Key) -> None:
        """Ask for a pass. It returns at once."""
        with self._lock:
            runner = self._runners.get(key)
            if runner is None:
                if key not in self._reconcilers and self.cache.sweep(key) is None:
                    return
                runner = self._runners[key] = _Runner()
                threading.Thread(target=self._run, args=(key, runner), name=f"sweep-{key.uid}", daemon=True).start()
            runner.dirty.set()

    def samples(self) -> list[Sample]:
        with self._lock:
            # A namesake is newer than the deleted Sweep that it follows.
            latest = {(each.namespace, each.name): each.status for each in self._reconcilers.values()}
        return [Sample(*name, status) for name, status in latest.items()]

    def longest_pass(self) -> float:
        """For how many seconds the oldest pass in progress has run."""
        with self._lock:
            starts = [runner.busy_since for runner in self._runners.values()]
        return max((time.monotonic() - start for start in starts if start is not None), default=0)

    def _run(self, key: Key, runner: _Runner) -> None:
        while True:
            while not self._may_run():
                time.sleep(0.1)
            runner.dirty.clear()
            runner.busy_since = began = time.monotonic()
            wake_in = self._pass(key)
            runner.busy_since = None
            self._services.health.passes.observe(time.monotonic() - began)
            with self._lock:
                if wake_in is None and not runner.dirty.is_set():
                    del self._runners[key]
                    return
            time.sleep(GAP_SECONDS)
            runner.dirty.wait(max(0, (wake_in or 0) - GAP_SECONDS))

    def _pass(self, key: Key) -> float | None:
        view = self.cache.sweep(key)
        with self._lock:
            if view is None:
                self._reconcilers.pop(key, None)
                return None
            if key not in self._reconcilers:
                self._reconcilers[key] = Reconciler(self._services, view)
            reconciler = self._reconcilers[key]
        try:
            return reconciler.run(view, time.time())
        except ApiError as error:
            logger.warning("Kubernetes failed a request for %s/%s: %s", key.namespace, view.name, error)
            self._services.health.count_error("kubernetes")
        except Exception:
            logger.exception("A pass over %s/%s failed", key.namespace, view.name)
            self._services.health.count_error("internal")
        return RETRY_SECONDS
