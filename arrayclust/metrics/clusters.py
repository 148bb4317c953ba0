"""The input of an internal index: prepared points and their clusters."""

from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import issparse

from arrayclust._core.alignment import aligned
from arrayclust._core.backend import (
    HOST,
    Array,
    Backend,
    XpLike,
    backend_of,
    dask_refusal,
    is_dask,
    resolve_backend,
    to_host,
)
from arrayclust._core.grouping import by_label
from arrayclust._core.params import Seed, check_flag, check_int, check_seed
from arrayclust._core.rows import Block, Rows
from arrayclust._core.sparse_rows import SparseRows
from arrayclust._core.work import all_pairs_work
from arrayclust.distances import MetricLike, Points, learn_points
from arrayclust.distances.cells import as_table, read_cells
from arrayclust.distances.gower import column_weights
from arrayclust.distances.kernels import distances_between, tiles_of
from arrayclust.distances.metric import SPHERE_RADII
from arrayclust.distances.names import WHITENED, parse_metric
from arrayclust.distances.non_finite import non_finite_labels, with_stand_ins
from arrayclust.distances.prepared import Prepared, finite_rows
from arrayclust.distances.selection import take_rows
from arrayclust.metrics.kernels import Deviations, deviations
from arrayclust.metrics.labels import are_noise, read_labels

# Their points depend on the other rows, or their errors must name a row by its number in X.
_SAMPLED_LAST = (
    "callable",
    "precomputed",
    "gower",
    "hamming",
    "braycurtis",
    *WHITENED,
    *SPHERE_RADII,
)


class Clusters(NamedTuple):
    """`labels` count from 0, with -1 for rows that are left out. No cluster is empty.

    `n_rows` counts the rows of the input, even if only a sample of them is kept here, and
    `n_clustered` those that are no noise.
    """

    points: Points
    labels: np.ndarray
    sizes: np.ndarray
    input_device: Backend
    n_rows: int
    n_clustered: int

    def order(self) -> np.ndarray:
        """The numbers of the rows that count, sorted by cluster."""
        return by_label(self.labels, len(self.sizes))[len(self.labels) - self.sizes.sum() :]

    def members(self) -> Iterator[Points]:
        return map(self.points.take, np.split(self.order(), np.cumsum(self.sizes))[:-1])

    def require_several(self) -> None:
        require_several(self.sizes, self.n_rows)


class Means(NamedTuple):
    """Clusters about their means, on the host. `n_rows` also counts the rows that are left out."""

    sizes: np.ndarray
    means: np.ndarray
    deviations: Deviations
    n_rows: int

    def require_several(self) -> None:
        require_several(self.sizes, self.n_rows)


