"""Passes of Gaussian components in the array API, a tile of rows at a time."""

from collections.abc import Callable, Iterator

import numpy as np

from arrayclust._core.backend import Array, backend_of, to_host
from arrayclust._core.device import tile_spans
from arrayclust._core.rows import Block
from arrayclust.mixture.gaussian.kernels.base import Assignment, Gaussians, Moments, Output

TILE_CELLS = 2**22
# From a span of rows and their values to their responsibilities and log-likelihoods.
Assign = Callable[[slice, Array], tuple[Array, Array]]


def _tiles(X: Array, k: int) -> Iterator[tuple[slice, Array]]:
    xp = backend_of(X).xp
    for span in tile_spans(X.shape[0], k * X.shape[1], TILE_CELLS, X):
        yield span, xp.astype(X[span, :], xp.float64, copy=False)


def _scorer(X: Array, gaussians: Gaussians) -> Callable[[Array], Array]:
    backend = backend_of(X)
    xp = backend.xp
    means, factors, offsets = map(backend.put, gaussians)

    def scores(tile: Array) -> Array:
        gaps = tile[None, :, :] - means[:, None, :]
        with np.errstate(over="ignore"):
            whitened = gaps * factors[:, None, :] if factors.ndim == 2 else gaps @ factors
            distances = xp.sum(whitened * whitened, axis=2).T
        return offsets - 0.5 * xp.where(distances < 1e290, distances, 1e290)

    return scores


def _softmax(scores: Array) -> tuple[Array, Array]:
    xp = backend_of(scores).xp
    top = xp.max(scores, axis=1, keepdims=True)
    odds = xp.exp(scores - top)
    totals = xp.sum(odds, axis=1, keepdims=True)
    return odds / totals, (top + xp.log(totals))[:, 0]


def _moments(block: Block, about: np.ndarray, matrices: bool, assign: Assign) -> Array:
    X, weights, backend = block.X, block.weights, backend_of(block.X)
    xp = backend.xp
    origins = backend.put(about)
    total: Array = 0.0
    for span, tile in _tiles(X, len(about)):
        resp, likelihoods = assign(span, tile)
        if weights is not None:
            resp, likelihoods = resp * weights[span][:, None], likelihoods * weights[span]
        gaps = tile[None, :, :] - origins[:, None, :]
        parts = resp.T[:, :, None] * gaps
        with np.errstate(over="ignore", invalid="ignore"):
            squares = parts.mT @ gaps if matrices else xp.sum(parts * gaps, axis=1)
            squares = (squares + squares.mT) / 2 if matrices else squares
        sums = xp.sum(resp, axis=0), xp.sum(parts, axis=1), squares, xp.sum(likelihoods)
        total = total + xp.concat([xp.reshape(part, (-1,)) for part in sums])
    return total


def expected_moments(
    block: Block, gaussians: Gaussians, about: np.ndarray, matrices: bool, how: Assignment
) -> Moments:
    (xp, device), score = backend_of(block.X), _scorer(block.X, gaussians)

    def assign(span: slice, tile: Array) -> tuple[Array, Array]:
        scores = score(tile)
        if how != "hard":
            return _softmax(scores)
        chosen = xp.argmax(scores, axis=1, keepdims=True) == xp.arange(len(about), device=device)
        return xp.astype(chosen, xp.float64), xp.max(scores, axis=1)

    return Moments.unpack(about, _moments(block, about, matrices, assign), matrices)


def moment_sums(block: Block, resp: Array, about: np.ndarray, matrices: bool) -> Array:
    xp = backend_of(resp).xp
    return _moments(block, about, matrices, lambda s, X: (resp[s, :], xp.zeros_like(X[:, 0])))


def _finished(scores: Array, output: Output) -> Array:
    if output == "labels":
        return backend_of(scores).xp.argmax(scores, axis=1)
    return scores if output == "log_densities" else _softmax(scores)[output == "log_likelihoods"]


def evaluate(X: Array, gaussians: Gaussians, output: Output, out: Array) -> None:
    score = _scorer(X, gaussians)
    for span, tile in _tiles(X, len(gaussians.means)):
        out[span, ...] = _finished(score(tile), output)


