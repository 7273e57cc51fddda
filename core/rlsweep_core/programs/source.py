"""Packs a source folder for `--code`."""

import gzip
import hashlib
import os
import re
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING

from rlsweep_core.errors import InvalidInput
from rlsweep_core.programs import archives
from rlsweep_core.spec.limits import MAX_FILE_BYTES
from rlsweep_core.spec.model import GROUP
from rlsweep_core.store import layout

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_BYTES = 100 << 20
MAX_FILES = 10_000
MODIFIED = 946_684_800
"""The time of every packed file. pip cannot build a wheel from files older than 1980."""

_SWEEP = re.compile(rf"""apiVersion["']?\s*:\s*["']?{re.escape(GROUP)}/""".encode())
_Rules = tuple[tuple[Path, "GitIgnoreSpec"], ...]


def is_environment(folder: Path) -> bool:
    return folder.name == "node_modules" or _holds(folder, "pyvenv.cfg") or _holds(folder, "conda-meta")


def is_sweep(folder: Path) -> bool:
    return _holds(folder, layout.FORMAT) and _holds(folder, layout.EPOCHS)


def _holds(folder: Path, name: str) -> bool:
    return os.access(folder / name, os.F_OK)


def pack(folder: Path) -> tuple[Path, str]:
    """An archive of the folder, which the caller deletes, and a digest of nothing but its files' names and contents."""
    folder = folder.resolve()
    if not folder.is_dir():
        raise InvalidInput(f"The source {folder} is not a folder.")
    handle, name = tempfile.mkstemp(prefix="rlsweep-source-", suffix=".tar.gz")
    try:
        with os.fdopen(handle, "wb") as file:
            paths = list(_shipped(folder, _outer_rules(folder)))
            _check_size(folder, paths)
            return Path(name), _write(file, folder, paths)
    except BaseException as error:
        Path(name).unlink()
        if isinstance(error, OSError):
            raise InvalidInput(f"Cannot pack {error.filename or folder}: {error.strerror}.") from None
        raise


def origin(archive: Path) -> dict[str, str]:
    """The `commit` that an archive was packed from and whether the folder was `dirty`. Empty outside git."""
    with tarfile.open(archive) as tar:
        return {key.removeprefix("RLSWEEP."): value for key, value in tar.pax_headers.items()}


def git_state(folder: Path) -> dict[str, str]:
    lines = _git(folder, "status", "--porcelain=v2", "--branch", "--no-ahead-behind", ".").splitlines()
    dirty = any(not line.startswith("#") for line in lines)
    return {"commit": lines[0].split()[-1], "dirty": str(dirty).lower()} if lines else {}


def _git(folder: Path, *arguments: str) -> str:
    """Nothing if git is missing, or fails."""
    try:
        output = subprocess.check_output(
            ["git", "--no-optional-locks", *arguments], cwd=folder, stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.CalledProcessError):
        return ""
    return os.fsdecode(output).rstrip("\n")


def _outer_rules(folder: Path) -> _Rules:
    """The user's own, and those of the repository that the folder lies in."""
    top = next((path for path in (folder, *folder.parents) if _holds(path, ".git")), folder)
    usual = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    files = [
        (top, _git(top, "config", "--path", "core.excludesFile") or usual),
        (top, _git(top, "rev-parse", "--git-path", "info/exclude") or ".git/info/exclude"),
        *((parent, ".gitignore") for parent in reversed(folder.parents) if parent.is_relative_to(top)),
    ]
    return tuple(rule for base, name in files for rule in _rules(base, name, sparing=folder))


def _rules(folder: Path, name: str | Path, sparing: Path | None = None) -> _Rules:
    """Whoever names an ignored folder wants it shipped, so the lines that ignore all of `sparing` do not count."""
    from pathspec import GitIgnoreSpec

    if not (folder / name).is_file():
        return ()
    lines = (folder / name).read_text("utf-8-sig", errors="surrogateescape").splitlines()
    try:
        if sparing and sparing != folder:
            spared = f"{sparing.relative_to(folder).as_posix()}/"
            lines = [line for line in lines if not GitIgnoreSpec.from_lines([line]).match_file(spared)]
        return ((folder, GitIgnoreSpec.from_lines(lines)),)
    except ValueError as error:
        raise InvalidInput(f"{folder / name}: {error}") from None


def _ignored(path: Path, rules: _Rules) -> bool:
    suffix = "/" if path.is_dir() and not path.is_symlink() else ""
    verdicts = (spec.check_file(path.relative_to(base).as_posix() + suffix).include for base, spec in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _shipped(folder: Path, rules: _Rules) -> Iterator[Path]:
    rules += _rules(folder, ".gitignore")
    for path in sorted(folder.iterdir()):
        if path.name in (".git", "__pycache__") or path.name.startswith(".env") or _ignored(path, rules):
            continue
        if path.is_symlink() or (path.is_file() and not _is_sweep_file(path)):
            yield path
        elif path.is_dir() and not is_environment(path) and not is_sweep(path):
            # Empty folders count, as a program may expect its `logs` to be there.
            yield path
            yield from _shipped(path, rules)


def _is_sweep_file(path: Path) -> bool:
    """Editing a Sweep is no change of its source, and a Secret may stand beside it."""
    plausible = path.suffix in (".yaml", ".yml", ".json") and path.stat().st_size <= MAX_FILE_BYTES
    return plausible and bool(_SWEEP.search(path.read_bytes()))


def _check_size(folder: Path, paths: list[Path]) -> None:
    advice = "List what trials do not need in .gitignore, and put data on a volume."
    if len(paths) > MAX_FILES:
        raise InvalidInput(f"{folder} holds {len(paths):,} files, and at most {MAX_FILES:,} can be shipped. {advice}")
    sizes = sorted(((path.lstat().st_size, path) for path in paths if not path.is_dir()), reverse=True)
    if (total := sum(size for size, _ in sizes)) > MAX_BYTES:
        largest = ", ".join(f"{path.relative_to(folder)} ({size / 2**20:,.1f} MiB)" for size, path in sizes[:5])
        limit = f"{total / 2**20:,.0f} MiB, and at most {MAX_BYTES >> 20} MiB can be shipped"
        raise InvalidInput(f"{folder} holds {limit}. The largest files: {largest}. {advice}")


def _write(file: IO[bytes], folder: Path, paths: list[Path]) -> str:
    digest = hashlib.sha256()
    headers = {f"RLSWEEP.{key}": value for key, value in git_state(folder).items()}
    with (
        gzip.GzipFile("", "wb", 6, file, mtime=0) as packed,
        tarfile.open(fileobj=packed, mode="w", pax_headers=headers) as tar,
    ):
        for path in paths:
            member = tarfile.TarInfo(path.relative_to(folder).as_posix())
            member.mtime, member.mode = MODIFIED, 0o755 if path.lstat().st_mode & 0o100 else 0o644
            if path.is_symlink():
                member.type, member.linkname = tarfile.SYMTYPE, archives.inner_link(path, folder) or ""
                if not member.linkname:
                    continue
                tar.addfile(member)
            elif path.is_dir():
                member.type = tarfile.DIRTYPE
                tar.addfile(member)
                continue  # such as the folder made for a run's output, which is no change of the source
            else:
                member.size = path.stat().st_size
                with path.open("rb") as content:
                    digest.update(hashlib.file_digest(content, "sha256").digest())
                    content.seek(0)
                    tar.addfile(member, content)
            digest.update(member.tobuf())
    return digest.hexdigest()
