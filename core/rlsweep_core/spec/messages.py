"""Turns pydantic's findings into problems that name the cause in a user's terms."""

import difflib
import json
import re
from collections.abc import Iterable
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rlsweep_core.errors import Problem
from rlsweep_core.spec.limits import MAX_PROBLEMS

Where = tuple[str | int, ...]

BOOLEAN_KEY = "YAML reads an unquoted y, n, yes, no, on or off as true or false, even as a key; put the name in quotes"

# What other sweep tools call our fields.
_SYNONYMS = {
    "values": ["grid", "choice"],
    "grid_search": ["grid"],
    "categorical": ["choice"],
    "min": ["uniform", "logUniform", "integer"],
    "max": ["uniform", "logUniform", "integer"],
    "distribution": ["uniform", "logUniform", "integer"],
    "randint": ["integer"],
    "q": ["step"],
    "num_samples": ["samples"],
    "direction": ["goal"],
    "mode": ["goal"],
}
_EXPECTED = {
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "string_type": "text",
    "list_type": "a list",
    "dict_type": "a mapping",
    "model_type": "a mapping",
    "literal_error": "{expected}",
    "greater_than": "above {gt:,}",
    "greater_than_equal": "at least {ge:,}",
    "less_than": "below {lt:,}",
    "less_than_equal": "at most {le:,}",
    "string_pattern_mismatch": "text that matches {pattern}",
}


def suggestion(name: str, known: Iterable[str]) -> str:
    """`; did you mean ...?`, or nothing."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    close = [candidate for candidate in _SYNONYMS.get(name, ()) if candidate in by_lower_case.values()]
    close = close or [by_lower_case[match] for match in difflib.get_close_matches(name.lower(), by_lower_case, 1)]
    return f"; did you mean {' or '.join(close)}?" if close else ""


def shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=repr)
    return text if len(text) <= 60 else f"{text[:57]}..."


def explain(error: ValidationError, model: type[BaseModel], at: Where) -> list[Problem]:
    """One problem for each field that `model` refused, with paths that start with `at`."""
    findings: dict[Where, list[tuple[ErrorDetails, list[str]]]] = {}
    for detail in error.errors(include_url=False)[: 2 * MAX_PROBLEMS]:
        path, siblings = _follow(model, detail["loc"])
        findings.setdefault(path, []).append((detail, siblings))
    problems = []
    for path, found in findings.items():
        # A field with several types is refused once for each.
        wanted = [
            _EXPECTED[each["type"]].format(**each.get("ctx", {})) for each, _ in found if each["type"] in _EXPECTED
        ]
        detail, siblings = found[0]
        problems.append(
            Problem((*at, *path), _mismatch(detail, wanted, (*at, *path)) if wanted else _fault(detail, siblings))
        )
    return problems


def _mismatch(detail: ErrorDetails, wanted: list[str], path: Where) -> str:
    value = detail["input"]
    if detail["type"] == "string_pattern_mismatch" and "[-a-z0-9]" in wanted[0]:
        wanted = ["lower-case letters, digits and '-', with a letter or digit at each end"]
    # What `pod` holds may be secret, and whole sections are too long to repeat.
    kinds: dict[type, str] = {dict: "a mapping", list: "a list"}
    got = kinds.get(type(value)) or ("this" if "pod" in path else shown(value))
    hint = ""
    if detail["type"] == "string_type" and isinstance(value, int | float):
        hint = "; put it in quotes"
    elif detail["type"] in ("int_type", "float_type") and isinstance(value, str):
        hint = "; write it without quotes, commas or a suffix, as in 1e6" if re.match(r"[-+.]?\d", value) else ""
    elif detail["type"] == "list_type" and not isinstance(value, dict):
        hint = "; write the items in square brackets"
    return f"must be {' or '.join(wanted)}, not {got}{hint}"


def _fault(detail: ErrorDetails, siblings: list[str]) -> str:
    context = detail.get("ctx", {})
    match detail["type"]:
        case "extra_forbidden":
            name = str(detail["loc"][-1])
            if name in ("true", "false"):
                return BOOLEAN_KEY
            return f"unknown field{suggestion(name, siblings) or '; the fields are ' + (', '.join(siblings) or 'none')}"
        case "missing":
            return "is required"
        case "value_error":
            return str(context["error"])
        case "too_short" | "string_too_short":
            return "must not be empty" if context["min_length"] == 1 else f"needs {context['min_length']} items"
        case "too_long" | "string_too_long":
            unit = "items" if detail["type"] == "too_long" else "characters"
            return f"may have {context['max_length']:,} {unit} at most"
    return detail["msg"]


def _follow(model: type[BaseModel], location: Where) -> tuple[Where, list[str]]:
    """The location without pydantic's names for a union's branches, and the fields that its last part is among."""
    kinds: list[Any] = [model]
    siblings: list[str] = []
    for depth, part in enumerate(location):
        containers = [kind for kind in kinds if get_origin(kind) in (list, dict) or _is_model(kind)]
        if not containers:
            return location[:depth], siblings
        if _is_model(kind := containers[0]):
            fields = {field.alias or name: field.annotation for name, field in kind.model_fields.items()}
            siblings, kinds = list(fields), _branches(fields.get(part))
        else:
            kinds = _branches(get_args(kind)[-1])
    return location, siblings


def _is_model(kind: Any) -> bool:
    return get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, BaseModel)


def _branches(annotation: Any) -> list[Any]:
    if get_origin(annotation) in (None, list, dict):
        return [annotation]
    return [branch for argument in get_args(annotation) for branch in _branches(argument)]
