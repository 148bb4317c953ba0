"""Statistics by group of a float matrix on the host, in which NaN is a gap."""

from typing import NamedTuple

import numpy as np

import arrayclust._ext.summaries as summaries
from arrayclust._core.threads import parallel_map, spans

_SPAN_CELLS = 2**19


class Summary(NamedTuple):
    """Per group and column. The others are NaN where `n_values` is 0; `std` divides by it."""

    n_values: np.ndarray
    mean: np.ndarray
    std: np.ndarray
    least: np.ndarray
    greatest: np.ndarray


def _spans(X: np.ndarray, n_groups: int) -> list[slice]:
    return spans(len(X), max(_SPAN_CELLS // X.shape[1], 64 * n_groups))


def summarise(X: np.ndarray, groups: np.ndarray, n_groups: int) -> Summary:
    pieces = _spans(X, n_groups)
    found = np.array(parallel_map(lambda s: summaries.extents(X[s], groups[s], n_groups), pieces))
    counts = found[..., 0].sum(axis=0)
    present = np.where(counts > 0, 1, np.nan)
    least, greatest = found[..., 1].min(axis=0) * present, found[..., 2].max(axis=0) * present

    def mean_moments(origins: np.ndarray) -> np.ndarray:
        sums = parallel_map(lambda s: summaries.moments(X[s], groups[s], origins, 1 / unit), pieces)
        return np.moveaxis(np.sum(sums, axis=0), -1, 0) / (counts * present)

    with np.errstate(invalid="ignore"):  # infinite values give NaN
        # In units of the widest range, squares neither overflow nor underflow.
        widest = np.fmax.reduce(greatest - least, axis=0)
        unit = np.where(widest > 1e-300, widest, 1)
        mean = least + mean_moments(least)[0] * unit
        return Summary(counts, mean, np.sqrt(mean_moments(mean)[1]) * unit, least, greatest)


def add_offsets(
    X: np.ndarray,
    groups: np.ndarray,
    centres: np.ndarray,
    scales: np.ndarray,
    gap_cost: float,
    costs: np.ndarray,
) -> None:
    """Add to `costs` each row's squared, scaled distance to the centre of its group."""
    parallel_map(
        lambda s: summaries.add_offsets(X[s], groups[s], centres, scales, gap_cost, costs[s]),
        _spans(X, 1),
    )
