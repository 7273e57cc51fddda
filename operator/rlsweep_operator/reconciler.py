"""One Sweep's pass: observe, let the controller decide, write the status, act, and post events."""

import json
import logging
import math
import time
from dataclasses import dataclass, replace

from rlsweep_core.control.controller import Controller, Pass
from rlsweep_core.control.journal import Deposed, check_format
from rlsweep_core.control.observation import Placement, Trouble
from rlsweep_core.control.status import Phase
from rlsweep_core.errors import InvalidInput, NotFound, NotReady, Problem, StoreError, SweepError
from rlsweep_core.spec.model import API_VERSION, KIND, SweepSpec
from rlsweep_core.spec.parsing import parse_spec
from rlsweep_core.store import Store
from rlsweep_operator import sightings, status
from rlsweep_operator.bucket import Bucket
from rlsweep_operator.cache import Cache
from rlsweep_operator.checking import checker_for
from rlsweep_operator.clock import to_stamp
from rlsweep_operator.config import Config
from rlsweep_operator.diagnosis import Diagnosis
from rlsweep_operator.fleet import Fleet
from rlsweep_operator.jobs import Template
from rlsweep_operator.kube import EVENTS, SWEEPS, ApiError, Kube
from rlsweep_operator.metrics import Health
from rlsweep_operator.names import ConditionType
from rlsweep_operator.pod import PodSettings, parse_pod, with_values
from rlsweep_operator.sightings import Presence
from rlsweep_operator.status import Findings
from rlsweep_operator.views import SweepView

STATUS_SECONDS = 3
"""The least time between two writes that change only figures."""
RETRY_SECONDS = 3
RAMP = 64
"""How many workers may be ordered ahead of their Jobs, so that no pass is long."""

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Services:
    """What all Sweeps share."""

    config: Config
    kube: Kube
    cache: Cache
    bucket: Bucket
    health: Health


@dataclass
class _Session:
    """What is in memory only while a Sweep has work to do."""

    controller: Controller
    generation: int | None = None
    """The last one that was found valid or invalid."""
    invalid: InvalidInput | None = None
    suspend: bool = False
    """What the Sweep asks for now. GPUs are freed even while the rest of its spec is invalid."""
    waiting: tuple[int, float, Trouble] | None = None
    """The generation that is not ready, when to try it again, and why."""
    pod: PodSettings | None = None
    """That of the last valid spec, unless that was last seen before a restart."""
    template: Template | None = None


