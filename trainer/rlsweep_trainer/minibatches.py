"""Several trials' tables of samples on the device: whole, or in shuffled minibatches."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from rlsweep_trainer.arrays import Array
from rlsweep_trainer.nn.denormals import without_denormals
from rlsweep_trainer.nn.graphs import Graphed
from rlsweep_trainer.nn.layers import aligned

T = TypeVar("T")

CACHED_SAMPLES = 4096
"""A CPU takes no more at once. Beyond its caches a pass over whole tables costs two or three times as much."""


def shuffle(rng: np.random.Generator, count: int, size: int, epochs: int) -> Array:
    """`[minibatches, size]` indices. An epoch's last minibatch is filled up from its first, so that all are equal."""
    return np.concatenate([np.resize(rng.permutation(count), (-(-count // size), size)) for _ in range(epochs)])


def stretches(lengths: Sequence[int]) -> Iterator[tuple[list[int], slice]]:
    """Cut work of unequal lengths into stretches of time, each with the indices of those still at work."""
    start = 0
    for stop in sorted(set(lengths)):
        yield [index for index, length in enumerate(lengths) if length >= stop], slice(start, stop)
        start = stop


def in_turns(items: Sequence[T], most: int, device: torch.device) -> list[Sequence[T]]:
    """A GPU takes them all at once. A CPU is faster with even shares of at most so many, which stay in its caches."""
    turns = -(-len(items) // max(most, 1)) if device.type == "cpu" else 1
    return [items[turn::turns] for turn in range(turns)]


def stackable(
    items: Sequence[T], size: Callable[[T], int], together: bool, device: torch.device
) -> Iterator[Sequence[T]]:
    """Only tables of one size can be stacked whole: padding for another's sake would change how a sum rounds."""
    groups: dict[int, list[T]] = {}
    for item in items:
        groups.setdefault(size(item), []).append(item)
    for samples, group in groups.items():
        yield from in_turns(group, CACHED_SAMPLES // samples if together else 1, device)


class WholeBatch:
    """Tables of one size. A name gives its `[trials, width, samples]` tensor, padded to be `aligned`."""

    def __init__(self, tables: Sequence[dict[str, Array]], device: torch.device) -> None:
        self._tables, self._device, self._columns = tables, device, dict[str, Tensor]()
        self.count = len(tables[0]["inputs"])
        self.weights = ((torch.arange(aligned(self.count)) < self.count) / self.count).to(device)
        """1 / count for real samples, and 0 for the padding."""

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._columns:
            stacked = np.stack([table[name].T for table in self._tables], dtype=np.float32)
            padded = np.pad(stacked, ((0, 0), (0, 0), (0, len(self.weights) - self.count)), "edge")
            self._columns[name] = torch.tensor(np.ascontiguousarray(padded), device=self._device)
        return self._columns[name]

    def mean(self, values: Tensor) -> Tensor:
        """`[trials, 1]`, over the real samples of `[trials, 1, samples]`, or of `[trials, 1, 1]` that all share."""
        return (values * self.weights).sum(2)


class Minibatches:
    """Iterating fills `inputs` and `columns` in place.

    Minibatches are padded to an `aligned` size. `weights` is 1 / size for real samples and 0 for the padding.
    """

    def __init__(self, tables: Sequence[dict[str, Array]], orders: Sequence[Array], device: torch.device) -> None:
        """Each table maps names to `[count, width]` arrays. The one named `inputs` is the network's."""
        self.real = size = orders[0].shape[1]
        self.size = aligned(size)
        self.weights = ((torch.arange(self.size) < size) / size).to(device)

        starts = np.cumsum([0, *(len(table["inputs"]) for table in tables)])
        order = np.stack([order + start for order, start in zip(orders, starts, strict=False)], axis=1)
        order = np.pad(order, ((0, 0), (0, 0), (0, self.size - size)), "edge")
        self._order = torch.from_numpy(order).flatten(1).to(device)

        widths = {name: array.shape[1] for name, array in tables[0].items() if name != "inputs"}
        rest = np.concatenate([np.hstack([table[name] for name in widths], dtype=np.float32) for table in tables])
        self._rest = torch.from_numpy(rest).to(device)
        self._inputs = torch.from_numpy(np.concatenate([table["inputs"] for table in tables])).to(device)
        self._columns = self._rest.new_empty(len(tables), rest.shape[1], self.size)
        self.columns = dict(zip(widths, torch.split(self._columns, list(widths.values()), dim=1), strict=True))
        """By name, `[trials, width, size]`."""

    def __len__(self) -> int:
        return len(self._order)

    def run(self, update: Callable[[], None], inputs: Tensor) -> None:
        """Make this update, which must be fit to be `Graphed`, for each minibatch."""
        graphed = Graphed(update, inputs.device)
        with without_denormals():
            for _ in self.fill(inputs):
                graphed()

    def fill(self, inputs: Tensor) -> Iterator[None]:
        """Go through the minibatches, gathering the network's inputs into a `[trials, size, width]` buffer."""
        inputs = inputs.flatten(0, 1)
        gathered = self._rest.new_empty(len(inputs), self._rest.shape[1])
        transposed = gathered.view(len(self._columns), self.size, -1).mT
        for indices in self._order:
            torch.index_select(self._inputs, 0, indices, out=inputs)
            torch.index_select(self._rest, 0, indices, out=gathered)
            self._columns.copy_(transposed)
            yield
