"""A set of medoids and the swaps that lead from it: what every k-medoids search moves through."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from arrayclust._core.backend import Array, to_host
from arrayclust._core.memory import fits_in_memory, require_memory
from arrayclust._core.rows import Block, Rows, as_rows
from arrayclust._core.threads import spans
from arrayclust._ops.distances import distance_matrix
from arrayclust._ops.medoids import (
    SwapScores,
    medoid_cost,
    medoid_distance,
    nearest_medoid,
    swap_bounds,
    swap_scores,
)
from arrayclust._ops.metric import Metric

# Changes under this share of the cost are rounding: they are no gain, and they break no tie.
ROUNDING = 1e-12
_MOST_SCORES = 2**19
_MOST_MATRIX_BYTES = 2**28
_SLOW_PAIR = 200
_MOST_SHUFFLED = 2**18


@dataclass(frozen=True, eq=False)
class Objects:
    """The rows to cluster. Only those of weight above zero may be medoids, unless `all_eligible`.

    What has an entry per row is made on demand, so that CLARA never needs it.
    """

    rows: Rows
    metric: Metric
    all_eligible: bool = False

    @property
    def n_eligible(self) -> int:
        return self.rows.n_rows if self.all_eligible else self.rows.n_weighted

    @cached_property
    def weights(self) -> np.ndarray | None:
        return np.concatenate(list(self.rows.each(_weights))) if self.rows.weighted else None

    @cached_property
    def eligible(self) -> np.ndarray:
        require_memory(24 * self.rows.n_rows, "Ordering the rows", "Use KMedoids(method='clara').")
        if self.all_eligible or self.weights is None:
            return np.arange(self.rows.n_rows)
        return np.flatnonzero(self.weights)

    def draw(self, count: int, rng: np.random.RandomState) -> np.ndarray:
        """Different eligible rows, at random."""
        if self.rows.n_weighted > max(_MOST_SHUFFLED, 2 * count):
            return self.rows.sample(count, rng)
        return rng.choice(self.eligible, count, replace=False)

    def sampled(self, indices: np.ndarray, weights: np.ndarray | None) -> "Objects":
        """These rows, in memory and with new weights."""
        rows = as_rows(self.rows.take(indices), weights, self.rows.backend, finite=False)
        return Objects(rows, self.metric, all_eligible=True)

    def stored_if_worthwhile(self) -> "Objects":
        """The same objects, with a matrix of their distances if it is small and they are slow."""
        rows, backend = self.rows, self.rows.backend
        n_bytes = 8 * rows.n_rows**2
        slow = rows.is_local and self.metric.pair_cost(rows.n_columns) > _SLOW_PAIR
        if not (slow and n_bytes <= _MOST_MATRIX_BYTES and fits_in_memory(2 * n_bytes, backend)):
            return self
        matrix = distance_matrix(rows.whole().X, None, self.metric, backend.xp.float64, exact=False)
        numbered = as_rows(np.arange(rows.n_rows)[:, None], self.weights, backend)
        return replace(
            self, rows=numbered, metric=Metric("precomputed", matrix=matrix, square=True)
        )


class MedoidSet:
    """The medoids with these row numbers, and their cost."""

    def __init__(self, objects: Objects, indices: np.ndarray) -> None:
        self.objects, self.indices = objects, indices
        self.points: Array = objects.rows.take(indices)
        self.cost = sum(objects.rows.each(medoid_cost, self.points, objects.metric))
        self.largest_batch = max(32, min(2048, _MOST_SCORES // len(indices)))

    def labels(self) -> np.ndarray:
        return to_host(self.objects.rows.map(nearest_medoid, self.points, self.objects.metric))

    def distances(self) -> np.ndarray:
        return to_host(self.objects.rows.map(medoid_distance, self.points, self.objects.metric))

    def scores(self, candidates: np.ndarray) -> SwapScores:
        rows, metric = self.objects.rows, self.objects.metric
        return rows.reduce(swap_scores, self.points, rows.take(candidates), metric)

    def screened_scores(self, candidates: np.ndarray) -> SwapScores:
        """`scores`, but a candidate that cannot gain may get lower bounds that show it."""
        rows, metric = self.objects.rows, self.objects.metric
        added, removed, exact = rows.reduce(swap_bounds, self.points, rows.take(candidates), metric)
        if not exact:
            is_medoid = np.isin(candidates, self.indices)
            added[is_medoid] = removed[is_medoid] = 0
            if (hopeful := added + removed.min(axis=1) < 0).any():
                added[hopeful], removed[hopeful], _ = self.scores(candidates[hopeful])
        return SwapScores(added, removed, exact)

    def best_swaps(self, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each candidate, the medoid that it replaces best, and the change of cost."""
        slots, changes = np.empty(len(candidates), np.intp), np.empty(len(candidates))
        for span in spans(len(candidates), self.largest_batch):
            added, removed, _ = self.screened_scores(candidates[span])
            slots[span] = self.first_least(removed)
            changes[span] = added + removed.min(axis=1)
        return slots, changes

    def first_least(self, changes: np.ndarray) -> np.ndarray:
        """Along the last axis, the first position whose change is the least, but for rounding."""
        least = changes.min(axis=-1, keepdims=True)
        return np.argmax(changes <= least + ROUNDING * self.cost, axis=-1)

    def in_order(self) -> "MedoidSet":
        return MedoidSet(self.objects, np.sort(self.indices))

    def swapped(self, slots: Array, candidates: Array) -> "MedoidSet":
        indices = self.indices.copy()
        indices[slots] = candidates
        return MedoidSet(self.objects, indices)

    def improved(self, candidates: np.ndarray) -> tuple["MedoidSet | None", np.ndarray]:
        """The set after the best swap, or None if none gains; and each candidate's best change.

        Swaps that touch other clusters are made with it, if together they gain more.
        """
        added, removed, _ = self.screened_scores(candidates)
        changes = added + removed.min(axis=1)
        gaining = np.flatnonzero(changes < -ROUNDING * self.cost)
        if not gaining.size:
            return None, changes
        gaining = gaining[np.argsort(changes[gaining], kind="stable")]
        arrivals = Block(self.objects.rows.take(candidates[gaining]))
        hosts = to_host(nearest_medoid(arrivals, self.points, self.objects.metric))
        slots, chosen = [], []
        for best in np.sort(np.unique(hosts, return_index=True)[1]).tolist():
            c, host = gaining[best], hosts[best]
            slot = removed[c].argmin()
            if removed[c, host] < np.inf and added[c] + removed[c, slot] < 0:
                slots.append(slot)
                chosen.append(candidates[c])
                removed[:, slot] = removed[:, host] = np.inf
        count = len(slots)
        while count:
            better = self.swapped(slots[:count], chosen[:count])
            if better.cost < self.cost + (changes[gaining[0]] if count > 1 else 0):
                return better, changes
            count //= 2
        return None, changes


def _weights(block: Block) -> np.ndarray:
    return to_host(block.weights)
