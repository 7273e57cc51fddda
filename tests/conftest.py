"""Keeps every test away from the developer's own cluster, and finds one for the tests that need it.

By default that is the project's own (tests/cluster/cluster), brought up and taken down by the run. To use another,
set KUBECONFIG together with RLSWEEP_TEST_OPERATOR_IMAGE and RLSWEEP_TEST_TRAINER_IMAGE, and optionally
RLSWEEP_TEST_MINIO_IMAGE. KUBECONFIG alone is ignored: it may well name a cluster that people depend on.
"""

import os
import sys
from pathlib import Path

import pytest

from tests.support import node
from tests.support.cluster import Cluster, Namespace, unavailable

GIVEN = pytest.StashKey[Cluster]()
OWN = pytest.StashKey[node.Node]()


def pytest_configure(config):
    images = {part: image for part in node.IMAGES if (image := os.environ.get(f"RLSWEEP_TEST_{part.upper()}_IMAGE"))}
    if os.environ.get("KUBECONFIG") and {"operator", "trainer"} <= images.keys():
        kubeconfig = Path(os.environ["KUBECONFIG"]).absolute()
        is_own = (kubeconfig.parent / "kube-apiserver.pid").exists()
        config.stash[GIVEN] = Cluster(kubeconfig, images, kubeconfig.parent if is_own else None)
    os.environ["KUBECONFIG"] = os.devnull
    # Optional test data. With this set, Menagerie's package downloads nothing, and Cassie's tests skip without it.
    os.environ.setdefault("MENAGERIE_ROOT", str(config.rootpath.parent / "shared" / "menagerie"))
    tools = Path(os.environ.get("CLUSTER_TOOLS", "/opt/test-cluster"), "bin")
    os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), str(tools), os.environ["PATH"]])


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.cluster)
    items.sort(key=lambda item: "cluster" in item.fixturenames)


def pytest_collection_finish(session):
    config = session.config
    first = next((item for item in session.items if "cluster" in item.fixturenames), None)
    if first and not config.option.collectonly and GIVEN not in config.stash and not node.obstacle():
        config.stash[OWN] = node.Node()
        config.add_cleanup(config.stash[OWN].stop)
        first.add_marker(pytest.mark.timeout(1800), append=False)  # it may have to wait for the images


@pytest.fixture(scope="session")
def cluster(pytestconfig):
    if GIVEN in pytestconfig.stash:
        yield pytestconfig.stash[GIVEN]
    elif own := pytestconfig.stash.get(OWN, None):
        with own.connect() as kubeconfig:
            yield Cluster(kubeconfig, node.IMAGES, own.state)
    else:
        unavailable(f"no cluster was given (see docs/install.md), and the test cluster cannot start: {node.obstacle()}")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed and call.when == "call":
        used = {each.namespace: each for each in item.funcargs.values() if isinstance(each, Namespace)}
        report.sections += [(f"namespace {name}", each.diagnose()) for name, each in used.items()]
    if report.skipped and os.environ.get("CI") and "cluster" in item.fixturenames:
        report.outcome, report.longrepr = "failed", f"A cluster test may not be skipped in CI: {report.longrepr}"
    return report
