"""What a worker runs and what on, for the sweep's record."""

import os
import platform
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from rlsweep_core.programs import linux, source

_noted: dict[str, Any] = {}
"""What setting up this process's workspace found out."""


def note_source(origin: dict[str, str]) -> None:
    _noted["source"] = origin


def note_program(python: str | None, added_packages: str | None) -> None:
    """The Python that matters is then the program's, if it has any, and not the worker's."""
    folders = [Path(added_packages)] if added_packages else []
    folders += sorted(Path(python).parent.parent.glob("lib/python3*/*-packages")) if python else []
    _noted.update(python=python and Path(python).resolve().name.removeprefix("python"), packages=_versions(folders))


def describe() -> dict[str, Any]:
    """It names no host, user or path, so it is equal for equal machines."""
    found = {
        "system": platform.system(),
        "machine": platform.machine(),
        "cpu": _field(Path("/proc/cpuinfo"), "model name"),
        "cores": os.cpu_count(),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30),
        "gpus": sorted(_field(path, "Model") for path in Path("/proc/driver/nvidia/gpus").glob("*/information")),
        "gpu_driver": linux.read(Path("/sys/module/nvidia/version")).strip(),
        "python": platform.python_version(),
        "packages": _versions([Path(folder) for folder in sys.path]),
        **_noted,
    }
    if "source" not in found:
        found["source"] = source.git_state(Path.cwd())
    return {name: value for name, value in found.items() if value}


def _field(path: Path, name: str) -> str:
    return linux.read(path).partition(name)[2].partition("\n")[0].strip(" \t:")


def _versions(folders: list[Path]) -> dict[str, str]:
    versions: dict[str, str] = {}
    for folder in folders:
        with suppress(OSError):
            for path in folder.glob("*.dist-info"):
                name, _, version = path.stem.partition("-")
                versions.setdefault(name.lower().replace("_", "-"), version)
    return dict(sorted(versions.items()))
