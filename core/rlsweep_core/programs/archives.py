"""Tar files of users' folders. A stored one may have been written by anyone who can run a pod."""

import os
import tarfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from rlsweep_core.errors import Damaged


def write(archive: Path, folder: Path, names: Iterable[str], earlier: Path | None = None) -> None:
    """Pack these entries of a folder, and those of an earlier archive that they do not replace."""
    with tarfile.open(archive, "w", copybufsize=1 << 20) as tar:  # type: ignore[call-overload]
        for name in sorted(names):
            if (folder / name).is_symlink() or os.access(folder / name, os.R_OK):
                tar.add(folder / name, name, recursive=False, filter=lambda member: _portable(member, folder))
        if earlier:
            is_folder = {member.name: member.isdir() for member in tar}
            with tarfile.open(earlier) as old:
                for member in old:
                    parents = map(str, PurePosixPath(member.name).parents)
                    if member.name not in is_folder and all(is_folder.get(parent, True) for parent in parents):
                        tar.addfile(member, old.extractfile(member) if member.isfile() else None)


def _portable(member: tarfile.TarInfo, folder: Path) -> tarfile.TarInfo | None:
    """Without an owner, and with links made relative. Pipes, devices and links out of the folder are left out."""
    if member.issym():
        link = inner_link(folder / member.name, folder)
        if link is None:
            return None
        member.linkname = link
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return None if member.isdev() else member


def inner_link(link: Path, folder: Path) -> str | None:
    """Where a link leads, relative to itself, if that is within the folder."""
    target = Path(os.path.realpath(link))
    return os.path.relpath(target, link.parent.resolve()) if target.is_relative_to(folder.resolve()) else None


def extract(archive: Path, folder: Path) -> None:
    """Write into this folder and nowhere else."""
    try:
        with tarfile.open(archive) as tar:
            members = tar.getmembers()
            _check(members)
            folder.mkdir(parents=True, exist_ok=True)
            for member in members:
                member.mode = member.mode & 0o755 | (0o700 if member.isdir() else 0o600)
                member.uid, member.gid, member.uname, member.gname = os.getuid(), os.getgid(), "", ""
            # Debian 12's Python has no filters, so nothing here relies on one.
            tar.extraction_filter = lambda member, _: member
            tar.extractall(folder, members)
    except (tarfile.TarError, EOFError, KeyError) as error:
        raise Damaged(f"{archive.name} cannot be unpacked: {error}") from None


def _check(members: list[tarfile.TarInfo]) -> None:
    """Refuse what `write` never makes. No path passes through a link, so none can lead a write astray."""
    links = {PurePosixPath(member.name) for member in members if member.issym()}
    seen = set()
    for member in members:
        path = PurePosixPath(member.name)
        used = [path, PurePosixPath(member.linkname)] if member.islnk() else [path]
        astray = any(name.is_absolute() or ".." in name.parts or not links.isdisjoint(name.parents) for name in used)
        if member.issym():
            target = os.path.normpath(path.parent / member.linkname)
            astray |= target.partition("/")[0] in ("", "..")
        if astray or member.isdev() or path in seen or not links.isdisjoint(used[1:]):
            raise tarfile.TarError(f"{member.name!r} could lead out of its folder")
        seen.add(path)
