"""The merges of agglomerative linkages. Edges come in order, and join one row of each cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from arrayclust._core.backend import to_host
from arrayclust._core.memory import require_memory
from arrayclust._core.progress import progress
from arrayclust._ext.dispatch import simd
from arrayclust._ext.graph_merging import GraphMerger, edge_lengths
from arrayclust._ext.merging import Centres, RoundMerger
from arrayclust._ext.pulse import Pulse
from arrayclust._ops.cuda.merging import LinkageMatrix
from arrayclust._ops.distances import host_tiles
from arrayclust._ops.linkage import Edges
from arrayclust._ops.metric import EUCLIDEAN, Metric, Points
from arrayclust._ops.tabulation import (
    all_distances,
    can_tabulate,
    looking_up,
    suits_card,
    tabulated,
)

CENTRE_LINKAGES = ("ward", "centroid", "median")
# Each distance is needed about four times. If it costs more than this, a matrix is quicker.
_CHEAP_PAIR = EUCLIDEAN.pair_cost(40)
_CHEAP_PRODUCT = EUCLIDEAN.pair_cost(128)
_LEAST_MASS = 1e-300
# Up to this width, the host's boxes can rule out most centres, while a card would read all pairs.
_BOXED_COLUMNS = 32
# A light, far row costs a matrix of mean squares as many digits as the ratio of the weights has.
_MASS_RANGE = 1e4
# A card searches so many rows at once, and the host merges about so many cells during one wait.
_LEAST_SEARCHES = 256
_ROUND_CELLS = 2**16


@contextmanager
def tree_progress(label: str, n_steps: int) -> Iterator[Pulse]:
    """The pulse for an engine, which signals distances that are not finite by OverflowError."""
    with progress(label, n_steps) as advance:
        pulse = Pulse(advance)
        try:
            yield pulse
        except OverflowError:
            raise ValueError(
                "The distances, or their products with the weights, do not fit in float64. "
                "Rescale X or sample_weight."
            ) from None
        pulse.report(n_steps)


def merge_by_rows(points: Points, masses: np.ndarray, linkage: str) -> Edges:
    """Complete, average or weighted linkage, for any metric."""
    with tree_progress("Merging", len(points) - 1) as pulse:
        engine = _merge_on_card if suits_card(points) else _merge_on_host
        return _by_height(engine(points, masses, linkage, pulse))


def _merge_on_host(points: Points, masses: np.ndarray, linkage: str, pulse: Pulse) -> Edges:
    n, n_columns = points.X.shape
    engine = simd("row_search")
    require_memory(
        engine.row_bytes(n),
        f"linkage={linkage!r} on {n:,} rows",
        "linkage='single' needs no distance matrix, and with metric='euclidean' neither do 'ward', "
        "'centroid' and 'median'. A sparse connectivity graph avoids it for every linkage.",
    )
    cheap = _CHEAP_PRODUCT if points.metric.is_euclidean else _CHEAP_PAIR
    if points.metric.pair_cost(n_columns) > cheap and can_tabulate(points, n * n):
        points, n_columns = tabulated(points), 1
    tiles = host_tiles(points.X, points.X, points.metric, exact=False)
    pair_cost = points.metric.pair_cost(n_columns)
    return Edges(*engine.RowMerger(tiles, n_columns, pair_cost, linkage, masses, pulse).run(pulse))


def _merge_on_card(points: Points, masses: np.ndarray, linkage: str, pulse: Pulse) -> Edges:
    """Once rounds merge too little to repay their waits, the host finishes, unless under Ward."""
    card = LinkageMatrix(all_distances(points, exact=False), linkage)
    merger = RoundMerger(masses, linkage, _LEAST_SEARCHES, card.play_round)
    sizes: list[int] = []

    def is_stalled(n_left: int) -> bool:
        sizes.append(n_left)
        is_slow = len(sizes) > 8 and (sizes[-9] - n_left) * n_left < 8 * _ROUND_CELLS
        return is_slow and linkage != "ward" and can_tabulate(points, n_left**2)

    edges = Edges(*merger.run(pulse, is_stalled))
    left = np.delete(np.arange(len(points)), edges.high)
    if len(left) == 1:
        return edges
    rest = tabulated(looking_up(card.matrix).take(left))
    silent = Pulse(lambda steps: None)
    low, high, heights = _merge_on_host(rest, merger.masses()[left], linkage, silent)
    return Edges(*map(np.concat, zip(edges, (left[low], left[high], heights), strict=True)))


def merge_by_centres(points: Points, masses: np.ndarray, linkage: str) -> Edges:
    """Ward's, centroid or median linkage between Euclidean points, in linear host memory."""
    _check_masses(masses, linkage)
    is_wide_ward = linkage == "ward" and points.X.shape[1] > _BOXED_COLUMNS
    with tree_progress("Merging", len(points) - 1) as pulse:
        if is_wide_ward and suits_card(points) and masses.max() / _MASS_RANGE <= masses.min():
            squares = Points(points.X, Metric("sqeuclidean", 2.0))
            return _by_height(_merge_on_card(squares, masses, linkage, pulse))
        centres = _centres(points, masses, linkage)
        merger = simd("centre_search").CentreMerger(centres, masses, linkage, pulse)
        low, high, costs = merger.run(pulse)
    edges = Edges(low, high, centres.heights(costs))
    return _by_height(edges) if linkage == "ward" else edges


def merge_along_graph(
    points: Points, masses: np.ndarray, linkage: str, low: np.ndarray, high: np.ndarray
) -> Edges:
    """Any linkage but single, along distinct edges, sorted by `low`, that connect all rows."""
    with tree_progress("Merging", len(points) - 1) as pulse:
        if linkage not in CENTRE_LINKAGES:
            lengths = paired_distances(points, low, high)
            return Edges(*GraphMerger(linkage, masses, low, high, lengths, None).run(pulse))
        _check_masses(masses, linkage)
        centres = _centres(points, masses, linkage)
        low, high, costs = GraphMerger(linkage, masses, low, high, None, centres).run(pulse)
        return Edges(low, high, centres.heights(costs))


def paired_distances(points: Points, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The length of each edge, on the host. The edges are sorted by `low`."""
    starts = np.searchsorted(low, np.arange(len(points) + 1))
    return edge_lengths(host_tiles(points.X, points.X, points.metric), starts, high)


def _check_masses(masses: np.ndarray, linkage: str) -> None:
    if linkage == "ward" and masses.min() < _LEAST_MASS:
        raise ValueError(
            f"linkage='ward' divides by sample_weight, but one weight is {masses.min():.3g}. "
            f"Set those under {_LEAST_MASS} to 0, or rescale them all."
        )


def _centres(points: Points, masses: np.ndarray, linkage: str) -> Centres:
    n, n_columns = points.X.shape
    need = n * (24 * n_columns + 100)
    require_memory(need, f"linkage={linkage!r} on {n:,} rows", "Fit on a sample.")
    return Centres(to_host(points.X), masses, linkage)


def _by_height(edges: Edges) -> Edges:
    order = np.argsort(edges.weight, kind="stable")
    return Edges(*(column[order] for column in edges))
