from rlsweep_core.control.messages import Order
from rlsweep_core.errors import NotFound
from rlsweep_core.store import Store, layout
from rlsweep_core.store.codec import decode


class Orders:
    """One worker's orders. Each lists all its legs, so only the last one matters."""

    def __init__(self, store: Store, worker: int) -> None:
        self.store = store
        self.dismissed = False
        self._folder = layout.orders(worker)
        self._last = ""

    def poll(self) -> Order | None:
        """The latest order, if it is new."""
        keys = self.store.keys(self._folder)
        self.dismissed = self.dismissed or not keys
        if self.dismissed or keys[-1] <= self._last:
            return None
        try:
            order = decode(Order, self.store.get(keys[-1]))
        except NotFound:  # replaced since the listing
            return None
        self._last = keys[-1]
        return order
