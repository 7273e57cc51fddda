"""From plain data to the model, with every problem at once."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from rlsweep_core.errors import InvalidInput, Problem
from rlsweep_core.spec.base import canonical
from rlsweep_core.spec.layers import read_layers
from rlsweep_core.spec.limits import MAX_DEPTH, MAX_PROBLEMS, MAX_VALUES
from rlsweep_core.spec.messages import Where, explain
from rlsweep_core.spec.model import Sweep, SweepSpec

# What the API server and kubectl add to an object, so that `kubectl get -o yaml` is a valid file.
SERVER_METADATA = {
    *("creationTimestamp", "deletionGracePeriodSeconds", "deletionTimestamp", "finalizers", "generation"),
    *("managedFields", "ownerReferences", "resourceVersion", "selfLink", "uid"),
}
LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def parse_spec(written: Any) -> SweepSpec:
    _check_json(written, ("spec",))
    written, problems = canonical(written), []
    try:
        spec = SweepSpec.model_validate(written, by_name=False)
    except ValidationError as error:
        problems += explain(error, SweepSpec, ("spec",))
    else:
        problems += _conflicts(spec)
    try:
        read_layers(written if isinstance(written, Mapping) else {})
    except InvalidInput as error:
        problems += error.problems
    if problems:
        raise InvalidInput(problems[:MAX_PROBLEMS])
    return spec


def parse_sweep(written: Mapping[str, Any]) -> Sweep:
    envelope = {key: value for key, value in written.items() if key not in ("spec", "status")}
    if isinstance(metadata := envelope.get("metadata"), Mapping):
        envelope["metadata"] = metadata = {key: value for key, value in metadata.items() if key not in SERVER_METADATA}
        if isinstance(annotations := metadata.get("annotations"), Mapping):
            metadata["annotations"] = {key: value for key, value in annotations.items() if key != LAST_APPLIED}
    _check_json(envelope, ())
    problems = []
    try:
        # With a spec that is sure to pass, as the real one's problems are told below.
        sweep = Sweep.model_validate({**canonical(envelope), "spec": {"steps": 1}}, by_name=False)
    except ValidationError as error:
        problems += explain(error, Sweep, ())
    try:
        spec = parse_spec(written.get("spec") or {})
    except InvalidInput as error:
        problems += error.problems
    if problems:
        raise InvalidInput(problems)
    return sweep.model_copy(update={"spec": spec})


def _check_json(written: Any, at: Where) -> None:
    """Refuse what Kubernetes could not carry, and what is too large to look at further."""
    stack, count = [(at, written)], 0
    while stack:
        path, value = stack.pop()
        count += 1
        if count + len(stack) > MAX_VALUES:
            raise InvalidInput([Problem(at, f"a Sweep may hold {MAX_VALUES:,} values at most")])
        if len(path) > MAX_DEPTH:
            raise InvalidInput([Problem(path[:4], f"values may be nested {MAX_DEPTH} deep at most")])
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            stack += [((*path, key), item) for key, item in value.items()]
        elif isinstance(value, list | tuple):
            stack += [((*path, index), item) for index, item in enumerate(value)]
        elif isinstance(value, Mapping):
            raise InvalidInput([Problem(path, "the keys of a mapping must be text")])
        elif isinstance(value, int | float) and not math.isfinite(canonical(value)):
            raise InvalidInput([Problem(path, "Kubernetes can carry only finite numbers")])
        elif isinstance(value, str) and not value.isascii() and re.search("[\ud800-\udfff]", value):
            raise InvalidInput([Problem(path, "this text is not valid Unicode")])
        elif not isinstance(value, str | int | float | None):
            raise InvalidInput([Problem(path, f"a {type(value).__name__} is not a number, text, list or mapping")])


def _conflicts(spec: SweepSpec) -> Iterator[Problem]:
    scheduler = ("spec", "scheduler")
    if spec.population and spec.program and not spec.program.resumable:
        yield Problem(scheduler, "a population copies snapshots between trials, so it needs trainer.resumable: true")
    if spec.population and spec.sampler.tpe:
        yield Problem(scheduler, "a population chooses its own parameters, so it does not combine with sampler.tpe")
    if spec.scheduler and spec.scheduler.asha and spec.scheduler.asha.min_steps >= _longest(spec):
        yield Problem((*scheduler, "asha", "minSteps"), f"must be below the budget of {_longest(spec):,}")
    if spec.population and spec.population.interval >= _longest(spec):
        yield Problem(scheduler, f"interval must be below the budget of {_longest(spec):,}")
    if spec.start_from and spec.confirm:
        yield Problem(("spec", "confirm"), "needs fresh seeds, for which startFrom has no snapshots")
    if spec.device == "cuda" and not spec.gpus:
        yield Problem(("spec", "device"), "cuda needs a GPU in resources, such as limits: {nvidia.com/gpu: 1}")


def _longest(spec: SweepSpec) -> int:
    return max((case.steps or spec.steps for case in spec.cases), default=spec.steps)
