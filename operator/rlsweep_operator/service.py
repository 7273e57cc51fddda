"""The operator's process: its chores, its ports, and the order in which it starts and stops."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import disable_created_metrics, start_http_server

from rlsweep_core.errors import SweepError
from rlsweep_operator import watching
from rlsweep_operator.bucket import Bucket
from rlsweep_operator.config import Config
from rlsweep_operator.kube import ApiError, Kube
from rlsweep_operator.lease import RENEW_SECONDS, Lease, LeaseLost
from rlsweep_operator.loop import Loop
from rlsweep_operator.metrics import Health, SweepCollector

LISTING_SECONDS = 30
FIRST_LISTING_SECONDS = 4
"""What was deleted between the first listing and the start of the watches shows only in the second."""
PROBE_SECONDS = 10
HUNG_SECONDS = 900

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, config: Config, kube: Kube) -> None:
        self._config, self._kube = config, kube
        self._health, self._bucket = Health(), Bucket(config)
        self._lease = Lease(kube, config.namespace, config.lease, config.pod_name)
        self._listed, self._stopping = threading.Event(), threading.Event()
        self._loop = Loop(config, kube, self._bucket, self._health, self._may_run)
        self._chores: list[threading.Thread] = []
        self._health.leading.set_function(self._may_run)
        self._health.registry.register(SweepCollector(self._loop.samples))

    def run(self) -> None:
        """Until SIGTERM or SIGINT. Passes are not waited for, as each may be cut off at any point."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.default_int_handler)
        disable_created_metrics()  # type: ignore[no-untyped-call]
        start_http_server(self._config.metrics_port, registry=self._health.registry)
        _serve_health(self._config.health_port, self._alive)
        renewing = self._repeat(self._renew)
        self._repeat(self._list)
        self._repeat(self._probe)
        try:
            self._listed.wait()
            logger.info("Watching %s", ", ".join(self._config.watched or ["all namespaces"]))
            watching.watch(self._config, self._loop.cache)
        except KeyboardInterrupt:
            pass
        finally:
            self._stopping.set()
            renewing.join()
            with suppress(ApiError):
                self._lease.release()

    def _may_run(self) -> bool:
        return self._lease.held(time.time()) and self._listed.is_set() and not self._stopping.is_set()

    def _alive(self) -> bool:
        """An absent API server or store is no reason for a restart, which would mend neither."""
        return all(chore.is_alive() for chore in self._chores) and self._loop.longest_pass() < HUNG_SECONDS

    def _repeat(self, chore: Callable[[], float]) -> threading.Thread:
        """A chore returns the seconds until its next turn."""

        def repeat() -> None:
            pause = 0.0
            while not self._stopping.wait(pause):
                try:
                    pause = chore()
                except ApiError as error:
                    logger.warning("Kubernetes failed a request: %s", error)
                    self._health.count_error("kubernetes")
                    pause = 1

        thread = threading.Thread(target=repeat, name=chore.__name__, daemon=True)
        thread.start()
        self._chores.append(thread)
        return thread

    def _renew(self) -> float:
        try:
            self._lease.renew(time.time())
        except LeaseLost as error:
            logger.warning("%s Stopping, to start afresh.", error)
            self._stopping.set()
            os.kill(os.getpid(), signal.SIGTERM)
        return RENEW_SECONDS if self._lease.held(time.time()) else 0.5

    def _list(self) -> float:
        if not self._lease.held(time.time()):
            return 0.1
        watching.list_all(self._config, self._kube, self._loop.cache)
        self._health.last_listing.set_to_current_time()
        first = not self._listed.is_set()
        self._listed.set()
        return FIRST_LISTING_SECONDS if first else LISTING_SECONDS

    def _probe(self) -> float:
        try:
            self._bucket.check()
        except SweepError as error:
            logger.warning("%s", error)
            self._health.store_up.set(0)
        else:
            self._health.store_up.set(1)
        return PROBE_SECONDS


def _serve_health(port: int, alive: Callable[[], bool]) -> None:
    """Not kopf's endpoint, which is down while this operator waits for the Lease."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.send_response_only(HTTPStatus.OK if alive() else HTTPStatus.SERVICE_UNAVAILABLE)
            self.end_headers()

    threading.Thread(target=ThreadingHTTPServer(("", port), Handler).serve_forever, name="health", daemon=True).start()
