"""Flags are checked by the parsers that they are meant for."""

import argparse
from dataclasses import asdict, dataclass, field

import pytest

from rlsweep_core.errors import InvalidInput
from rlsweep_core.programs.checker import ProgramChecker
from rlsweep_core.programs.command import render
from rlsweep_core.spec.program import TrainerSpec

TEXTS = ["two words", "-dash", "", "a,b=[c]", 'it\'s "x"', "$(X) $$ {{x}} ${y} \\${z}", "ends\\", "\\'", "1e3", "é"]


@pytest.mark.parametrize("text", TEXTS)
def test_argparse(text):
    parser = argparse.ArgumentParser()
    parser.add_argument("--text")
    parser.add_argument("--none")
    parser.add_argument("--sizes", type=float, nargs="+")
    parser.add_argument("--on", action="store_true")
    parser.add_argument("--off", action="store_true")
    values = {"text": text, "none": None, "sizes": [64, -1e-7], "on": True, "off": False}
    assert vars(parser.parse_args(render([], "argparse", values, {}))) == values


@dataclass
class Inner:
    use_bias: bool = True


@dataclass
class Settings:
    text: str = "default"
    limit: int | None = 3
    sizes: list[float] = field(default_factory=list)
    on: bool = False
    net: Inner = field(default_factory=Inner)


@pytest.mark.parametrize("text", TEXTS)
def test_tyro(text):
    import tyro

    values = {"text": text, "limit": None, "sizes": [64, -1e-7], "on": True, "net": {"use_bias": False}}
    assert asdict(tyro.cli(Settings, args=render([], "tyro", values, {}))) == values


@pytest.mark.parametrize("text", TEXTS)
def test_hydra(text):
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from omegaconf import OmegaConf

    values = {"a.text": text, "none": None, "sizes": [1e-7, [text]], "off": False, "map": {"k": text}}
    parsed = OverridesParser.create().parse_overrides(render([], "hydra", values, {}))
    assert OmegaConf.to_object(OmegaConf.create({each.key_or_group: each.value() for each in parsed})) == values


def test_flags_leave_out_what_the_command_names():
    assert render(["run", "{{env}}"], "argparse", {"env": "A", "lr": 1}, {}) == ["run", "A", "--lr=1"]


@pytest.mark.parametrize(
    ("word", "parameters", "message"),
    [
        ("{{gama}}", {"gamma": 1}, "Did you mean {{gamma}}?"),
        ("{{clip}}", {}, "pass it with trainer.flags"),
        ("{{limit}}", {}, "{grid: [null]}"),
        ("{{steps}}", {"steps": 1}, "needs another name"),
        ("{{a}}", {"a": "\0"}, "NUL"),
    ],
)
def test_a_command_that_cannot_be_filled_in_is_refused(word, parameters, message):
    with pytest.raises(InvalidInput) as refusal:
        ProgramChecker(TrainerSpec(command=["run", word])).check(parameters)
    assert message in str(refusal.value)
