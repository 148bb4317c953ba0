"""A workstation's GPU runs float64 at 1/64 of its float32 rate, so the kernels must need little."""

from functools import cache

import numpy as np
import pytest
from sklearn.datasets import load_digits

from arrayclust import KMeans
from arrayclust._core.rows import Block
from arrayclust._neighbors import AllPairs, WithinRadius, index_for
from arrayclust._neighbors.cuda.screen import SCREEN
from arrayclust.distances.kernels import distances_between
from arrayclust.distances.points import Points
from arrayclust.metrics import silhouette_score
from arrayclust.partition.kmeans.kernels import cuda as kmeans
from benchmarks import data
from tests.conftest import STRICT
from tests.cuda.emulator import emulated_gpu
from tests.cuda.machine_code import disassemble
from tests.partition.kmeans.reference import squared_distances

pytestmark = pytest.mark.cuda_source

BY_HALVES = [
    "labels.by_halves",
    "labels.recheck",
    "plusplus.mark_by_halves",
    "screened_radius.mark",
    "screened_knn.least_in_groups",
    "screened_knn.mark",
]
BY_FLOATS = ["labels.by_floats", "plusplus.mark_by_floats"]
SEARCHES = {
    "radius.count_within": {},
    "radius.join_neighbors": {},
    "radius.lowest_label": {},
    "radius_sums.sums_within": {"WIDTH": 3},
    "brute_knn.collect": {},
    "kth.kth_key": {},
    "spanning.find_edges": {},
}


@pytest.mark.parametrize("kernel", BY_HALVES)
def test_all_of_a_sweep_on_the_tensor_cores_is_lean(kernel):
    code = disassemble(kernel)
    loops = [loop for loop in code.loops if loop.count("HMMA")]
    assert len(loops) >= 2, "one over the columns, and one over the targets"
    assert all(loop.is_lean for loop in loops), loops
    assert code.whole.spills == 0


@pytest.mark.parametrize("kernel", [*BY_FLOATS, *SEARCHES, "silhouette.sum_strip"])
def test_the_loops_over_columns_are_lean(kernel):
    code = disassemble(kernel, **({"SINGLE": 1} if "silh" in kernel else SEARCHES.get(kernel, {})))
    loops = [loop for loop in code.inner_loops("FADD") if loop.count("FADD") >= 16]
    loops = [loop for loop in loops if loop.count("LDG.E.128")]
    assert len(loops) >= (1 if kernel in BY_FLOATS else 3), "one for each norm"
    for loop in loops:
        assert loop.is_lean, loop
        assert loop.count("FADD|FFMA|FMNMX") > 2 / 3 * len(loop.places), loop
    assert code.whole.spills == 0


@pytest.mark.parametrize("kernel", ["radius.count_within", "radius.lowest_label"])
def test_a_walk_down_the_tree_has_float64_only_in_its_calls(kernel):
    """The walk is the loop around those over boxes that holds none over a tile of points."""
    code = disassemble(kernel)
    walks = [
        loop for loop in code.loops if loop.count("FMNMX") > 50 and not loop.count("LDG.E.128")
    ]
    assert walks
    assert not any(loop.float64 for loop in walks), walks


@cache
def real(name):
    if name == "digits":
        return load_digits().data
    if name == "places":
        X = data.places()[:, :2]
    else:
        columns = ["dep_delay", "arr_delay", "air_time", "distance", "sched_dep_time"]
        X = data.nyc_flights("flights.csv.zip")[columns].fillna(-9999).to_numpy(np.float32)
    return X[np.random.default_rng(0).choice(len(X), 4000, replace=False)]


def float64_share(X, n_targets, job, size, reads_per_pair=1):
    """The share of all pairs from X that `job` measures in float64.

    They show in the reads of the targets as they were given, an array of this `size`.
    """
    with emulated_gpu() as reads:
        job(STRICT.put(X))
    exact = sum(
        count
        for (kernel, dtype, n_values), count in reads.items()
        if n_values == size
        and dtype == (X.dtype if kernel.startswith("screened") else "float64")
        and kernel.split(".")[0] not in ("rounding", "tiles", "bvh", "groups")
    )
    return exact / (reads_per_pair * X.size * n_targets)


