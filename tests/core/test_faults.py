"""Any process may die at any moment, and the results are the same as if none had."""

import random
from collections import Counter

import pytest

from rlsweep_core.control import fold, journal
from rlsweep_core.control.events import Accepted
from rlsweep_core.control.state import State
from rlsweep_core.store.codec import decode, encode
from tests.support.simulation import Simulation, outcome


def spec(values, seeds, **placement):
    return {"parameters": {"x": {"grid": sorted(values)}}, "seeds": sorted(seeds), "steps": 95, **placement}


def random_edit(draw):
    return spec(
        draw.sample(range(4), draw.randint(1, 4)),
        draw.sample([1, 2], draw.randint(1, 2)),
        parallelism=draw.randint(1, 4),
        trialsPerJob=draw.randint(1, 5),
        suspend=draw.random() < 0.2,
        snapshots={"every": draw.choice([10, 30, 1000]), "keep": draw.choice([1, 2, "all"])},
    )


@pytest.fixture(scope="module")
def undisturbed():
    return outcome(Simulation(spec(range(4), [1, 2])).run())


@pytest.mark.parametrize("seed", range(30))
def test_every_trial_ends_exactly_once_through_crashes_duplicates_lost_events_and_edits(seed, undisturbed):
    draw = random.Random(seed)
    simulation = Simulation(random_edit(draw), seed=seed, faults=draw.choice([0.01, 0.03, 0.06]))
    simulation.offers, simulation.idle_lanes = seed % 3 > 0, seed % 3 // 2
    entries = {}

    def tick():
        Simulation.tick(simulation)
        entries.update((key, simulation.store.get(key)) for key in simulation.store.keys("journal"))

    simulation.tick = tick
    for _ in range(6):
        for _ in range(draw.randint(1, 12)):
            simulation.tick()
        simulation.edit(random_edit(draw))
    simulation.edit(spec(range(4), [1, 2], parallelism=draw.randint(1, 4)))
    sweep = simulation.run()

    assert outcome(sweep) == undisturbed
    assert sweep.state.retries == 0
    assert set(sweep.state.references) <= set(simulation.store.objects)
    replayed, endings = State(), Counter()
    for event in chain(entries):
        fold.apply(event, replayed)
        if isinstance(event, Accepted) and event.record.outcome == "finished":
            endings[event.record.trial] += 1
    assert endings == dict.fromkeys(undisturbed, 1)
    assert encode(replayed) == encode(sweep.state)


def chain(entries):
    events, name = [], max(entries).removeprefix("journal/").removesuffix(".json")
    while name:
        entry = decode(journal.Entry, entries[f"journal/{name}.json"])
        events[:0], name = entry.events, entry.parent
    return events


def test_a_restart_after_every_pass_from_a_fresh_checkpoint_changes_nothing(monkeypatch, undisturbed):
    monkeypatch.setattr(journal, "CHECKPOINT_EVENTS", 0)
    monkeypatch.setattr(journal, "CHECKPOINT_EVENTS_PER_TRIAL", 0)
    simulation = Simulation(spec(range(4), [1, 2], trialsPerJob=1), restarts=True)
    assert outcome(simulation.run()) == undisturbed
    assert set(simulation.iterations.values()) == {10}
    assert len(simulation.store.keys("checkpoints")) == 2
    assert len(simulation.store.keys("epochs")) == 1
