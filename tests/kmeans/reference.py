"""k-means by its definition, in float64."""

import numpy as np

from arrayclust._core.backend import to_host


def squared_distances(X, centres):
    X, centres = to_host(X).astype(np.float64), to_host(centres).astype(np.float64)
    return np.column_stack([((X - centre) ** 2).sum(axis=1) for centre in centres])


def unit(X):
    X = X.astype(np.float64)
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def assert_nearest(X, centres, labels):
    """Each label is a nearest centre, up to float64 rounding."""
    distances = squared_distances(X, centres)
    own = distances[np.arange(len(distances)), to_host(labels)]
    assert np.all(own <= distances.min(axis=1) * (1 + 1e-13))


def cluster_sums(X, weights, centres, labels):
    gaps = X.astype(np.float64) - centres[labels]
    members = (np.arange(len(centres))[:, None] == labels) * weights
    return members.sum(axis=1), members @ gaps, members @ (gaps**2).sum(axis=1)


def blobs(n_rows, n_columns, n_blobs=5, seed=0):
    rng = np.random.default_rng(seed)
    centres = rng.uniform(-6, 6, (n_blobs, n_columns))
    return centres[rng.integers(n_blobs, size=n_rows)] + rng.standard_normal((n_rows, n_columns))
