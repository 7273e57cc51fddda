"""Values as people read them. Whatever comes from a user passes through here on its way to a terminal."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

# Colours, cursor movements and window titles, as programs print them.
_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\))")
_ABSENT = object()


def plain(text: str, keep: str = "") -> str:
    """Spell out every character that a terminal would act on, but for those in `keep`."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text)


def plain_lines(output: str) -> list[str]:
    """A program's output as it would have been left on a screen: no colours, and a progress bar's last state."""
    lines = _SEQUENCE.sub("", output).removesuffix("\n").split("\n")
    return [plain(line.rstrip("\r").rpartition("\r")[2].expandtabs()) for line in lines]


def number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return "-"
    if isinstance(value, int) or 10**digits - 0.5 <= abs(value) < 1e12:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def parameter(value: Any, digits: int = 4) -> str:
    if isinstance(value, str):
        return plain(value) if value and value == value.strip() else plain(f'"{value}"')
    if isinstance(value, float):
        # A written value is shown whole and a random draw is rounded, but a discount of 0.99995 is never 1.
        whole, rounded = f"{value:.8g}", f"{value:.{digits}g}"
        return whole if float(whole) == value or rounded == "1" else rounded
    return plain(json.dumps(value, separators=(",", ":"), ensure_ascii=False))


def varying(parameters: Iterable[Mapping[str, Any]]) -> list[str]:
    """The names whose values are not the same in all."""
    everyone = list({id(each): each for each in parameters}.values())
    names = sorted({name for each in everyone for name in each})
    return [name for name in names if _differ([each.get(name, _ABSENT) for each in everyone])]


def _differ(values: list[Any]) -> bool:
    # Python holds True equal to 1.
    return any(value != values[0] or isinstance(value, bool) != isinstance(values[0], bool) for value in values)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, second = divmod(max(0, round(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if hours:
        return f"{days}d {hour}h" if days else f"{hour}h {minute:02d}m"
    return f"{minute}m {second:02d}s" if minute else f"{second}s"


def brief(count: float, units: tuple[str, ...] = ("", "k", "M", "G", "T")) -> str:
    """Such as 1.25M."""
    for unit in units[:-1]:
        if count < 999.5:
            return f"{count:.3g}{unit}"
        count /= 1000
    return f"{count:,.1f}{units[-1]}"


def size(count: int) -> str:
    return brief(count, (" B", " kB", " MB", " GB", " TB"))
