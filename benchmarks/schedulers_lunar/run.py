"""The PB2 paper's experiment on LunarLanderContinuous-v3: PB2, PBT and ASHA beside random search.

    python benchmarks/schedulers_lunar/run.py FOLDER            # about an hour of one core; it resumes
    python benchmarks/schedulers_lunar/run.py FOLDER --table    # only print what has finished

As in the paper, a seed's result is the training return of its best member at the end.
"""

import argparse
import statistics
from collections.abc import Iterator
from pathlib import Path

from scipy import stats

from rlsweep_core import local
from rlsweep_core.errors import NotFound
from rlsweep_core.reading import StoredSweep
from rlsweep_core.spec.loading import load
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.spec.parsing import parse_spec
from rlsweep_core.store import open_store
from rlsweep_trainer.settings import checker

METHODS = ("random", "pbt", "asha", "pb2")


def sweeps(method: str, shrink: int) -> Iterator[tuple[str, SweepSpec]]:
    spec = load(Path(__file__).with_name(f"{method}.yaml"))[0].sweep.spec.to_dict()
    spec["steps"] //= shrink
    for settings in spec["scheduler"].values():
        for name in {"interval", "minSteps"} & settings.keys():
            settings[name] = min(settings[name] // shrink, spec["steps"] - 1)
    if shrink > 1:
        spec["parameters"]["rollout_steps"] = {"integer": [128, max(129, 60_000 // shrink)]}
    if method != "asha":
        yield method, parse_spec(spec)
        return
    # ASHA would judge a variant by all five seeds together, where the paper repeats the whole search.
    for seed in spec["seeds"]:
        yield f"asha-{seed}", parse_spec(spec | {"seeds": [seed], "sampler": {"seed": seed}})


def row(method: str, folders: list[Path]) -> str:
    try:
        stored = [StoredSweep(open_store(folder)) for folder in folders]
    except NotFound:
        stored = []
    if not stored or not all(sweep.status().phase.final for sweep in stored):
        return f"| {method} | not finished | | | |"
    leaders = [standings[0] for sweep in stored for standings in sweep.ranking().values()]
    scores = [score for leader in leaders for score in leader.scores if score is not None]
    steps = sum(trial.step for sweep in stored for trial in sweep.state.trials.values()) / len(scores)
    mean, half = statistics.mean(scores), stats.sem(scores) * stats.t.ppf(0.975, len(scores) - 1)
    cells = [f"{mean:.0f} ({mean - half:.0f} to {mean + half:.0f})", f"{statistics.median(scores):.0f}"]
    return f"| {method} | {' | '.join(cells)} | {', '.join(f'{score:.0f}' for score in scores)} | {steps:,.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--table", action="store_true", help="run nothing")
    parser.add_argument("--shrink", type=int, default=1, help="divide all steps by this, to try the script out")
    arguments = parser.parse_args()
    lines = ["| method | mean return (95% interval) | median | each seed | steps for a seed |", "|---" * 5 + "|"]
    for method in METHODS:
        planned = {arguments.folder / name: spec for name, spec in sweeps(method, arguments.shrink)}
        for folder, spec in planned.items():
            if not arguments.table:
                local.run(spec, folder, checker)
        lines.append(row(method, list(planned)))
    print("\n".join(lines))


if __name__ == "__main__":
    main()
