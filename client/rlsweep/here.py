"""Running a sweep on this machine."""

import fcntl
from dataclasses import replace
from pathlib import Path

from rlsweep_core import local
from rlsweep_core.control.observation import Trouble
from rlsweep_core.control.status import Phase, Status
from rlsweep_core.control.trial import TrialState
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.store import Store, open_store


def run(name: str, spec: SweepSpec, folder: Path, *, progress: bool, code: Path | None = None, retry: str = "") -> None:
    from rlsweep.checking import checker_for
    from rlsweep.display.progress import showing

    with showing(name, progress) as show:
        local.run(
            spec,
            folder,
            checker_for(spec),
            find_sweep=lambda source: find_source(source, folder),
            code=code,
            retry=retry,
            on_status=show,
        )


def find_source(source: str, folder: Path) -> Store:
    """A bare name is the folder beside this one, as in a cluster it is the Sweep beside this one."""
    if source.startswith("s3://"):
        return open_store(source)
    return open_store(Path(source).expanduser() if "/" in source else folder.resolve().parent / source)


def is_running(folder: Path) -> bool:
    try:
        with (folder / local.LOCK).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def interrupted(status: Status) -> Status:
    """The truth about an unfinished sweep that no process is running, whatever its last entry says."""
    waiting = status.trials[TrialState.PENDING] + status.trials[TrialState.RUNNING]
    return replace(
        status,
        phase=Phase.SUSPENDED,
        trouble=Trouble("NotRunning", "Nothing is running this sweep. The same `rlsweep run` again resumes it."),
        trials=status.trials | {TrialState.PENDING: waiting, TrialState.RUNNING: 0},
        steps_per_second=0,
        seconds_left=None,
        workers=0,
        gpus=0,
    )
