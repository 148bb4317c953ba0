"""The passes behind the validity indices on the CPU, fused with the distance kernels."""

from collections.abc import Iterator

import numpy as np

from arrayclust._core.threads import parallel_map, spans, thread_count
from arrayclust._ext.distances.distinct import RowIndex
from arrayclust._ext.metrics import validity
from arrayclust._ext.metrics.deviations import add_up
from arrayclust.distances.kernels.cpu import make_tiles, rows_per_task
from arrayclust.distances.metric import SQUARED_EUCLIDEAN
from arrayclust.distances.points import MatrixPoints, Points
from arrayclust.metrics.kernels import array_api

_BATCH_BYTES = 2**25
_CACHED_CELLS = 2**16
_COUNTED_LABELS = 2**17


def silhouette_terms(points: Points, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n, ends = len(points), np.cumsum(sizes)
    labels = np.repeat(np.arange(len(sizes)), sizes)
    if isinstance(points, MatrixPoints) and isinstance(points.matrix, np.ndarray):
        return _stored_silhouette_terms(points, labels, ends)
    tiles = make_tiles(points, points, exact=False)
    strips = list(_strips(labels, ends, _strip_rows(points)))

    def measure(strip: slice) -> tuple[np.ndarray, ...]:
        return validity.silhouette_strip(tiles, labels, ends, sizes, strip.start, strip.stop)

    own, other = np.zeros(n), np.full(n, np.inf)
    # Each row's sum of distances to the cluster that the strips are passing through.
    passing = np.zeros(n)
    for batch in spans(len(strips), max(2 * thread_count(), _BATCH_BYTES // (16 * n))):
        for strip, found in zip(strips[batch], parallel_map(measure, strips[batch]), strict=True):
            own[strip] = found[0] + passing[strip]
            np.minimum(other[strip], found[1], out=other[strip])
            later, cluster, means = slice(strip.stop, n), labels[strip.start], found[3]
            if strip.stop <= ends[cluster]:
                passing[later] += found[2]
                if strip.stop < ends[cluster]:
                    continue
                means, passing[later] = passing[later] / sizes[cluster], 0
            np.minimum(other[later], means, out=other[later])
    return own, other


def _stored_silhouette_terms(
    points: Points, labels: np.ndarray, ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Reads all of a matrix in its order: 8 ms on 4,000 rows, against 15 ms to pick out half."""
    order, terms = np.argsort(points.X[:, 0]), np.empty((2, len(points)))
    given = make_tiles(points, points.take(order)), labels[order], ends
    kernel = validity.silhouette_columns
    # Long runs of a row are read fastest. No sum depends on where they are cut.
    pieces = spans(len(points), min(4096, max(512, -(-len(points) // thread_count()))))
    terms[:, order] = np.hstack(parallel_map(lambda s: kernel(*given, s.start, s.stop), pieces))
    return terms[0], terms[1]


def separation_and_diameter(points: Points, sizes: np.ndarray) -> tuple[float, float]:
    labels, ends = np.repeat(np.arange(len(sizes)), sizes), np.cumsum(sizes)
    keyed = Points(points.X, SQUARED_EUCLIDEAN) if points.metric.is_euclidean else points
    tiles = make_tiles(keyed, keyed, exact=False)
    kernel = validity.extremes_strip
    strips = spans(len(points), _strip_rows(points))
    found = np.array(parallel_map(lambda s: kernel(tiles, labels, ends, s.start, s.stop), strips))
    extremes = np.array([found[:, 0].min(), found[:, 1].max()])
    if points.metric.is_euclidean:
        extremes = points.metric.from_squared(extremes)
    return float(extremes[0]), float(extremes[1])


def deviations(X: np.ndarray, labels: np.ndarray, centers: np.ndarray) -> np.ndarray:
    pieces = spans(len(X), max(2**19 // X.shape[1], 16 * len(centers)))
    return np.sum(parallel_map(lambda span: add_up(X[span], labels[span], centers), pieces), axis=0)


def _strip_rows(points: Points) -> int:
    n, d = points.X.shape
    wanted = min(256, max(64, _CACHED_CELLS // d // 32 * 32))
    return rows_per_task(points.pair_cost * n, wanted)


def _strips(labels: np.ndarray, ends: np.ndarray, most: int) -> Iterator[slice]:
    """Runs of at most `most` rows, each a part of one cluster or a group of whole ones."""
    start = 0
    while start < len(labels):
        cluster, stop = labels[start], min(start + most, len(labels))
        if start and labels[start - 1] == cluster:
            stop = min(stop, ends[cluster])
        elif ends[cluster] < stop < ends[last := labels[stop - 1]]:
            stop = ends[last - 1]
        yield slice(start, start := int(stop))


def number_labels(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By hashing: 5 ms for a million labels, against 44 ms by sorting."""
    keys = labels
    if labels.dtype.kind == "S":
        keys = labels.astype(f"S{-(-labels.itemsize // 4) * 4}")
    elif labels.dtype.kind == "f":
        keys = labels.astype(np.float64) + 0.0  # gives -0.0 the bits of 0.0
    elif labels.itemsize < 4:
        keys = labels.astype(np.int32)
    word: type[np.integer] = np.uint32 if keys.itemsize % 8 else np.uint64
    words = np.ascontiguousarray(keys).view(word).reshape(len(labels), -1)
    codes = np.empty(len(labels), np.int64)
    return codes, labels[RowIndex(words, codes).first_rows()]


def count_pairs(
    first: np.ndarray, second: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """In a dense table, if that is small: 2 ms for a million rows, against 11 ms by sorting."""
    n_cells = shape[0] * shape[1]
    if n_cells > len(first):
        return array_api.count_pairs(first, second, shape)

    def count(span: slice) -> np.ndarray:
        return np.bincount(first[span] * shape[1] + second[span], minlength=n_cells)

    pieces = spans(len(first), max(_COUNTED_LABELS, 8 * n_cells))
    counts = np.sum(parallel_map(count, pieces), axis=0)
    cells = np.flatnonzero(counts)
    return cells, counts[cells]
