"""Reinforcement-learning sweeps, on Kubernetes and on a laptop.

Names load on first use, so that `import rlsweep.trial` needs only the standard library.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rlsweep.opening import open as open
    from rlsweep.parameters import Choice as Choice
    from rlsweep.parameters import Expr as Expr
    from rlsweep.parameters import Grid as Grid
    from rlsweep.parameters import Integer as Integer
    from rlsweep.parameters import LogUniform as LogUniform
    from rlsweep.parameters import Uniform as Uniform
    from rlsweep.parameters import Value as Value
    from rlsweep.play import load_policy as load_policy
    from rlsweep.records import Records as Records
    from rlsweep.report import Log as Log
    from rlsweep.report import write_report as write_report
    from rlsweep.runs import Run as Run
    from rlsweep.sweep import Sweep as Sweep
    from rlsweep_core.errors import InvalidInput as InvalidInput
    from rlsweep_core.errors import SweepError as SweepError

_MODULES = {
    "open": "rlsweep.opening",
    **dict.fromkeys(["Choice", "Expr", "Grid", "Integer", "LogUniform", "Uniform", "Value"], "rlsweep.parameters"),
    "load_policy": "rlsweep.play",
    "Records": "rlsweep.records",
    **dict.fromkeys(["Log", "write_report"], "rlsweep.report"),
    "Run": "rlsweep.runs",
    "Sweep": "rlsweep.sweep",
    "InvalidInput": "rlsweep_core.errors",
    "SweepError": "rlsweep_core.errors",
}
# A star import must not hide the built-in `open`.
__all__ = [name for name in _MODULES if name != "open"]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> "list[str]":
    return sorted({*globals(), *_MODULES})
