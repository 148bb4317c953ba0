"""Where a k-medoids search starts."""

import numpy as np

from arrayclust._core.threads import spans
from arrayclust.partition.medoid_set import ROUNDING, MedoidSet, Objects


def at_random(objects: Objects, k: int, rng: np.random.RandomState) -> MedoidSet:
    return MedoidSet(objects, objects.draw(k, rng))


def spread_out(objects: Objects, k: int, rng: np.random.RandomState) -> MedoidSet:
    """k-medoids++: draw each medoid with odds that grow with its distance to the earlier ones."""
    eligible = objects.eligible
    weights = np.ones(len(eligible)) if objects.weights is None else objects.weights[eligible]
    free, nearest = np.ones(len(eligible), bool), np.full(len(eligible), np.inf)
    odds = weights
    for _ in range(k):
        odds = odds if odds.any() else free
        chosen = rng.choice(len(eligible), 1, p=odds / odds.sum())
        free[chosen] = False
        nearest = np.minimum(nearest, MedoidSet(objects, eligible[chosen]).distances()[eligible])
        odds = weights * nearest * free
    return MedoidSet(objects, eligible[~free])


def build(objects: Objects, k: int, rng: np.random.RandomState) -> MedoidSet:
    """PAM's BUILD: the most central row, then each time the row that lowers the cost most."""
    eligible = objects.eligible
    medoids = MedoidSet(objects, eligible[:1])
    medoids = medoids.swapped(0, eligible[medoids.first_least(medoids.best_swaps(eligible)[1])])
    # A row gains less as medoids are added, so a stale gain bounds its present one.
    changes = np.where(eligible == medoids.indices[0], np.inf, -np.inf)
    for n_chosen in range(1, k):
        order = np.argsort(changes, kind="stable")[:-n_chosen]
        least = np.inf
        for span in spans(len(order), min(256, medoids.largest_batch)):
            batch = order[span]
            if changes[batch[0]] > least + ROUNDING * medoids.cost:
                break
            changes[batch] = medoids.scores(eligible[batch]).added
            least = min(least, changes[batch].min())
        chosen = medoids.first_least(changes)
        changes[chosen] = np.inf
        medoids = MedoidSet(objects, np.append(medoids.indices, eligible[chosen]))
    return medoids


STARTS = {"random": at_random, "k-medoids++": spread_out, "build": build}
