"""Fused CPU passes of Gaussian components."""

import numpy as np

from arrayclust._core.backend import Array
from arrayclust._core.rows import Block
from arrayclust._core.threads import parallel_map, spans, thread_count
from arrayclust._ext.gaussian import gaussians as compiled
from arrayclust.mixture.gaussian.kernels.base import Assignment, Gaussians, Moments, Output


def _pieces(n: int, d: int, k: int, matrices: bool, model: object) -> list[slice]:
    """Spans that repay a dispatch, even out over the threads, and end soon after Ctrl-C."""
    cost = (k + 1) * (16 + d * (d // 2 + 3 if matrices else 3))
    least = 256
    if matrices and isinstance(model, compiled.Marginals):
        # A row with a pattern of its own takes up to d^3 steps.
        cost, least = cost * (2 + d // 16), 256 if d <= 256 else 32
    if n * cost <= 2**23:
        return [slice(0, n)]
    size = min(max(n // 16, 2**23 // cost), 2**27 // cost)
    return spans(n, (size // least + 1) * least)


def _summed(
    block: Block,
    about: np.ndarray,
    matrices: bool,
    model: "compiled.Components | None",
    resp: np.ndarray | None = None,
    hard: bool = False,
) -> np.ndarray:
    """The packed moments under `resp`, or else under the responsibilities that `model` implies."""

    def task(span: slice) -> np.ndarray:
        weights = None if block.weights is None else block.weights[span]
        given = None if resp is None else resp[span]
        return compiled.moments(block.X[span], weights, about, matrices, model, hard, given)

    k, d = about.shape
    pieces = _pieces(len(block.X), d, k, matrices, model)
    if len(pieces) == 1:  # saves 0.4 ms in 100 steps
        return task(pieces[0])
    total = np.zeros(1)
    # Waves bound the partial sums that are alive; their size does not change the order.
    per_wave = max(thread_count(), 2**20 // (k * d * (d if matrices else 2)))
    for wave in spans(len(pieces), per_wave):
        total = sum(parallel_map(task, pieces[wave]), total)
    return total


def expected_moments(
    block: Block, gaussians: Gaussians, about: np.ndarray, matrices: bool, how: Assignment
) -> Moments:
    model = compiled.Components(*gaussians, how == "soft_float32" and block.X.dtype == np.float32)
    if model.single:
        about = about.astype(np.float32)
    packed = _summed(block, about, matrices, model, None, how == "hard")
    return Moments.unpack(about.astype(np.float64, copy=False), packed, matrices)


def moment_sums(block: Block, resp: Array, about: np.ndarray, matrices: bool) -> Array:
    return _summed(block, about, matrices, None, resp)


def evaluate(X: np.ndarray, gaussians: Gaussians, output: Output, out: np.ndarray) -> None:
    _evaluate(X, gaussians, compiled.Components(*gaussians, False), output, out)


def gap_sums(block: Block, gaussians: Gaussians, resp: Array | None, about: np.ndarray) -> Array:
    model = compiled.Marginals(*gaussians, gaussians.peaks())
    return _summed(block, about, gaussians.factors.ndim == 3, model, resp)


def evaluate_gaps(X: np.ndarray, gaussians: Gaussians, output: Output, out: np.ndarray) -> None:
    _evaluate(X, gaussians, compiled.Marginals(*gaussians, gaussians.peaks()), output, out)


def _evaluate(
    X: np.ndarray, gaussians: Gaussians, model: "compiled.Components", output: Output, out: Array
) -> None:
    parallel_map(
        lambda span: compiled.evaluate(X[span], model, **{str(output): out[span]}),
        _pieces(len(X), X.shape[1], len(gaussians.means), gaussians.factors.ndim == 3, model),
    )
