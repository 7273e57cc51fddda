"""Katib's Experiments, of version v1beta1."""

import contextlib
import json
import re
from pathlib import PurePosixPath
from typing import Any

from rlsweep.convert.draft import Draft, Fields
from rlsweep_core.programs.command import text
from rlsweep_core.spec.base import canonical

POD_FIELDS = ("nodeSelector", "affinity", "tolerations", "volumes", "imagePullSecrets", "serviceAccountName")
CONTAINER_FIELDS = ("env", "envFrom", "volumeMounts", "imagePullPolicy")
MAX_GRID = 10_000

_REFERENCE = re.compile(r"\$\{trialParameters\.([^}]+)\}")


def carry_over(written: Fields, draft: Draft) -> None:
    written.skip("apiVersion", "kind", "status")
    metadata = written.part("metadata")
    metadata.skip("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "finalizers")
    draft.rename(str(metadata.take("name", "")))
    spec = written.part("spec")
    method = spec.part("algorithm").text("algorithmName")
    if spec.has("nasConfig"):
        raise spec.refuse("nasConfig", "a search of architectures has no counterpart in a Sweep")
    for parameter in spec.parts("parameters"):
        name = parameter.text("name")
        draft.add(name, _definition(name, parameter, method == "grid", draft))
    method = {"multivariate-tpe": "tpe"}.get(method, method)
    if method in ("sobol", "hyperband", "pbt"):
        draft.notes.append(f"The search method {method} was replaced by random draws. See also spec.scheduler.")
        method = "random"
    draft.search(method, spec.number("maxTrialCount", 0))
    draft.spec["parallelism"] = int(spec.number("parallelTrialCount", 3))
    objective = spec.part("objective")
    draft.spec["objective"] = {"metric": objective.text("objectiveMetricName"), "goal": objective.text("type")}
    objective.skip("additionalMetricNames")  # every metric is kept
    draft.notes.append("Katib ranks a trial by its best value. A Sweep ranks it by where it ended.")
    _collector(spec.part("metricsCollectorSpec"), draft)
    _template(spec.part("trialTemplate"), draft)


def _definition(name: str, parameter: Fields, grid: bool, draft: Draft) -> dict[str, Any]:
    kind, space = parameter.text("parameterType"), parameter.part("feasibleSpace")
    shape = space.text("distribution", "uniform")
    if kind in ("categorical", "discrete"):
        return {"grid" if grid else "choice": [_typed(value) for value in space.items("list")]}
    if kind not in ("int", "double"):
        raise parameter.refuse("parameterType", "must be int, double, discrete or categorical")
    low, high, step = canonical([space.number("min"), space.number("max"), space.number("step", int(kind == "int"))])
    if low == high:
        return {"value": low}
    if grid and step and (count := (high - low) / step + 1e-9) < MAX_GRID:
        return {"grid": [canonical(float(f"{low + index * step:.12g}")) for index in range(int(max(0, count)) + 1)]}
    if shape in ("normal", "logNormal"):
        draft.notes.append(f"{name}: {shape} became an even draw between its bounds.")
    key = "logUniform" if shape.startswith("log") else "integer" if kind == "int" else "uniform"
    return {key: [low, high], **({"step": step} if step and (key, step) != ("integer", 1) else {})}


def _typed(value: Any) -> Any:
    """A number, where the program would still get the same text."""
    with contextlib.suppress(TypeError, ValueError):
        if type(number := json.loads(value, parse_constant=str)) in (int, float) and text(canonical(number)) == value:
            return number
    return value


def _collector(collector: Fields, draft: Draft) -> None:
    kind = collector.part("collector").text("kind", "StdOut")
    if kind == "StdOut":
        draft.trainer["metrics"] = {"stdout": True}
    elif kind == "TensorFlowEvent":
        place = collector.part("source").part("fileSystemPath")
        place.skip("kind")
        if PurePosixPath(path := place.text("path", "/var/log/katib/tfevent")).is_absolute():
            draft.notes.append(f"Event files are read from the working folder, not from {path}: write them there.")
        draft.notes.append("objective.metric must be the TensorBoard tag in full, without its folder's name.")
    else:
        draft.notes.append(
            f"The {kind} metrics collector has no counterpart. Have the program append JSON lines to the file that "
            "RLSWEEP_METRICS names, or set trainer.metrics."
        )


def _template(template: Fields, draft: Draft) -> None:
    references = {each.text("name"): _reference(each, draft) for each in template.parts("trialParameters")}
    if not template.has("trialSpec"):
        raise template.refuse("trialSpec", "is required; if the template is in a ConfigMap, paste it here")
    job = template.part("trialSpec")
    job.skip("apiVersion")
    template.skip("successCondition", "failureCondition", "retain")
    pod = _pod(job, draft)
    primary = template.text("primaryContainerName", "")
    containers = {each.text("name", ""): each for each in pod.parts("containers")}
    if not containers:
        raise pod.refuse("containers", "is required")
    container = containers.get(primary) or next(iter(containers.values()))
    if not container.has("command"):
        draft.notes.append("The image's ENTRYPOINT is not used. Put it first in trainer.command.")
    words = [*(container.items("command") or ["ENTRYPOINT"]), *container.items("args")]
    draft.trainer["image"] = container.text("image")
    draft.trainer["command"] = [_fill(str(word), references, draft) for word in words]
    if container.has("resources"):
        draft.spec["resources"] = container.take("resources")
    pod.skip("restartPolicy")
    parts = ((pod, POD_FIELDS), (container, CONTAINER_FIELDS))
    if settings := {name: part.take(name) for part, names in parts for name in names if part.has(name)}:
        draft.spec["pod"] = settings
    if _REFERENCE.search(json.dumps([settings, draft.trainer["image"], draft.spec.get("resources")])):
        draft.notes.append("Parameters reach only trainer.command: replace ${trialParameters...} everywhere else.")


def _reference(parameter: Fields, draft: Draft) -> str | None:
    parameter.skip("description")
    name = parameter.text("reference")
    return "{{trial}}" if name == "${trialSpec.Name}" else draft.placeholders.get(name)


def _pod(job: Fields, draft: Draft) -> Fields:
    kind, spec = job.text("kind", "Job"), job.part("spec")
    if replicas := [name for name in spec.names() if name.endswith("ReplicaSpecs")]:
        roles = spec.part(replicas[0])
        spec = roles.part(next(iter(roles.names()), "Worker"))
        draft.notes.append(f"A trial runs in one pod, so the {kind} became its {spec.path[-1]} alone.")
    return spec.part("template").part("spec")


def _fill(word: str, references: dict[str, str | None], draft: Draft) -> str:
    filled = _REFERENCE.sub(lambda match: references.get(match[1]) or match[0], word)
    if left := re.search(rf"{_REFERENCE.pattern}|\$\([A-Z_][A-Z0-9_]*\)", filled):
        draft.notes.append(f"{left[0]} is not filled in. Write its value into trainer.command.")
    return filled
