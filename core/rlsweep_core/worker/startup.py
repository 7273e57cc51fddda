"""A worker's process, from its arguments to its exit code."""

import argparse
import faulthandler
import os
import secrets
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TypeVar

from rlsweep_core.control.messages import Briefing, Order, Report
from rlsweep_core.errors import Blocked, InvalidInput, StoreError
from rlsweep_core.exits import Exit
from rlsweep_core.programs import provenance, workspace
from rlsweep_core.store import layout, open_store
from rlsweep_core.store.codec import encode
from rlsweep_core.training import Lane, Runner
from rlsweep_core.worker.lanes import LaneDied, LaneProcess, StopFlag
from rlsweep_core.worker.lending import Lending
from rlsweep_core.worker.orders import Orders
from rlsweep_core.worker.outbox import Outbox
from rlsweep_core.worker.supervisor import Supervisor

CONNECT_SECONDS = 15

T = TypeVar("T")


def main(build: Callable[[Briefing], Runner]) -> int:
    """Run a worker. `build` is called once the user's code is in place."""
    faulthandler.enable()
    arguments = _parser().parse_args()
    stop = StopFlag()
    try:
        with tempfile.TemporaryDirectory(prefix="rlsweep-", ignore_cleanup_errors=True) as scratch:
            return _work(arguments, build, stop, Path(scratch))
    except (Blocked, StoreError, InvalidInput) as error:
        print(error, file=sys.stderr)
        return Exit.BLOCKED
    except LaneDied as error:
        print(error, file=sys.stderr)
        return error.exit


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Run the legs that a sweep's controller orders.")
    parser.add_argument("--store", required=True, help="the sweep's folder or s3:// address")
    parser.add_argument("--worker", type=int, required=True)
    parser.add_argument("--cpus", type=int, default=1)
    parser.add_argument("--allowance", type=Path, help="a file that says how many CPUs are this worker's for now")
    parser.add_argument("--lanes", type=int, default=1)
    parser.add_argument("--gpu", type=int, action="append", default=[], help="a visible GPU to use")
    parser.add_argument("--parent", type=int, help="save and exit if this is no longer the parent process")
    return parser


def _work(arguments: argparse.Namespace, build: Callable[[Briefing], Runner], stop: StopFlag, scratch: Path) -> int:
    store = open_store(arguments.store)
    for name in [name for name in os.environ if name.startswith("RLSWEEP_S3_")]:
        del os.environ[name]  # nothing that a trial starts is to inherit the store's keys
    orders = Orders(store, arguments.worker)
    order = _first_order(orders, stop)
    if order is None or stop:
        return Exit.INTERRUPTED
    workspace.enter(order.briefing.trainer, store, scratch)
    runner = build(order.briefing)
    writer = layout.writer(arguments.worker, secrets.token_hex(4))
    # A worker that cannot write says so now, instead of holding a GPU for results that nobody gets.
    _patiently(lambda: store.put(layout.report(writer, 0), encode(Report(host=provenance.describe()))))
    gpus, cpus = arguments.gpu, max(1, arguments.cpus // arguments.lanes)
    lending = Lending(arguments.cpus, arguments.lanes, arguments.allowance)
    lanes: list[LaneProcess] = []
    for index in range(arguments.lanes):
        lane = Lane(index, cpus, gpus[index % len(gpus)] if gpus else None, scratch / f"lane-{index}", lending.share)
        lanes.append(LaneProcess(runner, lane, stop, lanes))
    # Threads start only now: a lane forked beside one could inherit a held lock.
    with ExitStack() as stack:
        outbox = stack.enter_context(Outbox(store, writer))
        for process in lanes:
            stack.callback(process.close)
        return Supervisor(orders, order, runner, lanes, lending, outbox, scratch, stop, arguments.parent).run()


def _first_order(orders: Orders, stop: StopFlag) -> Order | None:
    while not (stop or orders.dismissed):
        if order := _patiently(orders.poll):
            return order
    return None


def _patiently(request: Callable[[], T]) -> T:
    deadline = time.monotonic() + CONNECT_SECONDS
    while True:
        try:
            return request()
        except StoreError as error:
            if error.reason != "StoreUnreachable" or time.monotonic() > deadline:
                raise
            time.sleep(1)
