"""The input of an internal index: prepared points and their clusters."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.backend import (
    HOST,
    Backend,
    XpLike,
    backend_of,
    dask_refusal,
    is_dask,
    resolve_backend,
)
from arrayclust._core.params import check_flag
from arrayclust.distances import MetricLike, Points, learn_points
from arrayclust.metrics.labels import read_labels


class Clusters(NamedTuple):
    """`labels` count from 0, with -1 for rows that are left out. No cluster is empty."""

    points: Points
    labels: np.ndarray
    sizes: np.ndarray
    home: Backend

    def order(self) -> np.ndarray:
        """The numbers of the rows that count, sorted by cluster."""
        narrow = self.labels.astype(np.min_scalar_type(-len(self.sizes)))  # allows a radix sort
        return np.argsort(narrow, kind="stable")[len(self.labels) - self.sizes.sum() :]

    def members(self) -> Iterator[Points]:
        return map(self.points.take, np.split(self.order(), np.cumsum(self.sizes))[:-1])

    def sample(self, size: int, rng: np.random.RandomState) -> "Clusters":
        """The same clusters, with all but `size` of their rows left out."""
        kept = rng.permutation(np.flatnonzero(self.labels >= 0))[:size]
        labels = np.full_like(self.labels, -1)
        _, labels[kept], sizes = np.unique(
            self.labels[kept], return_inverse=True, return_counts=True
        )
        return self._replace(labels=labels, sizes=sizes)

    def require_several(self) -> None:
        require_several(self.sizes, len(self.labels))


def require_several(sizes: np.ndarray, n_rows: int) -> None:
    k, n = len(sizes), sizes.sum()
    if not 1 < k < n:
        left_out = " (noise, or rows outside the sample, were left out)"
        raise ValueError(
            f"Number of labels is {k} for {n} rows{left_out * bool(n < n_rows)}. "
            "Valid values are 2 to n_samples - 1 (inclusive)."
        )


def read_clusters(
    X: Any,
    labels: Any,
    metric: MetricLike,
    params: Any,
    include_noise: bool,
    xp: XpLike,
    *,
    sparse: bool = False,
) -> Clusters:
    if is_dask(X):
        raise dask_refusal("X")
    backend = resolve_backend(xp, backend_of(X))
    prepared = learn_points(X, None, backend, metric, params, sparse=sparse)
    coded = read_labels(labels, "labels", HOST)
    codes = coded.codes
    if len(codes) != prepared.rows.n_rows:
        raise ValueError(f"X has {prepared.rows.n_rows} rows, but labels has {len(codes)}.")
    sizes, noise = np.bincount(codes), coded.levels == -1
    if not check_flag("include_noise", include_noise) and noise.any():
        codes, sizes = np.where(noise, -1, np.cumsum(~noise) - 1)[codes], sizes[~noise]
    return Clusters(prepared.whole(), codes, sizes, prepared.rows.home)
