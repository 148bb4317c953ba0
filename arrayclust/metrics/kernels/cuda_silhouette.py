"""The silhouette's sums on a GPU; see silhouette.cu."""

import math
from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.device import fetch, tile_spans
from arrayclust._core.dispatch import Engine, PieceSize
from arrayclust._cuda.filter import FLOAT_COST, Floats, can_filter, to_floats
from arrayclust._cuda.launcher import blocks_for, blocks_for_warps, launch, wait_for
from arrayclust._cuda.source import WARP
from arrayclust._cuda.tiles import pack
from arrayclust.distances.kernels.cuda_metric import Formula, Measure, measure_of
from arrayclust.distances.kernels.cuda_strips import PRODUCT_CELLS, Centered, Strip, takes_products
from arrayclust.distances.points import Points

EACH_PAIR_ONCE = Engine()
# Pieces of small clusters leave lanes idle. Below this mean size, meeting pairs twice is quicker.
_LEAST_MEAN_PIECE = 20
# In columns of float64 distances. It suits a small GPU, and is fixed since it orders the sums.
STRIP_COST = PieceSize(2**33)
_PARTIAL_SUMS = 2**25
# The pairs within a strip are met twice, so a strip has no more than this share of the pieces.
_STRIP_SHARE, _LEAST_STRIP = 1 / 16, 8
_TEAM = 4
_SINGLE_FORMULAS = Formula.LENGTH, Formula.SQUARE, Formula.MANHATTAN, Formula.CHEBYSHEV


class Terms(NamedTuple):
    ends: Array
    n_clusters: int
    unit: float
    running: Array
    own: Array
    other: Array


def silhouette_terms(points: Points, sizes: np.ndarray) -> tuple[Array, Array]:
    X, backend, measure = points.as_floats(), backend_of(points.X), measure_of(points)
    (xp, device), (n, d), ends = backend, X.shape, np.cumsum(sizes, dtype=np.int64)
    floats, unit = _exact_floats(X, measure)
    single = floats.values is not None
    tiles = (None, n, d) if single else pack(X)
    centered = Centered.of(X) if not single and takes_products(points.metric, X) else None

    piece_ends = np.cumsum(-(-sizes // WARP), dtype=np.int64)
    # A precomputed matrix need not be symmetric.
    once = measure.formula != Formula.LOOK_UP and EACH_PAIR_ONCE.chosen(
        n >= _LEAST_MEAN_PIECE * piece_ends[-1]
    )
    edges = _piece_edges(ends, piece_ends) if once else np.append(np.arange(0, n, WARP), n)
    placed_edges, placed_ends = backend.put(edges, xp.int64), backend.put(piece_ends)
    sums = (xp.full(n, start, dtype=xp.float64, device=device) for start in (0, 0, math.inf))
    terms = Terms(backend.put(ends), len(sizes), unit, *sums)

    n_pieces, cost = len(edges) - 1, measure.cost(d) * (FLOAT_COST if single else 1)
    for run in _strips(X, n_pieces, cost, once, centered is not None):
        span, first = slice(int(edges[run.start]), int(edges[run.stop])), run.start if once else 0
        size, strip, partials = span.stop - span.start, Strip(span.start, span.stop, n), None
        if centered is not None:
            strip = centered.strip(span, centered.after(int(edges[first])), n - int(edges[first]))
        if once and span.stop < n:
            partials = xp.empty(
                (n_pieces - run.stop, size), dtype=X.dtype if single else xp.float64, device=device
            )
        opening, closing = np.searchsorted(ends, [span.start, span.stop], side="right")
        pieces = placed_edges[first:], n_pieces - first, run.stop - first, partials
        given = strip, opening, measure, tiles, floats, *pieces, terms
        launch("silhouette.sum_strip", blocks_for_warps(n_pieces - first), *given, SINGLE=single)
        if partials is not None:
            rest = (span.start, span.stop), closing, placed_ends, run.stop, partials, terms
            launch("silhouette.join_strip", blocks_for(_TEAM * size), *rest, SINGLE=single)
        if span.stop < n:
            wait_for(X)
    return terms.own, terms.other


def _exact_floats(X: Array, measure: Measure) -> tuple[Floats, float]:
    """Float32 rows, so scaled that no square of a difference leaves float32, if there is a way.

    Also the true distance that one of 1 between them stands for.
    """
    backend = backend_of(X)
    xp = backend.xp
    if X.dtype != xp.float32 or measure.formula not in _SINGLE_FORMULAS or not can_filter(X):
        return Floats(), 1.0
    sizes = xp.abs(X)
    most, least = map(float, fetch(xp.max(sizes), xp.min(xp.where(sizes > 0, sizes, math.inf))))
    scale = 2.0 ** (40 - math.frexp(most)[1])
    if least * scale < 2.0**-36:
        return Floats(), 1.0
    floats = to_floats(X, backend.put(np.append(scale, np.zeros(X.shape[1]))))
    return floats, measure.constant / scale**2 if measure.formula == Formula.SQUARE else 1 / scale


def _piece_edges(ends: np.ndarray, piece_ends: np.ndarray) -> np.ndarray:
    counts = np.diff(piece_ends, prepend=0)
    offsets = np.append(0, ends[:-1]) - WARP * (piece_ends - counts)
    return np.append(np.repeat(offsets, counts) + WARP * np.arange(piece_ends[-1]), ends[-1])


def _strips(X: Array, n_pieces: int, cost: float, once: bool, by_products: bool) -> list[slice]:
    """Runs of pieces."""
    size = int(STRIP_COST.value / (n_pieces * WARP**2 * cost))
    if once:
        size = min(size, max(_LEAST_STRIP, int(_STRIP_SHARE * n_pieces)))
    width = WARP * (X.shape[0] if by_products else n_pieces)
    cells = PRODUCT_CELLS.value if by_products else _PARTIAL_SUMS
    return tile_spans(n_pieces, width, min(cells, size * width), X)
