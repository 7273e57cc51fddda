"""Times one PPO sweep, whole command, on rlsweep and on Ray Tune with Stable-Baselines3.

    python -m venv .peers && .peers/bin/pip install -r benchmarks/requirements.txt
    python benchmarks/ppo_speed.py --peers .peers/bin/python

The two take turns, on all the cores. Nothing else should be running.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

HERE = Path(__file__).parent
RLSWEEP = Path(sys.executable).with_name("rlsweep")


def timed(*command):
    start = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - start


def time_rlsweep(path, spec):
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "out")
        seconds = timed(RLSWEEP, "run", path, "--out", out)
        trials = json.loads(subprocess.check_output([RLSWEEP, "trials", out, "-o", "json"]))
    done = sum(trial["state"] == "Succeeded" and trial["steps"] >= spec["steps"] for trial in trials)
    if done != len(spec["seeds"]) * len(spec["parameters"]["lr"]["grid"]):
        raise SystemExit(f"only {done} of rlsweep's trials succeeded")
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", required=True, help="a Python that has benchmarks/requirements.txt installed")
    parser.add_argument("--sweep", type=Path, default=HERE / "ppo_sweep.yaml", help="the sweep, with a grid over lr")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    spec = yaml.safe_load(arguments.sweep.read_text(encoding="utf-8"))["spec"]

    ours, theirs = [], []
    for _ in range(arguments.repeats):
        ours.append(time_rlsweep(arguments.sweep, spec))
        theirs.append(timed(arguments.peers, HERE / "ppo_ray.py", arguments.sweep))
        print(f"rlsweep {ours[-1]:.1f} s, Ray Tune {theirs[-1]:.1f} s", flush=True)
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    print(f"medians: rlsweep {ours:.1f} s, Ray Tune {theirs:.1f} s, ratio {theirs / ours:.1f}")


if __name__ == "__main__":
    main()
