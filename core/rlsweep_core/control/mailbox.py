"""The controller's traffic with its workers: orders out, reports in."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from rlsweep_core.control.decide import owns
from rlsweep_core.control.messages import Briefing, Order, Report
from rlsweep_core.control.observation import Mail
from rlsweep_core.control.state import State
from rlsweep_core.errors import Damaged, NotFound
from rlsweep_core.store import Store, layout
from rlsweep_core.store.codec import decode, encode

MAX_REPORT = 16 << 20


class Mailbox:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._orders: defaultdict[int, list[str]] = defaultdict(list)
        """The keys of the orders in the store, by worker."""
        for key in store.keys(layout.ORDERS):
            if (worker := layout.parse_order(key)) is not None:
                self._orders[worker].append(key)

    def collect(self) -> list[Mail]:
        def read(name: tuple[int, str, int]) -> Mail:
            try:
                return Mail(*name, decode(Report, self._store.get(layout.report(*name[1:]), limit=MAX_REPORT)))
            except Damaged:
                return Mail(*name, None)

        names = [name for key in self._store.keys(layout.INBOX) if (name := layout.parse_report(key))]
        try:
            return self._store.each(read, names)
        except NotFound:  # deleted by a controller that is being replaced
            return self.collect()

    def unpublished(self, state: State) -> list[int]:
        return [
            number
            for number, worker in state.workers.items()
            if not worker.dismissed and layout.order(number, worker.order) not in self._orders[number]
        ]

    def publish(self, state: State, briefing: Briefing, workers: list[int]) -> None:
        def write(number: int) -> None:
            worker = state.workers[number]
            key = layout.order(number, worker.order)
            self._store.put(key, encode(Order(briefing, list(worker.legs.values()))))
            self._orders[number].append(key)

        self._store.each(write, workers)

    def spent(self, state: State, mail: Sequence[Mail]) -> Iterator[str]:
        """The keys that have served their purpose. The caller deletes them."""
        for item in mail:
            worker = state.workers.get(item.worker)
            early = worker and worker.writer in (None, item.writer) and item.number > worker.report
            if not early:
                yield from _leftovers(state, item)
                if worker is None or worker.writer != item.writer:
                    yield layout.live(item.writer)
        for number, keys in list(self._orders.items()):
            if number not in state.workers or state.workers[number].dismissed:
                yield from self._orders.pop(number)
            elif len(keys) > 8:
                # The last two stay, as a listing that overlaps a write and a delete may miss both of them.
                yield from keys[:-2]
                del keys[:-2]


def _leftovers(state: State, mail: Mail) -> Iterator[str]:
    """A report, and the data of those of its records that were not accepted."""
    for record in mail.report.records if mail.report else ():
        yield from (b.key for b in record.blobs() if b.key not in state.references and owns(mail.writer, b.key))
    yield layout.report(mail.writer, mail.number)
