"""Tasks whose true means are known, to see how often intervals hold them."""

import numpy as np

from rlsweep_core.control.trial import TrialState
from rlsweep_core.ranking import Standing
from rlsweep_core.statistics import estimate


def standing(scores, steps=10, state=TrialState.SUCCEEDED):
    score = None if None in scores else sum(scores) / len(scores)
    return Standing("", "variant", (), steps, tuple(scores), score, state, False)


def normal(rng, variants, seeds):
    means = rng.normal(size=variants)
    return means, means[:, None] + rng.normal(size=(variants, seeds))


def skewed(rng, variants, seeds):
    scales = rng.lognormal(sigma=0.3, size=variants)
    return scales * np.exp(0.5), scales[:, None] * rng.lognormal(size=(variants, seeds))


def two_peaked(rng, variants, seeds):
    """A seed solves the task or collapses."""
    chances = rng.uniform(0.5, 0.9, variants)
    return chances, (rng.random((variants, seeds)) < chances[:, None]) + rng.normal(0, 0.05, (variants, seeds))


KINDS = {"normal": normal, "skewed": skewed, "two-peaked": two_peaked}


def coverage(kind, variants, seeds, intervals):
    rng, held = np.random.default_rng(0), []
    while len(held) < intervals:
        means, scores = KINDS[kind](rng, variants, seeds)
        estimates = estimate([standing(each) for each in scores.tolist()], "maximize")
        held += [each.low <= mean <= each.high for each, mean in zip(estimates, means, strict=True)]
    return float(np.mean(held))
