"""Writes the tables of settings into pages: `python -m rlsweep_trainer.settings.reference docs/*.md`."""

import json
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from rlsweep_trainer.settings.checking import OTHER_NAMES, allowed_range, model_of
from rlsweep_trainer.settings.common import EnvSettings, Ramp

_TABLE = re.compile(r"(<!-- settings: ([^>]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_OTHER_MODELS: dict[str, type[BaseModel]] = {"schedule": Ramp, "environment": EnvSettings}


def refreshed(page: str) -> str:
    """The page, with a table between each `<!-- settings: NAME ... -->` and the next `<!-- end -->`.

    Several names share one table, so that what they have in common stands once. After them, `beyond NAME` leaves out
    the settings that are as that algorithm's.
    """
    return _TABLE.sub(lambda match: match[1] + _table(match[2].split()) + match[3], page)


def covered(page: str) -> list[str]:
    return [name for match in _TABLE.finditer(page) for name in match[2].split()]


def _table(names: list[str]) -> str:
    base: type[BaseModel] = EnvSettings
    if "beyond" in names:
        names, base = names[:-2], model_of(names[-1])
    uses: dict[str, dict[str, FieldInfo]] = {}
    for name in names:
        for setting, field in (_OTHER_MODELS.get(name) or model_of(name)).model_fields.items():
            uses.setdefault(setting, {})[name] = field
    rows = [("setting", "default", "allowed", "meaning"), ("---",) * 4]
    for setting, fields in uses.items():
        if "environment" not in names and all(_is_common(base, setting, field) for field in fields.values()):
            continue
        only = f"Only {', '.join(f'`{name}`' for name in fields)}. " if len(fields) < len(names) else ""
        others = ", ".join(f"`{other}`" for other in OTHER_NAMES.get(setting, ()))
        meaning = only + _each(fields, _meaning) + (f" Elsewhere: {others}." if others else "")
        rows.append((f"`{setting}`", _each(fields, _default), _each(fields, _allowed), meaning))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _is_common(base: type[BaseModel], setting: str, field: FieldInfo) -> bool:
    common = base.model_fields.get(setting)
    return common is not None and (_default(common), _meaning(common)) == (_default(field), _meaning(field))


def _each(fields: dict[str, FieldInfo], cell: Callable[[FieldInfo], str]) -> str:
    holders: dict[str, list[str]] = {}
    for name, field in fields.items():
        holders.setdefault(cell(field), []).append(name)
    if len(holders) == 1:
        return next(iter(holders))
    return "<br>".join(f"{', '.join(names)}: {text or 'none'}" for text, names in holders.items())


def _meaning(field: FieldInfo) -> str:
    return " ".join(str(field.description).split())


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "" if default is None else f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _allowed(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return ", ".join(f"`{choice}`" for choice in get_args(field.annotation))
    return "a [schedule](algorithms.md#schedules)" if Ramp in get_args(field.annotation) else allowed_range(field)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
