"""Finds rows by their place in a running sum, whatever the blocks that hold them."""

from collections.abc import Callable, Iterable

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host


def passing(masses: Array, targets: np.ndarray) -> np.ndarray:
    """For each target, the first position at which the running sum of `masses` exceeds it."""
    return to_host(passing_in_place(masses, backend_of(masses).put(targets)))


def passing_in_place(masses: Array, targets: Array) -> Array:
    """`passing`, with the targets and the result on the backend of the masses."""
    xp = backend_of(masses).xp
    running = xp.cumulative_sum(masses)
    # If rounding carries a target past the end, it lands on the last row with any mass.
    last = xp.searchsorted(running, running[-1:], side="left")
    return xp.minimum(xp.searchsorted(running, targets, side="right"), last)


def rows_at_shares(
    masses: dict[int, float],
    shares: np.ndarray,
    find: Callable[[dict[int, np.ndarray]], Iterable[np.ndarray]],
) -> np.ndarray:
    """What lies at these shares of the running mass, given that of each block by its first row.

    `find` takes the targets within the blocks that have any, and yields what each block finds.
    """
    starts = [start for start, mass in masses.items() if mass != 0]
    if len(starts) == 1:
        return max(find({starts[0]: shares * masses[starts[0]]}), key=len)
    edges = np.cumsum([0, *(masses[start] for start in starts)])
    points = shares * edges[-1]
    owners = np.searchsorted(edges[1:-1], points, side="right")
    targets = {starts[owner]: points[owners == owner] - edges[owner] for owner in set(owners)}
    found = np.concatenate(list(find(targets)))
    return found[np.argsort(np.argsort(owners, kind="stable"))]