def label_share(X, n_centers):
    centers = X[:: len(X) // n_centers][:n_centers].astype(np.float64)

    def label(placed):
        kmeans.nearest_centers(Block(placed), STRICT.put(centers), False)

    return float64_share(X, n_centers, label, centers.size)


def search_share(X, query):
    eps = np.median(np.sort(distances_between(Points(X[:200]), Points(X)))[:, 5])

    def search(placed):
        points = Points(placed)
        if query == "radius":
            index_for(points, WithinRadius(float(eps))).count(float(len(X)))
        elif query == "kth":
            index_for(points, AllPairs()).kth_distance(5)
        else:
            index_for(points, AllPairs()).neighbor_lists(4)

    return float64_share(X, len(X), search, X.size, reads_per_pair=2)


def seeding_shares(X, n_seeds):
    """The share that reaches float64 in a round, and the share whose gains need it."""
    seeds, candidates = np.split(X[: n_seeds + 7].astype(np.float64), [n_seeds])

    def try_candidates(placed):
        closest = kmeans.ClosestDistances(block := Block(placed), False, 120)
        for seed in seeds:
            closest.add(block, STRICT.put(seed[None]), None)
        closest.gains(block, STRICT.put(candidates))

    nearer = squared_distances(X, candidates) < squared_distances(X, seeds).min(1, keepdims=True)
    return float64_share(X, 7, try_candidates, candidates.size), nearer.mean()


@pytest.mark.parametrize("name", ["places", "flights", "digits"])
@pytest.mark.parametrize("n_centers", [7, 120])
def test_under_a_hundredth_of_the_pairs_with_centers_reach_float64(force, name, n_centers):
    force(kmeans.FILTER, True)
    assert label_share(real(name), n_centers) < 0.01


def test_frequent_codes_send_centers_to_float32(force):
    X = real("digits")[:600].copy()
    X[::3, 20] = -99999
    force(kmeans.FILTER, True)
    assert 0.3 < label_share(X, 120) < 0.4
    force(kmeans.CHECKED_TERMS, 0)
    assert label_share(X, 120) < 0.01


def test_the_count_sees_every_pair_that_is_measured(force):
    force(kmeans.FILTER, False)
    assert label_share(real("digits")[:100], 7) == 1
    assert seeding_shares(real("digits")[:100], 4)[0] == 1


@pytest.mark.parametrize("name", ["places", "flights", "digits"])
def test_seeding_measures_little_but_the_pairs_that_gain(force, name):
    force(kmeans.FILTER, True)
    measured, gaining = seeding_shares(real(name), 10)
    assert 0 < gaining <= measured < gaining + 0.01


@pytest.mark.parametrize("name", ["places", "flights", "digits"])
@pytest.mark.parametrize("query", ["radius", "kth", "lists"])
def test_under_a_hundredth_of_the_pairs_of_a_search_reach_float64(force, name, query):
    force(SCREEN, True)
    X = real(name)[: 896 if name == "digits" else 2000]
    # The distances that are asked for take float64 anyway.
    least = {"radius": 0, "kth": 1, "lists": 4}[query] / len(X)
    assert least <= search_share(X, query) < 0.01


@pytest.mark.parametrize("name", ["places", "flights", "digits"])
def test_a_silhouette_in_float32_is_within_a_millionth(name):
    X = real(name)[:700].astype(np.float32)
    labels = KMeans(5, random_state=0).fit_predict(X)
    with emulated_gpu() as reads:
        found = silhouette_score(STRICT.put(X), labels)
    assert found == pytest.approx(silhouette_score(X.astype(np.float64), labels), abs=1e-6)
    assert not any(dtype == "float64" and size >= X.size for _, dtype, size in reads)
