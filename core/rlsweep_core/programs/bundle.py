"""Copies a worker that needs nothing of the image it runs in: `python -m rlsweep_core.programs.bundle DEST`.

It is this Python with the libraries that it uses, started through its own copy of the dynamic loader. That takes no
shell and sets no variable, so the user's program sees its image's environment as it is.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

PACKAGES = (
    "rlsweep_core",
    "rlsweep.trial",
    # pydantic
    *("pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"),
    # minio
    *("minio", "urllib3", "certifi", "argon2", "_argon2_cffi_bindings", "_cffi_backend", "Crypto"),
    # TensorBoard's event files. The rest of tensorboardX would need numpy.
    *("tensorboardX.proto", "google.protobuf", "google._upb"),
)
UNUSED = (
    *("site-packages", "dist-packages", "config-*", "test", "tests", "SelfTest", "*.opt-?.pyc", "*.pyi"),
    *("idlelib", "tkinter", "turtledemo", "lib2to3", "ensurepip", "distutils", "pydoc_data", "unittest", "venv"),
    *("_tkinter.*", "_test*", "_curses*", "readline.*", "_sqlite3.*", "_dbm.*", "_gdbm.*", "nis.*"),
)


def command(folder: str) -> list[str]:
    """What starts the worker in a folder. Its arguments follow."""
    return [*python(folder), "-m", "rlsweep_core.programs"]


def python(folder: str) -> list[str]:
    loader = [f"{folder}/bin/loader", "--inhibit-cache", "--library-path", f"{folder}/lib"]
    return [*loader, f"{folder}/bin/python", "-I", "-S", "-B", "-X", "utf8"]


def make(folder: Path) -> None:
    standard = Path(sysconfig.get_path("stdlib"))
    # With the packages beside the standard library, Python has no use for `site`, nor for the image's own.
    modules = folder / sys.platlibdir / standard.name
    _copy(standard, modules)
    for name in PACKAGES:
        _copy_package(name, modules)
    for part in ("bin", "lib"):
        (folder / part).mkdir(exist_ok=True)
    executable = Path(sys.executable).resolve()
    shutil.copy(executable, folder / "bin/python")
    loader = re.findall(r"(?m)^\s(/\S+) \(", _output(["ldd", str(executable)]))[-1]
    shutil.copy(loader, folder / "bin/loader")
    # Preloading makes one listing of them all. libc opens libgcc_s by itself, when a thread exits.
    preloaded = " ".join(["libgcc_s.so.1", *map(str, modules.rglob("*.so"))])
    for name, path in re.findall(
        r"(\S+) => (/\S+)", _output([loader, "--preload", preloaded, "--list", str(executable)])
    ):
        shutil.copy(path, folder / "lib" / Path(name).name)


def _copy_package(name: str, modules: Path) -> None:
    top, _, part = name.partition(".")
    spec = importlib.util.find_spec(top)
    if spec is None:
        raise ModuleNotFoundError(f"The worker needs {name}, which this image lacks.")
    places = [Path(place) for place in spec.submodule_search_locations or [str(spec.origin)]]
    for path in [path for place in places for path in (place.glob(f"{part}*") if part else [place])]:
        _copy(path, modules / top / path.name if part else modules / path.name)


def _copy(source: Path, target: Path) -> None:
    """With the files' times, by which Python knows that their bytecode is current."""
    if source.is_dir():
        ignore = shutil.ignore_patterns(*UNUSED)
        shutil.copytree(source, target, ignore=ignore, copy_function=_copy_file, dirs_exist_ok=True)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        _copy_file(source, target)


def _copy_file(source: str | Path, target: str | Path) -> None:
    shutil.copyfile(source, target)
    status = Path(source).stat()
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))


def _output(arguments: list[str]) -> str:
    return subprocess.run(arguments, capture_output=True, text=True, check=True).stdout


if __name__ == "__main__":
    make(Path(sys.argv[1]))
