"""Cheap stand-ins for training, with known optima, on which schedulers are compared.

Training has a state, its `skill`, which a population may copy. It is reported after each step with noise. Each run
also has luck of its own, which lasts: as in RL, one seed of good settings can lose to one seed of poor ones.
"""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass

SPACE = {
    "lr": ("logUniform", 1e-5, 1e-2),
    "gae_lambda": ("uniform", 0.9, 1.0),
    "clip_range": ("uniform", 0.1, 0.5),
    "entropy_coef": ("logUniform", 1e-4, 1e-1),
}

Position = list[float]


def position(parameters: Mapping[str, float]) -> Position:
    """Where the parameters lie in the unit box. Outside their bounds they lie outside it."""
    scales = {"uniform": float, "logUniform": math.log}
    return [
        (scales[kind](parameters[name]) - scales[kind](low)) / (scales[kind](high) - scales[kind](low))
        for name, (kind, low, high) in SPACE.items()
    ]


def closeness(at: Position, optimum: Position, widths: Position) -> float:
    """1 at the optimum, falling towards 0."""
    return math.exp(-sum(((x - best) / width) ** 2 for x, best, width in zip(at, optimum, widths, strict=True)) / 2)


@dataclass(frozen=True)
class Plateau:
    """Skill rises towards a level that the parameters set. The best expected level is 100."""

    optimum: Position
    widths: Position
    seed_noise: float
    haste: float = 0
    """How much faster a high rate learns, which misleads early comparisons."""
    collapse: float = 0
    """The chance that a seed reaches only a third of its level, at the highest rate. It is 0 up to the optimum."""
    steps: int = 81
    report_noise: float = 5

    def _risk(self, at: Position) -> float:
        return self.collapse * max(0, at[0] - self.optimum[0]) / (1 - self.optimum[0])

    def regret(self, parameters: Mapping[str, float]) -> float:
        """How far the expected level of these parameters is below the best."""
        at = position(parameters)
        return 100 - 100 * closeness(at, self.optimum, self.widths) * (1 - self._risk(at) * 2 / 3)

    def train(self, skill: float, parameters: Mapping[str, float], step: int, run: str) -> tuple[float, float]:
        """The skill after this step, and what is reported. `run` names the random streams."""
        at, luck = position(parameters), random.Random(run)
        level = 100 * closeness(at, self.optimum, self.widths) + luck.gauss(0, self.seed_noise)
        if luck.random() < self._risk(at):
            level /= 3
        pace = math.exp(self.haste * (at[0] - self.optimum[0])) / 12
        skill += (level - skill) * (1 - math.exp(-pace))
        return skill, skill + random.Random(f"{run} {step}").gauss(0, self.report_noise)


@dataclass(frozen=True)
class Drift:
    """Each step adds to the skill by how near the parameters are to an optimum that moves. Following it gives 100."""

    optimum: Callable[[float], Position]
    """By the share of the budget that is spent."""
    widths: Position
    steps: int = 100
    seed_noise: float = 0.3
    """Of each step's gain."""
    report_noise: float = 1

    def gain(self, parameters: Mapping[str, float], step: int) -> float:
        return 100 / self.steps * closeness(position(parameters), self.optimum(step / self.steps), self.widths)

    def train(self, skill: float, parameters: Mapping[str, float], step: int, run: str) -> tuple[float, float]:
        noise = random.Random(f"{run} {step}")
        skill += self.gain(parameters, step) + noise.gauss(0, self.seed_noise)
        return skill, skill + noise.gauss(0, self.report_noise)


PLATEAUS = {
    "bowl": Plateau([0.55, 0.4, 0.3, 0.6], [0.25, 0.5, 0.6, 1.0], seed_noise=15),
    "late bloomer": Plateau([0.35, 0.6, 0.5, 0.3], [0.3, 0.5, 0.8, 0.8], seed_noise=10, haste=2),
    "fragile": Plateau([0.6, 0.7, 0.25, 0.5], [0.35, 0.6, 0.6, 2.0], seed_noise=20, collapse=0.8),
}

DRIFTS = {
    "decay": Drift(lambda t: [0.85 - 0.7 * t, 0.5, 0.4, 0.5], [0.2, 0.6, 0.6, 2.0]),
    "switch": Drift(lambda t: [0.7, 0.3, 0.6, 0.7] if t < 0.5 else [0.3, 0.7, 0.6, 0.3], [0.25, 0.4, 1.0, 0.6]),
    "spiral": Drift(
        lambda t: [0.5 + 0.3 * math.cos(4 * t), 0.5 + 0.3 * math.sin(4 * t), 0.2 + 0.5 * t, 0.5], [0.3, 0.3, 0.5, 2.0]
    ),
}
