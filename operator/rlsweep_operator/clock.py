"""Kubernetes' timestamps, to and from seconds since the epoch."""

from datetime import UTC, datetime


def to_seconds(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


def to_stamp(seconds: float, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec=precision).replace("+00:00", "Z")
