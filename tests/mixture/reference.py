"""Naive float64 references."""

from itertools import product

import numpy as np
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

KINDS = ["full", "tied", "diag", "spherical"]


def blobs(n, d, k, gap=3.0, seed=0):
    """Rows of correlated Gaussians, and their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(k, size=n)
    mixing = np.eye(d) + 0.3 * rng.standard_normal((k, d, d)) / np.sqrt(d)
    noise = np.einsum("ij,ijk->ik", rng.standard_normal((n, d)), mixing[labels])
    return gap * rng.standard_normal((k, d))[labels] + noise, labels


def lingering(n, k, seed=0):
    """States that last for about 100 steps."""
    rng = np.random.default_rng(seed)
    return np.arange(n).repeat(rng.integers(60, 140, n))[:n] % k


def identity(kind, k, d):
    shapes = {"full": np.tile(np.eye(d), (k, 1, 1)), "tied": np.eye(d), "diag": np.ones((k, d))}
    return shapes.get(kind, np.ones(k))


def matrices(kind, covariances, k, d):
    if kind in ("full", "tied"):
        return np.broadcast_to(covariances, (k, d, d))
    return np.array([np.eye(d) * own for own in covariances])


def with_gaps(X, share, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)


def conditional(x, mean, covariance):
    """A row with the conditional means in its gaps, and its conditional covariance."""
    seen = ~np.isnan(x)
    slopes = np.linalg.solve(covariance[seen][:, seen], covariance[seen])
    row = np.where(seen, x, mean + (x - mean)[seen] @ slopes)
    return row, (covariance - covariance[:, seen] @ slopes) * np.outer(~seen, ~seen)


def log_densities(X, means, covariances):
    """Marginal ones, where there is NaN."""
    if np.isnan(X).any():
        result = np.zeros((len(X), len(means)))
        for row, x in zip(result, X, strict=True):
            seen = ~np.isnan(x)
            own, gaps = np.asarray(covariances)[:, seen][:, :, seen], (x - means)[:, seen, None]
            squares = (gaps * np.linalg.solve(own, gaps)).sum(axis=(1, 2))
            row[:] = -(squares + np.linalg.slogdet(2 * np.pi * own)[1]) / 2
        return result
    columns = [multivariate_normal(m, c).logpdf(X) for m, c in zip(means, covariances, strict=True)]
    return np.column_stack(columns)


def all_paths(start, transition, emissions):
    """Every path through one sequence, and its log-probability."""
    n, k = emissions.shape
    paths = np.array(list(product(range(k), repeat=n)))
    with np.errstate(divide="ignore"):
        transitions = np.log(transition)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
        return paths, np.log(start)[paths[:, 0]] + transitions + emissions[np.arange(n), paths].sum(
            axis=1
        )


def smooth_in_logs(start, transition, emissions):
    """Log-likelihood, filtered and smoothed states, expected transitions, best path's score."""
    with np.errstate(divide="ignore"):
        start, transition = np.log(start), np.log(transition)
    add = np.logaddexp.reduce
    alpha, beta, best = emissions + start, np.zeros(emissions.shape), emissions[0] + start
    for t in range(1, len(emissions)):
        alpha[t] = emissions[t] + add(alpha[t - 1, :, None] + transition, axis=0)
        beta[-t - 1] = add(transition + emissions[-t] + beta[-t], axis=1)
        best = emissions[t] + (best[:, None] + transition).max(axis=0)
    total = add(alpha[-1])
    pairs = alpha[:-1, :, None] + transition + (emissions + beta)[1:, None, :] - total
    filtered = np.exp(alpha - logsumexp(alpha, axis=1, keepdims=True))
    return total, filtered, np.exp(alpha + beta - total), np.exp(pairs).sum(axis=0), best.max()
