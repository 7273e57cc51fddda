"""A real worker, with its lanes and outbox, given orders by hand."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress
from dataclasses import replace

import pytest

from rlsweep_core.control.messages import Briefing, Leg, Live, Offer, Order, Record, Report
from rlsweep_core.exits import Exit
from rlsweep_core.store import blobs, layout, open_store
from rlsweep_core.store.codec import decode, encode
from tests.core.test_local import until

WORKER = """
import os, resource, threading, time
from rlsweep_core import worker
from rlsweep_core.worker import startup, supervisor

class Runner:
    def batch(self, parameters):
        return parameters.get("batch", "all")

    def is_movable(self, parameters):
        return parameters.get("movable", True)

    def run(self, legs, lane):
        {run}

startup.CONNECT_SECONDS = supervisor.MOVE_PACES = 0
resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
raise SystemExit(worker.main(lambda briefing: Runner()))
"""


@pytest.fixture
def store(tmp_path):
    return open_store(tmp_path / "store")


def order(store, number, count=1, **fields):
    legs = [Leg(n, f"t-{n}", 1, {}, budget=10, after=0, until=10, **fields) for n in range(count)]
    store.put(layout.order(1, number), encode(Order(Briefing("return", "steps", None, None), legs)))


@contextmanager
def working(store, *lines, lanes=1):
    """`lines` are the trainer's. The worker's folder holds its `errors`."""
    folder = store.root.parent
    script = WORKER.format(run="\n        ".join(lines))
    command = [sys.executable, "-c", script, f"--store={store.address}", "--worker=1", f"--lanes={lanes}"]
    with (
        (folder / "errors").open("w") as errors,
        subprocess.Popen(command, cwd=folder, stderr=errors, start_new_session=True) as process,
    ):
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def records(store):
    return [record for key in store.keys("inbox") for record in decode(Report, store.get(key)).records]


def test_a_whole_large_pack_can_be_cancelled_while_it_reports(store, tmp_path):
    order(store, 1, 1000)
    trainer = ["open('begun', 'w').close()", "time.sleep(1)", "for leg in legs: leg.report(1, {'return': 1})"]
    with working(store, *trainer, "while not all(leg.interrupted for leg in legs): time.sleep(0.01)"):
        until((tmp_path / "begun").exists)
        order(store, 2, 1000, cancelled=True)
        until(lambda: len(records(store)) == 1000)
    assert {record.outcome for record in records(store)} == {"released"}


OFFERS = {
    "a batch": ([{}, {}], 1, Offer(1, (0, 1), True, 0)),
    "a lone leg": ([{}], 2, None),
    "a batch that might not resume exactly": ([{}, {"movable": False}], 1, None),
    "those behind it": ([{}, {}, {"batch": "b"}, {"batch": "c", "movable": False}], 1, Offer(1, (2,), False, 0)),
    "a batch beside an idle lane": ([{}, {}, {"batch": "b", "quick": True}], 2, Offer(1, (0, 1), True, 1)),
}


@pytest.mark.parametrize(("parameters", "lanes", "offer"), OFFERS.values(), ids=OFFERS)
def test_a_worker_offers_the_legs_that_another_cpu_would_speed_up(store, parameters, lanes, offer):
    legs = [Leg(n, f"t-{n}", 1, each, budget=10, after=0, until=10) for n, each in enumerate(parameters)]
    store.put(layout.order(1, 1), encode(Order(Briefing("return", "steps", None, None), legs, 1)))
    quick = "if legs[0].parameters.get('quick'): return legs[0].finish(10, {'file': b''})"

    def settled():
        lives = [decode(Live, store.get(key)) for key in store.keys(layout.LIVE)]
        return [live for live in lives if "t-0" in live.trials and "t-2" not in live.trials]

    with working(store, quick, "time.sleep(999)", lanes=lanes):
        until(lambda: any(live.offer == offer for live in settled()))


def test_a_cancelled_leg_that_its_batch_still_holds_is_not_offered(store):
    def offers():
        return [decode(Live, store.get(key)).offer for key in store.keys(layout.LIVE)]

    briefing = Briefing("return", "steps", None, None)
    legs = [Leg(n, f"t-{n}", 1, {}, budget=10, after=0, until=10) for n in range(3)]
    store.put(layout.order(1, 1), encode(Order(briefing, legs, 1)))
    with working(store, "time.sleep(999)"):
        until(lambda: Offer(1, (0, 1, 2), True, 0) in offers())
        store.put(layout.order(1, 2), encode(Order(briefing, [replace(legs[0], cancelled=True), *legs[1:]], 2)))
        until(lambda: Offer(2, (1, 2), True, 0) in offers())


@pytest.mark.parametrize(
    ("death", "code"),
    [
        pytest.param("1 / 0", Exit.CRASHED, id="an error"),
        pytest.param(
            "threading.Thread(target=time.sleep, args=[999]).start(); 1 / 0", Exit.CRASHED, id="a thread lives"
        ),
        pytest.param("os.kill(os.getpid(), 9) if os.fork() else time.sleep(999)", Exit.MEMORY, id="a child lives"),
    ],
)
def test_a_lane_that_dies_ends_its_worker_and_keeps_the_last_output(store, death, code):
    order(store, 1)
    with working(store, "legs[0].log(b'last words')", death) as process:
        assert process.wait(60) == code
    assert [store.get(key) for key in store.keys("logs")] == [b"last words"]


def test_a_snapshot_that_does_not_fit_the_disk_blocks_the_worker(store, tmp_path):
    store.put("large", bytes(2 << 20))
    order(store, 1, resume=Record("w/1", None, "t-0", 0, 5, snapshot={"file": blobs.describe("large", bytes(2 << 20))}))
    with working(store, "pass") as process:
        assert process.wait(60) == Exit.BLOCKED
    assert "more disk space" in (tmp_path / "errors").read_text()
    assert not records(store)


def test_a_worker_that_can_read_the_store_but_not_write_trains_nothing(store, tmp_path):
    order(store, 1)
    (store.root / "inbox").touch()
    with working(store, "open('begun', 'w').close()") as process:
        assert process.wait(60) == Exit.BLOCKED
    assert store.address in (tmp_path / "errors").read_text()
    assert not (tmp_path / "begun").exists()


@pytest.mark.parametrize("module", ["rlsweep_trainer", "rlsweep_core.programs"])
def test_a_signal_during_the_imports_is_handled_as_a_containers_first_process_must(module, tmp_path):
    (tmp_path / "pydantic.py").write_text("import os, signal; os.kill(os.getpid(), signal.SIGTERM)")
    assert subprocess.run([sys.executable, "-m", module], cwd=tmp_path).returncode == Exit.INTERRUPTED
