"""Targets a strip at a time, with dot products from the library's matrix product; see strips.cuh.

That product does one operation per column where a difference takes three, and on tensor cores.
"""

from collections.abc import Iterator
from typing import NamedTuple

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.device import tile_spans
from arrayclust._core.dispatch import PieceSize
from arrayclust._cuda.launcher import turn_cost, wait_for
from arrayclust.distances.metric import Metric

PRODUCT_CELLS, _LEAST_CELLS = PieceSize(2**27), 2**14
# Below this, writing and reading a product takes longer than summing the differences.
_PRODUCT_COLUMNS = 32


class Strip(NamedTuple):
    start: int
    stop: int
    n_sources: int
    products: Array | None = None
    source_squares: Array | None = None
    target_squares: Array | None = None
    order: Array | None = None


class Centered(NamedTuple):
    """Points in float64 about an `origin` in their midst, which leaves less to cancel."""

    X: Array
    squares: Array
    origin: Array

    @classmethod
    def of(cls, X: Array, origin: Array | None = None) -> "Centered":
        xp = backend_of(X).xp
        X = xp.astype(X, xp.float64, copy=False)
        if origin is None:
            # Unlike the mean, a row near it leaves integers whole, and so their products exact.
            squares = cls.of(X, xp.mean(X, axis=0)).squares
            origin = xp.take(X, xp.argmin(squares, keepdims=True), axis=0)
        X = X - origin
        return cls(X, xp.sum(X * X, axis=1), origin)

    def after(self, start: int) -> "Centered":
        return Centered(self.X[start:, :], self.squares[start:], self.origin)

    def strip(self, span: slice, sources: "Centered", n_sources: int) -> Strip:
        products = self.X[span, :] @ sources.X[:n_sources, :].T
        return Strip(span.start, span.stop, n_sources, products, sources.squares, self.squares)


def takes_products(metric: Metric, X: Array) -> bool:
    return metric.is_euclidean and X.shape[1] >= _PRODUCT_COLUMNS


def product_cells(X: Array) -> int:
    """The most dot products of such rows in a strip. A cell may have to be measured again."""
    return min(PRODUCT_CELLS.value, max(_LEAST_CELLS, turn_cost(X) // X.shape[1]))


def strips(
    sources: Array, targets: Array, by_products: bool, *, triangle: bool = False
) -> Iterator[Strip]:
    """All targets. In a `triangle` they are the sources, of which each meets no earlier one."""
    n_sources, n_targets = sources.shape[0], targets.shape[0]
    if not by_products:
        yield Strip(0, n_targets, n_sources)
        return
    first = Centered.of(sources)
    second = first if targets is sources else Centered.of(targets, first.origin)
    pieces = tile_spans(n_targets, n_sources, product_cells(sources), sources)
    for span in pieces:
        yield second.strip(span, first, span.stop if triangle else n_sources)
        if len(pieces) > 1:
            wait_for(sources)  # lets Ctrl-C in
