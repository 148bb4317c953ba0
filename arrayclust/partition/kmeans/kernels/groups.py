"""Plans the CPU's search among many centers, which _ext/kmeans/groups.pxi carries out.

All is judged from samples, and affects speed alone. Costs are in cycles under AVX2.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
from scipy.fft import dct
from scipy.linalg import eigh, eigvalsh, qr
from threadpoolctl import ThreadpoolController

from arrayclust._core.dispatch import Engine, PieceSize
from arrayclust._core.memory import fits_in_memory
from arrayclust._ext import dispatch
from arrayclust._ext.distances.quantized import MOST_STEPS
from arrayclust._ext.kmeans import dense_kmeans
from arrayclust.distances.quantization.quantizer import Quantizer, sample_rows
from arrayclust.distances.quantization.rows import QuantizedRows

# Groups beat Hamerly's bound 6 times in 10 steps on 60,000 x 784 images with 1,200 centers.
GROUPS = Engine()
# The number of principal directions in a code; 0 keeps all columns as they are.
CODE_WIDTH = PieceSize(0)
# Over a fit, the centers are measured about as much as in this many passes without bounds.
_PASSES_IN_A_FIT = 5
# Fewer centers make so few groups that bounds spare half as much. Only wide rows then repay codes.
_MANY_CENTERS = 96
_TRIAL_ROWS = 48
# AVX-512 speeds up the pass without groups by so much more than the one with them.
_AVX512_GAIN = 1.4
_blas_lock = threading.Lock()


def may_pay(n_rows: int, n_columns: int, n_centers: int, reused: bool) -> bool:
    """Whether the job is large enough to look into."""
    if reused and n_centers < _MANY_CENTERS:
        is_large = n_centers >= 64 and n_columns >= 512 and n_rows >= 8192
    elif reused:
        is_large = n_rows >= 2048 and n_rows * n_centers >= 2**20
    else:
        is_large = n_centers >= 384 and n_rows >= 8192
    return GROUPS.chosen(is_large and n_columns >= 32)


def grouped_assignment(
    rows: dense_kmeans.WeightedRows,
    X: np.ndarray,
    factors: np.ndarray | None,
    quantizer: Quantizer,
    centers: np.ndarray,
    reused: bool,
) -> dense_kmeans.GroupedAssignment | None:
    """A search that suits these rows and centers, or None if codes would rule out too little."""
    (n_rows, n_columns), n_centers, panel = X.shape, len(centers), dense_kmeans.PANEL_CENTERS
    n_passes = _PASSES_IN_A_FIT * (1 + (n_centers < _MANY_CENTERS)) if reused else 1
    # Finding the directions must cost a small share of the search.
    most = min(2 * n_columns / 3, max(n_centers, _MANY_CENTERS) / 3)
    most = min(most, math.sqrt(n_rows * n_centers * n_passes / 2000))
    most = CODE_WIDTH.chosen(int(min(most, 512)) // panel * panel)
    sample = _quantized(sample_rows(X, factors, _TRIAL_ROWS + 6 * max(most, panel)), quantizer)
    trial, sample = sample[:_TRIAL_ROWS], sample[-6 * max(most, panel) :]
    with _one_blas_thread():
        directions = _principal_directions(sample, most)
        points = _quantized(centers[:: 1 + n_centers // 2048].copy(), quantizer)
        costs = _costs(trial, points, n_centers, directions, n_passes)
        width = CODE_WIDTH.chosen(min(costs, key=costs.__getitem__))
        # Over a fit, one bound a row spares less than one for each group.
        plain = n_centers * (n_columns + 8) / (25 if reused else 32)
        plain /= _AVX512_GAIN if dispatch.instruction_set == "avx512" else 1
        if not GROUPS.chosen(costs[width] + 300 + n_columns / 2 < plain):
            return None
        encoder = dense_kmeans.Encoder(quantizer, *_rounded(directions[:width]) if width else ())
    # The bounds take at most a byte for each column, or 64 bytes.
    n_groups = min(-(-n_centers // panel), max(16, n_columns // 4))
    group_size = -(-n_centers // (n_groups * panel)) * panel
    is_kept = reused and fits_in_memory(
        16 * n_rows * (rows.n_lines + encoder.code_words + n_groups)
    )
    arrange = partial(_arranged, quantizer, directions[:64], group_size)
    return dense_kmeans.GroupedAssignment(rows, encoder, n_centers, group_size, arrange, is_kept)


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def _one_blas_thread() -> Iterator[None]:
    """BLAS threads spin for a while after their work, which would halve the speed of ours."""
    with _blas_lock, _thread_pools().limit(limits=1, user_api="blas"):
        yield


def _quantized(points: np.ndarray, quantizer: Quantizer) -> np.ndarray:
    """As float32, with an even number of columns."""
    return QuantizedRows.of(points, quantizer).words.view(np.int16).astype(np.float32)


def _principal_directions(sample: np.ndarray, count: int) -> np.ndarray:
    """About the leading ones, as orthonormal rows, by a step of subspace iteration."""
    if not count:
        return sample[:0]
    if 2 * count >= sample.shape[1]:
        return eigh(sample.T @ sample, driver="evd")[1].T[::-1][:count].copy()
    basis = qr(sample.T @ (sample @ sample[:count].T), mode="economic")[0]
    return _principal_directions(sample @ basis, count) @ basis.T


def _costs(
    rows: np.ndarray, points: np.ndarray, n_centers: int, directions: np.ndarray, n_passes: int
) -> dict[int, float]:
    """What a row costs in a pass, by the width of the codes. `points` stand for the centers."""
    both, n_rows, n_columns = np.vstack([rows, points]), len(rows), rows.shape[1]
    squares, products = np.vecdot(both, both), rows @ points.T
    half_squares = squares[n_rows:] / 2
    # A row that is itself a center would look too easy.
    nearest = np.partition(half_squares - products, min(1, len(points) - 1))[:, :2].max(axis=1)

    def cost(width: int, products: np.ndarray, head_squares: np.ndarray) -> float:
        columns = width or n_columns
        ratio = math.sqrt(min(columns, dense_kmeans.CHUNK_COLUMNS) / 12) / 250
        slack = np.sqrt(np.maximum(squares - (1 - 2 * ratio) * head_squares, 0))
        bounds = half_squares - products - slack[:n_rows, None] * slack[n_rows:]
        left = np.count_nonzero(bounds <= nearest[:, None]) / bounds.size * n_centers
        # Starts are rows, whose tails are longer than those of the means that follow them.
        left *= 1 - (1 - left / n_centers) * (1 - 1 / min(n_passes, 2))
        projection = width * n_columns / 28 * (1 / n_passes)
        return n_centers * (columns + 40) / 60 + left * (60 + n_columns / 8) + projection

    costs = {0: cost(0, products, squares)}
    heads, products = both @ directions.T, np.zeros_like(products)
    for width in range(step := dense_kmeans.PANEL_CENTERS, len(directions) + 1, step):
        products += heads[:n_rows, width - step : width] @ heads[n_rows:, width - step : width].T
        costs[width] = cost(width, products, np.vecdot(heads[:, :width], heads[:, :width]))
    return costs


def _rounded(directions: np.ndarray) -> tuple[np.ndarray, float]:
    """The same subspace in int16, and the factor at which these rows lengthen no vector."""
    # Mixing them evens out the columns of a code, so that all use the range of a byte.
    mixed = dct(directions.astype(np.float64), axis=0, norm="ortho")
    rounded = np.rint(mixed * (0.999 * MOST_STEPS - math.sqrt(mixed.shape[1])))
    longest = math.sqrt(eigvalsh(rounded @ rounded.T)[-1])
    return np.ascontiguousarray(rounded, np.int16), 1 / longest


def _arranged(
    quantizer: Quantizer, directions: np.ndarray, group_size: int, centers: np.ndarray
) -> np.ndarray:
    """An order of the centers in which each run of `group_size` is a leaf of a tree of cuts."""

    def leaves(members: np.ndarray) -> list[np.ndarray]:
        if len(members) <= group_size:
            return [members]
        gaps = points[members]
        gaps -= gaps.mean(axis=0)
        along = gaps @ gaps[np.vecdot(gaps, gaps).argmax()]
        for _ in range(3):  # towards the principal axis
            along = gaps @ (along / (abs(along).max() or 1) @ gaps)
        members = members[along.argsort()]
        cut = -(-len(members) // group_size) // 2 * group_size
        return leaves(members[:cut]) + leaves(members[cut:])

    with _one_blas_thread():
        points = _quantized(centers, quantizer)
        if len(directions):
            points = points @ directions.T
        return np.concatenate(leaves(np.arange(len(centers))))
