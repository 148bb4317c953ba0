import pytest
from distributed import Client

from tests.scaling.clusters import local_cluster


def pytest_itemcollected(item):
    if "cluster" in item.fixturenames:
        item.add_marker("dask_workers")


@pytest.fixture(scope="session")
def cluster():
    with local_cluster() as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    """A client of the shared cluster. Without it, Dask's local threads do the work."""
    with Client(cluster) as client:
        client.wait_for_workers(len(cluster.workers), timeout=60)
        yield client
