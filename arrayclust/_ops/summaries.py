"""Statistics by group of a float matrix on the host, dense or CSR, in which NaN is a gap."""

from typing import Any, NamedTuple

import numpy as np

import arrayclust._ext.summaries as summaries
from arrayclust._core.threads import parallel_map, spans

_SPAN_CELLS = 2**19


class Summary(NamedTuple):
    """Per group and column. The last four are NaN without values; `std` divides by `weight`."""

    n_values: np.ndarray
    weight: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    least: np.ndarray
    greatest: np.ndarray


def _spans(X: np.ndarray, n_groups: int) -> list[slice]:
    size = max(_SPAN_CELLS // X.shape[1], 16 * n_groups)
    return spans(len(X), size) or [slice(0, 0)]


def summarise(X: Any, groups: np.ndarray, weights: np.ndarray | None, n_groups: int) -> Summary:
    """`weights` are positive."""
    if not isinstance(X, np.ndarray):
        return _summarise_sparse(X, groups, weights, n_groups)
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
        # In units of the widest range, squares neither overflow nor underflow.
        widest = np.fmax.reduce(greatest - least, axis=0)
        unit = np.where(widest > 1e-300, widest, 1)
        mean = least + mean_moments(least)[0] * unit
        return Summary(counts, weight, mean, np.sqrt(mean_moments(mean)[1]) * unit, least, greatest)


def _entry_cells(X: Any, groups: np.ndarray) -> np.ndarray:
    """The group and column of each stored entry, as one number."""
    cells = (groups * X.shape[1]).repeat(np.diff(X.indptr))
    cells += X.indices
    return cells


def _summarise_sparse(
    X: Any, groups: np.ndarray, weights: np.ndarray | None, n_groups: int
) -> Summary:
    """The stored entries as one column, pooled with the zeros."""
    cells, shape = _entry_cells(X, groups), (n_groups, X.shape[1])
    by_entry = None if weights is None else weights.repeat(np.diff(X.indptr))
    found = summarise(X.data[:, None], cells, by_entry, n_groups * X.shape[1])
    stored = Summary(*(values.reshape(shape) for values in found))
    # Gaps are stored entries too.
    gaps = np.flatnonzero(np.isnan(X.data))
    n_gaps, gap_weight = (
        np.bincount(cells[gaps], by, stored.mean.size).reshape(shape)
        for by in (None, None if by_entry is None else by_entry[gaps])
    )
    counts = np.bincount(groups)[:, None] - n_gaps
    zero = np.where(counts > stored.n_values, 0, np.nan)
    weight = np.where(zero == 0, np.bincount(groups, weights)[:, None] - gap_weight, stored.weight)
    with np.errstate(invalid="ignore"):
        share = np.minimum(stored.weight / weight, 1)
        mean, std = (np.where(share == 0, 0, values) for values in (stored.mean, stored.std))
        std = np.sqrt(share) * np.hypot(std, np.sqrt(1 - share) * mean)
        ends = np.fmin(stored.least, zero), np.fmax(stored.greatest, zero)
        return Summary(counts, weight, share * mean, std, *ends)


def add_offsets(
    X: Any,
    groups: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
    gap_cost: float,
    costs: np.ndarray,
) -> None:
    """Add to `costs` each row's squared, scaled distance to the centre of its group."""
    if not isinstance(X, np.ndarray):
        with np.errstate(invalid="ignore"):  # infinite values give NaN
            costs += _sparse_offsets(X, groups, centres, scales, gap_cost)
        return
    parallel_map(
        lambda s: summaries.add_offsets(X[s], groups[s], centres, scales, gap_cost, costs[s]),
        _spans(X, 1),
    )


def _sparse_offsets(
    X: Any, groups: np.ndarray, centres: np.ndarray, scales: np.ndarray, gap_cost: float
) -> np.ndarray:
    """The cost of a row of zeros, and for each stored entry what it changes."""
    cells = _entry_cells(X, groups)
    n_stored = np.bincount(cells, minlength=centres.size).reshape(centres.shape)
    # A column without zeros may lie far from zero, and would drown the others.
    at_zero = (np.where(n_stored < np.bincount(groups)[:, None], centres, 0) * scales) ** 2

    def offsets(span: slice) -> np.ndarray:
        ends = X.indptr[span.start : span.stop + 1]
        at = slice(ends[0], ends[-1])
        squares = ((X.data[at] - centres.take(cells[at])) * scales.take(X.indices[at])) ** 2
        squares[np.isnan(squares)] = gap_cost
        rows = np.arange(len(ends) - 1).repeat(np.diff(ends))
        return np.bincount(rows, squares - at_zero.take(cells[at]), len(ends) - 1)

    pieces = spans(X.shape[0], _SPAN_CELLS // 8 * X.shape[0] // (X.nnz + 1))
    return (at_zero.sum(axis=1)[groups] + np.concatenate(parallel_map(offsets, pieces))).clip(0)
