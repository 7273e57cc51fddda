"""Updates as CUDA graphs. With networks this small, launching the kernels one by one takes longer than they run."""

from collections.abc import Callable, Iterator
from contextvars import ContextVar

import torch
from torch import Tensor

Source = Callable[[], Tensor]

_supplier: ContextVar[Callable[[Source], Tensor] | None] = ContextVar("supplier", default=None)


def fresh(source: Source) -> Tensor:
    """What differs from one call of an update to the next, such as a step size. `source` runs once for each call."""
    supplier = _supplier.get()
    return supplier(source) if supplier else source()


class Graphed:
    """An update that is run once, and recorded and replayed from then on. On a CPU it is simply called.

    Replaying runs none of its Python. So it must work in place on tensors that outlive it, read nothing back from the
    device, and take whatever else changes as an argument or through `fresh`.
    """

    def __init__(self, update: Callable[..., object], device: torch.device) -> None:
        self._update, self._device = update, device
        self._arguments: list[Tensor] | None = None
        self._feeds: list[tuple[Tensor, Source]] = []
        self._replay: Callable[[], None] | None = None

    def __call__(self, *arguments: Tensor) -> None:
        if self._device.type != "cuda":
            self._update(*arguments)
        elif self._arguments is None:
            # This also lets the libraries set themselves up, which they cannot do during a recording.
            self._arguments = [argument.clone() for argument in arguments]
            self._run(self._note)
        else:
            self._replay = self._replay or record(self._rerun, self._device)
            for buffer, argument in zip(self._arguments, arguments, strict=True):
                buffer.copy_(argument)
            for buffer, source in self._feeds:
                buffer.copy_(source())
            self._replay()

    def _note(self, source: Source) -> Tensor:
        self._feeds.append((source().clone(), source))
        return self._feeds[-1][0]

    def _rerun(self) -> None:
        buffers: Iterator[Tensor] = (buffer for buffer, _ in self._feeds)
        self._run(lambda _: next(buffers))

    def _run(self, supplier: Callable[[Source], Tensor]) -> None:
        token = _supplier.set(supplier)
        try:
            self._update(*self._arguments or ())
        finally:
            _supplier.reset(token)


def record(work: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Nothing is computed until the result is called."""
    # torch's random state is touched by each recording, and refuses if an earlier one was made in another mode.
    with torch.inference_mode(), torch.cuda.device(device):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.Stream(device)):  # type: ignore[no-untyped-call]
            work()
    return graph.replay