class Reconciler:
    """Not thread-safe, but for reading `name`, `namespace` and `status`."""

    def __init__(self, services: Services, view: SweepView) -> None:
        self._services, self._config = services, services.config
        self._key = view.key
        self.namespace, self.name = view.key.namespace, view.name
        self.status = view.status
        """The latest, which may not have been written yet."""
        self._store = self._config.store(self.namespace, self.name, view.uid)
        self._session: _Session | None = None
        self._fleet = Fleet(services.kube, services.cache, self._config.stuck_pod_seconds)
        self._diagnosis = Diagnosis(services.kube, self._config.stuck_pod_seconds)
        self._written_at = -math.inf

    def run(self, view: SweepView, now: float) -> float | None:
        """Returns the seconds until the next pass, or None for when something changes. Raises `ApiError`."""
        cache = self._services.cache
        workers = sightings.gather(cache.jobs.of(self._key), cache.pods.of(self._key))
        if not workers and self._settled(view):
            self._session = None
            self._write(view, now)
            return None
        found = Findings(view.generation)
        result = self._attempt(view, workers, found, now)
        self.status = status.render(self.status, found, now)
        # First, so that the image is on record before any Job uses it.
        written = self._write(view, now)
        try:
            template = self._session.template if self._session else None
            unfinished = result is not None and self._fleet.follow(result, workers, template, now)
        finally:
            for event in status.transitions(view.status, self.status) if written else ():
                self._post(event, now)
        if unfinished:
            return 0
        return min(RETRY_SECONDS, result.wake_in or RETRY_SECONDS) if result else RETRY_SECONDS

    def _settled(self, view: SweepView) -> bool:
        """Whether nothing but a change of the Sweep can bring more work. Its store then stays shut."""
        last = self.status
        retried = not view.retry or view.retry == last.observed_retry or last.accepted_generation is None
        resting = last.phase in (*status.FINAL, "Suspended") and not last.holds(ConditionType.STALLED)
        return resting and retried and last.observed_generation == view.generation

    def _attempt(self, view: SweepView, workers: dict[int, Presence], found: Findings, now: float) -> Pass | None:
        """Whatever goes wrong here is told to the Sweep's user."""
        health = self._services.health
        try:
            return self._step(view, workers, found, now)
        except ApiError:
            raise
        except NotReady as error:
            found.trouble = Trouble(error.reason, str(error))
        except StoreError as error:
            health.count_error("store")
            found.trouble = Trouble(error.reason, str(error))
        except Deposed as error:
            found.trouble = Trouble("AnotherOperator", f"{error} Only one operator may watch a namespace.")
        except SweepError as error:
            found.trouble = Trouble("DataUnreadable", str(error))
        except Exception as error:
            logger.exception("A pass over %s/%s failed", self.namespace, self.name)
            health.count_error("internal")
            found.trouble = Trouble("InternalError", f"The operator met a {type(error).__name__}. Its log says more.")
        self._session = None
        return None

    def _step(self, view: SweepView, workers: dict[int, Presence], found: Findings, now: float) -> Pass | None:
        session = self._session = self._session or _Session(self._open())
        controller = session.controller
        found.store = self._store
        waiting = self._configure(session, view, now)
        found.invalid = None if waiting else session.invalid
        found.accepted = not waiting and not session.invalid
        spec = controller.spec
        if spec is None:
            found.nothing_to_run, found.trouble = True, waiting
            return None
        state = controller.state
        begun = state.reported or any(worker.started for worker in workers.values())
        image = (self.status.image if begun else None) or self._config.trainer_image
        lacking = self._prepare(session, view, spec, image)
        joined = {number for number, worker in state.workers.items() if worker.writer}
        seen = {number: worker.sighting(joined=number in joined) for number, worker in workers.items()}
        placement = Placement.of(spec)
        if not placement.spread:  # there the number of workers decides what each gets
            placement = replace(placement, workers=min(placement.workers, max(len(state.workers), len(seen) + RAMP)))
        result = controller.step(seen, placement, now, retry=view.retry, hold=session.suspend)
        held = session.suspend and not (result.status.workers or result.status.phase.final)
        found.summary = replace(result.status, phase=Phase.SUSPENDED) if held else result.status
        found.retry = view.retry
        found.image = None if spec.trainer and spec.trainer.image else image
        refusal = (lacking or self._fleet.refusal) if result.start else None
        found.trouble = waiting or self._diagnosis.examine(workers.values(), refusal, now) or result.status.trouble
        return result

    def _open(self) -> Controller:
        config = self._config
        if not self._store.secret:
            advice = "Run it there, or install rlsweep with a store of your own and a Secret for each namespace."
            raise NotReady(f"The store serves only the namespace {config.namespace}. {advice}", "NamespaceNotServed")
        store = self._services.bucket.open(config.folder(self.namespace, self.name, self._key.uid))
        if self.status.accepted_generation and self.status.store:
            try:
                check_format(store)
            except NotFound:  # going on would silently run every trial again
                was = f"{self.status.store.address} at {self.status.store.endpoint}"
                advice = (
                    "Restore it or the chart's store settings, or delete the Sweep and apply it again to start afresh."
                )
                raise NotReady(
                    f"The operator no longer finds this Sweep's data, {was}. {advice}", "DataMissing"
                ) from None
        return Controller(store, checker_for, self._find_sweep)

    def _configure(self, session: _Session, view: SweepView, now: float) -> Trouble | None:
        """Judge each generation once. Returns what it is waiting for, if that is not yet possible."""
        if session.generation == view.generation:
            return None
        if session.waiting and session.waiting[0] == view.generation and now < session.waiting[1]:
            return session.waiting[2]
        written = json.loads(view.spec)
        session.suspend = written.get("suspend") is True
        try:
            spec = parse_spec(written)
            pod = parse_pod(spec.pod)
            session.controller.configure(spec, now)
        except NotReady as error:
            session.waiting = view.generation, now + RETRY_SECONDS, Trouble(error.reason, str(error))
            return session.waiting[2]
        except InvalidInput as error:
            session.invalid = InvalidInput(error.problems)  # without the traceback, which holds a whole plan
        else:
            session.invalid, session.pod = None, pod
        session.generation, session.template = view.generation, None
        return None

    def _prepare(self, session: _Session, view: SweepView, spec: SweepSpec, image: str) -> Trouble | None:
        """Bring the template up to date, or say why there can be none."""
        if session.template and session.template.built_in_image == image:
            return None
        pod = session.pod or with_values(parse_pod(spec.pod), json.loads(view.spec).get("pod"))
        if pod is None:
            lost = "The values of pod.env are never stored, and an invalid edit has removed one that is needed."
            return Trouble("VariablesMissing", f"{lost} Correct the Sweep.")
        session.template = Template(self._config, self.namespace, self.name, view.uid, spec, pod, self._store, image)
        return None

    def _find_sweep(self, name: str) -> Store:
        """Only a Sweep that the API server has in this namespace is ever opened."""
        if "/" in name or name == self.name:
            message = "must be the name of another Sweep in this namespace"
            raise InvalidInput([Problem(("spec", "startFrom", "sweep"), message)])
        source = self._services.cache.named(self.namespace, name)
        if source is None:
            advice = "Create it, or correct startFrom.sweep."
            raise NotReady(f"There is no Sweep {name} in namespace {self.namespace}. {advice}", "SourceMissing")
        if source.status.phase not in status.FINAL or source.status.observed_generation != source.generation:
            raise NotReady(f"This Sweep starts once the Sweep {name} has ended.", "SourceUnfinished")
        if source.status.accepted_generation is None:
            raise NotReady(f"The Sweep {name} is invalid, and has no trials. Correct it.", "SourceUnfinished")
        return self._services.bucket.open(self._config.folder(self.namespace, source.name, source.uid))

    def _write(self, view: SweepView, now: float) -> bool:
        latest = self.status
        if latest == view.status:
            return False
        urgent = self._session is None or status.headline(latest) != status.headline(view.status)
        if not urgent and now - self._written_at < STATUS_SECONDS:
            return False
        # The test keeps this status from a new Sweep of the same name.
        patch = [
            {"op": "test", "path": "/metadata/uid", "value": view.uid},
            {"op": "add", "path": "/status", "value": latest.to_dict()},
        ]
        services = self._services
        services.cache.sweeps.put(
            services.kube.request("PATCH", SWEEPS.path(self.namespace, self.name, "status"), patch)
        )
        self._written_at = now
        return True

    def _post(self, event: status.Event, now: float) -> None:
        logger.info("%s/%s: %s", self.namespace, self.name, event.reason)
        subject = {"apiVersion": API_VERSION, "kind": KIND, "namespace": self.namespace, "name": self.name}
        body = {
            "metadata": {"name": f"sweep-{self._key.uid}.{time.time_ns():x}"},
            "involvedObject": subject | {"uid": self._key.uid},
            "source": {"component": "rlsweep"},
            "type": event.type,
            "reason": event.reason,
            "message": status.clip(event.message, 1000),
            "firstTimestamp": to_stamp(now),
            "lastTimestamp": to_stamp(now),
            "count": 1,
        }
        try:
            self._services.kube.request("POST", EVENTS.path(self.namespace), body)
        except ApiError as error:
            logger.warning("An event of %s/%s was lost: %s", self.namespace, self.name, error)
