"""The GPU libraries that suites/gpu.py compares with. Each is given its data on the device."""

from typing import Any

import numpy as np

from benchmarks.case import Job

DEVICE = "cuda"


def _tensor(array: np.ndarray) -> Any:
    import torch

    return torch.as_tensor(array, dtype=torch.float32, device=DEVICE)


def _array(tensor: Any) -> np.ndarray:
    return tensor.detach().cpu().numpy()


def warmed(job: Job) -> Job:
    """The job, after a first run that compiles and tunes its kernels."""
    job.run()
    return job


def flashlib_kmeans(X: np.ndarray, k: int, steps: int) -> Job:
    from flashlib import flash_kmeans

    x = _tensor(X)[None]
    options = {"max_iters": steps, "tol": -1.0}
    return Job(
        lambda: flash_kmeans(x, k, init_centroids=x[:, :k].clone(), **options),
        lambda found: _array(found[1][0]),
    )


def flash_kmeans(X: np.ndarray, k: int, steps: int) -> Job:
    # The top-level name would quietly fall back to plain PyTorch.
    from flash_kmeans.kmeans_triton_impl import batch_kmeans_Euclid

    x = _tensor(X)[None]
    return Job(
        lambda: batch_kmeans_Euclid(x, k, steps, -1.0, x[:, :k].clone()),
        lambda found: _array(found[1][0]),
    )


def fastkmeans(X: np.ndarray, k: int, steps: int) -> Job:
    """It draws its own start. Its public call takes only host arrays, so this goes beneath it."""
    from fastkmeans.kmeans import _kmeans_torch_double_chunked as train

    x = _tensor(X)
    options = {"max_iters": steps, "tol": -1.0, "max_points_per_centroid": None}
    options |= {"dtype": x.dtype, "use_triton": x.is_cuda, "chunk_size_data": 2**18}
    return Job(
        lambda: train(x, (x * x).sum(dim=1), k, x.device, **options),
        lambda found: _array(found[0]),
    )


def cuml_kmeans(X: np.ndarray, k: int, steps: int) -> Job:
    import cupy
    from cuml import KMeans

    x = cupy.asarray(X)
    model = KMeans(n_clusters=k, init=x[:k], n_init=1, max_iter=steps, tol=1e-30)
    return Job(lambda: model.fit(x), lambda fit: cupy.asnumpy(fit.cluster_centers_))


def device_copy(X: np.ndarray, k: int, steps: int) -> Job:
    """A copy reads and writes X, so a step as quick as one runs at half the copy's bandwidth."""
    import cupy

    x = cupy.asarray(X)
    copy = cupy.empty_like(x)
    return Job(lambda: [cupy.copyto(copy, x) for _ in range(steps)], lambda _: None)


def flashlib_dbscan(X: np.ndarray, eps: float, min_samples: int) -> Job:
    from flashlib import flash_dbscan

    x = _tensor(X)
    return Job(lambda: flash_dbscan(x, eps, min_samples), _array)


def cuml_dbscan(X: np.ndarray, eps: float, min_samples: int) -> Job:
    import cupy
    from cuml import DBSCAN

    x = cupy.asarray(X)
    return Job(lambda: DBSCAN(eps=eps, min_samples=min_samples).fit_predict(x), cupy.asnumpy)


def torchgmm(X: np.ndarray, kind: str, k: int, steps: int) -> Job:
    """Its answer is the mean log-likelihood."""
    from torchgmm.bayes import GaussianMixture

    x = _tensor(X)
    trainer = {"max_epochs": steps, "accelerator": DEVICE, "devices": 1}
    options = {"covariance_type": kind, "init_means": x[:k], "convergence_tolerance": 0.0}
    options["trainer_params"] = trainer | {"enable_progress_bar": False}
    return Job(lambda: GaussianMixture(k, **options).fit(x), lambda fit: -fit.score(x))


def pomegranate(X: np.ndarray, start: dict[str, np.ndarray], steps: int) -> Job:
    """`X` is sequences x steps x columns. The answer is the means."""
    from pomegranate.distributions import Normal
    from pomegranate.hmm import DenseHMM

    x = _tensor(X)

    def fit() -> Any:
        firsts, moves, means, variances = (_tensor(part).cpu() for part in start.values())
        states = [Normal(*pair, "diag") for pair in zip(means, variances, strict=True)]
        model = DenseHMM(states, moves, firsts, firsts, max_iter=steps, check_data=False).to(DEVICE)
        for _ in range(steps):
            model.summarize(x)
            model.from_summaries()
        return model

    return Job(fit, lambda model: np.array([_array(state.means) for state in model.distributions]))


def dynamax(X: np.ndarray, start: dict[str, np.ndarray], steps: int) -> Job:
    import jax
    from dynamax.hidden_markov_model import DiagonalGaussianHMM

    firsts, moves, means, variances = map(jax.numpy.asarray, start.values())
    x, model = jax.numpy.asarray(X), DiagonalGaussianHMM(*means.shape)
    parameters, learnt = model.initialize(
        initial_probs=firsts,
        transition_matrix=moves,
        emission_means=means,
        emission_scale_diags=variances**0.5,
    )
    # By itself, fit_em compiles again at each call.
    fit = jax.jit(lambda x: model.fit_em(parameters, learnt, x, num_iters=steps, verbose=False)[0])
    return Job(lambda: jax.block_until_ready(fit(x)), lambda fit: np.array(fit.emissions.means))
