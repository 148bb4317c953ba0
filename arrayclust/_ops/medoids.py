"""The passes of k-medoids over a block of prepared points. Medoids and candidates are points."""

from typing import NamedTuple, Self

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.rows import Block
from arrayclust._ops.cpu import medoids as cpu
from arrayclust._ops.cuda import medoids as cuda
from arrayclust._ops.cuda.measure import if_measurable
from arrayclust._ops.forms import choose
from arrayclust._ops.metric import Metric
from arrayclust._ops.portable import medoids as portable


class SwapScores(NamedTuple):
    """Changes of cost, on the host. ``added[c]`` comes from making candidate c one more medoid, and
    ``added[c] + removed[c, m]`` from putting it in the place of medoid m. Unless they are
    `exact`, those two are lower bounds.
    """

    added: np.ndarray
    removed: np.ndarray
    exact: bool = True

    def merge(self, later: Self) -> "SwapScores":
        exact = self.exact and later.exact
        return SwapScores(self.added + later.added, self.removed + later.removed, exact)


def nearest_medoid(block: Block, medoids: Array, metric: Metric) -> Array:
    """The position of each row's nearest medoid; the lowest, among equals."""
    return _two_nearest(block, medoids, metric)[0]


def medoid_distance(block: Block, medoids: Array, metric: Metric) -> Array:
    """Each row's distance to its nearest medoid."""
    return _two_nearest(block, medoids, metric)[1]


def medoid_cost(block: Block, medoids: Array, metric: Metric) -> float:
    """The weighted sum of `medoid_distance`."""
    distances = medoid_distance(block, medoids, metric)
    xp = backend_of(distances).xp
    return float(xp.sum(distances if block.weights is None else distances * block.weights))


def swap_scores(block: Block, medoids: Array, candidates: Array, metric: Metric) -> SwapScores:
    """Score every swap of a medoid for a candidate at once (Schubert and Rousseeuw 2021)."""
    form = choose(
        block.X,
        portable=portable.swap_scores,
        cpu=cpu.swap_scores,
        cuda=if_measurable(metric, cuda.swap_scores),
    )
    nearest = _two_nearest(block, medoids, metric)
    totals = to_host(form(block, nearest, medoids.shape[0], candidates, metric))
    return SwapScores(totals[:, -1], totals[:, :-1])


def swap_bounds(block: Block, medoids: Array, candidates: Array, metric: Metric) -> SwapScores:
    """Close lower bounds on `swap_scores` where those are quicker; otherwise the scores."""
    if form := choose(block.X, portable=None, cpu=cpu.swap_bounds):
        nearest = _two_nearest(block, medoids, metric)
        if (totals := form(block, nearest, len(medoids), candidates, metric)) is not None:
            return SwapScores(totals[:, -1], totals[:, :-1], exact=False)
    return swap_scores(block, medoids, candidates, metric)


def _two_nearest(block: Block, medoids: Array, metric: Metric) -> tuple[Array, Array, Array]:
    key = to_host(medoids).tobytes()
    if block.cache.get("medoids") != key:
        form = choose(
            block.X,
            portable=portable.two_nearest,
            cpu=cpu.two_nearest,
            cuda=if_measurable(metric, cuda.two_nearest),
        )
        block.cache.update(two_nearest=form(block, medoids, metric), medoids=key)
    return block.cache["two_nearest"]
