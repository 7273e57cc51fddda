"""The journal: a chain of entries whose fold is the sweep's state, safe under two writers without a conditional put.

A controller first claims an epoch above all others, and only then reads the journal. After each entry it checks that
its claim is still the highest, and only then acts. So whatever an old controller acted on, the new one has read. Each
entry names its parent, and readers follow the chain back from the last key, which leaves out a deposed writer's tail.
"""

import json
import re
import secrets
from dataclasses import dataclass

from rlsweep_core.control import fold
from rlsweep_core.control.events import Event
from rlsweep_core.control.state import State
from rlsweep_core.errors import Damaged, NotFound, SweepError
from rlsweep_core.store import Store, layout
from rlsweep_core.store.codec import decode, encode

# A checkpoint costs about as much as one event for each trial, so its share of the work stays constant.
CHECKPOINT_EVENTS = 1000
CHECKPOINT_EVENTS_PER_TRIAL = 2
MAX_ENTRY = 2 << 30
NAME = re.compile(r"\w+/(\d{8}-[0-9a-f-]+)\.json")


class Deposed(SweepError):
    """Another controller has taken this sweep over."""


@dataclass(frozen=True)
class Entry:
    parent: str | None
    events: list[Event]


class Reader:
    """The state of a stored sweep, which a controller may be writing to."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.state = State()
        self.head: str | None = None
        """The name of the last entry in `state`."""
        self.unchecked = 0
        """How many events `state` is ahead of the last checkpoint."""

    def refresh(self) -> State:
        """Catch up with the journal."""
        for _ in range(3):
            try:
                return self._catch_up()
            except (NotFound, Damaged):  # pruned while it was read, or a folder's listing missed a new entry
                self.head = None
        return self._catch_up()

    def _catch_up(self) -> State:
        if self.head is not None and self._follow():
            return self.state
        check_format(self.store)
        damage = "an entry is missing"
        for name in [*reversed(_names(self.store, layout.CHECKPOINTS)), None]:
            try:
                self.state = State() if name is None else decode(State, self._get(layout.CHECKPOINTS, name))
                self.head, self.unchecked = name, 0
                if self._follow():
                    return self.state
            except Damaged as error:
                damage = str(error)
        self.head = None
        raise Damaged(f"The journal in {self.store.address} is damaged: {damage}.")

    def _follow(self) -> bool:
        """Apply the chain from `head` to the last entry. False if no such chain exists."""
        names = [name for name in _names(self.store, layout.JOURNAL) if name > (self.head or "")]
        if not names:
            return True
        stored = dict(zip(names, self.store.each(lambda name: self._get(layout.JOURNAL, name), names), strict=True))
        chain: list[Entry] = []
        link: str | None = names[-1]
        while link in stored:
            chain.append(decode(Entry, stored.pop(link)))
            link = chain[-1].parent
        if link != self.head:
            return False
        for entry in reversed(chain):
            for event in entry.events:
                fold.apply(event, self.state)
            self.unchecked += len(entry.events)
        self.head = names[-1]
        return True

    def _get(self, folder: str, name: str) -> bytes:
        return self.store.get(f"{folder}/{name}.json", limit=MAX_ENTRY)


class Writer(Reader):
    """The controller's side. After any error its `state` may be ahead of the store: drop it and open another."""

    def __init__(self, store: Store) -> None:
        super().__init__(store)
        try:
            check_format(store)
        except NotFound:
            store.put(layout.FORMAT, json.dumps({"format": layout.FORMAT_VERSION}).encode())
        earlier = _names(store, layout.EPOCHS)
        # The journal counts too, as a copy of a sweep may have lost its empty files.
        highest = max([*earlier, *_names(store, layout.JOURNAL)], default="0")
        self._epoch = f"{int(highest.partition('-')[0]) + 1:08d}-{secrets.token_hex(4)}"
        self._sequence = 0
        self.claim()
        self.refresh()
        # From here on, a late entry of an older epoch can no longer be the last key.
        self.append([])
        store.delete(f"{layout.EPOCHS}/{name}.json" for name in earlier)

    def claim(self) -> None:
        """Writing it again changes nothing, and so tests whether the store still takes writes."""
        self.store.put(f"{layout.EPOCHS}/{self._epoch}.json", b"{}")

    def append(self, events: list[Event]) -> None:
        """Store events that have been applied to `state`. Once this returns, it is safe to act on them."""
        self._sequence += 1
        name = f"{self._epoch}-{self._sequence:010d}"
        self.store.put(f"{layout.JOURNAL}/{name}.json", encode(Entry(self.head, events)))
        self.head = name
        self.unchecked += len(events)
        self.confirm()

    def confirm(self) -> None:
        if _names(self.store, layout.EPOCHS)[-1:] != [self._epoch]:
            raise Deposed(f"Another controller has taken over {self.store.address}.")

    @property
    def checkpoint_due(self) -> bool:
        return self.unchecked > CHECKPOINT_EVENTS + CHECKPOINT_EVENTS_PER_TRIAL * len(self.state.trials)

    def checkpoint(self) -> None:
        """Store the state whole. The checkpoint before it stays, with the entries between, in case of damage."""
        self.store.put(f"{layout.CHECKPOINTS}/{self.head}.json", encode(self.state))
        self.unchecked = 0
        earlier = [name for name in _names(self.store, layout.CHECKPOINTS) if name < str(self.head)]
        if earlier:
            entries = [name for name in _names(self.store, layout.JOURNAL) if name <= earlier[-1]]
            self.store.delete(f"{layout.CHECKPOINTS}/{name}.json" for name in earlier[:-1])
            self.store.delete(f"{layout.JOURNAL}/{name}.json" for name in entries)


def check_format(store: Store) -> None:
    try:
        version = json.loads(store.get(layout.FORMAT))["format"]
    except NotFound:
        raise NotFound(f"There is no sweep in {store.address}.") from None
    except (ValueError, LookupError, TypeError):
        raise Damaged(f"{store.address}/{layout.FORMAT} is not a sweep's.") from None
    if version != layout.FORMAT_VERSION:
        raise SweepError(f"{store.address} is in format {version}, which is newer than this rlsweep. Upgrade rlsweep.")


def _names(store: Store, folder: str) -> list[str]:
    return [match[1] for key in store.keys(folder) if (match := NAME.fullmatch(key))]
