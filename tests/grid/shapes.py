"""Made-up clusters in uniform noise, whose label is -1."""

import numpy as np


def _rings(rng, n):
    radii = np.array([0.3, 0.6, 0.9])
    labels = rng.choice(3, n, p=radii / radii.sum())
    angle = rng.uniform(0, 2 * np.pi, n)
    return rng.normal(radii[labels], 0.015) * np.array([np.cos(angle), np.sin(angle)]), labels


def _spirals(rng, n):
    labels, along = rng.integers(2, size=n), np.sqrt(rng.uniform(0.03, 1, n))
    angle = 3 * np.pi * along + np.pi * labels
    return rng.normal(0.9 * along * np.array([np.cos(angle), np.sin(angle)]), 0.012), labels


def _bands(rng, n):
    labels, x = rng.integers(4, size=n), rng.uniform(-0.9, 0.9, n)
    y = 0.45 * labels - 0.68 + 0.15 * np.sin(5 * x) + rng.uniform(-0.03, 0.03, n)
    return np.array([x, y]), labels


def _medley(rng, n):
    """A ring around a blob, a slanted bar and a square, of unequal densities."""
    labels = rng.choice(4, n, p=[0.35, 0.15, 0.3, 0.2])
    angle, along = rng.uniform(0, 2 * np.pi, n), rng.uniform(0, 1, n)
    ring = rng.normal(0.45, 0.02, n) * np.array([np.cos(angle), np.sin(angle)]) - 0.4
    blob = rng.normal(-0.4, 0.05, (2, n))
    bar = np.array([1.4 * along - 0.5, 0.9 - 1.2 * along]) + rng.uniform(-0.04, 0.04, (2, n))
    return np.choose(labels, [ring, blob, bar, rng.uniform(0.55, 0.85, (2, n))]), labels


SHAPES = {"rings": _rings, "spirals": _spirals, "bands": _bands, "medley": _medley}


def shapes(name, n_rows, noise=0.2, seed=0):
    """Shuffled rows in [-1, 1] squared, and their true labels."""
    rng = np.random.default_rng(seed)
    columns, labels = SHAPES[name](rng, n_rows)
    X, is_noise = np.ascontiguousarray(columns.T), rng.random(n_rows) < noise
    X[is_noise] = rng.uniform(-1, 1, (is_noise.sum(), 2))
    return X, np.where(is_noise, -1, labels)


def planted(n_rows, n_columns, n_clusters=5, n_dimensions=5, seed=0):
    """Rows in the unit cube, and each cluster's columns and rows.

    A cluster has a tenth of the rows. In its columns it fills one tenth of the range, and two
    tenths in the first of them.
    """
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, n_columns))
    X[-2:] = [[0], [1]]
    clusters = {}
    for i in range(n_clusters):
        columns = np.sort(rng.choice(n_columns, n_dimensions, replace=False))
        rows = np.arange(i, n_rows - 2, 10)
        inside = rng.uniform(0.001, 0.999, (len(rows), n_dimensions))
        inside[:, 0] *= 2
        X[np.ix_(rows, columns)] = (rng.integers(9, size=n_dimensions) + inside) / 10
        clusters[tuple(columns.tolist())] = rows
    return X, clusters
