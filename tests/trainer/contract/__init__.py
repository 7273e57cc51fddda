"""The cases of `test_contract.py`. Each module here gives a list, `CASES`."""

import importlib
import pkgutil
from dataclasses import dataclass, field


@dataclass
class Case:
    name: str
    parameters: dict
    """Tiny, yet such that within `iterations` it updates more than once and ends episodes."""
    others: list[dict]
    """Changes that keep the batch key, each for one companion. Between them, all that a batch allows to differ."""
    poison: dict = field(default_factory=lambda: {"lr": 1e38})
    """A change that keeps the batch key and makes the trial diverge."""
    iterations: int = 3


def cases():
    modules = (importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__))
    return [case for module in modules for case in module.CASES]
