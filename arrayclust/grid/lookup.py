"""Gives rows the labels of their cells."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.rows import Block
from arrayclust.grid.boxes import label_boxes
from arrayclust.grid.kernels import kernels_for
from arrayclust.grid.kernels.cells import Grid, distinct_cells, halved


class Lookup(NamedTuple):
    """Some cells of a grid, and their labels."""

    grid: Grid
    cells: np.ndarray
    labels: np.ndarray


def lookups(finest: Lookup, reach: np.ndarray) -> Iterator[Lookup]:
    """`finest`, and ever larger blocks of its cells, for rows that fall into none of those.

    A block has the commonest label of its cells, if that cluster's `reach` extends so far.
    """
    yield finest
    (grid, cells, labels), reach = finest, np.append(reach, 0)
    for halvings in range(1, reach.max() + 1):
        grid = Grid([*map(halved, grid.edges)])
        blocks, places = distinct_cells(cells >> halvings)
        pairs, votes = np.unique(places * np.int64(len(reach)) + labels + 1, return_counts=True)
        block, label = np.divmod(pairs[np.lexsort((votes, pairs // len(reach)))], len(reach))
        winners = label[np.append(block[1:] != block[:-1], True)] - 1
        kept = reach[winners] >= halvings
        yield Lookup(grid, blocks[kept], winners[kept])


def row_labels(
    block: Block, tables: Sequence[Lookup], boxes: np.ndarray, box_labels: np.ndarray
) -> Array:
    """Each row's label in the first of `tables` that has its cell, or that of its box, or -1."""
    cell_labels, xp = kernels_for(block.X).cell_labels, backend_of(block.X).xp
    found = cell_labels(block, *tables[-1])
    for grid, cells, labels in reversed(tables[:-1]):
        finer = cell_labels(block, grid, cells, labels + 1)
        found = xp.where(finer < 0, found, finer - 1)
    return label_boxes(block, found, tables[0].grid, boxes, box_labels)
