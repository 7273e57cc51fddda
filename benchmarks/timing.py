"""Times a sweep through the command line."""

import json
import subprocess
import tempfile
from pathlib import Path

from peers import Speed
from ppo_speed import RLSWEEP, timed


def run_sweep(spec, after=0):
    """Returns the `Speed`, and each trial's history. Every trial must succeed, and all must run at once.

    The steady state begins with each trial's first row beyond the step `after`.
    """
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "sweep.json"), Path(folder, "out")
        sweep = {"apiVersion": "rlsweep.io/v1alpha1", "kind": "Sweep", "metadata": {"name": "timed"}, "spec": spec}
        path.write_text(json.dumps(sweep), encoding="utf-8")
        seconds = timed(RLSWEEP, "run", path, "--out", out)
        trials, rows = (
            json.loads(subprocess.check_output([RLSWEEP, table, out, "-o", "json"])) for table in ("trials", "history")
        )
    done = sum(trial["state"] == "Succeeded" and trial["steps"] >= spec["steps"] for trial in trials)
    if done != len(trials) or not done:
        raise SystemExit(f"only {done} of {len(trials)} trials succeeded: {spec}")
    histories = [[row for row in rows if row["trial"] == trial["trial"]] for trial in trials]
    rates = [rate([row for row in history if row["step"] > after]) for history in histories]
    return Speed(seconds, sum(trial["steps"] for trial in trials), sum(rates) if all(rates) else None), histories


def rate(rows):
    return (rows[-1]["step"] - rows[0]["step"]) / (rows[-1]["seconds"] - rows[0]["seconds"]) if len(rows) > 1 else None
