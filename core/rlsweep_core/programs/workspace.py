"""Puts a user's source in place before a worker's first leg."""

import sys
from pathlib import Path
from typing import Any

from rlsweep_core.store import Store


def enter(trainer: dict[str, Any] | None, store: Store, scratch: Path) -> None:
    """Make the current folder the user's source, and importable. Raises `Blocked`."""
    sys.path.append(str(Path.cwd()))
