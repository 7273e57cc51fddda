"""The keys of one sweep, the same on every store. Numbers are padded, so that keys sort by them."""

import re

FORMAT_VERSION = 1

FORMAT = "format.json"
EPOCHS = "epochs"
JOURNAL = "journal"
CHECKPOINTS = "checkpoints"
ORDERS = "orders"
INBOX = "inbox"
LIVE = "live"
WORKERS = "workers"
SOURCES = "sources"
CODE = "code"

_REPORT = re.compile(rf"{INBOX}/((\d{{1,9}})-[a-z0-9]{{1,32}})-(\d{{1,9}})\.json")
_DATA = re.compile(rf"{WORKERS}/([^/]+)/[\w-]{{1,200}}/\d[\w.-]{{0,200}}", re.ASCII)
_ORDER = re.compile(rf"{ORDERS}/(\d{{1,9}})/\d+\.json")


def orders(worker: int) -> str:
    return f"{ORDERS}/{worker:06d}"


def order(worker: int, number: int) -> str:
    return f"{orders(worker)}/{number:08d}.json"


def writer(worker: int, token: str) -> str:
    """The name of one process that runs a worker. A Job can start two, and each writes only under its own name."""
    return f"{worker:06d}-{token}"


def report(writer: str, number: int) -> str:
    return f"{INBOX}/{writer}-{number:08d}.json"


def parse_report(key: str) -> tuple[int, str, int] | None:
    """The worker, the writer and the number of a report."""
    match = _REPORT.fullmatch(key)
    if match is None or key != report(match[1], int(match[3])):
        return None
    return int(match[2]), match[1], int(match[3])


def live(writer: str) -> str:
    return f"{LIVE}/{writer}.json"


def data(writer: str, trial: str) -> str:
    return f"{WORKERS}/{writer}/{trial}"


def owns(writer: str, key: str) -> bool:
    """Whether a key is a writer's own data, and one that every store can delete."""
    match = _DATA.fullmatch(key)
    return match is not None and match[1] == writer


def logs(writer: str, trial: str) -> str:
    return f"logs/{writer}/{trial}"


def code(digest: str) -> str:
    return f"{CODE}/{digest}.tar.gz"


def parse_order(key: str) -> int | None:
    """The worker that an order is for."""
    match = _ORDER.fullmatch(key)
    return int(match[1]) if match else None
