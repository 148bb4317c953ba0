"""Starting centres for k-means."""

from functools import partial, reduce
from operator import add
from os import urandom

import numpy as np

from arrayclust._core.backend import Array
from arrayclust._core.draws import rows_at_shares
from arrayclust._core.progress import progress
from arrayclust._core.rows import Rows
from arrayclust._ops.kmeans import unit_length
from arrayclust._ops.seeding import (
    Seed,
    Seeding,
    block_mass,
    candidate_gains,
    draw_rows,
    end_seeding,
)


def rows_as_centres(rows: Rows, indices: np.ndarray, spherical: bool) -> Array:
    xp = rows.backend.xp
    points = rows.take(indices)
    if points.dtype != xp.float64:
        points = xp.astype(points, xp.float64)
    return unit_length(points) if spherical else points


def random_rows(
    rows: Rows, n_clusters: int, rng: np.random.RandomState, spherical: bool = False
) -> tuple[Array, np.ndarray]:
    """Float64 centres at distinct rows that are drawn by weight, and the numbers of those rows."""
    indices = rows.sample(n_clusters, rng)
    return rows_as_centres(rows, indices, spherical), indices


def kmeans_plusplus(
    rows: Rows,
    n_clusters: int,
    rng: np.random.RandomState,
    spherical: bool = False,
    n_trials: int | None = None,
) -> tuple[Array, np.ndarray]:
    """Float64 centres by greedy k-means++, and the numbers of their rows.

    Each round draws a few rows by their weighted squared distance to the seeds so far, and keeps
    the one that lowers the inertia most (Arthur and Vassilvitskii, 2007).
    """
    n_trials = n_trials or 2 + int(np.log(n_clusters))
    run = Seeding(int.from_bytes(urandom(8)), spherical, n_clusters, [])
    indices = np.empty(n_clusters, np.intp)
    with progress("k-means++", n_clusters) as advance:
        for at in range(n_clusters):
            drawn = draw_by_mass(rows, run, rng.random_sample(n_trials if at else 1))
            if drawn is None:  # every row lies on a seed
                drawn = indices[:1]
            candidates, best = rows_as_centres(rows, drawn, spherical), 0
            if at:
                gains = reduce(add, rows.each(candidate_gains, run, candidates)).tolist()
                # Equal gains differ by rounding, and would differ between backends.
                enough = max(gains) * (1 - 1e-11)
                best = next((i for i, gain in enumerate(gains) if gain >= enough), 0)
            indices[at] = drawn[best]
            run.seeds.append(Seed(candidates[best : best + 1, :], best if at else None))
            advance(1)
    list(rows.each(end_seeding))
    return rows.backend.xp.concat([seed.point for seed in run.seeds]), indices


def draw_by_mass(rows: Rows, run: Seeding, shares: np.ndarray) -> np.ndarray | None:
    """The rows at these shares of the running mass; None if there is no mass."""
    masses = dict(rows.each(block_mass, run))
    if not any(masses.values()):
        return None
    return rows_at_shares(masses, shares, partial(rows.each, draw_rows, run))
