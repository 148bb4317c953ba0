"""Joins of groups of rows, on the thread pool."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from arrayclust._core.dispatch import PieceSize
from arrayclust._core.threads import parallel_map, spans
from arrayclust._ext.distances import quantized
from arrayclust._ext.neighbors import joins
from arrayclust.distances.quantization.quantizer import Quantizer
from arrayclust.distances.quantization.rows import QuantizedRows

TASK_TERMS = PieceSize(2**29)
_BLOCK_ROWS = 2048
# What a pair costs besides its columns.
_PAIR_COLUMNS = 64


class Groups(NamedTuple):
    """Group g has the int32 ``rows[starts[g] : starts[g + 1]]``."""

    starts: np.ndarray
    rows: np.ndarray

    @classmethod
    def named_by(cls, table: np.ndarray, n_groups: int) -> Groups:
        """Each row is in the groups that its line of the int32 `table` names."""
        return cls(*joins.invert(table, n_groups))

    @property
    def sizes(self) -> np.ndarray:
        return np.diff(self.starts)


def operand(
    X: np.ndarray, quantizer: Quantizer, handicaps: np.ndarray | None = None
) -> joins.Operand:
    """Rows as joins read them. Their `handicaps` are added to their squared distances."""
    rows = QuantizedRows.of(X, quantizer)
    if handicaps is not None:
        squares = np.minimum(rows.squares + handicaps / quantizer.step**2, quantized.MOST_STEPS**2)
        rows = rows._replace(squares=squares)
    return joins.Operand(X, rows)


def task_rows(lists: joins.Lists, n_pairs: int) -> int:
    """How many sources make a task, if each meets so many targets."""
    return TASK_TERMS.value // max(n_pairs, 1) // (lists.targets.X.shape[1] + _PAIR_COLUMNS)


def join(lists: joins.Lists, sources: Groups, targets: Groups) -> None:
    """Let the sources in each group meet its targets."""
    size = max(32, task_rows(lists, int(targets.sizes.max())))
    parallel_map(lambda span: lists.join(sources, targets, span), spans(len(sources.rows), size))


def join_all(lists: joins.Lists, rows: np.ndarray | None = None) -> None:
    """Let these sources, or all of them, meet every target."""
    rows = np.arange(len(lists.sources)) if rows is None else rows
    n = len(lists.targets)
    blocks = Groups(np.append(np.arange(0, n, _BLOCK_ROWS), n), np.arange(n, dtype=np.int32))
    starts = np.arange(len(blocks.starts)) * len(rows)
    join(lists, Groups(starts, np.tile(rows.astype(np.int32), len(starts) - 1)), blocks)
