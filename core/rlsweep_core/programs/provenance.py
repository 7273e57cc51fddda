"""What a worker runs on, for the sweep's record."""

import platform
from typing import Any


def describe() -> dict[str, Any]:
    return {"machine": platform.machine(), "python": platform.python_version()}
