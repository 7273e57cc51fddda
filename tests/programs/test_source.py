import os
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from rlsweep_core.errors import Damaged, InvalidInput
from rlsweep_core.programs import archives
from rlsweep_core.programs.source import origin, pack


@pytest.fixture(autouse=True)
def _own_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def git(*arguments):
    command = ["git", "-c", "user.name=A", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def test_only_the_source_is_shipped():
    git("init")
    write({".gitignore": "\ufeff*.log\r\ndata/\r\n", "secret": "", "app/sub/.gitignore": "!kept.log"})
    names = [".env", "sub/.env.local", "a.log", "data/x", "sub/kept.log", "train.py", "venv/pyvenv.cfg", "sub/.git"]
    write({f"app/{name}": "" for name in names})
    Path("app/outer").symlink_to("../secret")
    Path("app/inner").symlink_to(Path("app/train.py").absolute())
    with tarfile.open(pack(Path("app"))[0]) as tar:
        assert tar.getnames() == ["inner", "sub", "sub/.gitignore", "sub/kept.log", "train.py"]
        assert tar.getmember("inner").linkname == "train.py"


@pytest.mark.parametrize(
    "place", ["settings/git/ignore", "own-ignore", "source/.git/info/exclude", "source/.gitignore"]
)
def test_all_that_git_ignores_stays_here_also_in_an_ignored_folder(tmp_path, monkeypatch, place):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))
    monkeypatch.setenv("HOME", str(tmp_path))
    git("init")
    if place == "own-ignore":
        git("config", "core.excludesFile", "~/own-ignore")
    write({tmp_path / place: "build/\n*.pem\n", "build/key.pem": "", "build/train.py": ""})
    with tarfile.open(pack(Path("build"))[0]) as tar:
        assert tar.getnames() == ["train.py"]


def test_the_digest_follows_the_files_and_the_commit_is_noted_beside_it(source):
    write({"train.py": "1"})
    archive, digest = pack(source)
    assert origin(archive) == {}
    git("init"), git("add", "."), git("commit", "-m", "first")
    os.utime("train.py", (5, 5))
    archive, again = pack(source)
    assert (again, origin(archive)) == (digest, {"commit": git("rev-parse", "HEAD"), "dirty": "false"})
    write({"train.py": "2"})
    archive, edited = pack(source)
    assert (edited != digest, origin(archive)["dirty"]) == (True, "true")


def test_a_large_source_is_refused_by_its_largest_files(source):
    write({"small": "", "data/big": ""})
    os.truncate("data/big", 101 << 20)
    with pytest.raises(InvalidInput, match=r"largest files: data/big \(101.0 MiB\)"):
        pack(source)


FILE, LINK, HARD = tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE
ESCAPES = {
    "parent": [("../escaped", FILE, "")],
    "link out": [("link", LINK, "../escaped")],
    "through a link": [("link", LINK, "."), ("link/file", FILE, "")],
    "over a link": [("link", LINK, "other"), ("link", FILE, "")],
    "hard link out": [("link", HARD, "../escaped")],
    "device": [("null", tarfile.CHRTYPE, "")],
}


@pytest.mark.parametrize("members", ESCAPES.values(), ids=ESCAPES)
def test_unpacking_stays_in_its_folder(source, members):
    with tarfile.open("a.tar", "w") as tar:
        for name, kind, target in members:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            tar.addfile(member)
    with pytest.raises(Damaged):
        archives.extract(source / "a.tar", source / "out")
    assert {path.name for path in source.iterdir()} <= {"a.tar", "out"}
