import pytest

from rlsweep_core.reading import StoredSweep
from tests.support.simulation import Simulation

SEARCH = {"parameters": {"lr": {"uniform": [0, 1]}}, "samples": 27, "seeds": [1, 2], "steps": 90}
ASHA, TPE = {"scheduler": {"asha": {"minSteps": 10}}}, {"sampler": {"tpe": {}}}


@pytest.mark.parametrize(
    "more",
    [
        pytest.param({}, id="plain"),
        pytest.param(ASHA, id="later rungs"),
        pytest.param(TPE, id="later waves"),
        pytest.param(ASHA | TPE, id="both"),
        pytest.param({"samples": 2, "confirm": {"seedCount": 4}}, id="fresh seeds"),
    ],
)
def test_the_first_status_foresees_all_the_steps(more):
    simulation = Simulation(SEARCH | more)
    simulation.tick()
    first = StoredSweep(simulation.store).status()
    last = StoredSweep(simulation.run().store).status()
    assert first.steps_planned == pytest.approx(last.steps_done, rel=0.15)
    assert last.steps_planned == last.steps_done
