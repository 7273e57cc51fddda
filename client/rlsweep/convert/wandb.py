"""Weights & Biases' sweep files."""

import math
from collections.abc import Iterator
from typing import Any

from rlsweep.convert.draft import Draft, Fields
from rlsweep_core.spec.base import canonical

DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
ARGUMENT_FORMS = {
    "${args}": ["--{name}={value}"],
    "${args_no_boolean_flags}": ["--{name}={value}"],
    "${args_no_hyphens}": ["{name}={value}"],
    "${args_no_equals}": ["--{name}", "{value}"],
    "${args_append_hydra}": ["+{name}={value}"],
    "${args_override_hydra}": ["++{name}={value}"],
}
SIGMAS = 2


def carry_over(written: Fields, draft: Draft) -> None:
    draft.rename(str(written.take("name", "")))
    method = written.text("method")
    command = [str(word) for word in written.items("command")] or DEFAULT_COMMAND
    switches = []
    for name, fields in _leaves(written.part("parameters")):
        definition = _definition(name, fields, method == "grid", draft)
        values = definition.get("grid") or definition.get("choice") or [definition.get("value")]
        if "${args_no_boolean_flags}" in command and all(isinstance(value, bool) for value in values):
            switches.append(name)
            draft.trainer["flags"] = "argparse"
        elif not ARGUMENT_FORMS.keys().isdisjoint(command):
            definition = _as_python_prints(definition)
        draft.add(name, definition)
    named = {name: value for name, value in draft.placeholders.items() if name not in switches}
    program = written.text("program") if any("${program}" in word for word in command) else written.take("program")
    draft.trainer["command"] = [part for word in command for part in _expand(word, str(program), named, draft)]
    draft.search(method, written.number("run_cap", 0))
    _objective(written.part("metric"), draft)
    if written.has("early_terminate"):
        _early_stopping(written.part("early_terminate"), draft)
    draft.notes.append(
        "What the script reports only to W&B is not read, and wandb.config is not filled in. Have it write TensorBoard "
        "files, call rlsweep.trial.report, or print name=value with trainer.metrics.stdout."
    )


def _leaves(parameters: Fields, prefix: str = "") -> Iterator[tuple[str, Fields]]:
    for name in parameters.names():
        fields = parameters.part(name)
        if fields.has("parameters"):
            yield from _leaves(fields.part("parameters"), f"{prefix}{name}.")
        else:
            yield prefix + name, fields


def _definition(name: str, fields: Fields, grid: bool, draft: Draft) -> dict[str, Any]:
    kind = fields.text("distribution", "")
    if fields.has("value"):
        return {"value": fields.take("value")}
    if fields.has("values"):
        return {"grid" if grid else "choice": fields.items("values")}
    step = fields.number("q", 1) if kind.startswith("q_") else None
    if step is not None and step <= 0:
        raise fields.refuse("q", "must be above 0")
    try:
        shape, low, high = _range(name, kind.removeprefix("q_"), fields, draft)
        if step:
            # W&B rounds to multiples of q, while a Sweep's steps count from the lower bound.
            first, last = max(round(low / step), 1 if shape == "logUniform" else -math.inf), round(high / step)
            low, high = (canonical(float(f"{multiple * step:.12g}")) for multiple in (first, last))
    except (OverflowError, ZeroDivisionError):
        raise fields.refuse("distribution", f"the bounds are out of range for {kind}") from None
    if low == high:
        return {"value": low}
    if grid and (step or shape == "integer") and (count := round((high - low) / (step or 1))) < 10_000:
        return {"grid": [canonical(float(f"{low + index * (step or 1):.12g}")) for index in range(count + 1)]}
    return {shape: [low, high], **({"step": step} if step else {})}


def _range(name: str, kind: str, fields: Fields, draft: Draft) -> tuple[str, float, float]:
    if kind in ("normal", "log_normal"):
        mean, spread = fields.number("mu", 0), SIGMAS * fields.number("sigma", 1)
        draft.notes.append(f"{name}: {kind} became an even draw within {SIGMAS} standard deviations of its mean.")
        low, high = mean - spread, mean + spread
        return ("uniform", low, high) if kind == "normal" else ("logUniform", math.exp(low), math.exp(high))
    low, high = fields.number("min"), fields.number("max")
    match kind:
        case "":
            return "integer" if isinstance(low, int) and isinstance(high, int) else "uniform", low, high
        case "int_uniform":
            return "integer", low, high
        case "uniform":
            return "uniform", low, high
        case "log_uniform_values" | "inv_log_uniform_values":
            return "logUniform", low, high
        case "log_uniform":
            return "logUniform", math.exp(low), math.exp(high)
        case "inv_log_uniform":
            return "logUniform", math.exp(-high), math.exp(-low)
    raise fields.refuse("distribution", f"{kind} has no counterpart; use uniform or log_uniform_values")


def _as_python_prints(definition: dict[str, Any]) -> dict[str, Any]:
    """W&B passes `True` and `None`, where a Sweep would pass `true` and `null`."""

    def printed(value: Any) -> Any:
        return str(value) if isinstance(value, bool | list | dict | None) else value

    if "value" in definition:
        return {"value": printed(definition["value"])}
    return {key: [*map(printed, values)] if key in ("grid", "choice") else values for key, values in definition.items()}


def _expand(word: str, program: str, named: dict[str, str], draft: Draft) -> list[str]:
    if forms := ARGUMENT_FORMS.get(word):
        return [form.format(name=name, value=value) for name, value in named.items() for form in forms]
    if word == "${env}":
        return []
    if word in ("${args_json}", "${args_json_file}"):
        draft.notes.append(f"{word} was left out. Have the script read the JSON file that RLSWEEP_PARAMETERS names.")
        return []
    if "${envvar:" in word:
        draft.notes.append(f"{word} is not filled in. Write its value into trainer.command.")
    return [word.replace("${interpreter}", "python").replace("${program}", program)]


def _objective(metric: Fields, draft: Draft) -> None:
    if metric.has("name"):
        draft.spec["objective"] = {"metric": metric.text("name"), "goal": metric.text("goal", "minimize")}
    else:
        draft.notes.append("The file names no metric, so trials must report `return`. Otherwise set spec.objective.")


def _early_stopping(fields: Fields, draft: Draft) -> None:
    fields.skip("type")
    reduction = max(2, round(fields.number("eta", 3)))
    if fields.has("min_iter"):
        first = fields.number("min_iter")
    else:
        first = fields.number("max_iter") * reduction ** -max(1.0, fields.number("s"))
    draft.spec["scheduler"] = {"asha": {"minSteps": max(1, round(first)), "reduction": reduction}}
    draft.notes.append("Hyperband became ASHA. W&B counts reports, but minSteps is in the program's steps: check it.")
