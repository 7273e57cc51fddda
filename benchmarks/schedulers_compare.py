"""How good a pick each scheduler makes for the same steps, on the problems of schedulers_problems.py.

    python benchmarks/schedulers_compare.py [--ray PYTHON] [--repeats 30]

The schedulers' constants and the settings below were chosen on repeats 1000 to 1039, which are not these.
PYTHON is an interpreter with `ray[tune]` and scikit-learn. Each cell is the mean true regret, out of 100, and half the
width of its 95% interval. Each of Ray's schedulers begins from the same draws as rlsweep's.
"""

import argparse
import json
import statistics
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from schedulers_problems import DRIFTS, PLATEAUS, SPACE, Drift, Plateau
from scipy import stats

from rlsweep_core import schedulers
from rlsweep_core.control import configure, events, fold
from rlsweep_core.control.decide import enact
from rlsweep_core.control.messages import Leg, Record
from rlsweep_core.control.state import State
from rlsweep_core.ranking import rank
from rlsweep_core.scores import Curve
from rlsweep_core.spec.model import SweepSpec
from rlsweep_core.spec.parsing import parse_spec
from rlsweep_core.spec.space import expand
from rlsweep_core.store.blobs import Blob
from rlsweep_core.training import Parameters, Profile

RUNS = 60
"""What a search may spend, in whole runs."""
MIN_STEPS, INTERVAL, MEMBERS = 3, 10, 4
ASHA = {"asha": {"minSteps": MIN_STEPS}}
SEARCHES: dict[str, dict[str, Any]] = {
    "random search, 1 seed": {"samples": RUNS},
    "random search, 3 seeds": {"samples": RUNS // 3, "seeds": [0, 1, 2]},
    "TPE, 3 seeds": {"samples": RUNS // 3, "seeds": [0, 1, 2], "sampler": {"tpe": {}}},
    "ASHA, 1 seed": {"samples": 535, "scheduler": ASHA},
    "ASHA, 3 seeds": {"samples": 178, "seeds": [0, 1, 2], "scheduler": ASHA},
    "ASHA, 1 seed, confirm": {"samples": 324, "scheduler": ASHA, "confirm": {"top": 6, "seedCount": 4}},
}
POPULATIONS: dict[str, dict[str, Any]] = {
    "random search": {"samples": MEMBERS},
    "PBT": {"samples": MEMBERS, "scheduler": {"pbt": {"interval": INTERVAL}}},
    "PB2": {"samples": MEMBERS, "scheduler": {"pb2": {"interval": INTERVAL}}},
}

Result = tuple[float, int]
"""The regret, and the steps that were spent."""


class Checker:
    def check(self, parameters: Parameters) -> Profile:
        return Profile(parameters, {}, shape={}, objective=("return", "maximize"))


class Sweep:
    """The real scheduler and state, with a synthetic problem in place of workers."""

    def __init__(self, spec: SweepSpec, problem: Plateau | Drift) -> None:
        self.problem, self.repeat, self.state = problem, spec.sampler.seed, State()
        self.scheduler = schedulers.build(spec, Checker())
        self.skills: dict[str, float] = {}
        """By the key of a snapshot."""
        self.curves: dict[str, Curve] = {}
        enact(self.state, configure.changes(self.state, spec, expand(spec, Checker()), self.scheduler, 0))

    def decide(self) -> None:
        state = self.state
        while True:
            changed, state.changed = state.changed, set()
            enact(state, self.scheduler.advance(state, changed))
            if not state.changed:
                return

    def train(self) -> None:
        """Run every leg that waits."""
        fold.apply(events.Ordered(1, list(self.state.waiting), 0), self.state)
        for leg in list(self.state.workers[1].legs.values()):
            fold.apply(events.Accepted(self._run(leg), 0), self.state)

    def _run(self, leg: Leg) -> Record:
        origin = leg.donor or (leg.resume and leg.resume.snapshot)
        skill = self.skills[origin["skill"].key] if origin else 0.0
        curve = self.curves.setdefault(leg.trial, Curve("return"))
        for step in range(leg.after + 1, leg.until + 1):
            skill, report = self.problem.train(skill, leg.parameters, step, f"{self.repeat} {leg.trial}")
            curve.add({"step": step, "return": report})
        name, score = str(leg.id), curve.score(leg.until, since=leg.since)
        assert score is not None
        self.skills[name] = skill
        files, scores = {"skill": Blob(name, "", 0)}, {leg.until: score}
        return Record(
            name, None, leg.trial, leg.id, leg.until, score=score, scores=scores, snapshot=files, outcome="finished"
        )

    def result(self) -> Result:
        self.decide()
        while self.state.waiting:
            self.train()
            self.decide()
        leader = rank(self.state)[""][0]
        if isinstance(self.problem, Plateau):
            return self.problem.regret(self.state.variants[leader.variant].parameters), self.state.steps_done
        return 100 - self.skills[self.state.trials[leader.trials[0]].records[-1].id], self.state.steps_done


def spec_of(fields: dict[str, Any], steps: int, repeat: int) -> SweepSpec:
    parameters = {name: {kind: [low, high]} for name, (kind, low, high) in SPACE.items()}
    sampler = {**fields.get("sampler", {}), "seed": repeat}
    return parse_spec({**fields, "parameters": parameters, "steps": steps, "sampler": sampler})


def ray(python: str, method: str, problem: str, repeats: range) -> list[Result]:
    steps = (PLATEAUS | DRIFTS)[problem].steps
    fields = {"samples": RUNS * steps // MIN_STEPS // 2} if method == "asha" else POPULATIONS["PBT"]
    settings = {"method": method, "problem": problem, "steps": RUNS * steps}
    runs = [
        {**settings, "minSteps": MIN_STEPS, "interval": INTERVAL, "repeat": repeat, "draws": draws}
        for repeat in repeats
        for draws in [[trial.variant.parameters for trial in expand(spec_of(fields, steps, repeat), Checker()).trials]]
    ]
    command = [python, str(Path(__file__).with_name("schedulers_ray.py"))]
    done = subprocess.run(command, input=json.dumps(runs), stdout=subprocess.PIPE, text=True, check=True)
    return [(regret, spent) for regret, spent in json.loads(done.stdout)]


def ours(fields: dict[str, Any], problem: str, repeats: range) -> list[Result]:
    chosen = (PLATEAUS | DRIFTS)[problem]
    return [Sweep(spec_of(fields, chosen.steps, repeat), chosen).result() for repeat in repeats]


def summary(values: list[float]) -> str:
    half = stats.sem(values) * stats.t.ppf(0.975, len(values) - 1)
    return f"{statistics.fmean(values):.1f} ± {half:.1f}"


def table(problems: list[str], methods: dict[str, Callable[[str], list[Result]]]) -> None:
    print(f"\n| method | {' | '.join(problems)} | all | steps |\n{'|---' * (len(problems) + 3)}|")
    for name, method in methods.items():
        results = [method(problem) for problem in problems]
        regrets = [[regret for regret, _ in found] for found in results]
        # The problems of one repeat share their draws, so only repeats are independent.
        cells = [*map(summary, regrets), summary([statistics.fmean(repeat) for repeat in zip(*regrets, strict=True)])]
        steps = statistics.fmean(spent for found in results for _, spent in found)
        print(f"| {name} | {' | '.join(cells)} | {steps:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ray", metavar="PYTHON")
    parser.add_argument("--repeats", type=int, default=30)
    arguments = parser.parse_args()
    repeats = range(arguments.repeats)
    for problems, fields, peers in ((PLATEAUS, SEARCHES, ["asha"]), (DRIFTS, POPULATIONS, ["pbt", "pb2"])):
        methods = {name: partial(ours, written, repeats=repeats) for name, written in fields.items()}
        for peer in peers if arguments.ray else ():
            methods[f"Ray Tune's {peer.upper()}"] = partial(ray, arguments.ray, peer, repeats=repeats)
        table(list(problems), dict(methods))


if __name__ == "__main__":
    main()
