"""Passes that check the user's C-ordered floats, or prepare them for a metric."""

from typing import Protocol

from arrayclust._core.backend import Array
from arrayclust._core.dispatch import choose
from arrayclust.distances.preparation import array_api, cpu


class PreparationKernels(Protocol):
    def largest_magnitude(self, X: Array) -> float:
        """It is NaN if any value is."""

    def directions(self, X: Array, centered: bool) -> Array:
        """Unit vectors. A row with no direction gets its own, at a right angle to all others."""

    def survey(self, matrix: Array, square: bool) -> list[tuple[float, ...]]:
        """For each band of rows: the least entry, which is minus infinity if any is NaN; the
        greatest; by how much the difference between an entry and its mirror image most exceeds a
        thousandth of the entry; and the largest such difference. Both are 0 unless `square`.
        """

    def symmetrised(self, matrix: Array) -> Array:
        """The lesser of each entry and its mirror image, but at least 0, and 0 on the diagonal."""


def kernels_for(X: Array) -> PreparationKernels:
    return choose(X, array_api=array_api, cpu=cpu)


def largest_magnitude(X: Array) -> float:
    return kernels_for(X).largest_magnitude(X)
