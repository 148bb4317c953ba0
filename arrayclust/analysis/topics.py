"""Do the rows hold topics: groups in many directions, with valleys too shallow to prove singly?

Their null is a cloud with the same principal components, each shuffled on its own.
"""

import math

import numpy as np

from arrayclust._neighbors import neighbor_lists
from arrayclust.distances import Points
from arrayclust.graph import Leiden
from arrayclust.metrics.valleys import N_NEIGHBORS, Valleys

MANY_COLUMNS = 30
_SAMPLE, _LEAST_ROWS = 3000, 60
# Along fewer directions, or on a surface of fewer dimensions, the valleys can be trusted.
_LEAST_AXES, _LEAST_DIMENSIONS = 10, 4.5
# Skewed and bent clouds stay under this log ratio of the null's shortfall in modularity to theirs.
_LEAST_GAP = 0.45


def has_topics(valleys: Valleys, n_columns: int, seed: int) -> bool:
    if n_columns < MANY_COLUMNS or valleys.n_distinct < _LEAST_ROWS:
        return False
    rng = np.random.default_rng(seed)
    rows = rng.permutation(valleys.components)[:_SAMPLE]
    if valleys.n_leading < _LEAST_AXES or _local_dimension(rows) < _LEAST_DIMENSIONS:
        return False
    own, null = (
        1 - Leiden(resolution=1.0, random_state=seed).fit(X).modularity_
        for X in (rows, rng.permuted(rows, axis=0))
    )
    return bool(null > math.exp(_LEAST_GAP) * own)


def _local_dimension(X: np.ndarray) -> float:
    """The median over the rows of Levina and Bickel's estimate (NIPS 2004)."""
    lengths = neighbor_lists(Points(X), N_NEIGHBORS).distances
    with np.errstate(divide="ignore", invalid="ignore"):
        dimensions = 1 / np.log(lengths[:, -1:] / lengths[:, :-1]).mean(axis=1)
    return float(np.median(np.nan_to_num(dimensions)))
