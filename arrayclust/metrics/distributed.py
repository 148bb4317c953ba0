"""The statistics behind the indices, chunk by chunk. This imports Dask."""

import numpy as np

from arrayclust._core.backend import HOST, Array, XpLike, is_dask, module_name
from arrayclust._core.dask.inputs import cut_like, read_column
from arrayclust._core.params import check_flag
from arrayclust._core.rows import Block, Rows
from arrayclust.metrics.clusters import Means, cluster_means
from arrayclust.metrics.contingency_table import (
    UNEQUAL_LENGTHS,
    ContingencyTable,
    count_cells,
    table_of,
)
from arrayclust.metrics.kernels import Deviations, deviations
from arrayclust.metrics.labels import are_noise, read_labels


def tabulate_chunks(labels_true: object, labels_pred: object, xp: XpLike) -> ContingencyTable:
    """The table of two labelings, either of which may be lazy."""
    first, second = read_column(labels_true, "labels_true"), read_column(labels_pred, "labels_pred")
    if (lengths := (sum(first.lengths), sum(second.lengths)))[0] != lengths[1]:
        raise ValueError(UNEQUAL_LENGTHS.format(*lengths))
    sizes = (first if is_dask(labels_true) else second).lengths
    cells = cut_like(first, sizes).map(_cells, cut_like(second, sizes), module_name(xp))
    found = cells.pick(np.flatnonzero(sizes)).compute()
    if not found:
        return count_cells([], [], "numpy")
    classes, clusters, counts = map(np.concatenate, zip(*found, strict=True))
    coded = read_labels(classes, "labels_true", HOST), read_labels(clusters, "labels_pred", HOST)
    width = len(coded[1].levels)
    distinct, places = np.unique(coded[0].codes * width + coded[1].codes, return_inverse=True)
    totals = np.bincount(places, counts).astype(np.int64)
    return table_of(distinct, totals, coded)


def _cells(first: Array, second: Array, xp: XpLike) -> tuple[np.ndarray, ...]:
    """The two labels and the count of each cell."""
    table = count_cells(first, second, xp)
    classes, clusters = table.labelings
    return classes.levels[table.rows], clusters.levels[table.columns], table.counts


def means_of_chunks(rows: Rows, labels: object, include_noise: bool) -> Means:
    """The clusters of Dask rows about their means, in two passes."""
    keeps_noise = check_flag("include_noise", include_noise)
    labels = rows.aligned(labels, "labels")
    found, counts, partial = map(np.concatenate, zip(*rows.each(_means, labels), strict=True))
    codes, levels = read_labels(found, "labels", HOST)
    sizes = np.bincount(codes, counts).astype(np.int64)
    means = np.empty((len(levels), rows.n_columns))
    means[codes] = partial  # offsets from one chunk's mean are small wherever the origin is
    np.add.at(means, codes, (partial - means[codes]) * (counts / sizes[codes])[:, None])
    sums = rows.reduce(_deviations, labels, levels, means)
    kept = ~are_noise(levels) | keeps_noise
    return Means(sizes[kept], means[kept], Deviations(*(part[kept] for part in sums)), rows.n_rows)


def _means(block: Block, labels: Array) -> tuple[np.ndarray, ...]:
    codes, levels = read_labels(block.own(labels), "labels", HOST)
    sizes = np.bincount(codes)
    return levels, sizes, cluster_means(block.X, codes, sizes)


def _deviations(block: Block, labels: Array, levels: np.ndarray, means: np.ndarray) -> Deviations:
    codes, own = read_labels(block.own(labels), "labels", HOST)
    joint = read_labels(np.concatenate([levels, own]), "labels", HOST).codes
    places = np.argsort(joint[: len(levels)])[joint[len(levels) :]]
    return deviations(block.X, places[codes], means)