def _orthogonalized(patterns: np.ndarray, factors: Array) -> tuple[Array, Array, Array]:
    """Modified Gram-Schmidt on the rows of `factors` for each pattern's missing columns.

    Returns the orthonormal vectors Q, of shape (k, patterns, m, d) and padded with zeros, and the
    `roots` for which ``roots @ factors = Q``, whose outer products sum to the conditional
    covariance. Last comes what integrating those columns out adds to the offsets.
    """
    backend, counts, d = backend_of(factors), patterns.sum(axis=1), patterns.shape[1]
    xp, m = backend.xp, max(counts.max(), 1)
    columns = np.argsort(~patterns, axis=1, kind="stable")[:, :m, None]
    chosen = backend.put(1.0 * ((columns == np.arange(d)) & patterns[:, None, :]))
    both = xp.concat(xp.broadcast_arrays(chosen @ factors[:, None, ...], chosen), axis=3)
    gains = backend.put(counts * np.log(2 * np.pi) / 2)
    for a in range(m):
        own, later = both[..., a : a + 1, :], both[..., a + 1 :, :]
        norms = xp.sqrt(xp.sum(own[..., :d] ** 2, axis=3, keepdims=True))
        norms = xp.where(norms > 0, norms, 1.0)
        own = own / norms
        both[..., a : a + 1, :] = own
        both[..., a + 1 :, :] = later - (later[..., :d] @ own[..., :d].mT) * own
        gains = gains - xp.log(norms[..., 0, 0])
    return both[..., :d], both[..., d:], gains


def _conditioned(X: Array, gaussians: Gaussians) -> Iterator[tuple[slice, Array, Array, Array]]:
    """Spans of rows with NaN, their marginal scores, and the rows as each component expects them.

    Last come the roots of the conditional covariances. For diagonal factors the rows stay as they
    are, and that is None.
    """
    backend, (k, d) = backend_of(X), gaussians.means.shape
    xp, matrices = backend.xp, gaussians.factors.ndim == 3
    means, factors, offsets = map(backend.put, gaussians)
    peaks = backend.put(gaussians.peaks())
    for span, tile in _tiles(X, k * d if matrices else k):
        missing, roots = xp.isnan(tile), None
        gaps = xp.where(missing, 0.0, tile[None, :, :] - means[:, None, :])
        with np.errstate(over="ignore", invalid="ignore"):
            if matrices:
                patterns, owners = np.unique(to_host(missing), axis=0, return_inverse=True)
                owners, parts = backend.put(owners.ravel()), _orthogonalized(patterns, factors)
                Q, roots, gains = (xp.take(part, owners, axis=1) for part in parts)
                # The conditional mean is where the whitened row is shortest. The second round
                # mends the rounding of the first, where columns nearly depend on each other.
                for _ in range(2):
                    gaps = gaps - ((gaps @ factors)[:, :, None, :] @ Q.mT @ roots)[:, :, 0, :]
                whitened, tile = gaps @ factors, xp.where(missing, means[:, None, :] + gaps, tile)
            else:
                whitened = gaps * factors[:, None, :]
                gains = -peaks @ xp.astype(missing, xp.float64).T
            distances = xp.sum(whitened * whitened, axis=2)
        scores = offsets + (gains - 0.5 * xp.where(distances < 1e290, distances, 1e290)).T
        yield span, scores, tile, roots


def gap_sums(block: Block, gaussians: Gaussians, resp: Array | None, about: np.ndarray) -> Array:
    backend, (k, d) = backend_of(block.X), about.shape
    xp, origins = backend.xp, backend.put(about)
    total: Array = 0.0
    for span, scores, rows, roots in _conditioned(block.X, gaussians):
        own, likelihoods = _softmax(scores) if resp is None else (resp[span, :], 0 * scores[:, 0])
        if (weights := block.weights) is not None:
            own, likelihoods = own * weights[span][:, None], likelihoods * weights[span]
        gaps = xp.where(xp.isnan(rows), 0.0, rows - origins[:, None, :])
        with np.errstate(over="ignore", invalid="ignore"):
            parts = own.T[:, :, None] * gaps
            if roots is None:
                observed = own.T @ xp.astype(~xp.isnan(rows), xp.float64)
                second = [xp.sum(parts * gaps, axis=1), observed]
            else:
                roots = xp.reshape(xp.sqrt(own.T)[:, :, None, None] * roots, (k, -1, d))
                squares = parts.mT @ gaps + roots.mT @ roots
                second = [(squares + squares.mT) / 2]
            sums = xp.sum(own, axis=0), xp.sum(parts, axis=1), *second, xp.sum(likelihoods)
        total = total + xp.concat([xp.reshape(part, (-1,)) for part in sums])
    return total


def evaluate_gaps(X: Array, gaussians: Gaussians, output: Output, out: Array) -> None:
    for span, scores, _, _ in _conditioned(X, gaussians):
        out[span, ...] = _finished(scores, output)
