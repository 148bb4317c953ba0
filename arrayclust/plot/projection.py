"""Two coordinates for the rows of any table."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from arrayclust.distances.cells import Cells
from arrayclust.plot.quantities import Quantity

_MOST_LEVELS, _RARE = 20, 0.01
# The directions are found from so many rows; all are then projected.
_FITTED_ROWS = 5000
_SUBSPACE = 12
_POWER_STEPS = 6


class Projection(NamedTuple):
    origin: np.ndarray
    directions: np.ndarray
    explained: np.ndarray
    standardized: bool

    def place(self, X: np.ndarray | csr_array) -> np.ndarray:
        if isinstance(X, np.ndarray):
            return (X - self.origin) @ self.directions
        return X @ self.directions - self.origin @ self.directions

    def titles(self) -> list[str]:
        kind = " of the standardised columns" * self.standardized
        return [f"component {j + 1}{kind} ({self.explained[j]:.0%})" for j in range(2)]


def encode(table: Sequence[Quantity | Cells]) -> np.ndarray:
    """Numbers in standard deviations, and a flag for each common level; gaps become means."""
    return np.nan_to_num(as_matrix(table, flags_too=False)[0])


def as_matrix(
    table: Sequence[Quantity | Cells], *, standardize: bool = True, flags_too: bool = True
) -> tuple[np.ndarray, list[str]]:
    """A matrix of the numbers and a flag for each common level, with NaN in the gaps; its names.

    Without `flags_too`, flags are only centered, so that rare levels do not dominate.
    """
    parts, names = [], []
    for column in table:
        if (known := ~np.isnan(column.values)).sum() == 0:
            continue
        if is_nominal := isinstance(column, Cells) and column.kind == "nominal":
            counts = np.bincount(column.values[known].astype(np.intp))
            n_common = max(1, np.sum(counts > _RARE * flags_too * counts.sum()))
            common = np.argsort(-counts, kind="stable")[: min(_MOST_LEVELS, n_common)]
            # Of two levels, one says it all.
            common = common[1:] if len(common) == len(counts) == 2 and flags_too else common
            values = np.where(known[:, None], column.values[:, None] == common, np.nan)
            names += [f"{column.name}: {(column.levels or [])[at]}" for at in common]
        else:
            values = column.values[:, None]
            values = column.forward(values) if isinstance(column, Quantity) else values
            names.append(str(column.name))
        if standardize:
            values = values - values[known].mean(axis=0)
            values = values if is_nominal and not flags_too else values / _spreads(values[known])
        parts.append(values)
    return (np.hstack(parts), names) if parts else (np.zeros((len(table[0].values), 1)), [""])


def _spreads(X: np.ndarray) -> np.ndarray:
    """Standard deviations; infinite for constant columns, so that dividing removes them."""
    widths = np.ptp(X, axis=0)
    return np.where(widths > 0, (X / np.where(widths > 0, widths, 1)).std(axis=0) * widths, np.inf)


def principal_plane(X: np.ndarray | csr_array, *, standardize: bool = False) -> Projection:
    """The first two principal components, by subspace iteration from a fixed start."""
    X = X[:: max(1, X.shape[0] // _FITTED_ROWS)]
    origin, scales = X.mean(axis=0), np.ones(X.shape[1])
    if isinstance(X, np.ndarray):
        X = X - origin
        scales = 1 / _spreads(X) if standardize else scales / (abs(X).max() or 1)
        X, shift = X * scales, np.zeros(X.shape[1])
    else:
        shift = origin
    basis = np.random.default_rng(0).standard_normal((X.shape[1], _SUBSPACE))
    for _ in range(_POWER_STEPS):
        scores = X @ basis - shift @ basis
        basis = np.linalg.qr(X.T @ scores)[0]
    _, lengths, turns = np.linalg.svd(X @ basis - shift @ basis, full_matrices=False)
    directions, squares = np.zeros((X.shape[1], 2)), np.zeros(2)
    directions[:, : len(lengths)], squares[: len(lengths)] = basis @ turns[:2].T, lengths[:2] ** 2
    directions *= np.sign(directions[abs(directions).argmax(axis=0), [0, 1]])
    total = (X * X).sum() - X.shape[0] * shift @ shift
    if standardize:
        directions *= scales[:, None]
    return Projection(origin, directions, squares / (total or 1), standardize)


def clearest_plane(X: np.ndarray, codes: np.ndarray) -> Projection:
    """That of the columns as they are or standardized, whichever parts the clusters more.

    The model may have seen either, and one column of large numbers would fill the picture.
    """
    planes = [principal_plane(X, standardize=standardize) for standardize in (False, True)]
    step = max(1, len(X) // _FITTED_ROWS)
    if np.count_nonzero(np.bincount(codes)) < 2:
        return planes[1]
    X, codes = X[::step], codes[::step]
    sizes = np.maximum(np.bincount(codes), 1)

    def overlap(plane: Projection) -> float:
        xy = plane.place(X)
        xy = xy / _spreads(xy)
        means = np.column_stack([np.bincount(codes, values) / sizes for values in xy.T])
        return float(np.mean((xy - means[codes]) ** 2))

    return planes[overlap(planes[1]) < 0.9 * overlap(planes[0])]
