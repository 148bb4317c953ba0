"""The passes of k-means on the CPU: over boxes for few columns, and else over quantized rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from arrayclust._core.dispatch import Engine
from arrayclust._core.memory import fits_in_memory
from arrayclust._core.rows import Block
from arrayclust._core.threads import parallel_map, spans, thread_count
from arrayclust._ext.kmeans import dense_kmeans, two_means
from arrayclust.distances.quantization.quantizer import Quantizer, fit_across_gaps, sample_rows
from arrayclust.partition.kmeans.kernels import array_api, groups
from arrayclust.partition.kmeans.kernels.array_api import ClusterSums, Move

# Boxes beat quantized rows 1.6 times in a fit of 300,000 x 2 with 64 centers.
BOXES = Engine()
# Quantized rows beat float64 6 times in a fit of 50,000 x 32 with 64 centers. Float64 wins 1.8
# times in one pass over 30,000 x 784 with 2 centers.
QUANTIZED_ROWS = Engine()
# One compiled loop over rows that stay in place bisects 2 to 3 times as fast as the usual passes.
TWO_MEANS = Engine()
# Below about this many rows times centers times columns, a pass in float64 is over sooner.
_LEAST_WORK_TO_QUANTIZE = 2**17

own_squared_distances = array_api.own_squared_distances
center_distances = array_api.center_distances


class Split(NamedTuple):
    """Two float64 centers, and the weight, the scatter and the numbers of the rows of each."""

    centers: np.ndarray
    weight: list[float]
    scatter: list[float]
    members: list[np.ndarray]


@dataclass
class Layouts:
    """A block as the compiled loops read it. Dicts are by whether the rows are spherical."""

    quantizers: dict[bool, Quantizer] = field(default_factory=dict)
    rows: dict[bool, dense_kmeans.WeightedRows] = field(default_factory=dict)
    boxes: dense_kmeans.Boxes | None = None
    has_judged_boxes: bool = False
    # At most one, which is also keyed by its number of centers.
    lloyds: dict[tuple[bool, int], dense_kmeans.Lloyd] = field(default_factory=dict)


def lloyd_step(block: Block, centers: np.ndarray, spherical: bool, reused: bool) -> ClusterSums:
    if boxes := _boxes(block, spherical, len(centers), reused=reused):
        sums = reduce(add, parallel_map(partial(boxes.visit, centers, None), _box_spans(boxes)))
        return ClusterSums(sums[:, 0], sums[:, 2:], sums[:, 1])
    lloyd = _take_lloyd(block, spherical, centers, reused=reused)
    moments = ClusterSums(*lloyd.step(centers))
    block.state(Layouts).lloyds[spherical, len(centers)] = lloyd
    return moments


def nearest_centers(block: Block, centers: np.ndarray, spherical: bool) -> np.ndarray:
    if boxes := _boxes(block, spherical, len(centers), reused=False):
        labels = dense_kmeans.new_labels(len(block.X))
        parallel_map(partial(boxes.visit, centers, labels), _box_spans(boxes))
        return labels
    lloyd = _take_lloyd(block, spherical, centers, reused=False)
    labels = lloyd.labels(centers)
    if lloyd.has_stepped:
        block.state(Layouts).lloyds[spherical, len(centers)] = lloyd
    return labels


def nearest_in_place(block: Block, centers: np.ndarray, spherical: bool) -> np.ndarray | None:
    rows = dense_kmeans.WeightedRows(block.X, None, _factors(block, spherical))
    return dense_kmeans.nearest_in_place(rows, centers)


def two_means_in_place(
    block: Block, members: np.ndarray, start: np.ndarray, max_iter: int, tol: float, far: float
) -> Split | None:
    kernel = two_means.TwoMeans(block.X, _weights(block), members)
    found = kernel.run(np.ascontiguousarray(start), max_iter, tol, far)
    return found and Split(*found)


def inertia(block: Block, centers: np.ndarray, spherical: bool) -> float:
    if _boxes(block, spherical, len(centers), reused=False):
        return float(lloyd_step(block, centers, spherical, False).scatter.sum())
    lloyd = _take_lloyd(block, spherical, centers, reused=False)
    total = lloyd.inertia(centers, _batch_spans(lloyd.data, 8))
    block.state(Layouts).lloyds[spherical, len(centers)] = lloyd
    return total


def move_centers(centers: np.ndarray, sums: ClusterSums, spherical: bool) -> Move:
    if spherical:
        return array_api.move_centers(centers, sums, spherical)
    # The array API version adds in another order, and would round inertia_history_ differently.
    return Move(*dense_kmeans.move_centers(centers, *sums, array_api.ROUNDING))


class ClosestDistances:
    _closest: dense_kmeans.BoxedClosest | dense_kmeans.QuantizedClosest

    def __init__(self, block: Block, spherical: bool, n_seeds: int) -> None:
        if boxes := _boxes(block, spherical, n_seeds, reused=True):
            self._closest, self._spans = dense_kmeans.BoxedClosest(boxes), _box_spans(boxes)
        else:
            block.state(Layouts).lloyds.clear()  # or the rows may be held in two layouts
            rows = _rows(block, spherical, n_seeds, reused=True)
            self._closest, self._spans = dense_kmeans.QuantizedClosest(rows), _batch_spans(rows, 16)
        self._long_spans = spans(self._spans[-1].stop, 2**13)
        self._is_empty = True

    def gains(self, block: Block, candidates: np.ndarray) -> np.ndarray:
        self._closest.propose(candidates)
        return reduce(add, parallel_map(self._closest.try_candidates, self._spans))

    def add(self, block: Block, seed: np.ndarray, tried_as: int | None) -> None:
        if self._is_empty:
            self._closest.propose(seed)
        elif tried_as is None:
            self.gains(block, seed)
        parallel_map(partial(self._closest.accept, tried_as or 0), self._spans)
        parallel_map(self._closest.sum_potentials, self._long_spans)
        self._is_empty = False

    def potential(self, block: Block) -> float:
        return self._closest.potential()

    def draw(self, block: Block, targets: np.ndarray) -> np.ndarray:
        return self._closest.draw(targets)


def _take_lloyd(
    block: Block, spherical: bool, centers: np.ndarray, *, reused: bool
) -> dense_kmeans.Lloyd:
    # It leaves the block while in use, so that an interrupted pass cannot leave it half updated.
    layouts, n_centers = block.state(Layouts), len(centers)
    if lloyd := layouts.lloyds.pop((spherical, n_centers), None):
        return lloyd
    layouts.lloyds.clear()
    assignment: dense_kmeans.Assignment | None = None
    if groups.may_pay(len(block.X), block.X.shape[1], n_centers, reused):
        factors, quantizer = _factors(block, spherical), _quantizer(block, spherical)
        rows = dense_kmeans.WeightedRows(block.X, _weights(block), factors)
        assignment = groups.grouped_assignment(rows, block.X, factors, quantizer, centers, reused)
    if assignment:
        layouts.rows.clear()  # it quantizes them in another layout
    else:
        rows = _rows(block, spherical, n_centers, reused=reused)
        assignment = dense_kmeans.HamerlyAssignment(rows)
    # Labels are exact, so here alone the borders may follow the number of threads.
    batches = _batch_spans(rows, n_centers, 6 * thread_count())
    return dense_kmeans.Lloyd(assignment, n_centers, batches)


def _factors(block: Block, spherical: bool) -> np.ndarray | None:
    return array_api.unit_factors(block) if spherical else None


def _quantizer(block: Block, spherical: bool) -> Quantizer:
    quantizers = block.state(Layouts).quantizers
    if spherical not in quantizers:
        quantizers[spherical] = fit_across_gaps(sample_rows(block.X, _factors(block, spherical)))
    return quantizers[spherical]


def _weights(block: Block) -> np.ndarray | None:
    return None if block.weights is None else np.ascontiguousarray(block.weights)


def _boxes(
    block: Block, spherical: bool, n_centers: int, *, reused: bool
) -> dense_kmeans.Boxes | None:
    """The block sorted into boxes, or None where that does not pay."""
    if spherical:
        return None
    layouts, (n_rows, n_columns) = block.state(Layouts), block.X.shape
    if layouts.has_judged_boxes or not reused:
        return layouts.boxes
    # In four columns, boxes are so coarse that they only pay with many centers.
    pays = n_rows >= max(2048, 32 * n_centers) and (n_columns < 4 or n_centers > 256)
    suits = n_columns <= dense_kmeans.BOXED_COLUMNS and n_rows < 2**31 - 64
    if suits and BOXES.chosen(pays) and fits_in_memory(4 * block.X.nbytes):
        boxes = dense_kmeans.Boxes(dense_kmeans.WeightedRows(block.X, _weights(block), None))
        # Spans are sorted apart, each long enough for every cluster to fill several batches.
        size = min(max(2**18, 1024 * n_centers), dense_kmeans.MOST_SORTED_ROWS)
        arrange = partial(boxes.arrange, fit_across_gaps(sample_rows(block.X)))
        parallel_map(arrange, _box_spans(boxes, size // dense_kmeans.BATCH_ROWS))
        layouts.boxes = boxes
    layouts.has_judged_boxes = True
    return layouts.boxes


def _box_spans(boxes: dense_kmeans.Boxes, size: int | None = None) -> list[slice]:
    """Spans of at most about `size` batches, of whole boxes and of even length."""
    n_batches, unit = boxes.data.n_batches, dense_kmeans.BOXED_BATCHES
    n_spans = -(-n_batches // (size or min(max(n_batches // 32, 1024), 2**14)))
    return spans(n_batches, -(-n_batches // (n_spans * unit)) * unit)


def _rows(
    block: Block, spherical: bool, n_centers: int, *, reused: bool
) -> dense_kmeans.WeightedRows:
    """The block's rows, quantized if that pays. Their panels are stored if `reused`."""
    layouts, (n_rows, n_columns) = block.state(Layouts), block.X.shape
    if spherical in layouts.rows:
        return layouts.rows[spherical]
    pays = n_rows >= 16 and QUANTIZED_ROWS.chosen(
        _pays_to_quantize(n_rows, n_columns, n_centers, reused)
    )
    quantizer = _quantizer(block, spherical) if pays else None
    rows = dense_kmeans.WeightedRows(
        block.X, _weights(block), _factors(block, spherical), quantizer
    )
    if reused:
        if quantizer and fits_in_memory(4 * n_rows * rows.n_lines * 4):
            rows.store(_batch_spans(rows, 64))
        layouts.rows[spherical] = rows
    return rows


