"""The `resources` section, and what a worker's size is by it."""

import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, Field, ValidationInfo, field_validator

from rlsweep_core.spec.base import Section

DEFAULT_REQUESTS = {"cpu": "1", "memory": "2Gi"}

_GPU = re.compile(r"nvidia\.com/(gpu(\.shared)?|mig-.+)|amd\.com/gpu")
_QUANTITY = re.compile(r"\+?((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)([KMGTPE]i|[numkMGTPE]?)")
_SUFFIXES = {
    **{suffix: Decimal(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], -3)},
    **{f"{suffix}i": Decimal(1024) ** power for power, suffix in enumerate("KMGTPE", 1)},
}


def amount(quantity: object) -> Decimal:
    """The number that a Kubernetes quantity stands for."""
    match = _QUANTITY.fullmatch(str(quantity))
    if not match:
        raise ValueError(f"{quantity!r} is not a quantity, such as 2, 500m or 8Gi")
    return Decimal(match[1]) * _SUFFIXES[match[2]]


def _check_quantity(quantity: object) -> object:
    amount(quantity)
    return quantity


Quantities = dict[str, Annotated[Any, AfterValidator(_check_quantity)]]


class Resources(Section):
    """What each Job's pod asks for, as in a container. CPU and memory that are not named get requests of 1 and 2Gi."""

    limits: Quantities = Field({})
    """The most that a pod may use. GPUs go here, such as `nvidia.com/gpu: 1`."""
    requests: Quantities = Field({})
    """What is reserved for a pod."""

    @field_validator("limits", "requests")
    @classmethod
    def _check_amounts(cls, quantities: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        limits = info.data.get("limits", {})
        for name, quantity in quantities.items():
            if name not in ("cpu", "memory", "ephemeral-storage") and not re.match(r"hugepages-|.+/", name):
                raise ValueError(f"{name} is not a resource: use cpu, memory or a full name such as nvidia.com/gpu")
            if "/" in name and amount(quantity) % 1:
                raise ValueError(f"{name} must be a whole number; to share one among trials, use trialsPerJob")
            if name == "memory" and 0 < amount(quantity) < 2**20:
                raise ValueError(f"memory of {quantity} is under one megabyte; give a unit, as in 512Mi or 8Gi")
            if name in limits and amount(quantity) > amount(limits[name]):
                raise ValueError(f"the request for {name}, {quantity}, is above its limit, {limits[name]}")
        return quantities

    @property
    def gpus(self) -> int:
        return sum(int(amount(count)) for name, count in (self.requests | self.limits).items() if _GPU.fullmatch(name))

    def size(self, name: str) -> Decimal:
        """The limit on `cpu` or `memory`, else the request, else the default. Zero means none."""
        return next(
            filter(None, (amount(part.get(name, 0)) for part in (self.limits, self.requests, DEFAULT_REQUESTS)))
        )

    def for_container(self) -> dict[str, dict[str, str]]:
        """A container's `resources`: text, with the defaults, and the limit that a device's request must have."""
        limits = {name: count for name, count in self.requests.items() if "/" in name} | self.limits
        requests = {name: size for name, size in DEFAULT_REQUESTS.items() if name not in limits} | self.requests
        parts = {"limits": limits, "requests": requests}
        return {key: {name: str(size) for name, size in part.items()} for key, part in parts.items() if part}
