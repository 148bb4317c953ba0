"""Rows meet the members of their nearest cells of k-means, as in an inverted file."""

from __future__ import annotations

import numpy as np

from arrayclust._core.dispatch import PieceSize
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.neighbors import joins
from arrayclust._neighbors.approximate.joins import Groups, join, join_all, operand

# More centers than these are sorted into cells of their own, which keeps the search linear.
FLAT_CENTERS = PieceSize(600)
_CENTER_CELL_ROWS, _CENTER_PROBES = 32, 4
_SAMPLE_PER_CENTER, _LLOYD_STEPS = 7, 2
# The mean of a diffuse cell is near to everything, unlike its members. With this share of its
# variance as a handicap, token vectors reach the same recall with 40% fewer pairs.
_HANDICAP = 0.35
# A cell of so many times the usual size, as around a pile of equal rows, is cut up at random.
# Cells of centers never are: the diffuse ones lie together, and most rows need one of them.
_OVERSIZE = 24


def probe_cells(
    lists: joins.Lists,
    cell_rows: int,
    n_probes: int,
    rng: np.random.RandomState,
    *,
    cuts: bool = True,
) -> np.ndarray:
    """Join each source with `n_probes` cells of targets. Returns the sources, cell by cell."""
    sources, targets = lists.sources, lists.targets
    centers = _centers(targets, max(1, len(targets) // cell_rows), rng)
    probes = _nearest(sources, centers, min(n_probes, len(centers)), rng)
    homes = probes[:, :1] if sources is targets else _nearest(targets, centers, 1, rng)
    most = _OVERSIZE * cell_rows if cuts else len(targets) + 1
    parts = np.bincount(homes[:, 0], minlength=len(centers)) // most + 1
    if (n_cells := int(parts.sum())) > len(centers):
        probes = _dealt_out(probes, parts, rng)
        homes = probes[:, :1] if sources is targets else _dealt_out(homes, parts, rng)
    members = Groups.named_by(homes, n_cells)
    first = members if sources is targets else Groups.named_by(probes[:, :1], n_cells)
    # The nearest cell comes first, so that few rows of the others get on a list.
    join(lists, first, members)
    join(lists, Groups.named_by(probes[:, 1:], n_cells), members)
    return first.rows


def fill_up(lists: joins.Lists, k: int) -> None:
    """Let the sources that have met fewer than `k` targets meet all."""
    if len(short := np.flatnonzero(lists.rows(k - 1, k) < 0)):
        join_all(lists, short)


def _nearest(
    rows: joins.Operand, centers: joins.Operand, k: int, rng: np.random.RandomState
) -> np.ndarray:
    lists = joins.Lists(rows, centers, k)
    if len(centers) <= FLAT_CENTERS.value:
        join_all(lists)
    else:
        probe_cells(lists, _CENTER_CELL_ROWS, _CENTER_PROBES + k // 2, rng, cuts=False)
        fill_up(lists, k)
    return lists.rows(0, k)


def _centers(rows: joins.Operand, count: int, rng: np.random.RandomState) -> joins.Operand:
    """Up to `count` centers, from a few steps of Lloyd's method on a sample."""
    X = rows.X[rng.permutation(len(rows))[: count * _SAMPLE_PER_CENTER]]
    sample, centers = operand(X, rows.quantizer), operand(X[:count], rows.quantizer)
    for _ in range(_LLOYD_STEPS):
        cells = Groups.named_by(_nearest(sample, centers, 1, rng), len(centers))
        means, variances = _moments(X, cells, centers.X)
        centers = operand(means.astype(X.dtype), rows.quantizer, _HANDICAP * variances)
    return centers


def _moments(X: np.ndarray, cells: Groups, centers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The means and total variances of the cells that have rows."""
    centers, sums, squares = centers.astype(float), np.zeros(centers.shape), np.zeros(len(centers))
    parallel_map(
        lambda span: joins.add_deviations(X, cells, span, centers, sums, squares),
        spans(len(centers), 256),
    )
    sizes = cells.sizes[used := cells.sizes > 0]
    shifts = sums[used] / sizes[:, None]
    variances = squares[used] / sizes - np.einsum("ij,ij->i", shifts, shifts)
    return centers[used] + shifts, np.maximum(variances, 0)


def _dealt_out(cells: np.ndarray, parts: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
    """The table of `cells`, with each replaced by one of its `parts`."""
    parts, lots = parts.astype(np.int32), rng.randint(2**30, size=(len(cells), 1), dtype=np.int32)
    return (np.cumsum(parts, dtype=np.int32) - parts)[cells] + lots % parts[cells]
