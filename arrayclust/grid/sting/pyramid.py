"""STING's pyramid of statistics (Wang, Yang and Muntz 1997, section 3)."""

import numpy as np

from arrayclust._core.memory import require_memory
from arrayclust.grid.base import record
from arrayclust.grid.kernels.cells import CellStats, Grid, combine, halved

DISTRIBUTIONS = np.array(["none", "normal", "uniform"])
NONE, NORMAL, UNIFORM = range(3)
_LEAST_TESTED = 30
_CHI_SQUARED_2 = 13.8  # exceeded by chance once in a thousand times
_MOST_CONFLICT = 0.05
_ADVICE = "Use fewer cells or columns."


@record
class Level:
    """The occupied cells of one level of a STING pyramid.

    Attributes
    ----------
    edges : list of ndarray
        Cell ``c`` spans ``edges[j][c[j]]`` to ``edges[j][c[j] + 1]`` in column ``j``.
    cells : ndarray of shape (n_occupied, n_features)
    parent : ndarray of shape (n_occupied,)
        Each cell's parent, as a position in the level above.
    count : ndarray of shape (n_occupied,)
        The number of rows, or their weight.
    mean, std, minimum, maximum : ndarray of shape (n_occupied,), or None without an attribute
    distribution : ndarray of {"normal", "uniform", "none"}, or None without an attribute
    """

    edges: list[np.ndarray]
    cells: np.ndarray
    parent: np.ndarray
    count: np.ndarray
    mean: np.ndarray | None = None
    std: np.ndarray | None = None
    minimum: np.ndarray | None = None
    maximum: np.ndarray | None = None
    distribution: np.ndarray | None = None


def summary(counts: np.ndarray, moments: np.ndarray | None) -> tuple[np.ndarray, ...]:
    """The mean, standard deviation, minimum and maximum, or nothing without an attribute."""
    if moments is None:
        return ()
    mean, squares, _, _, least, greatest = moments.T
    return mean, np.sqrt(squares / counts), least, greatest


def _leaf_types(n: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Test skewness and kurtosis against each type. Where both pass, the likelier one wins."""
    _, std, least, most = summary(n, moments)
    cubes, fourths = moments.T[2:4]
    with np.errstate(all="ignore"):  # without spread the statistics are NaN, and fail both tests
        skewness = cubes / n / std**3
        kurtosis = fourths / n / std**4
        # The divisors are n times the variances of the two statistics in large samples.
        normal = n * (skewness**2 / 6 + (kurtosis - 3) ** 2 / 24) < _CHI_SQUARED_2
        uniform = n * (skewness**2 / 2.06 + (kurtosis - 1.8) ** 2 / 1.32) < _CHI_SQUARED_2
        uniform &= most - least < std * np.sqrt(2 * np.pi * np.exp(1))
    return np.where(n < _LEAST_TESTED, NONE, np.select([uniform, normal], [UNIFORM, NORMAL], NONE))


def _parent_types(
    children: CellStats,
    types: np.ndarray,
    conflicts: np.ndarray,
    parents: CellStats,
    up: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The type that most of each parent's rows follow, and the weight in conflict with it."""
    n_parents = len(parents.counts)
    votes = np.bincount(3 * up + types, children.counts, 3 * n_parents).reshape(-1, 3)
    elected = votes.argmax(axis=1)
    against = np.where(types == elected[up], conflicts, children.counts)
    mean, std = summary(children.counts, children.moments)[:2]
    parent_mean, parent_std = summary(parents.counts, parents.moments)[:2]
    # A mixture of shifted or stretched copies of a type is not of that type.
    with np.errstate(all="ignore"):
        margin = parent_std[up] * (0.1 + 4 / np.sqrt(children.counts))
        differs = np.maximum(abs(mean - parent_mean[up]), abs(std - parent_std[up])) > margin
    mixed = np.bincount(up, differs, n_parents) > 0
    conflict = np.where(mixed, parents.counts, np.bincount(up, against, n_parents))
    return np.where(conflict > _MOST_CONFLICT * parents.counts, NONE, elected), conflict


def build_pyramid(grid: Grid, leaves: CellStats) -> list[Level]:
    """The levels from the root down, each computed from the one below."""
    stats, edges, levels = leaves, list(grid.edges), []
    types = None if leaves.moments is None else _leaf_types(leaves.counts, leaves.moments)
    conflicts = np.zeros(len(leaves.counts))
    # A level, and as much again while it is built.
    cell_bytes = 2 * (4 * len(edges) + (12 if types is None else 100))
    for _ in range((max(grid.shape) - 1).bit_length() + 1):
        require_memory(len(stats.cells) * cell_bytes, "A level of the pyramid", _ADVICE)
        parents, up = combine(*stats, halvings=1)
        attribute: tuple[np.ndarray, ...] = ()
        if types is not None:
            attribute = *summary(stats.counts, stats.moments), DISTRIBUTIONS[types]
            types, conflicts = _parent_types(stats, types, conflicts, parents, up)
        levels.append(Level(edges, stats.cells, up, stats.counts, *attribute))
        stats, edges = parents, [*map(halved, edges)]
    return levels[::-1]
