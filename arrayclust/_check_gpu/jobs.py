"""What `check_gpu` runs: a job for each estimator, and more where other kernels take over."""

from inspect import isclass, signature
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.sparse import issparse

import arrayclust
from arrayclust._core.backend import Array, to_host

N_CLUSTERS = 8
# Each estimator gets those of these that it takes. The limits on steps bound its time.
_COMMON = {
    "n_clusters": N_CLUSTERS,
    "n_components": N_CLUSTERS,
    "random_state": 0,
    "max_iter": 20,
    "n_iter": 8,
}
# Unlike an embedding, these change little with rounding, but for the order of the clusters.
_COMPARED = (
    *("cluster_centers_", "inertia_", "means_", "weights_", "covariances_", "transmat_"),
    *("emissionprob_", "lambdas_", "core_distances_", "distances_", "probabilities_"),
)


class Answer(NamedTuple):
    """On the host."""

    labels: np.ndarray | None
    values: dict[str, np.ndarray]


class Job(NamedTuple):
    """An estimator or a function of `arrayclust.metrics`, and its input."""

    name: str
    n_rows: int = 20_000
    n_columns: int = 8
    parameters: dict[str, Any] = {}  # noqa: RUF012
    kind: Literal["blobs", "gaps", "symbols", "counts"] = "blobs"

    @property
    def title(self) -> str:
        return f"{self.name}, {self.n_rows:,} x {self.n_columns}" + ", gaps" * (self.kind == "gaps")

    @property
    def is_heuristic(self) -> bool:
        """Whether rounding may lead it to other labels."""
        return bool({"random_state", "max_iter"} & self._accepted())

    def _accepted(self) -> set[str]:
        found = getattr(arrayclust, self.name, None)
        return set(signature(found).parameters) if isclass(found) else set()

    def data(self) -> tuple[np.ndarray, np.ndarray]:
        """Rows and their clusters, which come in runs so that the rows are a sequence too."""
        rng, n, d = np.random.default_rng(0), self.n_rows, self.n_columns
        clusters = rng.integers(N_CLUSTERS, size=n + 1)[(rng.random(n) < 0.1).cumsum()]
        if self.kind == "symbols":
            return 2 * clusters[:, None] + rng.integers(3, size=(n, d)), clusters
        if self.kind == "counts":
            return rng.multinomial(50, rng.dirichlet(np.ones(d), N_CLUSTERS)[clusters]), clusters
        centers = rng.uniform(-30, 30, (N_CLUSTERS, d)).astype(np.float32) / d**0.25
        X = centers[clusters] + rng.standard_normal((n, d), np.float32)
        if self.kind == "gaps":
            X[rng.random((n, d)) < 0.1] = np.nan
        return X, clusters

    def run(self, X: Array, clusters: np.ndarray) -> Answer:
        if not (accepted := self._accepted()):
            given = (X,) if self.name == "pairwise_distances" else (X, clusters)
            found = getattr(arrayclust.metrics, self.name)(*given)
            return Answer(None, {"result": to_host(found[:8, ...] if len(given) == 1 else found)})
        common = {name: value for name, value in _COMMON.items() if name in accepted}
        model = getattr(arrayclust, self.name)(**common | self.parameters).fit(X)
        values = {name: getattr(model, name, None) for name in _COMPARED}
        if (labels := getattr(model, "labels_", None)) is None:
            values["transform"] = found = model.transform(X)
            if issparse(found):
                labels, values["transform"] = found.indices, found.data
        fetched = {name: to_host(value) for name, value in values.items() if value is not None}
        return Answer(None if labels is None else to_host(labels), fetched)


# The CPU takes up to about a second for each, on two cores.
_SPECIAL = [
    Job("KMeans", 1_000_000, 8, {"n_clusters": 20}),
    Job("KMeans", 50_000, 128, {"n_clusters": 256}),
    Job("MiniBatchKMeans", 1_000_000, 8),
    Job("BisectingKMeans", 500_000, 8),
    Job("DBSCAN", 1_000_000, 2, {"eps": 0.05}),
    Job("DBSCAN", 20_000, 256, {"eps": 20}),
    Job("HDBSCAN", 200_000, 3),
    Job("HDBSCAN", 20_000, 128),
    Job("MeanShift", 20_000, 3, {"bandwidth": 2}),
    Job("AGNES", 6000, 128, {"linkage": "average"}),
    Job("DIANA", 4200, 256),
    Job("STING", 5_000_000, 2),
    Job("WaveCluster", 5_000_000, 2),
    Job("CLIQUE", 1_000_000, 3),
    Job("GaussianMixture", 500_000, 16),
    Job("GaussianMixture", 50_000, kind="gaps"),
    Job("GaussianHMM", 200_000, 3),
    Job("GMMHMM", 50_000, 3, {"n_mix": 2}),
    Job("CategoricalHMM", 200_000, 1, kind="symbols"),
    Job("MultinomialHMM", 100_000, kind="counts"),
    Job("PoissonHMM", 100_000, kind="counts"),
    Job("SequenceMixture", 5000, 30, kind="symbols"),
    Job("SpectralClustering", parameters={"affinity": "nearest_neighbors"}),
    Job("AffinityPropagation", 1500, 8, {"max_iter": 200, "damping": 0.9}),
    Job("Birch", 100_000, 3),
    Job("FeatureAgglomeration", 1000, 2000),
    Job("AutoCluster", 3000),
    Job("silhouette_score", 40_000, 4),
    Job("silhouette_score", 15_000, 128),
    Job("pairwise_distances", 6000, 64),
]


def all_jobs() -> list[Job]:
    """Those with kernels of their own come first, since time may run out."""
    estimators = [name for name in arrayclust.__all__ if hasattr(getattr(arrayclust, name), "fit")]
    special = [job for job in _SPECIAL if job.name in (*estimators, *arrayclust.metrics.__all__)]
    taken = {job.name for job in special}
    return special + [Job(name) for name in estimators if name not in taken]
