"""A trial's command line: `{{name}}` filled in, and the other parameters as flags."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from rlsweep_core.spec.program import FlagStyle
from rlsweep_core.training import Parameters

BUILT_IN = ("seed", "steps", "start", "until", "dir", "trial")

_PLACEHOLDER = re.compile(r"\{\{\s*([\w+~][\w.@/+-]*)\s*\}\}")


def placeholders(command: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(name for word in command for name in _PLACEHOLDER.findall(word)))


def render(
    command: Sequence[str], style: FlagStyle | None, parameters: Parameters, built_in: Mapping[str, Any]
) -> list[str]:
    """Values are put in once and never looked at again, so they may hold anything."""
    values = {**parameters, **built_in}
    words = [_PLACEHOLDER.sub(lambda match: text(values[match[1]]), word) for word in command]
    if style:
        for name in sorted(parameters.keys() - placeholders(command)):
            words += _STYLES[style](name, parameters[name])
    return words


def text(value: Any) -> str:
    """A string as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value < 0:
        return format(Decimal(repr(value)), "f")  # argparse takes -1e-05 for a flag
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _argparse(name: str, value: Any) -> list[str]:
    if value is None or isinstance(value, bool):
        return [f"--{name}"] if value else []
    if isinstance(value, list):
        return [f"--{name}", *map(text, value)]
    return [f"--{name}={text(value)}"]


def _tyro(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        section, dot, last = name.rpartition(".")
        return [f"--{name}" if value else f"--{section}{dot}no-{last}"]
    if isinstance(value, dict):
        return [word for key, item in value.items() for word in _tyro(f"{name}.{key}", item)]
    words = _tyro_words(value)
    return [f"--{name}", *words] if isinstance(value, list) else [f"--{name}={words[0]}"]


def _tyro_words(value: Any) -> list[str]:
    if isinstance(value, list):
        return [word for item in value for word in _tyro_words(item)]
    return [str(value) if value is None or isinstance(value, bool) else text(value)]


def _hydra_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_hydra_value, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_hydra_value(item)}" for key, item in value.items()) + "}"
    if not isinstance(value, str):
        return text(value)
    # OmegaConf would resolve `${`. In both its grammar and Hydra's, backslashes escape only just before the mark.
    literal = re.sub(r"(\\*)\$\{", r"\1\1\\${", value)
    return "'" + re.sub(r"(\\*)('|\Z)", lambda match: match[1] * 2 + (match[2] and "\\'"), literal) + "'"


_STYLES: dict[FlagStyle, Callable[[str, Any], list[str]]] = {
    "argparse": _argparse,
    "tyro": _tyro,
    "hydra": lambda name, value: [f"{name}={_hydra_value(value)}"],
}
