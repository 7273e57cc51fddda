"""Everything that a worker writes, sent in order from a thread of its own: data first, and last the report."""

import os
import sys
import threading
import time
import traceback
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from rlsweep_core.control.messages import Live, Record, Report
from rlsweep_core.errors import StoreError
from rlsweep_core.exits import Exit
from rlsweep_core.store import Store, layout
from rlsweep_core.store.codec import encode

GATHER_SECONDS = 0.25
"""How long a record waits for those of the rest of its batch."""
MAX_PARCELS = 256
MAX_BYTES = 512 << 20
"""With this much waiting for the store, training waits too."""


@dataclass
class Parcel:
    objects: dict[str, bytes | Path] = field(default_factory=dict)
    """Files are deleted once they are sent."""
    record: Record | None = None

    @property
    def size(self) -> int:
        return sum(len(data) if isinstance(data, bytes) else data.stat().st_size for data in self.objects.values())


class Outbox:
    """It tries for as long as the store is away. Leaving its context waits until all has been sent."""

    def __init__(self, store: Store, writer: str) -> None:
        self.store, self.writer = store, writer
        self._parcels: list[Parcel] = []
        self._bytes = 0
        self._live: Live | None = None
        self._hurried = self._closed = False
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._reports = 1  # after the greeting

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        with self._changed:
            self._closed = self._hurried = True
            self._changed.notify_all()
        self._thread.join()

    def post(self, parcel: Parcel) -> None:
        with self._changed:
            self._changed.wait_for(lambda: len(self._parcels) < MAX_PARCELS and self._bytes < MAX_BYTES)
            self._parcels.append(parcel)
            self._bytes += parcel.size
            self._changed.notify_all()

    def hurry(self) -> None:
        """No more records are about to follow."""
        with self._changed:
            self._hurried = True
            self._changed.notify_all()

    def announce(self, live: Live) -> None:
        with self._changed:
            self._live = live
            self._changed.notify_all()

    def _serve(self) -> None:
        try:
            while self._send():
                time.sleep(self.store.pace)
        except BaseException:
            # Training on would produce results that nobody gets.
            traceback.print_exc()
            os._exit(Exit.CRASHED)

    def _send(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._parcels or self._live or self._closed)
            self._changed.wait_for(lambda: self._hurried or not self._parcels, GATHER_SECONDS)
            parcels, live, closed = self._parcels, self._live, self._closed
            self._parcels, self._bytes, self._live, self._hurried = [], 0, None, False
            self._changed.notify_all()
        self.store.each(lambda item: self._put(*item), [item for parcel in parcels for item in parcel.objects.items()])
        if records := [parcel.record for parcel in parcels if parcel.record]:
            self._put(layout.report(self.writer, self._reports), encode(Report(records)))
            self._reports += 1
        if live and not closed:
            self._put(layout.live(self.writer), encode(live))
        return not closed

    def _put(self, key: str, data: bytes | Path) -> None:
        for attempt in range(sys.maxsize):
            try:
                self.store.put(key, data)
                break
            except StoreError as error:
                if not attempt:
                    print(f"{error} Trying again until it works.", file=sys.stderr, flush=True)
                time.sleep(min(2, 0.1 * (attempt + 1)))
        if isinstance(data, Path):
            data.unlink()
