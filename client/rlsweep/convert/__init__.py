"""Turns a W&B sweep file or a Katib Experiment into a Sweep, and names what it could not carry over."""

import os
from pathlib import Path

import yaml

from rlsweep.convert import katib, wandb
from rlsweep.convert.draft import Draft, Fields
from rlsweep.sweep import Sweep
from rlsweep_core.errors import InvalidInput
from rlsweep_core.spec import markup
from rlsweep_core.spec.limits import MAX_FILE_BYTES

__all__ = ["convert"]


def convert(path: str | os.PathLike[str]) -> tuple[str, list[str]]:
    """The Sweep as YAML, and notes on what it lacks. It is valid, or else a note says what to mend."""
    written, draft = Fields(_read(Path(path))), Draft(Path(path).stem)
    (katib if written.has("kind") else wandb).carry_over(written, draft)
    draft.notes += [f"{field} was left out." for field in written.unread()]
    document = draft.document()
    try:
        Sweep(draft.name, **document["spec"]).check()
    except InvalidInput as error:
        draft.notes += [f"Mend this before running it: {problem}" for problem in error.problems]
    text = yaml.dump(document, Dumper=_Dumper, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120)
    return text, list(dict.fromkeys(draft.notes))


def _read(path: Path) -> dict[str, object]:
    try:
        with path.open("rb") as file:
            nodes, problems = markup.read(file.read(MAX_FILE_BYTES + 1))
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    if problems:
        raise InvalidInput(problems)
    found = [
        value
        for node in nodes
        if isinstance(value := node.value, dict)
        and (value.get("kind") == "Experiment" or ("kind" not in value and "parameters" in value))
    ]
    if len(found) != 1:
        what = "W&B sweeps (with `parameters`) or Katib Experiments (with `kind: Experiment`)"
        raise InvalidInput(f"{path} holds {len(found)} {what}, where one is needed.")
    return found[0]


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    """PyYAML would leave `1e-3`, `n` and `08` unquoted, and kubectl would not read them as text."""
    is_plain = text[:1].isalpha() and isinstance(markup.plain_scalar(text), str)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')


_Dumper.add_representer(str, _represent_text)
