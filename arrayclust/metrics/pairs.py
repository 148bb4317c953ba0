"""Indices that count the pairs of rows on which two labelings agree."""

import math

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import Array, XpLike, backend_of
from arrayclust._core.boundary import takes_tensors
from arrayclust.metrics.contingency import tabulate


def _pair_counts(
    labels_true: ArrayLike, labels_pred: ArrayLike, xp: XpLike
) -> tuple[int, int, int, int]:
    """Pairs together in both, in one only, and in neither; as Python's unbounded integers."""
    table = tabulate(labels_true, labels_pred, xp)
    both, in_true, in_pred = (
        int(np.sum(sizes * (sizes - 1) // 2))
        for sizes in (table.counts, table.row_totals, table.column_totals)
    )
    n_pairs = math.comb(int(table.counts.sum()), 2)
    return both, in_true - both, in_pred - both, n_pairs - in_true - in_pred + both


@takes_tensors
def pair_confusion_matrix(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, xp: XpLike = None
) -> Array:
    """Count ordered pairs of rows by whether each labeling puts them together.

    Parameters
    ----------
    labels_true, labels_pred, xp
        As in `adjusted_rand_score`.

    Returns
    -------
    array of shape (2, 2)
        Row 1 is together in `labels_true`; column 1 is together in `labels_pred`.

    Examples
    --------
    >>> from arrayclust.metrics import pair_confusion_matrix
    >>> pair_confusion_matrix([0, 0, 1, 1], ["a", "a", "b", "c"])
    array([[8, 0],
           [2, 2]])
    """
    both, only_true, only_pred, neither = _pair_counts(labels_true, labels_pred, xp)
    return backend_of(labels_true).put(2 * np.array([[neither, only_pred], [only_true, both]]))


@takes_tensors
def rand_score(labels_true: ArrayLike, labels_pred: ArrayLike, *, xp: XpLike = None) -> float:
    """The share of pairs that both labelings put together, or both put apart (Rand 1971).

    Parameters
    ----------
    labels_true, labels_pred, xp
        As in `adjusted_rand_score`.

    Returns
    -------
    float
        From 0 to 1, which means the same partition.

    Examples
    --------
    >>> from arrayclust.metrics import rand_score
    >>> round(rand_score([0, 0, 1, 1], ["a", "a", "b", "c"]), 3)
    0.833
    """
    both, only_true, only_pred, neither = _pair_counts(labels_true, labels_pred, xp)
    agreeing, differing = both + neither, only_true + only_pred
    return agreeing / (agreeing + differing) if differing else 1.0


@takes_tensors
def adjusted_rand_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, xp: XpLike = None
) -> float:
    """The Rand index, corrected for chance (Hubert and Arabie 1985).

    Parameters
    ----------
    labels_true, labels_pred : array-like of shape (n_samples,)
        Two labelings of the same rows: any integers or strings. -1 is a label like any other.
    xp : module, str or None, default=None
        Where to compute: an array library, ``"auto"``, or None for where the input is.

    Returns
    -------
    float
        About 0 for unrelated labelings, and 1 for the same partition.

    Examples
    --------
    >>> from arrayclust.metrics import adjusted_rand_score
    >>> round(adjusted_rand_score([0, 0, 1, 1], ["a", "a", "b", "c"]), 3)
    0.571
    """
    both, only_true, only_pred, neither = _pair_counts(labels_true, labels_pred, xp)
    if not only_true + only_pred:
        return 1.0
    excess = 2 * (both * neither - only_true * only_pred)
    return excess / (excess + (only_true + only_pred) * (both + only_true + only_pred + neither))


@takes_tensors
def fowlkes_mallows_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, xp: XpLike = None
) -> float:
    """The geometric mean of precision and recall over pairs (Fowlkes and Mallows 1983).

    Parameters
    ----------
    labels_true, labels_pred, xp
        As in `adjusted_rand_score`.

    Returns
    -------
    float
        TP / sqrt((TP + FP)(TP + FN)), from 0 to 1. It is 0 if no pair is together in both.

    Examples
    --------
    >>> from arrayclust.metrics import fowlkes_mallows_score
    >>> round(fowlkes_mallows_score([0, 0, 1, 1], ["a", "a", "b", "c"]), 3)
    0.707
    """
    both, only_true, only_pred, _ = _pair_counts(labels_true, labels_pred, xp)
    return math.sqrt(both**2 / ((both + only_true) * (both + only_pred))) if both else 0.0


@takes_tensors
def pair_jaccard_score(
    labels_true: ArrayLike, labels_pred: ArrayLike, *, xp: XpLike = None
) -> float:
    """Of the pairs that either labeling puts together, the share that both do.

    Parameters
    ----------
    labels_true, labels_pred, xp
        As in `adjusted_rand_score`.

    Returns
    -------
    float
        TP / (TP + FP + FN), from 0 to 1, which means the same partition.

    Examples
    --------
    >>> from arrayclust.metrics import pair_jaccard_score
    >>> pair_jaccard_score([0, 0, 1, 1], ["a", "a", "b", "c"])
    0.5
    """
    both, only_true, only_pred, _ = _pair_counts(labels_true, labels_pred, xp)
    differing = only_true + only_pred
    return both / (both + differing) if differing else 1.0