def cluster_means(X: Array, labels: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    members = np.zeros(len(sizes) + 1, np.int64)
    members[labels] = np.arange(len(labels))
    # Offsets from a member are small wherever the origin is.
    anchors = to_host(Block(X).take(members[:-1])).astype(np.float64)
    return anchors + deviations(X, labels, anchors).vectors / sizes[:, None]


def require_several(sizes: np.ndarray, n_rows: int) -> None:
    k, n = len(sizes), sizes.sum()
    if not 1 < k < n:
        left_out = ", once noise and rows outside the sample are left out"
        raise ValueError(
            f"Number of labels is {k}. Valid values are 2 to n_samples - 1 (inclusive). There are "
            f"{n} rows{left_out * bool(n < n_rows)}."
        )


def contrast(far: np.ndarray, near: np.ndarray) -> np.ndarray:
    """``(far - near) / max(far, near)``: 0 if both are 0, and 1 if `far` is out of reach."""
    scale = np.maximum(far, near)
    return np.divide(far - near, scale, out=1.0 * (scale > 0), where=(scale > 0) & (far < np.inf))


def read_clusters(
    X: Any,
    labels: Any,
    metric: MetricLike,
    params: dict[str, Any],
    include_noise: bool,
    xp: XpLike,
    *,
    sparse: bool = False,
    all_pairs: bool = False,
    sample: tuple[int | None, Seed] = (None, None),
) -> Clusters:
    """`sample` is the user's ``sample_size`` and ``random_state``.

    `all_pairs` says that the index measures every pair of rows.
    """
    sample_size, random_state = sample
    if is_dask(X):
        raise dask_refusal("X")
    name = parse_metric(metric, params, None)[0]
    is_long = all_pairs and sample_size is None and name not in ("precomputed", "callable")
    backend = resolve_backend(xp, backend_of(X), X, all_pairs_work if is_long else None)
    labels = aligned(labels, X, "labels")
    if name == "gower" and not include_noise:
        X = _with_blank_noise_filled(X, labels, params)
    sampled_first = sample_size is not None and name not in _SAMPLED_LAST and not params

    def read(X: Any, weights: np.ndarray | None) -> Prepared | Rows:
        if sampled_first:
            return SparseRows(X, None) if issparse(X) else finite_rows(X)
        return learn_points(X, weights, backend, metric, params, infinite=True, sparse=sparse)

    try:
        found = read(X, None)
    except ValueError:
        may_skip = not include_noise and name not in ("precomputed", "gower")
        if not may_skip or (marks := _non_finite_noise(X, labels)) is None:
            raise
        found = read(with_stand_ins(X, marks), 1.0 * (marks == 0))
    if isinstance(found, Prepared):
        rows, points = found.rows, found.whole()
    else:
        rows = found
    codes, sizes = _numbered(labels, rows.n_rows, check_flag("include_noise", include_noise))
    n_clustered = int(sizes.sum())
    if sample_size is not None:
        size = check_int("sample_size", sample_size, 1)
        kept = np.sort(check_seed(random_state).permutation(np.flatnonzero(codes >= 0))[:size])
        _, codes, sizes = np.unique(codes[kept], return_inverse=True, return_counts=True)
        require_several(sizes, rows.n_rows)
        if sampled_first:
            chosen = rows.subset(kept).whole().X
            points = learn_points(chosen, None, backend, metric, params, sparse=sparse).whole()
        else:
            points = points.take(kept)
    clusters = Clusters(points, codes, sizes, rows.input_device, rows.n_rows, n_clustered)
    if isinstance(found, Prepared) and found.state.get("unreachable"):
        _refuse_partial_reach(clusters)
    return clusters


def _non_finite_noise(X: Any, labels: Any) -> np.ndarray | None:
    """The `non_finite_labels`, if they mark some of the rows and only noise."""
    if (marks := non_finite_labels(X)) is None or marks.all():
        return None
    return marks if (_numbered(labels, len(marks), False)[0][marks < 0] < 0).all() else None


def _with_blank_noise_filled(X: Any, labels: Any, params: dict[str, Any]) -> Any:
    """Gower measures no row of gaps. A copy of another stands in for it, and moves no range."""
    is_noise = _numbered(labels, (table := as_table(X)).shape[0], False)[0] < 0
    if not is_noise.any():
        return X
    columns = read_cells(table)
    counted = compress(columns, column_weights(params.get("weights"), columns))
    blank = np.all([np.isnan(cells.values) for cells in counted], axis=0)
    rows = np.where(blank & is_noise, blank.argmin(), np.arange(len(blank)))
    return take_rows(table, rows) if blank.any() else X


def _refuse_partial_reach(clusters: Clusters) -> None:
    """Infinity may part whole clusters. Anywhere else, it stands for a distance that is needed."""
    if not len(order := clusters.order()):
        return
    points, sizes = clusters.points.take(order), clusters.sizes
    owners, starts = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes) - sizes
    for span, tile in tiles_of(points):
        finite = np.isfinite(to_host(tile))
        # Each cluster's first row says which others it reaches.
        firsts = points.take(starts[owners[span]]), points.take(starts)
        expected = np.isfinite(to_host(distances_between(*firsts)))[:, owners]
        for i, j in np.argwhere(finite != expected)[:1]:
            pair = [span.start + i, j] if expected[i, j] else starts[owners[[span.start + i, j]]]
            rows = to_host(points.take(np.array(pair)).X)[:, 0]
            raise ValueError(
                "X has infinity in row {:.0f}, column {:.0f}, but the index needs that distance. "
                "Infinity may only part whole clusters, or rows labelled -1. Pass all distances "
                "between the clustered rows.".format(*rows)
            )


def _numbered(labels: Any, n_rows: int, include_noise: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cluster, or -1, and each cluster's size."""
    codes, levels = read_labels(labels, "labels", HOST)
    if len(codes) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but labels has {len(codes)}.")
    sizes, noise = np.bincount(codes), are_noise(levels)
    if include_noise or not noise.any():
        return codes, sizes
    return np.where(noise, -1, np.cumsum(~noise) - 1)[codes], sizes[~noise]
