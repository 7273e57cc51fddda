"""Writes the tables of settings into a page: `python -m rlsweep_trainer.settings.reference docs/algorithms.md`."""

import json
import re
import sys
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from rlsweep_trainer.settings.checking import ALGORITHMS, OTHER_NAMES, allowed_range
from rlsweep_trainer.settings.common import Ramp

_TABLE = re.compile(r"(<!-- settings: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def refreshed(page: str) -> str:
    """The page, with a table between each `<!-- settings: NAME -->` and the next `<!-- end -->`."""
    models: dict[str, type[BaseModel]] = {**ALGORITHMS, "schedule": Ramp}
    return _TABLE.sub(lambda match: match[1] + _table(models[match[2]]) + match[3], page)


def _table(model: type[BaseModel]) -> str:
    rows = [("setting", "default", "allowed", "meaning"), ("---",) * 4]
    for name, field in model.model_fields.items():
        others = ", ".join(f"`{other}`" for other in OTHER_NAMES.get(name, ()))
        meaning = f"{field.description} Elsewhere: {others}." if others else str(field.description)
        rows.append((f"`{name}`", _default(field), _allowed(field), meaning))
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "" if default is None else f"`{default if isinstance(default, str) else json.dumps(default)}`"


def _allowed(field: FieldInfo) -> str:
    if get_origin(field.annotation) is Literal:
        return ", ".join(f"`{choice}`" for choice in get_args(field.annotation))
    return "a [schedule](#schedules)" if Ramp in get_args(field.annotation) else allowed_range(field)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    path.write_text(refreshed(path.read_text(encoding="utf-8")), encoding="utf-8")