def _pays_to_quantize(n_rows: int, n_columns: int, n_centers: int, reused: bool) -> bool:
    is_narrow = n_columns <= dense_kmeans.NARROW_COLUMNS
    per_center = (n_columns + 8) / 4 if is_narrow else n_columns + 32
    if reused:
        return n_rows * n_centers * per_center >= _LEAST_WORK_TO_QUANTIZE
    # Quantizing a row costs as much as measuring it against eight centers.
    saving = (n_centers - 8) * per_center
    return n_rows * saving >= _LEAST_WORK_TO_QUANTIZE * (3 + n_columns / 64)


def _batch_spans(rows: dense_kmeans.WeightedRows, n_centers: int, n_spans: int = 32) -> list[slice]:
    """About `n_spans` spans of batches, each worth a dispatch and short enough to interrupt."""
    cycles = dense_kmeans.BATCH_ROWS * (4 + (n_centers + 8) * rows.n_lines // 32)
    size = min(max(-(-rows.n_batches // n_spans), 2**19 // cycles), 2**27 // cycles)
    # A power of two of even spans keeps the usual numbers of threads equally busy.
    count = 1 << ((rows.n_batches - 1) // max(size, 1)).bit_length()
    return spans(rows.n_batches, -(-rows.n_batches // count))
