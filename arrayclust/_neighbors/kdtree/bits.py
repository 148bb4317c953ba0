"""Neighbors within a radius under the metrics that count mismatches: Hamming, Jaccard and so on.

Each value becomes a bit, which says whether it differs from the lowest. Neighbors differ in few
bits, so most pairs are ruled out after the first words. Tiles decide the rows that are left.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.distances.tiles import Tiles
from arrayclust._ext.neighbors import radius_search
from arrayclust._ext.neighbors.kdtree import KDTree
from arrayclust._neighbors.kdtree.radius import KDTreeRadius
from arrayclust.distances.kernels.cpu import bit_tiles, count_bits, make_tiles, packed_bits
from arrayclust.distances.metric import FLAG_AGREEMENTS
from arrayclust.distances.points import Points

BIT_METRICS = {"hamming": (1.0, 1.0), **FLAG_AGREEMENTS}
"""With what a match counts, if both bits are set and if neither is."""
_SPAN_CELLS = 2**18
_ROWS_PER_PIVOT, _MOST_PIVOTS = 64, 256


class Layout(NamedTuple):
    """The points and their tree. In its order: their bits, and panels of allowances and bits."""

    points: Points
    tree: KDTree
    words: np.ndarray
    is_two_valued: bool
    panels: np.ndarray


class BitRadius(KDTreeRadius[Layout]):
    columns_per_term = 32

    def __init__(self, points: Points, eps: float) -> None:
        super().__init__(points, eps)
        self.pivots = points.X[:: max(_ROWS_PER_PIVOT, len(points) // _MOST_PIVOTS)]
        # If only these two occur, such as -1 and 1, the bits say all that there is to say.
        low, high = self.pivots.min(), self.pivots.max()
        self.levels = (low, high) if points.metric.name == "hamming" and low < high else (0, 1)

    def arrange(self, points: Points) -> Layout:
        n, leaf = len(points), radius_search.LEAF_SIZE
        words, is_two_valued = packed_bits(points.X, *self.levels)
        tree = KDTree(self._places(words), leaf, full_leaves=True)
        words, n_lines, step = words[tree.order], 2 * words.shape[1], radius_search.STEP_LINES
        lines = np.zeros((len(tree.leaves) * leaf, 1 + -(-n_lines // step) * step), np.int32)
        lines[:n, 0] = self._allowances(count_bits(words))
        lines[:n, 1 : 1 + n_lines : 2] = words & 0x0F0F0F0F
        lines[:n, 2 : 1 + n_lines : 2] = words >> 4 & 0x0F0F0F0F
        panels = lines.reshape(len(tree.leaves), leaf, -1).swapaxes(1, 2).copy()
        return Layout(points, tree, words, is_two_valued, panels)

    def _tiles(self, sources: np.ndarray, targets: np.ndarray) -> Tiles:
        return bit_tiles(sources, targets, self.points.metric, self.points.X.shape[1])

    def _places(self, words: np.ndarray) -> np.ndarray:
        """On a line, by the nearest pivot and the distance to it.

        Leaves then hold like rows, and most pairs of leaves are known to be apart after one look.
        """
        pivots = packed_bits(self.pivots, *self.levels)[0]
        tiles = self._tiles(words, pivots)

        def place(span: slice) -> np.ndarray:
            tiles.write(apart := np.empty((span.stop - span.start, len(pivots))), span.start)
            return apart.argmin(axis=1) + apart.min(axis=1) / 2

        pieces = spans(len(words), _SPAN_CELLS // len(pivots))
        return np.concatenate(parallel_map(place, pieces))[:, None]

    def _allowances(self, n_set: np.ndarray) -> np.ndarray:
        """For rows with so many bits set. Neighbors have no more mismatches than their two."""
        (both, neither), eps = BIT_METRICS[self.points.metric.name], min(self.radius, 1)
        # This solves mismatches <= eps * (mismatches + matches). Whole numbers absorb its rounding.
        matches = (both - neither) * n_set + neither * self.points.X.shape[1]
        return np.ceil(eps * matches / (2 - eps * (2 - both - neither)))

    def predicate(self, queries: Layout) -> radius_search.RadiusPredicate:
        targets = self.targets
        if queries.is_two_valued and targets.is_two_valued:
            tiles = self._tiles(queries.words, targets.words)
        else:
            tiles = make_tiles(*(side.points.take(side.tree.order) for side in (queries, targets)))
        panels = queries.panels, targets.panels
        return radius_search.BitPredicate(queries.tree, targets.tree, self.radius, tiles, panels)
