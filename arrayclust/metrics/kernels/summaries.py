"""Statistics by group of a host matrix in which NaN is a gap: of floats, or float64 CSR."""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.sparse import csr_array

from arrayclust._core.grouping import by_label
from arrayclust._core.threads import parallel_map, spans, thread_count
from arrayclust._ext.metrics import summaries

FloatMatrix: TypeAlias = np.ndarray | csr_array

_SPAN_CELLS = 2**19
_RUN_COLUMNS = 1024


class Summary(NamedTuple):
    """Per group and column. The last four are NaN without values; `std` divides by `weight`."""

    n_values: np.ndarray
    weight: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    least: np.ndarray
    greatest: np.ndarray


class OuterValues(NamedTuple):
    """By side, column and rank: the few least distinct `values` of each column, then those of its
    negation, padded with infinity; and their `weights`. `totals` weigh all values of each column.
    """

    values: np.ndarray
    weights: np.ndarray
    totals: np.ndarray


def _spans(X: np.ndarray, n_groups: int) -> list[slice]:
    return spans(len(X), max(_SPAN_CELLS // X.shape[1], 64 * n_groups))


def _csr_arrays(X: csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    indices = X.indices.astype(np.int32, order="C", copy=False)
    return np.ascontiguousarray(X.data), indices, X.indptr.astype(np.int64)


def _by_group(X: csr_array, groups: np.ndarray) -> summaries.SparseGroups:
    starts = np.append(np.int64(0), np.bincount(groups).cumsum())
    return summaries.SparseGroups(*_csr_arrays(X), by_label(groups, len(starts)), starts)


def outer_values(X: FloatMatrix, weights: np.ndarray | None, columns: np.ndarray) -> OuterValues:
    """The values at both ends of these `columns`."""
    if isinstance(X, np.ndarray):
        found = summaries.outer_values(X, weights, columns)
    else:
        given = *_csr_arrays(X), weights
        runs = spans(X.shape[1], max(_RUN_COLUMNS, -(-X.shape[1] // thread_count())))
        parts = parallel_map(lambda s: summaries.sparse_outer_values(*given, s.start, s.stop), runs)
        found = np.concat(parts)[columns]
    values, shares = found[:, :-1].reshape(len(columns), 2, 2, -1).transpose(1, 2, 0, 3)
    return OuterValues(values, shares, found[:, -1])


def summarize(
    X: FloatMatrix, groups: np.ndarray, weights: np.ndarray | None, n_groups: int
) -> Summary:
    """`weights` are positive."""
    if not isinstance(X, np.ndarray):
        sparse, out = _by_group(X, groups), np.empty((6, n_groups, X.shape[1]))
        parallel_map(lambda group: sparse.summarize(group, weights, out[:, group]), range(n_groups))
        return Summary(*out)
    pieces = [
        (X[s], groups[s], weights if weights is None else weights[s]) for s in _spans(X, n_groups)
    ]
    found = np.array(parallel_map(lambda piece: summaries.extents(*piece, n_groups), pieces))
    counts, weight = np.moveaxis(found[..., :2].sum(axis=0), -1, 0)
    present = np.where(counts > 0, 1, np.nan)
    least, greatest = found[..., 2].min(axis=0) * present, found[..., 3].max(axis=0) * present

    def mean_moments(origins: np.ndarray) -> np.ndarray:
        sums = parallel_map(lambda piece: summaries.moments(*piece, origins, 1 / unit), pieces)
        return np.moveaxis(np.sum(sums, axis=0), -1, 0) / (weight * present)

    with np.errstate(invalid="ignore"):  # infinite values give NaN
        # In units of the range, squares neither overflow nor underflow.
        unit = np.where(greatest - least > 1e-300, greatest - least, 1)
        mean = least + mean_moments(least)[0] * unit
        return Summary(counts, weight, mean, np.sqrt(mean_moments(mean)[1]) * unit, least, greatest)


def add_offsets(
    X: FloatMatrix,
    groups: np.ndarray,
    centers: np.ndarray,
    scales: np.ndarray,
    gap_cost: float,
    costs: np.ndarray,
) -> None:
    """Add to `costs` each row's squared, scaled distance to the center of its group."""
    if not isinstance(X, np.ndarray):
        add = _by_group(X, groups).add_offsets
        parallel_map(lambda g: add(g, centers[g], scales, gap_cost, costs), range(len(centers)))
        return
    parallel_map(
        lambda s: summaries.add_offsets(X[s], groups[s], centers, scales, gap_cost, costs[s]),
        _spans(X, 1),
    )
