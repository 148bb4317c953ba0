import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

from arrayclust._core.backend import to_host
from arrayclust._core.rows import Block
from arrayclust.mixture.gaussian.covariances import at_least, compact, has_matrices
from arrayclust.mixture.gaussian.em import mixture_of
from arrayclust.mixture.gaussian.kernels import evaluate, expected_moments, kernels_for
from arrayclust.mixture.gaussian.kernels.base import Moments
from tests.mixture.reference import KINDS, blobs, log_densities, matrices

# Rows, columns, components and their distance: far components see few rows of a tile.
SHAPES = [(1, 1, 1, 1), (37, 2, 3, 1), (700, 7, 5, 1), (600, 19, 30, 8), (530, 34, 2, 0.2)]
SHAPES += [(1100, 12, 14, 3)]


def problem(kind, n, d, k, gap):
    rng = np.random.default_rng(d)
    X = blobs(n, d, k, gap)[0]
    roots = rng.standard_normal((k, d, d + 3)) / np.sqrt(d)
    own = roots @ roots.mT + np.eye(d) if has_matrices(kind) else rng.uniform(1, 2, (k, d))
    weights = rng.dirichlet(np.full(k, 5))
    means = X[rng.integers(n, size=k)] + 0.1 * rng.standard_normal((k, d))
    return X, mixture_of(kind, weights, means, compact(kind, own, weights))


def scores_of(X, mixture):
    covariances = matrices(mixture.kind, mixture.covariances, *mixture.means.shape)
    return log_densities(X, mixture.means, covariances) + np.log(mixture.weights)


def assert_moments(moments, X, resp, tolerance):
    gaps = X[None] - moments.about[:, None]
    parts = resp.T[:, :, None] * gaps
    squares = parts.mT @ gaps if moments.squares.ndim == 3 else (parts * gaps).sum(axis=1)
    for found, wanted in zip(moments[1:4], [resp.sum(0), parts.sum(1), squares], strict=True):
        assert_allclose(found, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


@pytest.mark.parametrize("kind", KINDS)
def test_every_pass_matches_the_reference(backend, kind):
    assert_every_pass(backend, kind, SHAPES)


def assert_every_pass(backend, kind, shapes):
    for shape in shapes:
        X, mixture = problem(kind, *shape)
        scores, gaussians = scores_of(X, mixture), mixture.gaussians
        weights = np.random.default_rng(0).integers(4, size=len(X)) + np.eye(1, len(X))[0]
        block = Block(backend.put(X), backend.put(weights))
        posteriors, likelihoods = softmax(scores, axis=1), logsumexp(scores, axis=1)
        found = {
            output: to_host(evaluate(block, gaussians, output))
            for output in ("labels", "log_likelihoods", "posteriors", "log_densities")
        }
        assert_array_equal(found["labels"], scores.argmax(axis=1))
        assert_allclose(found["log_densities"], scores, rtol=1e-12)
        assert_allclose(found["log_likelihoods"], likelihoods, rtol=1e-12)
        assert_allclose(found["posteriors"], posteriors, rtol=1e-9, atol=1e-290)
        about, square = mixture.means + 0.5, has_matrices(kind)
        moments = expected_moments(block, gaussians, about, square)
        assert_moments(moments, X, posteriors * weights[:, None], 1e-12)
        assert moments.log_likelihood == pytest.approx(weights @ likelihoods, rel=1e-12)
        given = kernels_for(block.X).moment_sums(block, backend.put(posteriors), about, square)
        assert_moments(
            Moments.unpack(about, given, square), X, posteriors * weights[:, None], 1e-12
        )
        hard = expected_moments(Block(block.X), gaussians, about, square, "hard")
        assert_moments(hard, X, np.eye(len(about))[scores.argmax(axis=1)], 1e-12)


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_float32_arithmetic_is_accurate_far_from_the_origin(backend, kind):
    for shape in SHAPES[1:]:
        X, near = problem(kind, *shape)
        X = (X + 1e6).astype(np.float32)
        mixture = mixture_of(kind, near.weights, near.means + 1e6, near.covariances)
        scores = scores_of(X.astype(float), mixture)
        block = Block(backend.put(X), backend.put(np.full(len(X), 1e60)))
        moments = expected_moments(
            block, mixture.gaussians, mixture.means, kind == "full", "soft_float32"
        )
        assert_moments(moments, X, 1e60 * softmax(scores, axis=1), 1e-5)
        assert moments.log_likelihood == pytest.approx(1e60 * logsumexp(scores, 1).sum(), rel=1e-6)


def test_the_farthest_outlier_has_posteriors(backend):
    mixture = problem("full", 37, 2, 3, 1)[1]
    block = Block(backend.put(np.array([[1e200, -1e200], [1e30, 0]])))
    assert_allclose(to_host(evaluate(block, mixture.gaussians, "posteriors")).sum(axis=1), 1)


def test_a_floor_raises_only_the_directions_below_it():
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 3)))[0]
    units = np.array([1e-9, 1, 1e9])
    before, after = (rotation * values @ rotation.T for values in ([0, 0.5, 7], [1, 1, 7]))
    raised = at_least((before * np.outer(units, units))[None], units**2)
    assert_allclose(raised[0] / np.outer(units, units), after, atol=1e-12)
