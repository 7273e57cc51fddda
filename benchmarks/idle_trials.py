"""Trials a second when trials do nothing, which is all overhead.

    python benchmarks/idle_trials.py [--trials 1000] [--peer-python PYTHON_WITH_RAY]

rlsweep is timed as the whole `rlsweep run` command, and starts a process for every trial. Ray Tune is timed from a
started cluster, and calls a function. Each side must return every trial's result.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PROGRAMS = {
    "shell": ["sh", "-c", """echo '{"return": {{x}}}' >>"$RLSWEEP_METRICS" """],
    "Python": [sys.executable, "-c", "from rlsweep import trial; trial.report(1, {'return': {{x}}})"],
}
FRESH_ACTOR_TRIALS = 20
"""Without reuse, a Ray trial takes more than a second."""


def ours(command: list[str], trials: int) -> float:
    spec = {"parameters": {"x": {"grid": list(range(trials))}}, "steps": 1, "trainer": {"command": command}}
    sweep = {"apiVersion": "rlsweep.io/v1alpha1", "kind": "Sweep", "metadata": {"name": "idle"}, "spec": spec}
    with tempfile.TemporaryDirectory() as folder:

        def rlsweep(*arguments: str) -> bytes:
            words = [sys.executable, "-m", "rlsweep", *arguments]
            return subprocess.run(words, cwd=folder, capture_output=True, check=True).stdout

        Path(folder, "sweep.json").write_text(json.dumps(sweep))
        began = time.perf_counter()
        rlsweep("run", "sweep.json", "--out", "./out")
        seconds = time.perf_counter() - began
        assert sorted(row["score"] for row in json.loads(rlsweep("trials", "./out", "-o", "json"))) == [*range(trials)]
    return seconds


def ray(python: str, trials: int, reuse: bool) -> float:
    words = [python, str(Path(__file__).with_name("idle_trials_ray.py")), str(trials), str(int(reuse))]
    return float(subprocess.run(words, stdout=subprocess.PIPE, check=True).stdout.split()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--peer-python", help="a Python with benchmarks/requirements.txt installed")
    arguments = parser.parse_args()

    def show(name: str, trials: int, seconds: float) -> None:
        print(f"| {name} | {trials:,} | {seconds:.1f} | {trials / seconds:.1f} |", flush=True)

    print("| | trials | seconds | trials a second |\n|---|---|---|---|")
    for name, command in PROGRAMS.items():
        show(f"rlsweep, a {name} process for each trial", arguments.trials, ours(command, arguments.trials))
    if python := arguments.peer_python:
        few = min(arguments.trials, FRESH_ACTOR_TRIALS)
        show("Ray Tune, reusing actors", arguments.trials, ray(python, arguments.trials, reuse=True))
        show("Ray Tune, a process for each trial", few, ray(python, few, reuse=False))


if __name__ == "__main__":
    main()
