"""Running a sweep on this machine."""

import fcntl
from dataclasses import replace
from pathlib import Path

from rlsweep_core import local
from rlsweep_core.control.observation import Trouble
from rlsweep_core.control.status import Phase, Status
from rlsweep_core.control.trial import TrialState
from rlsweep_core.reading import StoredSweep
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.store import layout, open_store
from rlsweep_operator.checking import checker_for


def run(name: str, spec: SweepSpec, folder: Path, *, progress: bool, code: Path | None = None, retry: str = "") -> None:
    from rlsweep.display.progress import showing
    from rlsweep.opening import open_source

    if code is None and (folder / layout.CODE).is_dir():
        from rlsweep.editing import keeping_source

        # Until a trial has reported, a run without a source means the current folder.
        if (state := StoredSweep(open_store(folder)).state).reported:
            spec = keeping_source(spec, state.spec)
    with showing(name, progress) as show:
        local.run(
            spec,
            folder,
            checker_for(spec),
            find_sweep=lambda source: open_source(source, folder),
            code=code,
            retry=retry,
            on_status=show,
        )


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
