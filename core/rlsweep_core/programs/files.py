"""How a program's files are stored. However many it writes, a snapshot is at most three objects."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rlsweep_core.programs import archives

if TYPE_CHECKING:
    from rlsweep_core.control.messages import Record
    from rlsweep_core.control.trial import Trial
    from rlsweep_core.reading import StoredSweep

KEPT = "dir.tar"
"""`RLSWEEP_DIR`."""
WORK = "work.tar"
"""What all its legs wrote in the working folder."""
REPORTED = "reported.json"
"""The names of the metrics that the leg has reported. Only a snapshot taken while the program ran has it."""


def restore(sweep: "StoredSweep", trial: "Trial", folder: Path, which: Literal["final", "best"] = "final") -> "Record":
    """Write any trial's files into a folder, and nowhere else. A program's go into its `dir` and `work`."""
    if not (sweep.state.spec.get("trainer") or {}).get("command"):
        return sweep.restore(trial, folder, which)
    with tempfile.TemporaryDirectory(prefix="rlsweep-") as scratch:
        record = sweep.restore(trial, Path(scratch), which)
        folder.mkdir(parents=True, exist_ok=True)
        for name in {KEPT, WORK}.intersection(record.snapshot or ()):
            archives.extract(Path(scratch, name), folder / name.removesuffix(".tar"))
    return record
