"""What a Sweep's `pod` may hold.

The operator creates Jobs on behalf of whoever may create Sweeps, so this is a list of what is allowed. Nothing in it
reaches the host, raises privileges or brings an API token: every pod stays within the `restricted` Pod Security level.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError, field_validator

from rlsweep_core.errors import InvalidInput
from rlsweep_core.spec.base import Section
from rlsweep_core.spec.messages import explain
from rlsweep_core.spec.model import GROUP

VOLUME_KINDS = (
    "configMap",
    "csi",
    "downwardAPI",
    "emptyDir",
    "ephemeral",
    "persistentVolumeClaim",
    "projected",
    "secret",
)
RESERVED_KEYS = (f"{GROUP}/", "batch.kubernetes.io/", "container.apparmor.security.", "seccomp.security.")
RESERVED_LABELS = ("job-name", "controller-uid")
GRACE_SECONDS = 60

Fields = dict[str, Any]
Id = Annotated[int, Field(ge=1)]


def _check_keys(mapping: dict[str, str]) -> dict[str, str]:
    if taken := [key for key in mapping if key.startswith(RESERVED_KEYS) or key in RESERVED_LABELS]:
        raise ValueError(f"{taken[0]} is set by rlsweep or by Kubernetes")
    return mapping


def _check_volume(volume: Fields) -> Fields:
    if refused := volume.keys() - {"name", *VOLUME_KINDS}:
        raise ValueError(f"{min(refused)} volumes are not allowed; use one of {', '.join(VOLUME_KINDS)}")
    projected = volume.get("projected")
    sources = projected.get("sources") if isinstance(projected, dict) else None
    if isinstance(sources, list) and any(isinstance(each, dict) and "serviceAccountToken" in each for each in sources):
        raise ValueError("workers get no service-account token")
    return volume


class Variable(Section):
    name: str
    value: str | None = None
    value_from: Fields | None = None

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if name.startswith("RLSWEEP_S3_"):
            raise ValueError(f"{name} is set by rlsweep")
        return name


class Identity(Section):
    run_as_user: Id | None = None
    run_as_group: Id | None = None
    fs_group: Id | None = None
    fs_group_change_policy: Literal["Always", "OnRootMismatch"] | None = None
    supplemental_groups: list[Id] | None = None


class PodSettings(Section):
    # The metadata's.
    labels: Annotated[dict[str, str], AfterValidator(_check_keys)] = Field({})
    annotations: Annotated[dict[str, str], AfterValidator(_check_keys)] = Field({})
    # The container's.
    env: list[Variable] = Field([])
    env_from: list[Fields] = Field([])
    volume_mounts: list[Fields] = Field([])
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] | None = None
    # Added to the operator's.
    volumes: list[Annotated[Fields, AfterValidator(_check_volume)]] = Field([])
    image_pull_secrets: list[Fields] = Field([])
    security_context: Identity = Field(default_factory=Identity)
    termination_grace_period_seconds: int = Field(GRACE_SECONDS, ge=0)
    # Passed on as they are, for the API server to check.
    node_selector: dict[str, str] | None = None
    affinity: Fields | None = None
    tolerations: list[Fields] | None = None
    topology_spread_constraints: list[Fields] | None = None
    priority_class_name: str | None = None
    runtime_class_name: str | None = None
    scheduler_name: str | None = None
    service_account_name: str | None = None
    dns_policy: str | None = None
    dns_config: Fields | None = None
    host_aliases: list[Fields] | None = None

    @field_validator("env", mode="before")
    @classmethod
    def _from_mapping(cls, env: Any) -> Any:
        return [{"name": name, "value": value} for name, value in env.items()] if isinstance(env, dict) else env


def parse_pod(pod: Mapping[str, Any]) -> PodSettings:
    """Raises `InvalidInput`, which quotes no value."""
    try:
        return PodSettings.model_validate(pod, by_name=False)
    except ValidationError as error:
        raise InvalidInput(explain(error, PodSettings, ("spec", "pod"))) from None


def with_values(stored: PodSettings, written: Any) -> PodSettings | None:
    """Give a stored spec's variables the values that the Sweep now has under their names. None if one has none.

    The rest of `written`, a Sweep's `pod`, may be invalid.
    """
    env = written.get("env") if isinstance(written, dict) else None
    if isinstance(env, list):
        env = {str(each.get("name")): each.get("value", "") for each in env if isinstance(each, dict)}
    values = {name: value for name, value in env.items() if isinstance(value, str)} if isinstance(env, dict) else {}
    if any(each.value_from is None and each.name not in values for each in stored.env):
        return None
    filled = [each if each.value_from else Variable(name=each.name, value=values[each.name]) for each in stored.env]
    return stored.model_copy(update={"env": filled})
