"""Puts a user's source and packages in place before a worker's first leg."""

import importlib.util
import os
import shutil
import site
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from rlsweep_core.errors import Blocked, Damaged, NotFound
from rlsweep_core.programs import archives, linux, provenance, source
from rlsweep_core.store import Store, layout

OUTPUT_BYTES = 1200

# Runs in the user's Python. Packages go into the new environment, and the old one's are still found.
_LAYER = """
import os, site, sys, sysconfig, venv
folder = sys.argv[1]
venv.create(folder, symlinks=True)
packages = os.path.join(folder, "lib", os.path.basename(sysconfig.get_path("stdlib")), "site-packages")
below = [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE) + site.getsitepackages()
with open(os.path.join(packages, "below.pth"), "w") as file:
    file.writelines("import site; site.addsitedir(%a)\\n" % path for path in below)
print(packages)
"""


def enter(trainer: dict[str, Any] | None, store: Store, scratch: Path) -> None:
    """Make the current folder the user's source, and importable. Raises `Blocked`."""
    trainer = trainer or {}
    command = trainer.get("command")
    if trainer:
        linux.hide_memory()  # this process started with the store's keys in its environment
    if digest := trainer.get("code"):
        _unpack(store, digest, scratch)
    python = _python_of(command) if command else sys.executable
    packages = None
    if steps := trainer.get("setup"):
        packages = _layer(python, scratch / "packages") if python else None
        for step in steps:
            _run(["sh", "-c", step], f"The setup command {step!r}")
    if command:
        _add_to("PYTHONPATH", _offer_trial_module(scratch / "python"), first=False)
        provenance.note_program(python, packages)
        return
    if packages:
        sys.path.insert(0, packages)
        site.addsitedir(packages)
    # Shipped source is newer than what the image has installed under the same name.
    sys.path.insert(0 if digest else len(sys.path), str(Path.cwd()))


def _python_of(command: list[str]) -> str | None:
    """The Python that a command most likely runs."""
    named = [command[0]] if Path(command[0]).name.startswith("python") else []
    found = next(filter(None, map(shutil.which, [*named, "python", "python3"])), None)
    return found and str(Path(found).absolute())


def _unpack(store: Store, digest: str, scratch: Path) -> None:
    archive, folder = scratch / "source.tar.gz", scratch / "source"
    try:
        store.download(layout.code(digest), archive)
        archives.extract(archive, folder)
    except (NotFound, Damaged) as error:
        raise Blocked(f"The source is unusable: {error}. Send it again with --code.") from None
    provenance.note_source({"digest": digest, **source.origin(archive)})
    archive.unlink()
    os.chdir(folder)


def _layer(python: str, folder: Path) -> str:
    """Let `pip install` work where the image is read-only, and leave a laptop's own environment as it is."""
    packages = _run([python, "-c", _LAYER, str(folder)], "Making an environment for trainer.setup").splitlines()[-1]
    for name in ("pip", "pip3"):
        script = folder / "bin" / name
        script.write_text('#!/bin/sh\nexec "${0%/*}/python" -m pip "$@"\n')
        script.chmod(0o755)
    _add_to("PATH", str(folder / "bin"))
    _add_to("PYTHONPATH", packages)  # for commands that name the old Python, in their #! line or in full
    os.environ["VIRTUAL_ENV"] = str(folder)
    return packages


def _run(arguments: list[str], what: str) -> str:
    """Returns the end of its output. That goes to a file, as a pipe would wait for whatever it leaves running."""
    with tempfile.TemporaryFile() as file:
        try:
            code = subprocess.call(arguments, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
        except OSError as error:
            raise Blocked(f"{what} could not be started: {arguments[0]}: {error.strerror}.") from None
        file.seek(max(0, file.seek(0, os.SEEK_END) - OUTPUT_BYTES))
        output = file.read().decode(errors="replace").strip()
    if code:
        raise Blocked(f"{output}\n{what} failed with exit code {code}.".strip())
    return output


def _offer_trial_module(folder: Path) -> str:
    """Without an `__init__.py` it is a namespace package, which gives way to an installed rlsweep."""
    spec = importlib.util.find_spec("rlsweep")
    assert spec and spec.submodule_search_locations
    (folder / "rlsweep").mkdir(parents=True)
    shutil.copy(Path(next(iter(spec.submodule_search_locations)), "trial.py"), folder / "rlsweep")
    return str(folder)


def _add_to(variable: str, folder: str, first: bool = True) -> None:
    parts = [folder, os.environ.get(variable, "")]
    os.environ[variable] = os.pathsep.join(filter(None, parts if first else reversed(parts)))
