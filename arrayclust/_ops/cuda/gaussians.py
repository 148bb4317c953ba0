"""Passes of Gaussian components on a GPU, in float64 whatever the rows are."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.threads import spans
from arrayclust._ops.cuda.launcher import blocks_for, launch, strands_for
from arrayclust._ops.cuda.tiles import pack
from arrayclust._ops.portable.gaussians import Parameters

SPAN_CELLS = 2**24
_SIDE = 4


class Table(IntEnum):
    SCORES = 0
    POSTERIORS = 1
    SOFT_SHARES = 2
    HARD_SHARES = 3


class _Scored(NamedTuple):
    span: slice
    table: Array
    labels: Array | None = None
    likelihoods: Array | None = None


def _scored_spans(X: Array, gaussians: Parameters, kind: Table) -> Iterator[_Scored]:
    backend, (means, factors, offsets) = backend_of(X), gaussians
    xp, (k, d) = backend.xp, means.shape
    width, stride = (4 if d <= 8 else 16), 0
    if factors.ndim == 3:
        stride = -(-d // width) * width
        factors = np.pad(factors, [(0, 0), (0, 0), (0, stride - d)])
    model = *map(backend.put, (means, factors, offsets)), k, stride, len(factors) < k
    for span in spans(X.shape[0], SPAN_CELLS // max(k, d)):
        rows = pack(X[span, :])
        table = xp.empty((rows.n_rows, k), dtype=xp.float64, device=backend.device)
        labels = xp.empty(rows.n_rows, dtype=xp.int64, device=backend.device)
        found = table, labels, xp.empty_like(labels, dtype=xp.float64)
        grid = blocks_for(rows.n_rows)
        launch("gaussian_scores.score_rows", grid, rows, model, kind, *found, WIDTH=width)
        yield _Scored(span, *found)


def evaluate(X: Array, gaussians: Parameters, output: str) -> Array:
    kind, field = {
        "labels": (Table.SCORES, "labels"),
        "log_likelihoods": (Table.POSTERIORS, "likelihoods"),
        "posteriors": (Table.POSTERIORS, "table"),
        "log_densities": (Table.SCORES, "table"),
    }[output]
    parts = [getattr(scored, field) for scored in _scored_spans(X, gaussians, kind)]
    return parts[0] if len(parts) == 1 else backend_of(X).xp.concat(parts)


def em_step(
    X: Array,
    weights: Array | None,
    gaussians: Parameters,
    about: np.ndarray,
    matrices: bool,
    narrow: bool,
    hard: bool,
) -> tuple[Any, ...]:
    kind = Table.HARD_SHARES if hard else Table.SOFT_SHARES
    return _moments(X, weights, _scored_spans(X, gaussians, kind), about, matrices)


def weighted_moments(
    X: Array, weights: Array | None, shares: Array, about: np.ndarray, matrices: bool
) -> tuple[Any, ...]:
    return _moments(X, weights, [_Scored(slice(0, X.shape[0]), shares)], about, matrices)


def _moments(
    X: Array, weights: Array | None, scored: Iterable[_Scored], about: np.ndarray, matrices: bool
) -> tuple[Any, ...]:
    backend, (k, d) = backend_of(X), about.shape
    xp, origins = backend.xp, backend.put(about)
    corners = np.column_stack(np.triu_indices(-(-d // _SIDE))).astype(np.int32) * _SIDE
    patches = backend.put(corners), len(corners)

    def summed(kernel: str, n_owners: int, width: int, rows: Array, *given: Any) -> Array:
        parts = strands_for(rows.shape[0], n_owners)
        sums = xp.empty((parts, n_owners * width), dtype=xp.float64, device=backend.device)
        grid = blocks_for(parts * n_owners)
        launch(f"gaussian_moments.{kernel}", grid, rows, *given, parts, sums)
        return xp.sum(sums, axis=0)

    total: Array = 0.0
    for span, table, _, likelihoods in scored:
        own = None if weights is None else weights[span]
        given = X[span, :], (table, own, k), origins
        sums = [summed("column_moments", k * d, 3, *given)]
        if matrices:
            sums.append(summed("cross_moments", k * len(corners), _SIDE**2, *given, *patches))
        if likelihoods is None:
            sums.append(xp.zeros_like(sums[0][:1]))
        else:
            sums.append(xp.sum(likelihoods if own is None else likelihoods * own, keepdims=True))
        total = total + xp.concat(sums)
    columns, crossed, likelihood = np.split(to_host(total), [3 * k * d, -1])
    counts, offsets, squares = np.moveaxis(columns.reshape(k, d, 3), 2, 0).copy()
    if matrices:
        squares = _assemble(crossed.reshape(k, -1, _SIDE, _SIDE), corners // _SIDE, d)
    return about, counts[:, 0].copy(), offsets, squares, float(likelihood[0])


def _assemble(patches: np.ndarray, places: np.ndarray, d: int) -> np.ndarray:
    """Symmetric matrices from the patches that cover their upper triangles."""
    k, side = len(patches), places.max() + 1
    blocks = np.zeros((k, side, side, _SIDE, _SIDE))
    blocks[:, places[:, 0], places[:, 1]] = patches
    upper = blocks.swapaxes(2, 3).reshape(k, side * _SIDE, -1)[:, :d, :d]
    return np.triu(upper) + np.triu(upper, 1).mT
