import pytest

from rlsweep_core.errors import InvalidInput, NotReady
from rlsweep_core.ranking import rank
from rlsweep_core.reading import StoredSweep
from rlsweep_core.training import Profile
from tests.support.searches import ASHA, PBT, hill, spec
from tests.support.simulation import AnyParameters, MemoryStore, Simulation

SOURCE = spec(parameters={"x": {"grid": [1, 2, 3]}, "y": 5}, seeds=[7, 8], steps=40, snapshots={"every": 10})


def count(parameters, seed, step, weight):
    """The weight grows by x, and the objective peaks at step 20."""
    return weight + parameters["x"], parameters["x"] - abs(step - 20)


def show(parameters, seed, step, weight):
    return weight, weight


@pytest.fixture
def source():
    return Simulation(SOURCE, count).run().store


def follow(source, start=None, options=None, **fields):
    fields = {"steps": 10, "startFrom": {"sweep": "first", **(start or {})}, **fields}
    return Simulation(fields, show, sweeps={"first": source}, **(options or {}))


def summary(state):
    return sorted((*state.variants[t.variant].parameters.values(), t.seed, t.score) for t in state.trials.values())


CHOICES = {
    "all": ({}, [(x, 5, seed, 4 * x) for x in (1, 2, 3) for seed in (7, 8)]),
    "the best": ({"top": 1}, [(3, 5, 7, 12), (3, 5, 8, 12)]),
    "its best snapshot": ({"top": 1, "snapshot": "best"}, [(3, 5, 7, 6), (3, 5, 8, 6)]),
}


@pytest.mark.parametrize(("start", "expected"), CHOICES.values(), ids=CHOICES)
def test_trials_inherit_parameters_seeds_and_weights(source, start, expected):
    assert summary(follow(source, start, {"faults": 0.05}).run().state) == expected


def test_sources_are_crossed_with_new_parameters_and_seeds_stay_replicates(source):
    state = follow(source, {"top": 1}, parameters={"y": {"grid": [0, 1]}}).run().state
    assert summary(state) == [(3, y, seed, 12) for y in (0, 1) for seed in (7, 8)]
    assert [len(standing.trials) for standing in rank(state)[""]] == [2, 2]


def test_the_source_may_be_deleted_once_it_is_resolved(source):
    simulation = follow(source, {"top": 1}, {"restarts": True}, parameters={"y": {"grid": [0]}})
    simulation.run()
    source.objects.clear()
    simulation.edit({**simulation.spec.to_dict(), "parameters": {"y": {"grid": [0, 1]}}})
    assert [trial.score for trial in simulation.run().state.trials.values()] == [12] * 4


@pytest.mark.parametrize(
    "fields",
    [{"scheduler": PBT}, {"scheduler": ASHA}, {"sampler": {"tpe": {}}}],
    ids=["pbt", "asha", "tpe"],
)
def test_it_combines_with(source, fields):
    state = follow(source, {"top": 1}, parameters={"y": {"uniform": [0, 1]}}, samples=9, steps=40, **fields).run().state
    assert {trial.score for trial in state.trials.values()} == {12}


def test_a_populations_winners_bring_their_last_parameters():
    first = Simulation(spec(samples=4, seeds=[1, 2], steps=200, scheduler=PBT), hill).run()
    winners = [first.state.trials[name] for name in rank(first.state)[""][0].trials]
    expected = sorted((w.parameters(first.state.variants[w.variant])["x"], w.seed) for w in winners)
    assert [found[:2] for found in summary(follow(first.store, {"top": 1}).run().state)] == expected


def test_it_waits_for_its_source():
    first = Simulation(SOURCE, count)
    with pytest.raises(NotReady, match="holds no sweep") as missing:
        follow(MemoryStore()).tick()
    first.tick()
    second = follow(first.store)
    with pytest.raises(NotReady, match="not finished") as unfinished:
        second.tick()
    assert (missing.value.reason, unfinished.value.reason) == ("SourceMissing", "SourceUnfinished")
    first.run()
    assert len(second.run().state.trials) == 6


def test_a_change_of_shape_is_refused_before_anything_is_copied(source):
    class Shaped(AnyParameters):
        def check(self, parameters):
            return Profile(parameters, {}, shape={"y": parameters["y"]}, objective=("return", "maximize"))

    simulation = follow(source, options={"checker": Shaped()}, parameters={"y": 6})
    with pytest.raises(InvalidInput, match="y"):
        simulation.tick()
    assert not simulation.store.keys("sources")


def test_a_damaged_snapshot_is_refused(source):
    for trial in StoredSweep(source).state.trials.values():
        source.put(trial.head.snapshot["weight"].key, b"9.9")
    with pytest.raises(InvalidInput, match=r"startFrom.*damaged"):
        follow(source).tick()
