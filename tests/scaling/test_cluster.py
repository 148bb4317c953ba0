"""What only real workers show: their memory, their deaths, and what is sent to them."""

import gc
import os
import time

import dask.array as da
import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from arrayclust import DBSCAN, KMeans
from arrayclust._core.as_rows import as_rows
from arrayclust._core.backend import HOST
from arrayclust._core.dask.pieces import Pieces
from arrayclust.density.dbscan import distributed
from arrayclust.partition.kmeans import lloyd
from tests.scaling.clusters import N_WORKERS, WORKER_BYTES, blobs, computed

X = blobs(8000)


def count_passes(block):
    block.state(list).append(None)
    return len(block.state(list))


@pytest.fixture
def held_keys(client):
    """Lists this test's keys on the cluster, once those that were let go have had time to leave."""
    # The shared scheduler may still list tasks of earlier clients.
    earlier = client.who_has().keys()

    def keys():
        gc.collect()
        deadline = time.monotonic() + 20
        while (left := client.who_has().keys() - earlier) and time.monotonic() < deadline:
            time.sleep(0.05)
        return left

    return keys


def test_state_stays_beside_its_chunk_until_the_rows_go(client, held_keys):
    rows = as_rows(da.from_array(X, chunks=(2000, -1)), None, HOST)
    rows.keep()
    counts = [list(rows.each(count_passes)) for _ in range(4)]
    # A chunk that Dask has moved starts again.
    assert max(map(max, counts)) > 1
    assert sum(client.nbytes().values()) >= 2 * X.nbytes
    del rows
    assert not held_keys()


def test_a_fit_leaves_nothing_on_the_workers(client, held_keys):
    model = KMeans(5, random_state=0).fit(da.from_array(X, chunks=(2000, -1)))
    assert not held_keys()

    assert_array_equal(model.labels_.compute(scheduler="sync"), model.predict(X))


def test_the_graph_does_not_grow(client, monkeypatch):
    sizes, compute = [], Pieces.compute
    monkeypatch.setattr(Pieces, "compute", lambda of: sizes.append(len(of.graph)) or compute(of))
    lazy = da.from_array(X, chunks=(2000, -1))
    short, long = (KMeans(9, init=X[:9], tol=0, max_iter=n).fit(lazy) for n in (1, 10))
    assert long.n_iter_ == 10
    assert set(sizes) == {2 * lazy.npartitions}
    assert len(long.labels_.dask) == len(short.labels_.dask)


CENTERS = np.random.default_rng(0).uniform(-10, 10, (3, 128))
CHUNK_ROWS = 3 * 2**13


def made_up_chunk(block_id):
    """The centers, over and over, moved by one in a direction that alternates with the chunk."""
    return np.tile(CENTERS + (-1) ** block_id[0], (CHUNK_ROWS // 3, 1))


def test_four_times_the_memory_of_all_workers(client):
    n_chunks = 2 * -(-4 * N_WORKERS * WORKER_BYTES // (2 * CHUNK_ROWS * CENTERS[0].nbytes))
    chunks = ((CHUNK_ROWS,) * n_chunks, CENTERS.shape[1:])
    lazy = da.map_blocks(made_up_chunk, chunks=chunks, meta=CENTERS[:0])
    limits = [worker["memory_limit"] for worker in client.scheduler_info()["workers"].values()]
    assert lazy.nbytes >= 4 * sum(limits)
    processes = client.run(os.getpid)
    model = KMeans(3, init=CENTERS + 0.5, max_iter=1).fit(lazy)
    assert_allclose(model.cluster_centers_, CENTERS, atol=1e-12)
    assert model.inertia_ == pytest.approx(lazy.size)
    assert_array_equal(computed(model.labels_[-6:]), [0, 1, 2] * 2)
    assert client.run(os.getpid) == processes  # none was restarted for its memory


def killing(client, function, at_call):
    """`function`, which first kills the worker that holds most on its `at_call`-th call."""
    calls = []

    def wrapper(*args):
        calls.append(None)
        if len(calls) == at_call:
            held = client.has_what()
            victim = max(held, key=lambda worker: len(held[worker]))
            wrapper.lost = held[victim]
            psutil.Process(client.run(os.getpid, workers=[victim])[victim]).kill()
        return function(*args)

    return wrapper


def test_kmeans_survives_a_killed_worker(client, monkeypatch):
    lazy, options = da.from_array(X, chunks=(1000, -1)), {"init": X[:9], "max_iter": 6, "tol": 0}
    expected = KMeans(9, **options).fit(X)
    monkeypatch.setattr(lloyd, "move_centers", killer := killing(client, lloyd.move_centers, 3))
    found = KMeans(9, **options).fit(lazy)
    assert killer.lost
    assert_allclose(found.inertia_history_, expected.inertia_history_, rtol=1e-12)
    assert_allclose(found.cluster_centers_, expected.cluster_centers_, rtol=1e-12)
    assert_array_equal(computed(found.labels_), expected.labels_)


def test_dbscan_survives_a_killed_worker(client, monkeypatch):
    killer = killing(client, distributed._number_clusters, 1)
    monkeypatch.setattr(distributed, "_number_clusters", killer)
    found = DBSCAN(0.12).fit(da.from_array(X, chunks=(2000, -1)))
    assert killer.lost
    assert_array_equal(computed(found.labels_), DBSCAN(0.12).fit(X).labels_)
    assert max(len(cores) for cores, _ in found._clustered.cores.compute()) < len(X) / 2
