"""Long passes over all pairs are cut into short launches, and give the same bits."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from arrayclust._core.backend import to_host
from arrayclust._cuda import launcher
from arrayclust._neighbors import AllPairs, WithinRadius, index_for
from arrayclust.distances.kernels import distances_between
from arrayclust.metrics.kernels import cuda as validity
from tests.cuda.samples import sample

N_ROWS, EPS = 150, 5.2
SIZES = np.array([1, 16, 15, 1, 1, 70, 45, 1])
NUMBERS = np.arange(N_ROWS)


def within(points):
    return index_for(points, WithinRadius(EPS))


def all_pairs(points):
    return index_for(points, AllPairs())


PASSES = {
    "count": lambda points, put: within(points).count(9),
    "components": lambda points, put: within(points).components(put(NUMBERS % 3 > 0)),
    "lowest": lambda points, put: within(points).lowest_label(
        put(np.where(NUMBERS % 3, NUMBERS * 7 % 50, -1))
    ),
    "nearest": lambda points, put: all_pairs(points).lists(points, 4)[0],
    "kth": lambda points, put: all_pairs(points).kth_distance(40, put(NUMBERS % 4 * 0.5)),
    "extremes": lambda points, put: validity.separation_and_diameter(points, SIZES),
    "matrix": lambda points, put: distances_between(points, points),
}


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_in_pieces(gpu, launched, force, name):
    points = sample("wide", N_ROWS, gpu)[1]
    force(launcher.GPU_THREADS, 400)
    wanted = to_host(PASSES[name](points, gpu.put))
    points = points.like(points.X)
    n_whole = len(launched)
    force(launcher.THREAD_COST, 1100)
    assert_array_equal(to_host(PASSES[name](points, gpu.put)), wanted)
    assert len(launched) >= 2 * n_whole + 2
    assert len(np.unique(wanted)) > 1


# Multiprocessors, compute capability, float32 lanes to a float64 lane, float64 operations a second.
CARDS = {
    "T400": (6, "75", 32, 1.7e10),
    "RTX 3060": (28, "86", 64, 1e11),
    "RTX 4090": (128, "89", 64, 6.5e11),
    "H100": (132, "90", 2, 1.67e13),
}


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize(("cost", "cuts"), [(2**17, False), (2**17, True), (2**27, True)])
def test_turns_are_far_from_the_watchdog_on_any_card(monkeypatch, card, cost, cuts):
    n_multiprocessors, capability, ratio, rate = CARDS[card]
    facts = {"MultiProcessorCount": n_multiprocessors, "SingleToDoublePrecisionPerfRatio": ratio}
    output = SimpleNamespace(
        device=SimpleNamespace(attributes=facts, compute_capability=capability)
    )
    turns, n_items = [], 2**22 if cost < 2**20 else 2**16
    monkeypatch.setattr(launcher, "is_cupy_array", lambda array: True)
    monkeypatch.setattr(launcher, "launch", lambda kernel, grid, turn, *_: turns.append(turn))
    launcher.launch_in_turns("kth.kth_key", n_items, cost, output, cuts=cuts)
    columns = [(stop - start) * cost / n_pieces for start, stop, _, n_pieces, _ in turns]
    assert sum(columns) == pytest.approx(n_items * cost)
    assert 0.04 < 3 * max(columns) / rate < 0.35
    assert turns[0][1] >= 128 * n_multiprocessors
