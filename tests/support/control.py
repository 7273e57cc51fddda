"""A small sweep for the simulated controller, and ways to watch it."""

from rlsweep_core.reading import StoredSweep


def grid(size=4, **more):
    return {"parameters": {"x": {"grid": list(range(size))}}, "seeds": [1], "steps": 100, **more}


def ticked(simulation, ticks):
    for _ in range(ticks):
        simulation.tick()
    return StoredSweep(simulation.store)


def packs(simulation):
    return [len(worker.legs) for worker in StoredSweep(simulation.store).state.workers.values()]
