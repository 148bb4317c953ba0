"""Passes of Gaussian components on a GPU, in float32 where "soft_float32" allows it."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from arrayclust._core.backend import Array, backend_of
from arrayclust._core.device import tile_spans
from arrayclust._core.dispatch import PieceSize
from arrayclust._core.rows import Block
from arrayclust._cuda.launcher import blocks_for, launch, strands_for
from arrayclust.mixture.gaussian.kernels.base import Assignment, Gaussians, Moments, Output

SPAN_CELLS = PieceSize(2**24)
# As in the kernels.
_TILE, _SIDE, _GROUP, _TEAM = 16, 4, 8, 8
# Lighter rows, as a share of the heaviest, could underflow in float32.
_LIGHTEST = 1e-12


def _spans(X: Array, k: int, matrices: bool) -> Iterable[slice]:
    """They bound a launch's arithmetic, at 256 products to a cell, as well as its memory."""
    n, d = X.shape
    return tile_spans(n, max(k, d, k * d * (d // 2 if matrices else 2) >> 8), SPAN_CELLS.value, X)


def _packed(gaussians: Gaussians, single: bool) -> list[np.ndarray]:
    """The arrays of the kernels' Gaussians."""
    (means, factors, offsets), dtype = gaussians, np.float32 if single else np.float64
    moved = means.astype(dtype) - means
    if factors.ndim == 2:
        arrays = means.T, factors.T, (moved * factors).T, offsets
    else:
        factors = np.pad(factors, [(0, 0), (0, 0), (0, -means.shape[1] % _SIDE)])
        arrays = means.T, factors.transpose(1, 2, 0), (moved[:, None] @ factors)[:, 0].T, offsets
    return [np.array(array, dtype, order="C") for array in arrays]


def _scored(
    X: Array, gaussians: Gaussians, matrices: bool, out: Array = None, single: bool = False
) -> Iterator[tuple[slice, Array]]:
    """Spans of rows and their scores, which are written to `out` if it is given."""
    backend, (k, d), full = backend_of(X), gaussians.means.shape, gaussians.factors.ndim == 3
    (xp, device), kernel = backend, "score_full" if full else "score_diagonal"
    model = *map(backend.put, _packed(gaussians, single)), k, len(gaussians.factors)
    empty = partial(xp.empty, dtype=xp.float32 if single else xp.float64, device=device)
    for span in _spans(X, k, full or matrices):
        rows = X[span, :]
        n, n_tiles = rows.shape[0], -(-rows.shape[0] // _TILE)
        tiles = empty(size := n_tiles * _TILE * d)
        launch("gaussian_scores.lay_out", blocks_for(size), rows, size, tiles, SINGLE=single)
        scores = empty((n, k)) if out is None else out[span, :]
        given = (tiles, n, d), model, scores
        launch(f"gaussian_scores.{kernel}", blocks_for(n_tiles * k), *given, SINGLE=single)
        yield span, scores


def _is_single(values: Array) -> bool:
    return values.dtype == backend_of(values).xp.float32


def _normalize(
    scores: Array,
    weights: Array = None,
    hard: bool = False,
    least: float = 0.0,
    *,
    labels: Array = None,
    likelihoods: Array = None,
) -> None:
    given = scores, *scores.shape, weights, hard, least, labels, likelihoods
    grid = blocks_for(scores.shape[0] * _TEAM)
    launch("gaussian_scores.responsibilities", grid, *given, SINGLE=_is_single(scores))


def evaluate(X: Array, gaussians: Gaussians, output: Output, out: Array) -> None:
    for span, scores in _scored(X, gaussians, False, out if out.ndim == 2 else None):
        if output == "labels":
            _normalize(scores, hard=True, labels=out[span])
        elif output != "log_densities":
            _normalize(scores, likelihoods=out[span] if out.ndim == 1 else None)


def expected_moments(
    block: Block, gaussians: Gaussians, about: np.ndarray, matrices: bool, how: Assignment
) -> Moments:
    xp, weights, unit, totals = backend_of(block.X).xp, block.weights, None, []
    single = how == "soft_float32" and _is_single(block.X) and block.X.shape[0] > 0
    if single:
        about = about.astype(np.float32)
    if single and block.weights is not None:
        shares = block.weights / (unit := xp.maximum(xp.max(block.weights), 1e-300))
        # The caller takes NaN as a refusal, and this needs no wait.
        too_light = (block.weights > 0) & (shares < _LIGHTEST)
        weights = xp.astype(xp.where(too_light, np.nan, shares), xp.float32)

    def responsibilities() -> Iterator[tuple[slice, Array]]:
        for span, scores in _scored(block.X, gaussians, matrices, single=single):
            own = None if weights is None else weights[span]
            likelihoods = xp.empty_like(scores[:, 0])
            _normalize(
                scores, own, how == "hard", 1e-13 if single else 1e-21, likelihoods=likelihoods
            )
            totals.append(xp.sum(likelihoods, dtype=xp.float64))
            yield span, scores

    packed = _summed(block.X, responsibilities(), about, matrices)
    packed[-1] = sum(totals[1:], totals[0])
    packed = packed if unit is None else packed * unit
    return Moments.unpack(about.astype(np.float64, copy=False), packed, matrices)


def moment_sums(block: Block, resp: Array, about: np.ndarray, matrices: bool) -> Array:
    weighted = resp if block.weights is None else resp * block.weights[:, None]
    spans = ((span, weighted[span, :]) for span in _spans(block.X, len(about), matrices))
    return _summed(block.X, spans, about, matrices)


def _summed(
    X: Array, spans: Iterable[tuple[slice, Array]], about: np.ndarray, matrices: bool
) -> Array:
    backend, (k, d) = backend_of(X), about.shape
    (xp, device), origins, side = backend, backend.put(about), -(-d // _SIDE)
    n_patches = side * (side + 1) // 2
    n_owners = k * n_patches if matrices else -(-k // _GROUP) * (d + 1)
    # Float32 pays only if a thread adds many rows before it turns to its float64 sums.
    single = _is_single(origins)
    parts = strands_for(X.shape[0] // (8 if single else 1), n_owners)
    size = k * (1 + d + (d * d if matrices else d)) + 1
    sums = xp.zeros((size, parts), dtype=xp.float64, device=device)
    kernel, sizes = ("cross_moments", [n_patches]) if matrices else ("column_moments", [])
    for span, resp in spans:
        given = X[span, :], resp, origins, *sizes, (sums, parts)
        launch(f"gaussian_moments.{kernel}", blocks_for(parts * n_owners), *given, SINGLE=single)
    return xp.sum(sums, axis=1)
