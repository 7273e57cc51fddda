"""Sweeps with schedulers, for the simulation."""

import math
import random

from rlsweep_core.control.trial import TrialState
from tests.support.simulation import Simulation

ASHA = {"asha": {"minSteps": 10}}
PBT = {"pbt": {"interval": 20}}
PB2 = {"pb2": {"interval": 20}}
ONE_LEG = {"command": ["train"]}
"""A program that is not resumable."""


def spec(**fields):
    return {"parameters": {"x": {"uniform": [0, 1]}}, "steps": 90, **fields}


def hill(parameters, seed, step, weight):
    """Learns fastest at x = 0.7, with noise."""
    noise = random.Random(f"{sorted(parameters.items())} {seed} {step}").gauss(0, 0.02)
    weight += math.exp(-10 * (parameters["x"] - 0.7) ** 2) + noise
    return weight, weight


def level(parameters, seed, step, weight):
    return weight + 1, parameters["x"]


def run(learn=hill, options=None, **fields):
    return Simulation(spec(**fields), learn, **(options or {})).run().state


def values(state, status=TrialState.SUCCEEDED, name="x"):
    """Of the variants that have a searching trial in this state."""
    trials = [trial for trial in state.trials.values() if trial.state == status and not trial.confirming]
    return sorted({state.variants[trial.variant].parameters[name] for trial in trials})


def decisions(state):
    """What was tried, with what, after whom, how far, and how it came out."""
    return {
        trial.id: (
            state.variants[trial.variant].parameters,
            [(grant.until, grant.parameters, grant.donor) for grant in trial.grants],
            trial.state,
            trial.judged_at,
            trial.score,
        )
        for trial in state.trials.values()
    }
