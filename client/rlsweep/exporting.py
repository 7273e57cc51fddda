"""Taking a sweep's files and curves out of its store."""

import json
import re
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from rlsweep import listings, text
from rlsweep.records import Record
from rlsweep_core.control.state import State
from rlsweep_core.control.trial import Trial
from rlsweep_core.errors import InvalidInput, SweepError
from rlsweep_core.programs import files
from rlsweep_core.store.base import checked

if TYPE_CHECKING:
    from rlsweep.runs import Run

MAX_RUN_NAME = 150
EVENT_FILE = "events.out.tfevents.rlsweep"


def download(run: "Run", out: Path, trials: Sequence[Trial], which: Literal["final", "best"]) -> dict[str, Path]:
    """Each trial's folder appears whole, and none that exists is touched."""
    stored = run.stored
    started = [trial for trial in trials if trial.writers]
    folders = {trial.id: out / checked(trial.id) for trial in started}
    if not started:
        raise SweepError("There is nothing to download: no such trial has started.")
    if taken := [folder for folder in folders.values() if folder.exists()]:
        others = f", and so do {len(taken) - 1:,} more" if len(taken) > 1 else ""
        raise InvalidInput(f"{taken[0]} exists{others}. Choose another folder, or remove what is there.")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as scratch:

        def fetch(trial: Trial) -> None:
            folder = Path(scratch, trial.id)
            folder.mkdir()
            if stored.snapshots(trial, which):
                files.restore(stored, trial, folder / "files", which)
            with (folder / "output.log").open("wb") as log:
                log.writelines(map(stored.store.get, stored.log_keys(trial)))
            with (folder / "trial.json").open("w", encoding="utf-8") as file:
                json.dump(listings.trial(stored, trial), file, indent=2)
            folder.rename(folders[trial.id])

        stored.store.each(fetch, started)
    return folders


def to_tensorboard(state: State, history: Iterable[Record], out: Path) -> None:
    """A run is named by the parameters that vary, for TensorBoard's filter. Exporting again renews it."""
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.proto.summary_pb2 import Summary
    from tensorboardX.record_writer import RecordWriter

    start = state.started_at or 0
    names = text.varying(variant.parameters for variant in state.variants.values())
    for trial, rows in groupby(history, lambda row: row["trial"]):
        values = state.variants[state.trials[trial].variant].parameters
        label = ",".join(f"{name}={text.parameter(values[name])}" for name in names if name in values)
        label = re.sub(r"[^\w=,.+-]+", "_", label, flags=re.ASCII)[:MAX_RUN_NAME]
        folder = out / checked(f"{label},{trial}".lstrip(","))
        folder.mkdir(parents=True, exist_ok=True)
        # The path is absolute, as the writer would take one that starts with `s3:` for a bucket.
        with closing(RecordWriter(str(folder.absolute() / EVENT_FILE))) as writer:
            writer.write(Event(wall_time=start, file_version="brain.Event:2").SerializeToString())
            for row in rows:
                scalars = [Summary.Value(tag=k, simple_value=v) for k, v in row.items() if k not in listings.HISTORY]
                event = Event(wall_time=start + row["seconds"], step=int(row["step"]), summary=Summary(value=scalars))
                writer.write(event.SerializeToString())
