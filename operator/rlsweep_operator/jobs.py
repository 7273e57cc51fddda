"""The Job that runs one worker."""

import json
from dataclasses import dataclass
from functools import cached_property

from rlsweep_core.control.observation import Placement
from rlsweep_core.programs import bundle
from rlsweep_core.spec.model import API_VERSION, KIND, SweepSpec
from rlsweep_operator import names
from rlsweep_operator.config import Config
from rlsweep_operator.kube import Object
from rlsweep_operator.pod import PodSettings
from rlsweep_operator.status_model import StoreStatus

USER_ID = 65532
BUNDLE = "/rlsweep"
SCRATCH = "/var/rlsweep"
SHARED_MEMORY = "/dev/shm"

_UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
_NOT_POD_SPEC = {"labels", "annotations", "env", "env_from", "volume_mounts", "image_pull_policy"}


def _literal(text: str) -> str:
    """Kubernetes expands `$(NAME)` and collapses `$$`."""
    return text.replace("$", "$$")


@dataclass(frozen=True)
class Template:
    """All that one Sweep's Jobs have in common."""

    config: Config
    namespace: str
    name: str
    uid: str
    spec: SweepSpec
    pod: PodSettings
    store: StoreStatus
    built_in_image: str

    @cached_property
    def digest(self) -> str:
        """Changes when a Job made now would differ from one made before."""
        return names.digest(json.dumps([self._labels(0), self.spec.queue, self._pod(0)], sort_keys=True), 16)

    def job(self, worker: int) -> Object:
        queue = {names.QUEUE_LABEL: self.spec.queue} if self.spec.queue else {}
        owner = {"apiVersion": API_VERSION, "kind": KIND, "name": self.name, "uid": self.uid, "controller": True}
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {
                "name": names.job_name(self.name, self.uid, worker),
                # The pod's labels too, as Kueue reads a priority class from the Job.
                "labels": self._labels(worker) | queue,
                "annotations": {names.TEMPLATE_ANNOTATION: self.digest},
                "ownerReferences": [owner],
            },
            # Only the controller retries. `suspend` is left to Kueue.
            "spec": {"backoffLimit": 0, "podReplacementPolicy": "Failed", "template": self._pod(worker)},
        }

    def _labels(self, worker: int) -> dict[str, str]:
        return {
            "app.kubernetes.io/managed-by": "rlsweep",
            **self.pod.labels,
            names.SWEEP_LABEL: names.label_value(self.name),
            names.UID_LABEL: self.uid,
            names.WORKER_LABEL: str(worker),
        }

    def _pod(self, worker: int) -> Object:
        pod = self.pod
        volumes, mounts = self._storage()
        spec = pod.model_dump(by_alias=True, exclude_none=True, exclude=_NOT_POD_SPEC) | {
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "enableServiceLinks": False,
            "securityContext": {
                # Numbers, so that an image whose user is root, or has only a name, runs too.
                "runAsUser": USER_ID,
                "runAsGroup": USER_ID,
                **pod.security_context.to_dict(),
                "runAsNonRoot": True,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "imagePullSecrets": [*({"name": name} for name in self.config.image_pull_secrets), *pod.image_pull_secrets],
            "volumes": volumes,
            "initContainers": [self._bundler()] if self.spec.program else [],
            "containers": [self._container(worker, mounts)],
        }
        return {"metadata": {"labels": self._labels(worker), "annotations": pod.annotations}, "spec": spec}

    def _storage(self) -> tuple[list[Object], list[Object]]:
        folders: dict[str, tuple[str, Object]] = {"rlsweep-scratch": (SCRATCH, {})}
        if self.spec.program:
            folders["rlsweep-bundle"] = (BUNDLE, {})
        if all(mount.get("mountPath") != SHARED_MEMORY for mount in self.pod.volume_mounts):
            # The runtime's 64 MB is too little for torch's loaders and for vector environments.
            folders["rlsweep-shm"] = (SHARED_MEMORY, {"medium": "Memory"})
        volumes = [{"name": name, "emptyDir": kind} for name, (_, kind) in folders.items()]
        mounts = [{"name": name, "mountPath": path} for name, (path, _) in folders.items()]
        return [*volumes, *self.pod.volumes], [*mounts, *self.pod.volume_mounts]

    def _container(self, worker: int, mounts: list[Object]) -> Object:
        spec = self.spec
        own_image = spec.trainer.image if spec.trainer else None
        policy = self.pod.image_pull_policy or (None if own_image else self.config.image_pull_policy)
        gpus = range(0 if spec.device == "cpu" else spec.gpus)
        arguments = Placement.of(spec).arguments(self.store.address, worker, gpus)
        return {
            "name": names.CONTAINER,
            "image": own_image or self.built_in_image,
            **({"imagePullPolicy": policy} if policy else {}),
            "command": bundle.command(BUNDLE) if spec.program else ["python", "-m", "rlsweep_trainer"],
            "args": [_literal(argument) for argument in arguments],
            "env": self._variables(),
            "envFrom": self.pod.env_from,
            "resources": spec.resources.for_container(),
            "volumeMounts": mounts,
            "securityContext": _UNPRIVILEGED,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }

    def _bundler(self) -> Object:
        # A quota wants CPU and memory named in every container. As much as the worker's adds nothing to the pod's.
        resources = {
            part: {name: size for name, size in sizes.items() if "/" not in name}
            for part, sizes in self.spec.resources.for_container().items()
        }
        return {
            "name": "bundle",
            "image": self.config.operator_image,
            "imagePullPolicy": self.config.image_pull_policy,
            "command": ["python", "-m", bundle.__name__, BUNDLE],
            "resources": resources,
            "volumeMounts": [{"name": "rlsweep-bundle", "mountPath": BUNDLE}],
            "securityContext": _UNPRIVILEGED,
            "terminationMessagePolicy": "FallbackToLogsOnError",
        }

    def _variables(self) -> list[Object]:
        store, secret = self.store, self.store.secret
        assert secret
        # The user id has no name in most images, and Python's `getpass` then needs USER.
        values = {"HOME": SCRATCH, "TMPDIR": SCRATCH, "USER": "rlsweep", "RLSWEEP_S3_ENDPOINT": store.endpoint}
        if store.region:
            values["RLSWEEP_S3_REGION"] = store.region
        if not self.spec.gpus:
            # Where NVIDIA's runtime is the default, a container that asked for no GPU would see them all.
            values["NVIDIA_VISIBLE_DEVICES"] = "void"
        found: dict[str, Object] = {name: {"value": _literal(value)} for name, value in values.items()}
        for each in self.pod.env:
            found[each.name] = (
                {"valueFrom": each.value_from} if each.value_from else {"value": _literal(each.value or "")}
            )
        for name, key in (("RLSWEEP_S3_ACCESS_KEY", secret.access_key), ("RLSWEEP_S3_SECRET_KEY", secret.secret_key)):
            found[name] = {"valueFrom": {"secretKeyRef": {"name": secret.name, "key": key}}}
        return [{"name": name, **source} for name, source in found.items()]
