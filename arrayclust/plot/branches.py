"""The geometry of a tree of merges, and the names of its leaves."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.alignment import aligned
from arrayclust._core.inputs import as_frame
from arrayclust.distances.selection import column_names, find_columns, row_names


def leaves_in_order(children: np.ndarray, first: int) -> list[int]:
    """From left to right, the nodes below these merges, which make the nodes from `first` on."""
    leaves, waiting, pairs = [], [first + len(children) - 1], children[:, ::-1].tolist()
    while waiting:
        if (node := waiting.pop()) < first:
            leaves.append(node)
        else:
            waiting += pairs[node - first]
    return leaves


def branch_lines(
    children: np.ndarray, heights: np.ndarray, first: int, leaves: list[int], places: ArrayLike
) -> np.ndarray:
    """For each merge, the stems of its two children and the bar between them."""
    foot = {leaf: (x, 0.0) for leaf, x in zip(leaves, np.asarray(places, float), strict=True)}
    lines = []
    for node, (pair, height) in enumerate(zip(children.tolist(), heights, strict=True), first):
        foot[node] = (foot[pair[0]][0] + foot[pair[1]][0]) / 2, height
        lines += [[foot[child], (foot[child][0], height)] for child in pair]
        lines.append([(foot[child][0], height) for child in pair])
    return np.reshape(lines, (-1, 2, 2))


def leaf_names(names: Any, X: Any, n_rows: int) -> np.ndarray | None:
    """The `names` that were given, as a sequence, a column of `X` or a frame with an index.

    Without any, those in the index of `X`.
    """
    if names is None or as_frame(names) is not None:
        found = row_names(X if names is None else names)
    elif isinstance(names, str) and (frame := as_frame(X)) is not None:
        found = frame[:, find_columns(column_names(X), names)[0]].to_numpy()
    elif isinstance(names, str):
        raise ValueError(f"names must hold a name for each row, such as frame[{names!r}].")
    else:
        found = np.fromiter(aligned(names, X, "names"), object)
    if found is not None and len(found) != n_rows:
        raise ValueError(f"names has {len(found)} entries, but there are {n_rows} rows.")
    return found
