"""Stored sweeps with plausible learning curves, made by the real controller without any training."""

import math
import random

from tests.support.commands import save
from tests.support.simulation import Simulation

BEST_LR = 1e-3
SCALES = {"Hopper-v5": 3000, "Walker2d-v5": 4500}


def learn(parameters, seed, step, skill):
    """Skill grows fastest near `BEST_LR`. Other parameters matter less, and a rate of 1 or more goes wrong."""
    lr = parameters.get("lr", BEST_LR)
    if lr == 1:
        raise ValueError(f"RuntimeError: the simulator crashed at step {step}")
    luck = random.Random(f"{sorted(parameters.items())} {seed}").lognormvariate(0, 0.15)
    fit = math.exp(-(math.log10(lr / BEST_LR) ** 2)) * (1 - 3 * abs(parameters.get("gamma", 0.99) - 0.99))
    skill += 0.09 * luck * fit * (0.8 if parameters.get("activation") == "relu" else 1) * (1 - skill)
    noise = random.Random(f"{luck} {step}").gauss(0, 0.025)
    return skill, math.nan if lr > 1 else SCALES.get(parameters.get("env"), 500) * (skill + noise)


def stored(folder, spec, lesson=learn, stride=2500):
    simulation = Simulation({"steps": 100_000, "seeds": [1, 2, 3], **spec}, lesson, stride=stride)
    return save(simulation.run(), folder)


SEARCH = {
    "env": "Hopper-v5",
    "lr": {"logUniform": [1e-5, 1e-1]},
    "gamma": {"uniform": [0.9, 0.999]},
    "activation": {"choice": ["tanh", "relu"]},
}
GRID = {
    "parameters": {
        "env": {"grid": list(SCALES)},
        "lr": {"grid": [1e-4, 3e-4, 1e-3]},
        "activation": {"grid": ["tanh", "relu"]},
    },
    "seeds": [1, 2, 3, 4, 5],
}
ASHA = {"parameters": SEARCH, "samples": 27, "scheduler": {"asha": {"minSteps": 10_000}}, "confirm": {"top": 2}}
PBT = {
    "parameters": {**SEARCH, "activation": "tanh"},
    "samples": 8,
    "scheduler": {"pbt": {"interval": 10_000}},
    "trialsPerJob": 24,
}
TROUBLED = {"parameters": {"env": "Hopper-v5", "lr": {"grid": [1e-3, 3e-4, 1, 10]}}, "retries": 0}
