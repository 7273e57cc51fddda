"""Times `rlsweep results` and `rlsweep report`, whole command, on a stored sweep of 10,000 trials.

    python -m benchmarks.report_speed [--trials N] [--keep FOLDER]

The sweep is a random search with 4 seeds, written by the real controller with a synthetic learner.
"""

import argparse
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.report.sweeps import SEARCH, stored

SEEDS = [1, 2, 3, 4]


def timed(*arguments):
    start, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, "-m", "rlsweep", *arguments], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--keep", type=Path, help="a folder for the sweep, which later runs use again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, page = (options.keep or Path(scratch, "search")).absolute(), Path(scratch, "report.html")
        if not folder.exists():
            size = {"samples": options.trials // len(SEEDS), "seeds": SEEDS, "trialsPerJob": 100}
            stored(folder, {"parameters": SEARCH, **size}, stride=5000)
        for command in (("results", folder), ("report", folder, "--out", page)):
            wall, cpu = map(statistics.median, zip(*(timed(*command) for _ in range(3)), strict=True))
            print(f"{command[0]}: {wall:.1f} s ({cpu:.1f} s of CPU), the median of 3")
        print(f"the report holds {page.stat().st_size / 1e6:.2f} MB")


if __name__ == "__main__":
    main()
