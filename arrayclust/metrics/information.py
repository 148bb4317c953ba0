"""Indices that measure how much one labeling tells about another."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import coo_array, issparse
from scipy.special import gammaln

from arrayclust._core.backend import XpLike, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.params import check_choice, check_real
from arrayclust.metrics.contingency import tabulate
from arrayclust.metrics.contingency_table import ContingencyTable

_AVERAGES: dict[str, Callable[[float, float], float]] = {
    "arithmetic": lambda a, b: (a + b) / 2,
    "geometric": lambda a, b: (a * b) ** 0.5,
    "min": min,
    "max": max,
}


def _information(rows: np.ndarray, columns: np.ndarray, counts: np.ndarray) -> float:
    """The mutual information, in nats, of a table with these non-empty cells."""
    if not len(counts) or np.ptp(rows) == 0 or np.ptp(columns) == 0:
        return 0.0
    n = float(counts.sum())
    expected = np.bincount(rows, counts)[rows] / n * np.bincount(columns, counts)[columns]
    return max(0.0, float(np.sum(counts * np.log(counts / expected))) / n)


def _entropies(table: ContingencyTable) -> tuple[float, float, float]:
    """That of each labeling, and the part that they share."""
    n = table.counts.sum()
    first, second = (
        float(np.sum(sizes / n * np.log(n / sizes)))
        for sizes in (table.row_totals, table.column_totals)
    )
    return first, second, _information(table.rows, table.columns, table.counts)


def _is_one_partition(table: ContingencyTable) -> bool:
    return table.shape[0] == table.shape[1] == len(table.counts)


def _chance_information(table: ContingencyTable) -> float:
    """The mean mutual information when one labeling is shuffled (Vinh, Epps and Bailey 2010)."""
    n, total = float(table.counts.sum()), 0.0
    sizes, repeats = np.unique(table.column_totals.astype(float), return_counts=True)
    for size, n_classes in zip(*np.unique(table.row_totals, return_counts=True), strict=True):
        # An overlap is hypergeometric. By Bernstein's bound, under 1e-20 lies beyond this reach.
        mean = size * sizes / n
        reach = 10 * np.sqrt(mean) + 35
        least = np.maximum(np.ceil(mean - reach), size + sizes - n).clip(0)
        most = np.minimum(np.floor(mean + reach), sizes).clip(max=size)
        lengths = (most - least + 1).astype(np.intp)
        pair = np.repeat(np.arange(len(sizes)), lengths)
        starts, other = np.cumsum(lengths) - lengths, sizes[pair]
        overlap = np.arange(len(pair)) + (least - starts)[pair]
        parts = overlap, size - overlap, other - overlap, n - size - other + overlap
        log_odds = -sum(gammaln(part + 1) for part in parts)
        odds = np.exp(log_odds - np.maximum.reduceat(log_odds, starts)[pair])
        terms = odds * overlap * np.log(overlap.clip(1) / mean[pair])
        total += n_classes * (repeats @ (np.bincount(pair, terms) / np.bincount(pair, odds)))
    return float(total / n)


@takes_tensors
def mutual_info_score(
    labels_true: ArrayLike | None,
    labels_pred: ArrayLike | None,
    *,
    contingency: ArrayLike | None = None,
    xp: XpLike = None,
) -> float:
    """How much one labeling tells about the other, in nats.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        Two labelings of the same rows: any integers or strings. -1 is a label like any other.
    contingency : array or sparse matrix of shape (n_classes, n_clusters), optional
        Counts to use in place of the labels, which may then be None.
    xp : module, str or None, default=None
        Where to compute: an array library, ``"auto"``, or None for where the input is.

    Returns
    -------
    float
        0 for independent labelings, and at most the lesser entropy.

    Examples
    --------
    >>> from arrayclust.metrics import mutual_info_score
    >>> round(mutual_info_score([0, 0, 1, 1], ["a", "a", "b", "c"]), 3)
    0.693
    """
    if contingency is None:
        table = tabulate(labels_true, labels_pred, xp)
        return _information(table.rows, table.columns, table.counts)
    cells = coo_array(contingency if issparse(contingency) else to_host(contingency), dtype=float)
    if cells.ndim != 2 or not np.all(np.isfinite(cells.data) & (cells.data >= 0)):
        raise ValueError("contingency must be a matrix of finite counts, none of them negative.")
    cells = cells.tocsr().tocoo()  # adds up repeated entries
    held = cells.data > 0
    return _information(cells.row[held], cells.col[held], cells.data[held])


@takes_tensors
def normalized_mutual_info_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    average_method: str = "arithmetic",
    xp: XpLike = None,
) -> float:
    """The mutual information of two labelings, over the average of their entropies.

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        Two labelings of the same rows: any integers or strings. -1 is a label like any other.
    average_method : {"arithmetic", "geometric", "min", "max"}, default="arithmetic"
        How the two entropies are averaged.
    xp : module, str or None, default=None
        Where to compute: an array library, ``"auto"``, or None for where the input is.

    Returns
    -------
    float
        From 0 to 1, which means the same partition.

    Examples
    --------
    >>> from arrayclust.metrics import normalized_mutual_info_score
    >>> round(normalized_mutual_info_score([0, 0, 1, 1], ["a", "a", "b", "c"]), 3)
    0.8
    """
    average = _AVERAGES[check_choice("average_method", average_method, _AVERAGES)]
    if _is_one_partition(table := tabulate(labels_true, labels_pred, xp)):
        return 1.0
    first, second, shared = _entropies(table)
    return min(shared / average(first, second), 1.0) if shared else 0.0


@takes_tensors
def adjusted_mutual_info_score(
    labels_true: ArrayLike,
    labels_pred: ArrayLike,
    *,
    average_method: str = "arithmetic",
    xp: XpLike = None,
) -> float:
    """The normalised mutual information, corrected for chance (Vinh, Epps and Bailey 2010).

    Parameters
    ----------
    labels_true, labels_pred, average_method, xp
        As in `normalized_mutual_info_score`.

    Returns
    -------
    float
        About 0 for unrelated labelings, and 1 for the same partition.

    Examples
    --------
    >>> from arrayclust.metrics import adjusted_mutual_info_score
    >>> round(adjusted_mutual_info_score([0, 0, 1, 1], ["a", "a", "b", "c"]), 3)
    0.571
    """
    average = _AVERAGES[check_choice("average_method", average_method, _AVERAGES)]
    if _is_one_partition(table := tabulate(labels_true, labels_pred, xp)):
        return 1.0
    if 1 in table.shape or table.counts.sum() in table.shape:  # every shuffle tells the same
        return 0.0
    first, second, shared = _entropies(table)
    chance = _chance_information(table)
    return min((shared - chance) / (average(first, second) - chance), 1.0)


@takes_tensors
def homogeneity_completeness_v_measure(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, beta: float = 1.0, xp: XpLike = None
) -> tuple[float, float, float]:
    """`homogeneity_score`, `completeness_score` and `v_measure_score`, from one table.

    Parameters
    ----------
    labels_true, labels_pred, beta, xp
        As in `v_measure_score`.

    Returns
    -------
    tuple of float
        Each from 0 to 1.

    Examples
    --------
    >>> from arrayclust.metrics import homogeneity_completeness_v_measure
    >>> scores = homogeneity_completeness_v_measure([0, 0, 1, 1], ["a", "a", "b", "c"])
    >>> [round(score, 3) for score in scores]
    [1.0, 0.667, 0.8]
    """
    beta = check_real("beta", beta, 0)
    *entropies, shared = _entropies(tabulate(labels_true, labels_pred, xp))
    pure, whole = (min(shared / entropy, 1.0) if entropy else 1.0 for entropy in entropies)
    return pure, whole, (1 + beta) * pure * whole / (beta * pure + whole or 1.0)


@takes_tensors
def homogeneity_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, xp: XpLike = None
) -> float:
    """The share of the classes' entropy that the clusters explain.

    Parameters
    ----------
    labels_true, labels_pred, xp
        As in `v_measure_score`.

    Returns
    -------
    float
        From 0 to 1, which means that no cluster mixes classes.

    Examples
    --------
    >>> from arrayclust.metrics import homogeneity_score
    >>> round(homogeneity_score([0, 0, 1, 1], ["a", "a", "b", "c"]), 3)
    1.0
    """
    return homogeneity_completeness_v_measure(labels_true, labels_pred, xp=xp)[0]


@takes_tensors
def completeness_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, xp: XpLike = None
) -> float:
    """The share of the clusters' entropy that the classes explain.

    Parameters
    ----------
    labels_true, labels_pred, xp
        As in `v_measure_score`.

    Returns
    -------
    float
        From 0 to 1, which means that no class is split.

    Examples
    --------
    >>> from arrayclust.metrics import completeness_score
    >>> round(completeness_score([0, 0, 1, 1], ["a", "a", "b", "c"]), 3)
    0.667
    """
    return homogeneity_completeness_v_measure(labels_true, labels_pred, xp=xp)[1]


@takes_tensors
def v_measure_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, beta: float = 1.0, xp: XpLike = None
) -> float:
    """The harmonic mean of homogeneity and completeness (Rosenberg and Hirschberg 2007).

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        Two labelings of the same rows: any integers or strings. -1 is a label like any other.
    beta : float, default=1
        Above 1, completeness counts for more than homogeneity.
    xp : module, str or None, default=None
        Where to compute: an array library, ``"auto"``, or None for where the input is.

    Returns
    -------
    float
        From 0 to 1, which means the same partition.

    Examples
    --------
    >>> from arrayclust.metrics import v_measure_score
    >>> round(v_measure_score([0, 0, 1, 1], ["a", "a", "b", "c"]), 3)
    0.8
    """
    return homogeneity_completeness_v_measure(labels_true, labels_pred, beta=beta, xp=xp)[2]
