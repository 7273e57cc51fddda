"""The errors that users see. Anything else that escapes is a bug."""

from collections.abc import Iterable
from dataclasses import dataclass


class SweepError(Exception):
    """An operation failed, and the message says why in a user's terms."""


@dataclass(frozen=True)
class Problem:
    """One thing wrong with a user's input."""

    path: tuple[str | int, ...]
    message: str
    line: int | None = None

    def __str__(self) -> str:
        field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in self.path).removeprefix(".")
        return ": ".join(filter(None, [f"line {self.line}" if self.line else "", field, self.message]))


class InvalidInput(SweepError):
    """The input was refused, and nothing was changed. It lists every problem found, each once."""

    def __init__(self, problems: Iterable[Problem] | str) -> None:
        self.problems = [Problem((), problems)] if isinstance(problems, str) else list(dict.fromkeys(problems))
        super().__init__("\n".join(map(str, self.problems)))


class StoreError(SweepError):
    """The store could not be read or written. Trying again later may work."""

    def __init__(self, message: str, reason: str = "StoreUnreachable") -> None:
        super().__init__(message)
        self.reason = reason


class NotFound(SweepError):
    """The store holds no such key."""


class Damaged(SweepError):
    """Stored data is missing or does not match its checksum."""


class NotReady(SweepError):
    """A Sweep waits for something outside itself, and will start by itself once that is there."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


class Blocked(SweepError):
    """This worker can run no trial at all, such as on an unusable GPU. No trial is charged a retry for it."""
