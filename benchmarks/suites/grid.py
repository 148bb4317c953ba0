"""STING and WaveCluster against NumPy, PyWavelets and SciPy; CLIQUE against R's subspace.

No library has the first two, so their peers are written here, as fast as NumPy allows: columns one
at a time, arithmetic instead of ``histogram2d``'s search, and no pyramid. R's subspace is
conda-forge's r-subspace; put its Rscript first on PATH.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import ndimage
from sklearn.metrics import adjusted_rand_score

import arrayclust
from arrayclust._core.backend import to_host
from benchmarks import data
from benchmarks.case import Agreement, Case, Job
from benchmarks.r import r_job
from tests.grid.shapes import planted, shapes

CORNERS = np.ones((3, 3))
COMPARED_ROWS = 200_000
WARMED_ROWS = 10_000_000
# A cell is dense at this many times the mean count. No count equals it.
DENSE = 1.2345
PLANTED_SHARE = 0.0401


def spirals(n_rows: int, dtype: type = np.float64) -> np.ndarray:
    return shapes("spirals", n_rows)[0].astype(dtype, copy=False)


def histogram(X: np.ndarray, n_cells: int) -> tuple[np.ndarray, np.ndarray]:
    """The counts, and the flat number of each row's cell."""
    keys = np.zeros(len(X), np.int32)
    for column in X.T:
        column = column.astype(np.float64)
        lower, upper = column.min(), column.max()
        column -= lower
        column *= n_cells / (upper - lower) * (1 - 1e-15)
        keys *= n_cells
        keys += column.astype(np.int32)
    return np.bincount(keys, minlength=n_cells**2).reshape(n_cells, n_cells), keys


def numpy_sting(X: np.ndarray, n_cells: int) -> Job:
    def run() -> np.ndarray:
        counts, keys = histogram(X, n_cells)
        return (ndimage.label(counts >= DENSE * counts.mean(), CORNERS)[0] - 1).take(keys)

    return Job(run, first_labels)


def numpy_wavecluster(X: np.ndarray, n_cells: int) -> Job:
    import pywt

    def run() -> np.ndarray:
        counts, keys = histogram(X, n_cells)
        smooth = pywt.dwt2(counts, "bior2.2", mode="zero")[0] / 2
        labels = ndimage.label(smooth > DENSE * counts.mean(), CORNERS)[0] - 1
        nearest = (np.arange(n_cells) + 3) // 2
        return labels[np.ix_(nearest, nearest)].take(keys)

    return Job(run, first_labels)


def first_labels(labels: Any) -> np.ndarray:
    return to_host(labels[:COMPARED_ROWS])


def fitting(model: Any, X: np.ndarray, backend: Any) -> Job:
    return Job(partial(model.fit_predict, backend.put(X)), first_labels)


def sting(X: np.ndarray, backend: Any, n_cells: int) -> Job:
    density = DENSE * len(X) / np.ptp(X, axis=0).prod(dtype=float)
    return fitting(arrayclust.STING(n_cells, density), X, backend)


def wavecluster(X: np.ndarray, backend: Any, n_cells: int) -> Job:
    model = arrayclust.WaveCluster(n_cells, "cdf2.2", threshold=DENSE * len(X) / n_cells**2)
    return fitting(model, X, backend)


def same_partition(ours: np.ndarray, theirs: np.ndarray) -> Agreement:
    score = adjusted_rand_score(ours, theirs)
    return Agreement(score > 0.9999, f"adjusted Rand {score:.5f}")


def warmed(make: Callable[..., Job], X: np.ndarray, *backend: Any, n_cells: int) -> Job:
    """A virtual machine's first touch of fresh memory takes longer than binning, for both sides."""
    job = make(X, *backend, n_cells=n_cells)
    for _ in range(3 if len(X) > WARMED_ROWS else 0):
        job.run()
    return job


def binning(
    method: str, name: str, rows: Callable[[], np.ndarray], n_cells: int, **options: Any
) -> Case:
    ours, peer = (sting, numpy_sting) if method == "sting" else (wavecluster, numpy_wavecluster)
    peers = {"NumPy and SciPy": partial(warmed, peer, n_cells=n_cells)}
    ours = partial(warmed, ours, n_cells=n_cells)
    return Case(f"{method}-{name}", rows, ours, peers, same_partition, **options)


def query(X: np.ndarray, backend: Any) -> Job:
    values = np.random.default_rng(0).normal(100 * X[:, 0], 10)
    model = arrayclust.STING(128).fit(backend.put(X), values=values)
    return Job(partial(model.query, len(X) / 4, value_range=(20, 60)), len)


def by_default(name: str) -> Callable[[tuple[np.ndarray, np.ndarray], Any], Job]:
    def job(labelled: tuple[np.ndarray, np.ndarray], backend: Any) -> Job:
        run = fitting(getattr(arrayclust, name)(), labelled[0], backend).run
        return Job(run, lambda labels: adjusted_rand_score(labelled[1], to_host(labels)))

    return job


