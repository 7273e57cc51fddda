"""Nobody knows beforehand what a trial costs. So when CPUs fall idle, the legs of a busy worker are dealt anew.

They go only to workers that are running: a new one might wait for long, or never start.
"""

from collections.abc import Iterator, Mapping

from rlsweep_core.control.events import Ordered
from rlsweep_core.control.messages import Offer
from rlsweep_core.control.observation import Placement
from rlsweep_core.control.state import State, Worker

STANDBY_SECONDS = 30
"""How long after another worker's start, or a recall, an idle worker stays for the offers that may follow."""


def recalls(state: State, placement: Placement, offers: Mapping[int, Offer], now: float) -> Iterator[Ordered]:
    """A population's rounds are too short for it."""
    if state.population:
        return
    for number, offer in sorted(offers.items(), key=lambda item: -len(item[1].legs)):
        donor = state.workers.get(number)
        if donor is None or donor.dismissed or donor.order != offer.order or state.expects_legs(donor):
            continue
        names = [name for name, leg in donor.legs.items() if leg.id in offer.legs and not leg.cancelled]
        takers = [donor] if offer.idle_lanes else _idle_workers(state, placement)
        if takers and len(names) == len(offer.legs) > 0:
            takers = [donor, *takers] if offer.started and not offer.idle_lanes else takers
            # In runs, so that trials of one batch stay side by side.
            dealt = {name: takers[index * len(takers) // len(names)].number for index, name in enumerate(names)}
            yield Ordered(number, [], now, dealt)


def keeps_idle_workers(state: State, placement: Placement, now: float) -> bool:
    if not (placement.spread and placement.batched) or state.population:
        return False
    if any(not (worker.writer or worker.dismissed) for worker in state.workers.values()):
        return False  # It may be waiting for the idle one's CPU.
    starts = [worker.joined_at or 0 for worker in state.workers.values() if len(worker.legs) > 1]
    return any(now - max(start, state.recalled_at or 0) <= STANDBY_SECONDS for start in starts)


def _idle_workers(state: State, placement: Placement) -> list[Worker]:
    if state.waiting or not placement.spread:
        return []
    running = (worker for worker in state.workers.values() if worker.writer and not worker.dismissed)
    return [worker for worker in running if not worker.legs and not state.expects_legs(worker)]
