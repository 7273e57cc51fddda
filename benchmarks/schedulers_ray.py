"""Ray Tune's side of schedulers_compare.py. It runs in an environment with `ray[tune]` and scikit-learn.

Ray's own scheduler classes decide. A small loop stands in for its trial runner, so no actor starts. It reads a list of
runs as JSON, and writes each one's regret and steps. Ray is helped where a careful user would help it: it is told the
same smoothed score as rlsweep, mutations are clipped to their bounds, and PB2 works on logarithms where they belong.
"""

import json
import logging
import math
import random
import statistics
import sys
import warnings
from types import SimpleNamespace

import numpy as np
from ray import tune
from ray.tune.experiment import Trial
from ray.tune.schedulers import ASHAScheduler, PopulationBasedTraining, TrialScheduler, pb2_utils
from ray.tune.schedulers.pb2 import PB2
from schedulers_problems import DRIFTS, PLATEAUS, SPACE
from scipy.spatial.distance import cdist
from sklearn import set_config

SLOTS = 4
COMMON = {"time_attr": "step", "metric": "score", "mode": "max"}
LOGS = [name for name, (kind, _, _) in SPACE.items() if kind == "logUniform"]


class Run:
    """What Ray's schedulers ask of a trial."""

    def __init__(self, name, config):
        self.trial_id = self.experiment_tag = name
        self.config, self.evaluated_params, self.status = config, {}, Trial.RUNNING
        self.temporary_state = SimpleNamespace(saving_to=None)
        manager = SimpleNamespace(checkpoint_config=SimpleNamespace(num_to_keep=None), _latest_checkpoint_result=None)
        self.run_metadata = SimpleNamespace(checkpoint_manager=manager)
        self.step, self.skill, self.reports = 0, 0.0, []

    def __str__(self):
        return self.trial_id

    @property
    def checkpoint(self):
        return {"skill": self.skill, "step": self.step}

    def is_finished(self):
        return False

    def set_config(self, config):
        self.config = config

    def set_experiment_tag(self, tag):
        self.experiment_tag = tag

    def train(self, problem, parameters):
        self.step += 1
        self.skill, report = problem.train(self.skill, parameters, self.step, self.trial_id)
        self.reports.append(report)
        return self.result()

    def result(self):
        return {"step": self.step, "score": statistics.fmean(self.reports[-math.ceil(self.step / 10) :])}


def asha(run):
    """Starts variants, each with one seed, until the steps are spent, and then lets those that run finish."""
    problem, draws = PLATEAUS[run["problem"]], enumerate(run["draws"])
    scheduler = ASHAScheduler(max_t=problem.steps, grace_period=run["minSteps"], reduction_factor=3, **COMMON)
    running, finished, steps = [], [], 0
    while running or steps < run["steps"]:
        while len(running) < SLOTS and steps < run["steps"]:
            number, draw = next(draws)
            running.append(Run(f"{run['repeat']} {number}", draw))
            scheduler.on_trial_add(None, running[-1])
        for trial in list(running):
            steps += 1
            if scheduler.on_trial_result(None, trial, trial.train(problem, trial.config)) == TrialScheduler.STOP:
                running.remove(trial)
                finished.append(trial)
    pick = max(finished, key=lambda trial: (trial.step, trial.result()["score"]))
    return problem.regret(pick.config), steps


def population(run):
    """Synchronous, as rlsweep's rounds are, which keeps the steps equal."""
    problem, bandit = DRIFTS[run["problem"]], run["method"] == "pb2"
    inward, outward = (math.log, math.exp) if bandit else (float, float)

    def convert(config, scale):
        return {name: scale(value) if name in LOGS else value for name, value in config.items()}

    lows, highs = (convert({name: entry[side] for name, entry in SPACE.items()}, inward) for side in (1, 2))
    settings = {"perturbation_interval": run["interval"], "synch": True, "log_config": False, **COMMON}
    settings["custom_explore_fn"] = lambda config: {n: min(max(float(v), lows[n]), highs[n]) for n, v in config.items()}
    if bandit:
        scheduler = PB2(hyperparam_bounds={name: [lows[name], highs[name]] for name in SPACE}, **settings)
    else:
        ranges = {name: (tune.loguniform if name in LOGS else tune.uniform)(lows[name], highs[name]) for name in SPACE}
        scheduler = PopulationBasedTraining(hyperparam_mutations=ranges, **settings)
    trials = [Run(f"{run['repeat']} {number}", convert(draw, inward)) for number, draw in enumerate(run["draws"])]
    runner = SimpleNamespace(search_alg=None, get_trials=lambda: trials, get_live_trials=lambda: trials)
    for trial in trials:
        scheduler.on_trial_add(runner, trial)
    for until in range(run["interval"], problem.steps + 1, run["interval"]):
        for trial in trials:
            manager = trial.run_metadata.checkpoint_manager
            if copied := manager._latest_checkpoint_result:
                trial.skill, manager._latest_checkpoint_result = copied.checkpoint["skill"], None
            while trial.step < until:
                trial.train(problem, convert(trial.config, outward))
            trial.status = Trial.PAUSED
        for trial in trials if until < problem.steps else ():
            scheduler.on_trial_result(runner, trial, trial.result())
    assert scheduler._num_perturbations
    return 100 - max(trials, key=lambda trial: trial.result()["score"]).skill, problem.steps * len(trials)


def main():
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    # Most of the time of Ray's PB2 goes into scikit-learn's checks of its input. These give the same distances.
    pb2_utils.pairwise_distances = pb2_utils.euclidean_distances = cdist
    set_config(assume_finite=True, skip_parameter_validation=True)
    results = []
    for run in json.load(sys.stdin):
        random.seed(run["repeat"])
        np.random.seed(run["repeat"])
        results.append(asha(run) if run["method"] == "asha" else population(run))
    json.dump(results, sys.stdout)


if __name__ == "__main__":
    main()
