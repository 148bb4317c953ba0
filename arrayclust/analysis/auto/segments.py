"""Segments of a table with categories, such as one of customers, where valleys are rare.

Its null is a table of independent columns. Segments are worth having if they sum up the rows better
than they would that table's, as in the gap statistic (Tibshirani, Walther and Hastie 2001).
"""

import math

import numpy as np
from sklearn.base import clone

from arrayclust._core.threads import parallel_map
from arrayclust.analysis.auto.families import NARROW_COLUMNS, Proposal
from arrayclust.analysis.auto.selection import Search, Trial
from arrayclust.analysis.topics import MANY_COLUMNS
from arrayclust.distances.distinct import count_values

MOST_SEGMENTS = 8
_LEAST_SHARE, _MOST_SHARE = 0.02, 0.6
_LEAST_STABILITY, _N_RESAMPLES = 0.75, 3
# The gap between two tables of independent columns stays under this, plus one over the rows' root.
_LEAST_GAP = 0.01
# The fewest segments that reach this share of the greatest gap are enough.
_ENOUGH = 0.8
# A scale from 0 to 10, and what fills its gaps.
_MOST_ANSWERS = 12


def has_categories(kinds: list[str], encoded: np.ndarray) -> bool:
    """Whether these are columns of categories, flags or a survey's answers, in some part."""
    # Among many measurements, such as pixels, a few hold only 0 and 1 by chance.
    flags = ["boolean"] * (len(kinds) < MANY_COLUMNS)
    if not {"nominal", *flags}.isdisjoint(kinds):
        return True
    most = min(_MOST_ANSWERS, len(encoded) / 4)
    return len(kinds) > NARROW_COLUMNS and bool(np.median(count_values(encoded)) <= most)


def _is_usable(trial: Trial) -> bool:
    """Whether no segment is a crumb, and few rows are left out."""
    return trial.shares.min() >= _LEAST_SHARE and trial.shares.sum() >= 1 - 5 * _LEAST_SHARE


def better_segments(
    search: Search, best: int, widths: list[int], most: int, rng: np.random.RandomState
) -> int | None:
    """The place among the trials of k-means segments that are of more use than the `best`.

    Each column of the table takes so many `widths` of the encoded ones.
    """
    space, families, rival = len(search.spaces) - 1, search.spaces[-1], search.trials[best]
    if _is_usable(rival) and rival.shares.max() <= _MOST_SHARE:
        return None
    blocks = np.split(families.X, np.cumsum(widths)[:-1], axis=1)
    shuffled = np.hstack([block[rng.permutation(len(block))] for block in blocks])
    places = search.centers(space, range(2, most + 1))
    places = [at for at in places if _is_usable(search.trials[at])]
    seeds = rng.randint(2**31, size=_N_RESAMPLES).tolist()

    def judge(at: int) -> tuple[float, float]:
        _, model, labels, *_ = search.trials[at]
        null = clone(model).fit(shuffled, sample_weight=families.weights).inertia_
        gap = math.log(null / model.inertia_) if null and model.inertia_ else float(null > 0)
        return gap, families.stability(Proposal(model, labels), seeds).min()

    if not places:
        return None
    gaps, stabilities = np.transpose(parallel_map(judge, places))
    if not (is_real := gaps > _LEAST_GAP + 1 / math.sqrt(families.n_rows)).any():
        return None
    stabilities = np.where(is_real, np.nan_to_num(stabilities), -1)
    gaps[stabilities < min(_LEAST_STABILITY, stabilities.max())] = 0
    found = places[np.argmax(gaps >= _ENOUGH * gaps.max())]
    is_finer = search.trials[found].n_clusters > rival.n_clusters
    return found if is_finer or not _is_usable(rival) else None
