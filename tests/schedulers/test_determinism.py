import math

import pytest

from rlsweep_core.control.trial import TrialState
from tests.support.searches import ASHA, ONE_LEG, PB2, PBT, decisions, hill, run

TPE = {"tpe": {"wave": 2}}
CONFIRM = {"top": 2, "seedCount": 2}
TWO_TASKS = {"x": {"uniform": [0, 1]}, "env": {"grid": ["a", "b"]}}

SWEEPS = {
    "asha": {"scheduler": ASHA, "samples": 13, "seeds": [1, 2], "confirm": CONFIRM},
    "asha without pauses": {"scheduler": ASHA, "samples": 9, "seeds": [1, 2], "trainer": ONE_LEG},
    "pbt": {"scheduler": PBT, "samples": 4, "parameters": TWO_TASKS, "confirm": CONFIRM},
    "pb2": {"scheduler": PB2, "samples": 5},
    "tpe": {"sampler": TPE, "samples": 12, "steps": 20, "confirm": CONFIRM},
    "tpe and asha": {"sampler": TPE, "scheduler": ASHA, "samples": 14},
    "tpe and asha without pauses": {"sampler": TPE, "scheduler": ASHA, "samples": 12, "trainer": ONE_LEG},
}
CONDITIONS = [
    ({"parallelism": 1, "trialsPerJob": 1}, {}),
    ({"parallelism": 3, "trialsPerJob": 2}, {"restarts": True}),
    ({"parallelism": 5, "trialsPerJob": 2}, {"faults": 0.05, "seed": 1}),
]


def treacherous(parameters, seed, step, weight):
    if parameters["x"] > 0.85 and step > 20:
        return weight, math.nan
    if parameters["x"] < 0.1 and step > 10:
        raise ValueError("broken")
    return hill(parameters, seed, step, weight)


@pytest.mark.parametrize("fields", SWEEPS.values(), ids=SWEEPS)
def test_decisions_do_not_depend_on_placement_arrival_or_restarts(fields):
    calm = run(treacherous, parallelism=4, trialsPerJob=16, retries=0, **fields)
    assert calm.counts[TrialState.SUCCEEDED]
    for placement, options in CONDITIONS:
        assert decisions(run(treacherous, options, retries=0, **placement, **fields)) == decisions(calm)


def test_a_restart_after_a_run_of_divergences_promotes_the_same_variants():
    def learn(parameters, *_):
        return 0, math.nan if 2 <= parameters["x"] < 12 else parameters["x"]

    fields = {"parameters": {"x": {"grid": list(range(24))}}, "steps": 30, "parallelism": 1, "trialsPerJob": 1}
    calm, restarted = (run(learn, {"restarts": restarts}, scheduler=ASHA, **fields) for restarts in (False, True))
    assert decisions(restarted) == decisions(calm)
