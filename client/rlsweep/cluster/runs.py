"""A Sweep in a cluster. Its object says how it is doing, and its store holds all else."""

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Self

from rlsweep.cluster.api import Api, Object, Unreachable
from rlsweep.cluster.stores import open_named_store
from rlsweep.runs import POLL_SECONDS, Run, retry_token
from rlsweep_core.control.observation import Trouble
from rlsweep_core.control.status import Phase, Status
from rlsweep_core.control.trial import TrialState
from rlsweep_core.errors import Damaged, InvalidInput, NotFound, StoreError, SweepError
from rlsweep_core.reading import StoredSweep
from rlsweep_core.spec.model import PLURAL
from rlsweep_core.store import Store, layout
from rlsweep_operator.names import RETRY_ANNOTATION, ConditionType
from rlsweep_operator.status_model import SweepStatus

PATIENCE_SECONDS = 10
"""How long the operator may take to answer a change before that counts as trouble."""
STORE_RETRY_SECONDS = 15


class ClusterRun(Run):
    def __init__(self, api: Api, body: Object) -> None:
        self._api, self.name, self._uid = api, body["metadata"]["name"], body["metadata"]["uid"]
        self._path = api.path(PLURAL, self.name)
        self._store: Store | None = None
        self._unreadable: Trouble | None = None
        self._read_after = 0.0
        self._code_sent = False
        self._answered_at = time.monotonic()
        self._see(body)

    @classmethod
    def find(cls, api: Api, name: str) -> Self:
        try:
            return cls(api, api.get(api.path(PLURAL, name)))
        except NotFound:
            raise InvalidInput(f"There is no Sweep {name!r} in the namespace {api.namespace}.") from None

    def _see(self, body: Object) -> None:
        if body["metadata"]["uid"] != self._uid:
            raise SweepError(f"The Sweep {self.name} was deleted, and another has taken its name.")
        self.body, self.reported = body, SweepStatus.model_validate(body.get("status") or {})
        if self.answered:
            self._answered_at = time.monotonic()

    def _look(self) -> None:
        try:
            self._see(self._api.get(self._path))
        except NotFound:
            raise SweepError(f"The Sweep {self.name} was deleted.") from None

    @property
    def answered(self) -> bool:
        """Whether the status speaks of the Sweep as it is now, and not as it was before an edit or a retry."""
        token = (self.body["metadata"].get("annotations") or {}).get(RETRY_ANNOTATION)
        never_valid = self.reported.accepted_generation is None
        return self._current and (not token or token == self.reported.observed_retry or never_valid)

    @property
    def _current(self) -> bool:
        return bool(self.reported.observed_generation == self.body["metadata"]["generation"])

    @property
    def refusal(self) -> str | None:
        """Why the operator refused the spec, if it did."""
        accepted = self.reported.condition(ConditionType.ACCEPTED)
        return accepted.message if self._current and accepted and accepted.status == "False" else None

    def await_answer(self, seconds: float | None = None) -> None:
        deadline, pause = time.monotonic() + (seconds or PATIENCE_SECONDS), 0.05
        while not self.answered and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(POLL_SECONDS, pause * 1.5)
            self._look()

    @property
    def store(self) -> Store:
        if self._store is None:
            if self.reported.store is None:
                self._look()
                self.await_answer()
            if self.reported.store is None:
                raise self._nothing_stored()
            self._store = open_named_store(self._api, self.reported.store)
        return self._store

    @property
    def stored(self) -> StoredSweep:
        try:
            return super().stored
        except NotFound:
            raise self._nothing_stored() from None

    def _nothing_stored(self) -> NotFound:
        trouble = self._trouble()
        return NotFound(f"The Sweep {self.name} has stored nothing yet. {trouble.message if trouble else ''}".strip())

    def status(self) -> Status:
        """The object decides the phase. The store adds the leaders, and is fresher, but is not needed."""
        self._look()
        phase = Phase(self.reported.phase)
        if phase.final and not self.answered:
            phase = Phase.PENDING
        status = self._stored_status() or _summary(self.reported)
        return replace(status, phase=phase, trouble=self._trouble() or self._unreadable)

    def _stored_status(self) -> Status | None:
        if self.reported.store is None or time.monotonic() < self._read_after:
            return None
        self._unreadable = None
        try:
            return self.refresh().status()
        except NotFound:
            return None
        except (StoreError, Damaged) as error:
            self._unreadable = Trouble("StoreUnreadableFromHere", str(error))
            self._read_after = time.monotonic() + STORE_RETRY_SECONDS
            return None

    def _trouble(self) -> Trouble | None:
        bad = {ConditionType.ACCEPTED: "False", ConditionType.STALLED: "True"}
        bad |= {ConditionType.FAILED: "True"} if self.answered else {}
        for kind, status in bad.items() if self._current else ():
            if (condition := self.reported.condition(kind)) and condition.status == status:
                # The operator takes a moment to notice the source.
                outdated = self._code_sent and condition.reason == "CodeMissing"
                return None if outdated else Trouble(condition.reason, condition.message)
        age = time.time() - datetime.fromisoformat(self.body["metadata"]["creationTimestamp"]).timestamp()
        waited = age if self.reported.observed_generation is None else time.monotonic() - self._answered_at
        if self.answered or waited < PATIENCE_SECONDS:
            return None
        advice = f"Check that it is running and watches the namespace {self._api.namespace}."
        return Trouble("NoAnswer", f"The operator has not answered this Sweep. {advice}")

    def watch(self) -> Iterator[Status]:
        """It outlasts an API server that is away."""
        status = None
        while True:
            try:
                for status in super().watch():
                    yield status
                return
            except Unreachable as error:
                if status is None:
                    raise
                yield replace(status, trouble=Trouble("ClusterUnreachable", f"{error} Trying again."))
                time.sleep(4 * POLL_SECONDS)

    def send_code(self, digest: str, archive: Path) -> None:
        if layout.code(digest) not in self.store.keys(layout.CODE):
            self.store.put(layout.code(digest), archive)
        self._code_sent = True

    def retry(self, *, progress: bool = True) -> Self:
        self._merge({"metadata": {"annotations": {RETRY_ANNOTATION: retry_token()}}})
        return self

    def suspend(self) -> None:
        self._merge({"spec": {"suspend": True}})

    def resume(self) -> None:
        self._merge({"spec": {"suspend": None}})

    def _merge(self, change: Object) -> None:
        # With the uid, a namesake that has taken this Sweep's place is left alone.
        change = {**change, "metadata": {**change.get("metadata", {}), "uid": self._uid}}
        self._answered_at = time.monotonic()
        self._see(self._api.patch(self._path, "merge-patch+json", change))

    def delete(self) -> str | None:
        self._look()
        self._api.request(
            "DELETE", self._path, {"propagationPolicy": "Background", "preconditions": {"uid": self._uid}}
        )
        return self.reported.store.address if self.reported.store else None


def _summary(reported: SweepStatus) -> Status:
    def moment(stamp: str | None) -> float | None:
        return datetime.fromisoformat(stamp).timestamp() if stamp else None

    finish = moment(reported.expected_finish_time)
    return Status(
        phase=Phase(reported.phase),
        trouble=None,
        metric=reported.metric or "",
        goal="minimize" if reported.goal == "minimize" else "maximize",
        trials={state: getattr(reported.trials, state.lower()) for state in TrialState},
        steps_done=reported.steps_done,
        steps_planned=reported.steps_planned,
        steps_per_second=reported.steps_per_second,
        seconds_left=max(0, finish - time.time()) if finish else None,
        leaders={},
        tasks=len({leader.task for leader in reported.leaders}),
        workers=reported.workers,
        gpus=reported.gpus,
        gpu_seconds=reported.gpu_seconds,
        retries=reported.retries,
        disruptions=reported.disruptions,
        stored_bytes=reported.stored_bytes,
        started_at=moment(reported.start_time),
        ended_at=moment(reported.completion_time),
        last_snapshot_at=moment(reported.last_snapshot_time),
    )
