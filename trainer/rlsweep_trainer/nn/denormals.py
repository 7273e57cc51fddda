"""Numbers too small for a float's usual form, which slow a CPU."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

_flushing = ContextVar("flushing", default=False)


@contextmanager
def without_denormals() -> Iterator[None]:
    """They count as 0 here, since the moments of an idle weight decay into them. Simulators must still see them."""
    token = _flushing.set(True)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        _flushing.reset(token)
        torch.set_flush_denormal(_flushing.get())
