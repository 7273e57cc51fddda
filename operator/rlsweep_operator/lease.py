"""Which operator is at work. The journal is safe under two anyway; the Lease keeps them from undoing each other."""

import math

from rlsweep_operator.clock import to_seconds, to_stamp
from rlsweep_operator.kube import LEASES, ApiError, Kube, Object

DURATION_SECONDS = 4
RENEW_SECONDS = 1


class LeaseLost(Exception):
    """Another operator has held the Lease since this one did, so all that this one remembers is stale."""


class Lease:
    def __init__(self, kube: Kube, namespace: str, name: str, holder: str) -> None:
        self._kube, self._namespace, self._name, self._holder = kube, namespace, name, holder
        self._written: Object | None = None
        self._renewed_at = -math.inf

    def held(self, now: float) -> bool:
        return now - self._renewed_at < DURATION_SECONDS

    def renew(self, now: float) -> None:
        """Take the Lease if it is free, or keep it. Raises `ApiError`."""
        lease = self._read()
        spec = lease.get("spec") or {}
        holder = spec.get("holderIdentity")
        if holder != self._holder:
            if lease and self._renewed_at > -math.inf:
                raise LeaseLost(f"{holder or 'Another operator'} has taken the Lease {self._name}.")
            if holder and now < to_seconds(spec["renewTime"]) + spec["leaseDurationSeconds"]:
                return
        claim = {
            "holderIdentity": self._holder,
            "leaseDurationSeconds": DURATION_SECONDS,
            "renewTime": to_stamp(now, "microseconds"),
        }
        # The resource version in `lease` makes the write fail if anyone else has written since.
        if lease:
            self._written = self._kube.request("PUT", self._path, lease | {"spec": claim})
        else:
            body = {"metadata": {"name": self._name}, "spec": claim}
            self._written = self._kube.request("POST", LEASES.path(self._namespace), body)
        self._renewed_at = now

    def release(self) -> None:
        """Spare the next operator the wait."""
        self._renewed_at = -math.inf
        if self._written:
            self._kube.request("PUT", self._path, self._written | {"spec": {}})

    @property
    def _path(self) -> str:
        return LEASES.path(self._namespace, self._name)

    def _read(self) -> Object:
        try:
            return self._kube.request("GET", self._path)
        except ApiError as error:
            if error.status != 404:
                raise
            return {}
