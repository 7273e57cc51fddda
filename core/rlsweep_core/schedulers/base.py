from collections.abc import Iterator, Set

from rlsweep_core.control.events import Event, Grant
from rlsweep_core.control.state import State
from rlsweep_core.plan import Variant


class Scheduler:
    """Chooses legs. This one gives every trial its whole budget at once.

    What a scheduler decides may depend on results alone: never on timing, on the order in which results arrive, or on
    memory that `state` cannot rebuild. Every trial that it leaves `Paused` it must one day grant or halt.
    """

    def opening(self, variant: Variant, seed: int) -> Grant:
        """A new trial's first leg."""
        return Grant(until=variant.budget)

    def advance(self, state: State, changed: Set[str]) -> Iterator[Event]:
        """Yield what follows now that these trials have changed; after a restart or an edit, that is all of them.

        Each event is applied to `state` before the generator goes on. It is called again until it changes no trial.
        """
        yield from ()
