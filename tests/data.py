"""Inputs and comparisons that the tests of all families share."""

import numpy as np


def blobs(n_rows, n_columns, n_blobs=5, seed=0):
    """Unit Gaussians around centers in a cube of side 12, in shuffled rows."""
    rng = np.random.default_rng(seed)
    centers = rng.uniform(-6, 6, (n_blobs, n_columns))
    return centers[rng.integers(n_blobs, size=n_rows)] + rng.standard_normal((n_rows, n_columns))


def uneven_blobs(n=200, d=2, seed=0):
    """Three groups of differing spread along the diagonal, in shuffled rows."""
    rng = np.random.default_rng(seed)
    group = rng.integers(3, size=n)
    return rng.normal(size=(n, d)) * np.array([0.3, 0.6, 1.0])[group, None] + 4.0 * group[:, None]


def noise(n_rows, n_columns, seed=0):
    return np.random.default_rng(seed).standard_normal((n_rows, n_columns))


def same_partition(a, b):
    """Whether two labelings differ only in the numbers of their clusters. Noise must match."""
    a, b = np.asarray(a), np.asarray(b)
    pairs = set(zip(a.tolist(), b.tolist(), strict=True))
    return len(pairs) == len(set(a.tolist())) == len(set(b.tolist())) and ((a < 0) == (b < 0)).all()


# Each draws rows of a shape from a density with one peak.
CLOUDS = {
    "gaussian": lambda rng, shape: rng.normal(size=shape) @ rng.normal(size=(shape[1],) * 2),
    "uniform": lambda rng, shape: rng.uniform(size=shape),
    "skewed": lambda rng, shape: rng.lognormal(size=shape),
    "counts": lambda rng, shape: rng.poisson(3, shape),
}
