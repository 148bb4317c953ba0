"""PAM, FasterPAM, CLARANS and CLARA: four ways through the sets of medoids."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from arrayclust._core.progress import progress
from arrayclust.partition.medoid_set import ROUNDING, MedoidSet, Objects

# A batch of fewer distances than this takes less time than the call that scores it.
_LEAST_DISTANCES = 2**19


class Outcome(NamedTuple):
    medoids: MedoidSet
    n_passes: int
    converged: bool


def pam(medoids: MedoidSet, max_passes: float) -> Outcome:
    """Make the best of all swaps until none gains (Kaufman and Rousseeuw 1990)."""
    eligible = medoids.objects.eligible
    n_passes = 0
    with progress("PAM swaps") as advance:
        while n_passes < max_passes:
            n_passes += 1
            medoids = medoids.in_order()
            slots, changes = medoids.best_swaps(eligible)
            best = medoids.first_least(changes)
            better = medoids.swapped(slots[best], eligible[best])
            if better.cost >= medoids.cost * (1 - ROUNDING):
                return Outcome(medoids, n_passes, True)
            medoids = better
            advance(1)
    return Outcome(medoids, n_passes, False)


def faster_pam(medoids: MedoidSet, max_passes: float, rng: np.random.RandomState) -> Outcome:
    """Swap eagerly until no row gains (Schubert and Rousseeuw 2021).

    Random rows move the medoids to the right regions. After that the most promising rows go first,
    so that the last swap comes early and little more than the one pass that finds none remains.
    """
    if not max_passes:
        return Outcome(medoids, 0, False)
    eligible = medoids.objects.eligible
    n, least = len(eligible), _least_batch(medoids)
    if least < n:
        medoids = random_descent(medoids, least, rng)
    changes, visits = np.zeros(n), np.zeros(n, np.int64)
    n_scored = 0
    with progress("Rows tried as medoids") as advance:
        while n_scored < max_passes * n:
            order = _by_promise(medoids, changes, visits) if least < n else np.arange(n)
            for span in _growing_spans(medoids, n):
                batch = order[span]
                better, changes[batch] = medoids.improved(eligible[batch])
                visits[batch] += 1
                n_scored += len(batch)
                advance(len(batch))
                if better is not None:
                    medoids = better
                    break
            else:
                return Outcome(medoids, -(-n_scored // n), True)
    return Outcome(medoids, n_scored // n, False)


def random_descent(medoids: MedoidSet, patience: int, rng: np.random.RandomState) -> MedoidSet:
    """One search of CLARANS (Ng and Han 2002): stop when `patience` random rows in a row fail."""
    order = rng.permutation(medoids.objects.eligible)
    position = 0
    while True:
        for span in _growing_spans(medoids, min(patience, len(order))):
            batch = order.take(position + np.arange(span.start, span.stop), mode="wrap")
            if (better := medoids.improved(batch)[0]) is not None:
                medoids, position = better, (position + span.stop) % len(order)
                break
        else:
            return medoids


def clara(
    best: MedoidSet,
    solve: Callable[[Objects], Outcome],
    n_draws: int,
    sample_size: int,
    rng: np.random.RandomState,
) -> Outcome:
    """Solve samples that include the `best` medoids so far, and judge each answer on all rows."""
    objects = best.objects
    rows = objects.rows
    n_passes, converged = 0, True
    with progress("CLARA samples", n_draws) as advance:
        for _ in range(n_draws):
            drawn = rows.draw(sample_size, rng) if rows.weighted else objects.draw(sample_size, rng)
            sample, places = np.unique(np.concat([drawn, best.indices]), return_inverse=True)
            counts = np.bincount(places[:sample_size], minlength=len(sample)).astype(np.float64)
            found = solve(objects.sampled(sample, counts))
            n_passes, converged = max(n_passes, found.n_passes), converged and found.converged
            if (rival := MedoidSet(objects, sample[found.medoids.indices])).cost < best.cost:
                best = rival
            advance(1)
    return Outcome(best, n_passes, converged)


def _least_batch(medoids: MedoidSet) -> int:
    wanted = max(64, 4 * len(medoids.indices), _LEAST_DISTANCES // medoids.objects.rows.n_rows)
    return min(medoids.largest_batch, wanted) // 32 * 32


def _growing_spans(medoids: MedoidSet, total: int) -> Iterator[slice]:
    start, size = 0, _least_batch(medoids)
    while start < total:
        yield slice(start, min(start + size, total))
        start += size
        # Growing by a share of the failures so far bounds the work that a late swap wastes.
        size = max(size, min(medoids.largest_batch, start // 64 * 32))


def _by_promise(medoids: MedoidSet, changes: np.ndarray, visits: np.ndarray) -> np.ndarray:
    """Positions of eligible rows. In each cluster, those lead that scored best or, if they have not
    been scored, that are nearest to the medoid. Rows that have often failed fall back.
    """
    eligible, seen = medoids.objects.eligible, visits > 0
    groups = 2 * medoids.labels()[eligible] + seen
    order = np.argsort(np.where(seen, changes, medoids.distances()[eligible]))
    narrow = groups.astype(np.min_scalar_type(2 * len(medoids.indices)))  # allows a radix sort
    order = order[np.argsort(narrow[order], kind="stable")]
    sizes = np.bincount(groups)
    ranks = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    priority = np.minimum(ranks * (1 + visits[order]), 2**16 - 1).astype(np.uint16)
    return order[np.argsort(priority, kind="stable")]
