import re
import threading

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from rlsweep_core.errors import StoreError
from rlsweep_operator.bucket import Bucket
from rlsweep_operator.lease import DURATION_SECONDS, Lease, LeaseLost
from rlsweep_operator.loop import Loop
from rlsweep_operator.metrics import Health, Sample, SweepCollector
from rlsweep_operator.names import Metric
from tests.support.cluster import ROOT, until
from tests.support.operator import START, FakeKube, World, config


def test_one_operator_holds_the_lease_at_a_time():
    kube = FakeKube()
    first, second = (Lease(kube, "lab", "rlsweep", holder) for holder in ("first", "second"))
    first.renew(START)
    second.renew(START + 1)
    assert (first.held(START + 1), second.held(START + 1)) == (True, False)
    later = START + DURATION_SECONDS
    second.renew(later)
    assert (first.held(later), second.held(later)) == (False, True)
    with pytest.raises(LeaseLost):
        first.renew(later)


@pytest.mark.parametrize(("successor", "released"), [("first", False), ("second", True)])
def test_a_successor_need_not_wait(successor, released):
    kube = FakeKube()
    first, second = (Lease(kube, "lab", "rlsweep", holder) for holder in ("first", successor))
    first.renew(START)
    if released:
        first.release()
    second.renew(START)
    assert second.held(START)


def test_a_sweep_that_hangs_delays_no_other(tmp_path):
    world, freed = World(tmp_path), threading.Event()
    plain_open = world.bucket.open
    world.bucket.open = lambda folder: (folder.startswith("lab/slow") and freed.wait(), plain_open(folder))[1]
    loop = Loop(config(), world.kube, world.bucket, Health(), lambda: True)
    for name in ("slow", "quick"):
        world.apply(name)
        loop.cache.sweeps.put(world.kube.objects["sweeps", name])
    assert [job["metadata"]["name"][:5] for job in until(lambda: world.jobs, every=0.01)] == ["quick"]
    for body in world.kube.all("sweeps"):
        loop.cache.sweeps.deleted(body)
    freed.set()
    until(lambda: not loop.samples(), every=0.01)


def test_metrics_are_bounded_documented_and_keep_text_as_text(tmp_path):
    world, health = World(tmp_path), Health()
    tasks = [f'say "{task}"\\' for task in range(20)]
    world.apply(
        parameters={"env": {"grid": tasks}, "x": {"grid": [1, 2, 3, 4]}},
        objective={"metric": "return", "goal": "maximize"},
        trainer={"command": ["train"], "resumable": True},
        trialsPerJob=80,
    )
    status = world.finish()
    health.registry.register(SweepCollector(lambda: [Sample("lab", "a", status)]))
    families = text_string_to_metric_families(generate_latest(health.registry).decode())
    samples = [sample for family in families for sample in family.samples]
    assert {re.sub("_sum$", "", sample.name) for sample in samples} >= set(Metric)
    assert len([sample for sample in samples if "sweep" in sample.labels]) <= 200
    best = [sample for sample in samples if sample.name == Metric.BEST_SCORE]
    assert [sample.value for sample in best] == [leader.score for leader in status.leaders if leader.rank == 1]
    assert len(best) == 16 and all("say" in sample.labels["task"] for sample in best)
    documented = set(re.findall(r"\| `(rlsweep_\w+)`", (ROOT / "docs/monitoring.md").read_text()))
    assert documented == set(Metric)


def test_the_stores_secret_may_come_late(tmp_path):
    bucket = Bucket(config(s3_keys_folder=str(tmp_path)))
    with pytest.raises(StoreError, match="Secret store in namespace lab is missing"):
        bucket.open("lab")
    for name in ("accessKey", "secretKey"):
        (tmp_path / name).write_text("key\n")
    assert bucket.open("lab").address == "s3://sweeps/lab"
