"""Tells a background of noise from the thin edges of clusters, which belong to them."""

import math

import numpy as np

from arrayclust.grid.scale_space import Scale

# A cluster's density is read at the finest level that pools so many rows around a typical row.
_POOLED_ROWS = 12
# In units of a cluster's typical density: the most that noise can have, and the plainly lonely.
_FAINT, _LONELY, _DENSEST = 0.33, 0.1, 0.19
_LEAST_SHARE, _ROWS_PER_BLOCK, _LEAST_BLOCKS = 0.02, 3, 12
# The background's mean is that of the rows within so many standard deviations of it.
_MARGIN, _CLIPPINGS, _PATCH = 2.7, 4, 1.5


def _densities(
    levels: list[Scale], positions: np.ndarray, counts: np.ndarray, groups: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The other rows per cell around each cell's row, and the cells pooled for each group."""
    mass, n_axes = np.bincount(groups, counts), len(positions)
    density, pooled = np.zeros(len(counts)), np.ones(len(mass))
    waiting, own_row = np.ones(len(mass), bool), 0.8 * 2 ** (n_axes / 2)
    for level in levels:
        rows = np.maximum(level.table.take(level.places(positions)) * level.gain - own_row, 0)
        pooled[waiting] = area = level.gain * level.width**n_axes
        density = np.where(waiting.take(groups), rows / area, density)
        waiting &= np.bincount(groups, counts * rows) < _POOLED_ROWS * mass
        if not waiting[1:].any():
            break
    return density, pooled


def _fills_the_box(positions: np.ndarray, counts: np.ndarray, faint: np.ndarray) -> bool:
    """Whether the `faint` rows lie as densely and evenly far from the clusters as near them."""
    extent = positions.max(axis=1) + 0.5
    side = (extent.prod(dtype=float) * _ROWS_PER_BLOCK / (counts @ faint)) ** (1 / len(extent))
    shape = np.maximum(1, np.round(extent / max(side, 1))).astype(np.intp)
    scaled = positions * (shape / extent)[:, None]
    blocks = np.ravel_multi_index(tuple(scaled.astype(np.intp)), shape)
    is_clear = np.bincount(blocks, counts * ~faint, shape.prod()) == 0
    clear = np.bincount(blocks, counts, shape.prod())[is_clear]
    if len(clear) < _LEAST_BLOCKS or (mean := clear.mean()) < _ROWS_PER_BLOCK / 4:
        return False
    return bool(np.mean(clear < 0.5) < math.exp(-mean) + 0.12)


def find_background(
    levels: list[Scale], positions: np.ndarray, counts: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, float, np.ndarray]:
    """Which cells are noise, the density that parts them, and each cluster's typical density."""
    groups = labels.astype(np.intp) + 1
    density, pooled = _densities(levels, positions, counts, groups)
    mass = np.bincount(groups, counts)
    typical = np.bincount(groups, counts * density) / mass.clip(1e-300)
    typical[0] = np.inf
    relative = density / typical.clip(1e-300).take(groups)
    faint = relative < _FAINT
    n_faint, n_lonely = counts @ faint, counts @ (relative < _LONELY)
    # A Gaussian has a quarter to a third of its faint rows among the lonely ones.
    is_apart = n_lonely > n_faint / 2 + math.sqrt(n_faint) / 2
    if n_lonely < _LEAST_SHARE * mass.sum() and n_faint < 3 * _LEAST_SHARE * mass.sum():
        return labels < 0, 0.0, typical[1:]
    if not (is_apart or _fills_the_box(positions, counts, faint)):
        return labels < 0, 0.0, typical[1:]
    area = pooled[heaviest := 1 + mass[1:].argmax()]
    rows, weights = density[faint] * area, counts[faint]
    ceiling = np.inf
    for _ in range(_CLIPPINGS):
        mean = np.dot(rows, below := weights * (rows <= ceiling)) / below.sum()
        ceiling = max(1.0, mean + max(mean, _MARGIN * math.sqrt(mean)))
    if mean / area > _DENSEST * typical[heaviest]:
        return labels < 0, 0.0, typical[1:]
    threshold = float(ceiling / area)
    # Chance makes small peaks in the background too.
    patches = (typical < _PATCH * threshold) & (mass < _LEAST_SHARE * mass.sum())
    patches[0] = True
    return patches.take(groups) | (faint & (density <= threshold)), threshold, typical[1:]
