"""The controller's traffic with its workers: orders out, reports in."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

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
        def read(name: tuple[int, str, int]) -> Mail | None:
            try:
                return Mail(*name, decode(Report, self._store.get(layout.report(*name[1:]), limit=MAX_REPORT)))
            except Damaged:
                return Mail(*name, None)
            except NotFound:  # journalled and deleted by another controller
                return None

        names = [name for key in self._store.keys(layout.INBOX) if (name := layout.parse_report(key))]
        return [mail for mail in self._store.each(read, names) if mail]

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
            self._store.put(key, encode(Order(briefing, list(worker.legs.values()), worker.order)))
            self._orders[number].append(key)

        self._store.each(write, workers)

    def spent(self, state: State, mail: Sequence[Mail]) -> Iterator[str]:
        """The keys that may have served their purpose. The caller deletes those that the state does not name."""
        while state.cut_short:
            writer = state.cut_short.pop()
            yield from (key for key in self._store.keys(f"{layout.WORKERS}/{writer}") if layout.owns(writer, key))
        for item in mail:
            worker = state.workers.get(item.worker)
            early = worker and worker.writer in (None, item.writer) and item.number > worker.report
            if not early:
                yield from _contents(item)
                if worker is None or worker.writer != item.writer:
                    yield layout.live(item.writer)
        for number, keys in list(self._orders.items()):
            if number not in state.workers or state.workers[number].dismissed:
                yield from self._orders.pop(number)
            elif len(keys) > 8:
                # The last two stay, as a listing that overlaps a write and a delete may miss both of them.
                yield from keys[:-2]
                del keys[:-2]


def _contents(mail: Mail) -> Iterator[str]:
    for record in mail.report.records if mail.report else ():
        yield from (blob.key for blob in record.blobs() if layout.owns(mail.writer, blob.key))
    yield layout.report(mail.writer, mail.number)
