"""Generates the CRD and the reference page's tables from the models: `python -m rlsweep_operator.crd`."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from rlsweep_core.spec.edits import FIXED
from rlsweep_core.spec.model import GROUP, KIND, PLURAL, VERSION, Sweep, SweepSpec
from rlsweep_core.spec.parameters import Definition
from rlsweep_operator.status_model import SweepStatus

Schema = dict[str, Any]

KEPT = ("type", "enum", "pattern", "required", "minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")
RULES = {
    "objective": ("has(self.metric) == has(self.goal)", "metric and goal (maximize or minimize) go together"),
    "scheduler": ("[has(self.asha), has(self.pbt), has(self.pb2)].exists_one(x, x)", "give one of asha, pbt and pb2"),
    "keep": ("type(self) == string ? self == 'all' : self >= 0", "keep is a count, or all"),
}
# The operator checks the rest of an edit, including all that lies inside `parameters`, where CEL cannot look.
FROZEN = (*FIXED, "objective")
EMPTY = {"string": "", "integer": 0, "array": []}
COLUMNS = [
    ("Phase", "string", ".status.phase"),
    ("Trials", "string", ".status.progress"),
    ("Best", "number", ".status.bestScore"),
    ("Age", "date", ".metadata.creationTimestamp"),
]


def definition() -> Schema:
    root = {
        "type": "object",
        "description": Sweep.__doc__,
        "required": ["spec"],
        "properties": {"spec": schema_of(SweepSpec), "status": schema_of(SweepStatus)},
        "x-kubernetes-validations": [_frozen(name) for name in FROZEN],
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "additionalPrinterColumns": [{"name": name, "type": kind, "jsonPath": path} for name, kind, path in COLUMNS],
        "schema": {"openAPIV3Schema": root},
    }
    names = {"kind": KIND, "plural": PLURAL, "singular": KIND.lower(), "shortNames": ["sw"]}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{PLURAL}.{GROUP}"},
        "spec": {"group": GROUP, "names": names, "scope": "Namespaced", "versions": [version]},
    }


def _frozen(name: str) -> Schema:
    written = SweepSpec.model_json_schema()
    parts = list(_readings(written["properties"][name], written["$defs"], (name,)))
    same = " && ".join(f"{part.replace('@', 'self.spec')} == {part.replace('@', 'oldSelf.spec')}" for part in parts)
    return {
        # A Sweep that never had a valid spec can be mended in any way.
        "rule": f"!oldSelf.?status.?acceptedGeneration.hasValue() || ({same})",
        "fieldPath": f".spec.{name}",
        "message": "cannot be changed, as results would no longer be comparable; start a new Sweep",
    }


def _readings(written: Schema, models: Schema, path: tuple[str, ...]) -> Iterator[str]:
    """CEL for all that a field holds, such that writing a default out is no change."""
    field = _resolved(written, models)
    # Not `.?` and `orValue`: the API server prices those as text of any length, and refuses the CRD.
    present = " && ".join(f"has(@.{'.'.join(path[: depth + 1])})" for depth in range(len(path)))
    if "properties" not in field:
        default = field.get("default")
        yield f"({present} ? @.{'.'.join(path)} : {json.dumps(EMPTY[field['type']] if default is None else default)})"
        return
    if "anyOf" in written:
        yield f"({present})"
    for name, part in field["properties"].items():
        if name != "groupBy":  # It may be added.
            yield from _readings(part, models, (*path, name))


def _forms(written: Schema) -> list[Schema]:
    return [form for form in written.get("anyOf", [{}]) if form.get("type") != "null"]


def _resolved(written: Schema, models: Schema) -> Schema:
    """With an optional field's one type, and the model that it refers to, written in place."""
    source = forms[0] | written if len(forms := _forms(written)) == 1 else written
    return models[source["$ref"].rpartition("/")[2]] | source if "$ref" in source else source


def schema_of(model: type[BaseModel]) -> Schema:
    written = model.model_json_schema()
    return _structural(written, written.get("$defs", {}), "")


def _structural(written: Schema, models: Schema, name: str) -> Schema:
    """JSON Schema, in the form that Kubernetes takes. Defaults stay out, so that an object holds what was written."""
    source = _resolved(written, models)
    schema = {key: source[key] for key in KEPT if key in source}
    if description := " ".join(source.get("description", "").split()):
        default = source.get("default")
        stated = default not in (None, "", [], {}) and "default" not in description
        shown = default if isinstance(default, str) else json.dumps(default)
        schema["description"] = f"{description} Default: `{shown}`." if stated else description
    if "enum" in source:
        schema["maxLength"] = max(map(len, source["enum"]))  # Rules are priced by it.
    if "exclusiveMinimum" in source:
        schema |= {"minimum": source["exclusiveMinimum"], "exclusiveMinimum": True}
    if len(_forms(written)) > 1:
        schema["x-kubernetes-int-or-string"] = True
    if "items" in source:
        schema["items"] = _structural(source["items"], models, "")
    if "properties" in source:
        schema["properties"] = {key: _structural(part, models, key) for key, part in source["properties"].items()}
    elif source.get("type") == "object":
        schema["x-kubernetes-preserve-unknown-fields"] = True
    if name in RULES:
        schema["x-kubernetes-validations"] = [dict(zip(("rule", "message"), RULES[name], strict=True))]
    return schema


def _rows(schema: Schema, prefix: str = "") -> Iterator[str]:
    for name, field in schema.get("properties", {}).items():
        kind = " or ".join(f"`{choice}`" for choice in field.get("enum", ())) or field.get("type", "")
        required = "Required. " if name in schema.get("required", ()) else ""
        yield f"| `{prefix}{name}` | {kind} | {required}{field.get('description', '')} |\n"
        yield from _rows(field, f"{prefix}{name}.")
        yield from _rows(field.get("items", {}), f"{prefix}{name}[].")


def generated(root: Path) -> dict[Path, str]:
    """What each generated file of a checkout should hold."""
    models: dict[str, type[BaseModel]] = {"spec": SweepSpec, "parameter": Definition, "status": SweepStatus}
    page = root / "docs/sweep.md"
    tables = re.sub(
        r"(<!-- fields: (\w+) -->\n).*?(<!-- end -->)",
        lambda m: f"{m[1]}| field | type | meaning |\n|---|---|---|\n{''.join(_rows(schema_of(models[m[2]])))}{m[3]}",
        page.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    crd = "# Generated by `python -m rlsweep_operator.crd`.\n" + yaml.safe_dump(
        definition(), sort_keys=False, width=120
    )
    return {root / "crds/sweeps.yaml": crd, root / "charts/rlsweep/files/sweeps.yaml": crd, page: tables}


if __name__ == "__main__":
    for path, text in generated(Path.cwd()).items():
        path.write_text(text, encoding="utf-8")
