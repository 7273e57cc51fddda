"""How long each command takes, start-up included, on a small file and on a finished sweep of many trials.

    python -m benchmarks.commands [--trials 10000]

The sweep is made by the real controller with simulated workers, which is not timed.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.commands import manifest, save, write
from tests.support.simulation import Simulation

SEEDS = 5
SMALL = Path(__file__).parents[1] / "examples/cartpole.yaml"


def build(folder: Path, trials: int) -> None:
    parameters = {
        "algorithm": "ppo",
        "env": {"grid": ["CartPole-v1", "Acrobot-v1"]},
        "lr": {"logUniform": [1e-5, 1e-2]},
        "gamma": {"uniform": [0.9, 0.999]},
        "epochs": {"integer": [1, 20]},
    }
    spec = {"parameters": parameters, "samples": trials // (2 * SEEDS), "seeds": list(range(SEEDS)), "steps": 100}
    spec |= {"snapshots": {"every": 100}, "trialsPerJob": 256}
    write(folder / "large.json", manifest(**spec))
    save(Simulation(spec).run(), folder / "sweep")


def measure(arguments: list[str], repeats: int) -> tuple[float, float]:
    """The median wall and CPU seconds."""
    walls, cpus = [], []
    for _ in range(repeats):
        before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        subprocess.run([Path(sys.executable).with_name("rlsweep"), *arguments], stdout=subprocess.DEVNULL, check=True)
        walls.append(time.perf_counter() - started)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpus.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return statistics.median(walls), statistics.median(cpus)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        build(Path(scratch), options.trials)
        sweep, size = f"{scratch}/sweep", f"{options.trials:,} trials"
        commands = {
            "`--help`": ["--help"],
            "`plan`, a small file": ["plan", str(SMALL)],
            f"`plan`, {size}": ["plan", f"{scratch}/large.json"],
            **{f"`{name}`, {size}": [name, sweep] for name in ("results", "trials", "status")},
            f"`history -o csv`, {size} of 10 rows": ["history", sweep, "-o", "csv"],
        }
        print("| command | seconds | CPU seconds |\n|---|---|---|")
        for name, arguments in commands.items():
            wall, cpu = measure(arguments, options.repeats)
            print(f"| {name} | {wall:.2f} | {cpu:.2f} |", flush=True)


if __name__ == "__main__":
    main()