def tuned_dbscan(labelled: tuple[np.ndarray, np.ndarray]) -> Job:
    """Times the best of a search that knows the true labels."""
    from sklearn.cluster import DBSCAN

    X, truth = labelled
    radii = np.array([1.8, 2.3, 2.8]) / np.sqrt(len(X))
    models = [DBSCAN(eps, min_samples=least) for eps in radii for least in (5, 8, 12)]
    best = max(models, key=lambda model: adjusted_rand_score(truth, model.fit_predict(X)))
    return Job(partial(best.fit_predict, X), partial(adjusted_rand_score, truth))


def as_good(ours: float, theirs: float) -> Agreement:
    detail = f"adjusted Rand with the truth: {ours:.3f} against {theirs:.3f}"
    return Agreement(ours > max(0.8, theirs - 0.05), detail)


def untuned(name: str, shape: str, thousands: int, noise: float) -> Case:
    return Case(
        f"defaults-{name.lower()}-{shape}-{thousands}k",
        partial(shapes, shape, 1000 * thousands, noise),
        by_default(name),
        {"scikit-learn DBSCAN": tuned_dbscan},
        as_good,
    )


def clique(X: np.ndarray, backend: Any, threshold: float) -> Job:
    def clusters(model: Any) -> list[tuple[int, ...]]:
        return sorted((len(c.members), *c.dimensions) for c in model.clusters_)

    return Job(partial(arrayclust.CLIQUE(10, threshold).fit, backend.put(X)), clusters)


def r_clique(X: np.ndarray, threshold: float) -> Job:
    listed = "unlist(lapply(result, function(c) c(length(c$objects), which(c$subspace) - 1, -1)))"
    warm_up = "invisible(CLIQUE(X[1:50, 1:2]))"
    job = r_job("subspace", X, f"CLIQUE(X, xi = 10, tau = {threshold})", listed, warm_up)

    def clusters(output: np.ndarray) -> list[tuple[int, ...]]:
        flat = job.answer(output).astype(int)
        return sorted(
            tuple(c[:-1].tolist()) for c in np.split(flat, np.flatnonzero(flat < 0) + 1)[:-1]
        )

    return job._replace(answer=clusters)


def same_clusters(ours: list[tuple[int, ...]], theirs: list[tuple[int, ...]]) -> Agreement:
    return Agreement(ours == theirs, f"{len(ours)} and {len(theirs)} clusters, by columns and size")


def subspaces(n_rows: int, n_columns: int) -> Case:
    return Case(
        f"clique-planted-{n_rows}x{n_columns}",
        lambda: planted(n_rows, n_columns)[0],
        partial(clique, threshold=PLANTED_SHARE),
        {"R subspace": partial(r_clique, threshold=PLANTED_SHARE)},
        same_clusters,
        target=20,
    )


def recovery(n_rows: int, n_columns: int) -> Case:
    """R is too slow for this size, so the run checks its clusters against the planted ones."""

    def job(labelled: tuple[np.ndarray, dict[tuple[int, ...], np.ndarray]], backend: Any) -> Job:
        X, truth = backend.put(labelled[0]), labelled[1]

        def run() -> None:
            clusters = arrayclust.CLIQUE(10, PLANTED_SHARE).fit(X).clusters_
            found: dict[Any, Any] = {
                c.dimensions: c.members for c in clusters if len(c.dimensions) >= 5
            }
            if found.keys() != truth.keys() or not all(
                np.isin(rows, found[columns]).all() and len(found[columns]) < 1.01 * len(rows)
                for columns, rows in truth.items()
            ):
                raise AssertionError("CLIQUE did not recover the planted clusters.")

        return Job(run)

    name = f"clique-planted-{n_rows}x{n_columns}"
    return Case(name, partial(planted, n_rows, n_columns), job, {}, same_clusters)


CASES = [
    *(
        case
        for method in ("sting", "wavecluster")
        for case in (
            binning(method, "smoke", partial(spirals, 20_000), 64, smoke=True),
            binning(method, "300", partial(spirals, 300), 16),
            binning(method, "places", lambda: np.ascontiguousarray(data.places()[:, :2]), 256),
            binning(method, "5M", partial(spirals, 5_000_000), 256, target=5),
            binning(method, "20M-float32", partial(spirals, 20_000_000, np.float32), 512, target=5),
            binning(method, "50M", partial(spirals, 50_000_000), 512, target=5),
        )
    ),
    Case("sting-query-500k", partial(spirals, 500_000), query, {}, same_partition),
    Case("sting-query-10M", partial(spirals, 10_000_000), query, {}, same_partition),
    *(
        case
        for name, shape in [("STING", "bands"), ("WaveCluster", "spirals"), ("CLIQUE", "rings")]
        for case in (
            untuned(name, shape, 5, 0.1),
            untuned(name, shape, 20, 0.2),
            untuned(name, "spirals", 40, 0.3),
        )
    ),
    subspaces(300, 10),
    subspaces(10_000, 30),
    recovery(100_000, 100),
]
