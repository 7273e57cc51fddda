import pytest


@pytest.fixture(autouse=True)
def _kubeconfig(cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))


@pytest.fixture(scope="session")
def session_release(cluster):
    with cluster.release() as release:
        yield release


@pytest.fixture
def release(session_release):
    """The release that tests share. Its Sweeps are deleted after each."""
    yield session_release
    session_release.kubectl("delete", "sweeps", "--all", "--wait=false")


@pytest.fixture
def own_release(cluster):
    """For a test that changes or breaks its release. For other values, use `cluster.release(values)`."""
    with cluster.release() as release:
        yield release


@pytest.fixture
def namespace(cluster):
    """One that no operator watches."""
    with cluster.namespace() as namespace:
        yield namespace
