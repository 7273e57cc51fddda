"""The operator's settings. Each is the environment variable `RLSWEEP_` and its name in capitals; empty is unset."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_operator.status_model import SecretKeys, StoreStatus

PREFIX = "RLSWEEP_"

Names = Annotated[tuple[str, ...], BeforeValidator(lambda text: text.replace(",", " ").split())]
"""Separated by commas."""


class Config(BaseModel):
    model_config = ConfigDict(frozen=True)

    namespace: str
    """The one that it runs in."""
    pod_name: str
    """Who holds the Lease. A restarted container has the same name, and so need not wait for the Lease to expire."""
    lease: str = "rlsweep"
    watch_namespaces: Names = ()
    """By default its own. `*` is the whole cluster."""

    trainer_image: str
    operator_image: str
    """It brings the worker into the pods of users' own programs."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    image_pull_secrets: Names = ()

    s3_endpoint: str
    s3_bucket: str
    s3_prefix: str = ""
    s3_region: str | None = None
    s3_create_bucket: bool = False
    s3_secret: str
    """The Secret with the keys of the workers in the operator's own namespace."""
    s3_tenant_secret: str | None = None
    """The Secret that each other namespace brings. Without it, the store serves no other."""
    s3_keys_folder: Path = Path("/var/run/rlsweep/s3")
    """Where `s3_secret` is mounted. Files, unlike variables, change when the Secret does."""
    s3_access_key_name: str = "accessKey"
    s3_secret_key_name: str = "secretKey"

    stuck_pod_seconds: int = Field(300, ge=1)
    """How long a pod may outstay its grace period, as one on a dead node does, before it is replaced."""
    metrics_port: int = 9090
    health_port: int = 8080
    """Serves `/healthz`."""

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> Self:
        given = {name: value for name in cls.model_fields if (value := environment.get(PREFIX + name.upper()))}
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            problems = (Problem((PREFIX + str(each["loc"][0]).upper(),), each["msg"]) for each in error.errors())
            raise InvalidInput(problems) from None

    @property
    def watched(self) -> tuple[str, ...] | None:
        """None: all namespaces."""
        return None if "*" in self.watch_namespaces else self.watch_namespaces or (self.namespace,)

    def folder(self, namespace: str, name: str, uid: str) -> str:
        """A Sweep's place in the bucket. The API server vouches for all three parts, so none leads elsewhere."""
        return "/".join(filter(None, [self.s3_prefix.strip("/"), namespace, name, uid]))

    def store(self, namespace: str, name: str, uid: str) -> StoreStatus:
        secret = self.s3_secret if namespace == self.namespace else self.s3_tenant_secret
        keys = {"access_key": self.s3_access_key_name, "secret_key": self.s3_secret_key_name}
        return StoreStatus(
            address=f"s3://{self.s3_bucket}/{self.folder(namespace, name, uid)}",
            endpoint=self.s3_endpoint,
            region=self.s3_region,
            secret=SecretKeys(name=secret, **keys) if secret else None,
        )
