from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from arrayclust._core.backend import to_host
from arrayclust._core.rows import Block
from arrayclust.mixture.gaussian.covariances import has_matrices
from arrayclust.mixture.gaussian.em import mixture_of
from arrayclust.mixture.gaussian.kernels import evaluate, gaps
from arrayclust.mixture.gaussian.kernels.base import Moments
from tests.mixture.gaussian.test_kernels import problem, scores_of
from tests.mixture.reference import KINDS, conditional, matrices, with_gaps

# Rows, columns, components, their distance, and the share of gaps.
SHAPES = [(3, 1, 1, 1, 0.5), (37, 2, 3, 1, 0), (300, 7, 5, 1, 0.05), (290, 19, 9, 8, 0.5)]


@cache
def reference(kind, n, d, k, gap, share):
    X, mixture = problem(kind, n, d, k, gap)
    X, weights = with_gaps(X, share), np.random.default_rng(0).integers(4, size=n) + 0.0
    X[1] = np.nan if share else X[1]
    scores, about = scores_of(X, mixture), mixture.means + 0.5
    resp = softmax(scores, axis=1) * weights[:, None]
    sums, squares = np.zeros((k, d)), np.zeros((k, d, d))
    for c, covariance in enumerate(matrices(kind, mixture.covariances, k, d)):
        for x, r in zip(X, resp[:, c], strict=True):
            row, spread = conditional(x, mixture.means[c], covariance)
            sums[c] += r * (row - about[c])
            squares[c] += r * (np.outer(row - about[c], row - about[c]) + spread)
    squares = squares if has_matrices(kind) else squares.diagonal(0, 1, 2)
    total = weights @ logsumexp(scores, axis=1)
    return X, weights, mixture.gaussians, scores, Moments(about, resp.sum(0), sums, squares, total)


def assert_every_pass(backend, kind, shape):
    X, weights, gaussians, scores, wanted = reference(kind, *shape)
    block, posteriors = Block(backend.put(X), backend.put(weights)), softmax(scores, axis=1)
    assert_array_equal(to_host(evaluate(block, gaussians, "labels", True)), scores.argmax(axis=1))
    outputs = {
        "log_densities": scores,
        "log_likelihoods": logsumexp(scores, axis=1),
        "posteriors": posteriors,
    }
    for output, values in outputs.items():
        assert_allclose(to_host(evaluate(block, gaussians, output, True)), values, 1e-10, 1e-12)
    moments = gaps.expected_moments(block, gaussians, wanted.about)
    assert moments.log_likelihood == pytest.approx(wanted.log_likelihood, rel=1e-11)
    given = gaps.moment_sums(block, gaussians, backend.put(posteriors), wanted.about)
    for found in moments, Moments.unpack(wanted.about, given, has_matrices(kind)):
        for own, values in zip(found[1:4], wanted[1:4], strict=True):
            assert_allclose(own, values, rtol=0, atol=1e-11 * np.abs(values).max())


@pytest.mark.parametrize("kind", KINDS)
def test_every_pass_matches_the_reference(backend, kind):
    for shape in SHAPES:
        assert_every_pass(backend, kind, shape)


def test_wide_rows_with_many_gaps_end_their_tiles_early(backend):
    assert_every_pass(backend, "full", (70, 80, 5, 0.2, 0.8))


def test_columns_that_depend_on_each_other_may_be_missing_together(backend):
    mixing = np.array([[1, 0.3, 1.3, 0.5], [0, 1, 1, -0.2], [0, 0, 1e-7, 0], [0, 0, 0, 1]])
    mixture = mixture_of("full", np.ones(1), np.zeros((1, 4)), (mixing.T @ mixing)[None])
    X = np.random.default_rng(0).standard_normal((20, 4)) @ mixing
    X[:10, [0, 2]] = X[10:, :3] = np.nan
    scores = evaluate(Block(backend.put(X)), mixture.gaussians, "log_densities", True)
    assert_allclose(to_host(scores), scores_of(X, mixture), atol=1e-7)


def test_infinity_is_found_behind_a_gap(backend):
    X = np.array([[np.nan, 1], [2, np.inf]])
    assert gaps.has_gaps(Block(backend.put(X[:1])))
    with pytest.raises(ValueError, match="infinity in row 8, column 1"):
        gaps.has_gaps(Block(backend.put(X), start=7))
