"""How the controller deals legs anew when CPUs fall idle."""

import pytest

from rlsweep_core.control import balancing, packing
from tests.support.control import grid, packs, ticked
from tests.support.simulation import Pod, Simulation, outcome


def uneven(idle_lanes=0, **placement):
    """Four long trials, which are dealt side by side, and four short ones."""
    cases = [{"name": name, "parameters": {"y": steps}, "steps": steps} for name, steps in (("a", 500), ("b", 20))]
    simulation = Simulation(grid(cases=cases, **placement))
    simulation.offers, simulation.idle_lanes = True, idle_lanes
    return simulation


@pytest.mark.parametrize("open_seconds", [600, 0], ids=["young", "old"])
def test_a_worker_that_falls_idle_takes_over_half_of_a_long_batch(open_seconds, monkeypatch):
    monkeypatch.setattr(packing, "OPEN_SECONDS", open_seconds)
    simulation = uneven(parallelism=2)
    ticked(simulation, 20)
    assert packs(simulation) == [2, 2]
    sweep = simulation.run()
    assert (simulation.started, sweep.state.retries, sweep.state.disruptions) == ([1, 2], 0, 0)
    assert sum(simulation.iterations.values()) == 4 * 50 + 4 * 2
    assert outcome(sweep) == outcome(uneven(parallelism=1).run())


@pytest.mark.parametrize(("ticks", "sizes"), [(8, [2, 2]), (balancing.STANDBY_SECONDS + 8, [4])])
def test_an_idle_worker_waits_a_while_for_the_first_offer(ticks, sizes):
    simulation = uneven(parallelism=2)
    simulation.offers = False
    ticked(simulation, ticks)
    simulation.offers = True
    ticked(simulation, 8)
    assert packs(simulation) == sizes


def test_an_idle_worker_makes_room_at_once_for_one_that_cannot_start(monkeypatch):
    simulation, tick = Simulation(grid(16, steps=50, parallelism=2)), Pod.tick
    monkeypatch.setattr(Pod, "tick", lambda pod: pod in simulation.jobs[min(simulation.jobs)] and tick(pod))
    assert ticked(simulation, 20).state.counts["Succeeded"] == 16


def test_workers_that_fall_idle_one_after_another_all_get_a_share():
    budgets = {"long": 900, "short": 20, "shorter": 10, "third": 50}
    cases = [{"name": name, "parameters": {"y": steps}, "steps": steps} for name, steps in budgets.items()]
    simulation = Simulation(grid(cases=cases))
    simulation.offers = True
    ticked(simulation, 30)
    assert (packs(simulation), simulation.started) == ([1, 1, 1, 1], [1, 2, 3, 4])


def test_a_free_slot_is_no_free_cpu_so_no_job_is_started_to_split_a_batch():
    simulation = Simulation(grid(parallelism=1, steps=500))
    simulation.offers = True
    ticked(simulation, 3)
    simulation.edit(grid(parallelism=4, steps=500))
    assert (simulation.run().state.last_leg, simulation.started) == (4, [1])


@pytest.mark.parametrize("placement", [{"trialsPerJob": 4}, {"resources": {"limits": {"nvidia.com/gpu": 1}}}], ids=str)
def test_jobs_that_were_to_be_filled_are_not_split(placement):
    simulation = uneven(parallelism=2, **placement)
    ticked(simulation, 20)
    assert packs(simulation) == [4]


def test_a_worker_with_an_idle_lane_gets_its_batch_back_at_any_age(monkeypatch):
    monkeypatch.setattr(packing, "OPEN_SECONDS", 0)
    simulation = uneven(idle_lanes=1, parallelism=1)
    sweep = simulation.run()
    assert (simulation.started, sweep.state.last_leg > 8) == ([1], True)
    assert sum(simulation.iterations.values()) == 4 * 50 + 4 * 2


def test_an_old_worker_uses_its_idle_lanes_while_other_trials_wait(monkeypatch):
    monkeypatch.setattr(packing, "OPEN_SECONDS", 0)
    simulation = Simulation(grid(8, steps=500, parallelism=1, trialsPerJob=4))
    simulation.offers, simulation.idle_lanes = True, 3
    state = ticked(simulation, 10).state
    assert state.recalled_at is not None
    assert state.counts["Succeeded"] == 0
    assert outcome(simulation.run()) == outcome(Simulation(grid(8, steps=500)).run())
    assert sum(simulation.iterations.values()) == 8 * 50
