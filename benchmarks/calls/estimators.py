"""The surveyed estimators, and each library's nearest equivalent."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from benchmarks.calls.inputs import CONTAINERS, INTERFACES, METRICS, PLAIN, USUAL, Sample
from benchmarks.calls.subject import Call, Maker, Subject, named
from benchmarks.contender import OURS

ALONE = {OURS: "arrayclust"}
WITH_INTELEX = ALONE | {
    "scikit-learn": "sklearn.cluster",
    "scikit-learn-intelex": "sklearnex.cluster",
}
MIXTURE_CALLS = "fit", "predict", "predict one", "predict_proba", "score", "pickle"
CENTER_CALLS = "fit", "predict", "predict one", "transform", "score", "pickle"
# For peers that take seconds on anything larger.
FEW_ROWS = ("small", "wide")


def _classes(
    name: str, options: Callable[[Sample], dict[str, Any]], modules: Mapping[str, str]
) -> dict[str, Maker]:
    return {
        library: lambda sample, path=f"{module}.{name}": named(path)(**options(sample))
        for library, module in modules.items()
    }


def _with_scikit_learn(module: str = "sklearn.cluster") -> dict[str, str]:
    return {OURS: "arrayclust", "scikit-learn": module}


def _of_array(path: str, *args: Any, **options: Any) -> Call:
    function = named(path)
    return Call(lambda X: function(np.ascontiguousarray(X, np.float64), *args, **options))


def _euclidean_only(maker: Maker) -> Maker:
    return lambda sample: maker(sample) if sample.metric == "euclidean" else None


def _kmeans(s: Sample) -> dict[str, Any]:
    return {"n_clusters": s.k, "random_state": 0}


def _dbscan(s: Sample) -> dict[str, Any]:
    return {"eps": s.distance_to(12), "min_samples": 8, "metric": s.metric, "n_jobs": -1}


def _pypi_dbscan(s: Sample) -> Call | None:
    return _of_array("dbscan.DBSCAN", s.distance_to(12), 8) if s.X.shape[1] <= 20 else None


def _hdbscan(module: str, s: Sample) -> Any:
    exact = {"metric": s.metric, "approx_min_span_tree": False} if module == "hdbscan" else {}
    return named(f"{module}.HDBSCAN")(min_cluster_size=15, min_samples=9, **exact)


def _bandwidth(s: Sample) -> float:
    return s.distance_to(len(s.X) // (2 * s.k))


def _fasterpam(s: Sample) -> Call:
    search, distances = named("kmedoids.fasterpam"), named("sklearn.metrics.pairwise_distances")
    return Call(lambda X: search(distances(X, metric=s.metric), s.k, random_state=0))


def _linkage(linkage: str, large_rows: int, ways: tuple[str, ...] = ()) -> Subject:
    def function(path: str, s: Sample) -> Call:
        return _of_array(path, linkage, s.metric.replace("manhattan", "cityblock"))

    def options(s: Sample) -> dict[str, Any]:
        return {"n_clusters": s.k, "linkage": linkage, "metric": s.metric}

    makers = _classes("AgglomerativeClustering", options, ALONE)
    makers["fastcluster"] = partial(function, "fastcluster.linkage")
    if linkage != "average":
        makers["fastcluster (vector)"] = partial(function, "fastcluster.linkage_vector")
    return Subject(makers, large_rows, (*USUAL, *ways), ("fit",))


def _mixture(name: str, kind: str, large_rows: int) -> Subject:
    def options(s: Sample) -> dict[str, Any]:
        steps = {"max_iter": 8, "tol": 0, "random_state": 0}
        return {"n_components": s.k, "covariance_type": kind, **steps}

    makers = _classes(name, options, _with_scikit_learn("sklearn.mixture"))
    return Subject(makers, large_rows, USUAL, MIXTURE_CALLS, most_columns=120)


def _hmm(name: str, large_rows: int, more: Mapping[str, Any] = {}, **subject: Any) -> Subject:
    def options(s: Sample) -> dict[str, Any]:
        steps = {"n_iter": 8, "tol": -np.inf, "random_state": 0}
        return {"n_components": s.k, "implementation": "scaling", **steps, **more}

    makers = _classes(name, options, ALONE | {"hmmlearn": "hmmlearn.hmm"})
    return Subject(makers, large_rows, calls=MIXTURE_CALLS, most_columns=120, **subject)


def _counts(s: Sample) -> np.ndarray:
    """30 trials in each row."""
    odds = np.exp(s.X)
    return np.random.default_rng(0).multinomial(30, odds / odds.sum(axis=1, keepdims=True))


def _symbols(s: Sample) -> np.ndarray:
    return np.digitize(s.X[:, :1], np.linspace(-2, 2, 19))


def _sequence_mixture(s: Sample) -> Call:
    model = named("arrayclust.SequenceMixture")(3, max_iter=8, tol=0, random_state=0)
    lengths = np.bincount(np.arange(len(s.X)) // 25)
    return Call(lambda X: model.fit(X, lengths))


def _tree_cut(name: str, package: str) -> Subject:
    def afresh(s: Sample) -> Call:
        """Fitted again, the peer would reuse its tree."""
        peer = named(f"{package}.{name}")
        return Call(lambda X: peer(n_clusters=s.k).fit(X))

    makers = _classes(name, lambda s: {"n_clusters": s.k}, ALONE) | {package: afresh}
    return Subject(makers, 20_000, calls=("fit", "predict", "pickle"))


def _birch(s: Sample) -> dict[str, Any]:
    return {"threshold": s.distance_to(len(s.X) // (8 * s.k)), "n_clusters": s.k}


def _spectral(affinity: str, large_rows: int, **subject: Any) -> Subject:
    def options(s: Sample) -> dict[str, Any]:
        return _kmeans(s) | {"affinity": affinity, "gamma": 1 / s.X.shape[1]}

    makers = _classes("SpectralClustering", options, _with_scikit_learn())
    return Subject(makers, large_rows, calls=("fit",), **subject)


def _alone(
    name: str,
    large_rows: int,
    options: Callable[[Sample], dict[str, Any]] = lambda s: {},
    **subject: Any,
) -> Subject:
    """An estimator that has no peer in Python, or only one that takes minutes."""
    return Subject(_classes(name, options, ALONE), large_rows, **subject)


ESTIMATORS = {
    "KMeans": Subject(
        _classes("KMeans", _kmeans, WITH_INTELEX),
        300_000,
        (*USUAL, "sparse", "weights"),
        CENTER_CALLS,
    ),
    "MiniBatchKMeans": Subject(
        _classes("MiniBatchKMeans", _kmeans, _with_scikit_learn()),
        300_000,
        (*USUAL, "sparse", "weights"),
        ("fit", "partial_fit"),
    ),
    "KMedoids": Subject(
        _classes("KMedoids", lambda s: _kmeans(s) | {"metric": s.metric}, ALONE)
        | {"kmedoids": _fasterpam},
        5000,
        (*USUAL, "sparse", *METRICS),
        ("fit",),
    ),
    "DBSCAN": Subject(
        _classes("DBSCAN", _dbscan, WITH_INTELEX) | {"dbscan": _euclidean_only(_pypi_dbscan)},
        12_000,
        (*USUAL, "sparse", "weights", *METRICS),
        ("fit", "pickle"),
    ),
    "HDBSCAN": Subject(
        _classes(
            "HDBSCAN",
            lambda s: {"min_cluster_size": 15, "min_samples": 10, "metric": s.metric},
            _with_scikit_learn(),
        )
        | {
            "hdbscan": partial(_hdbscan, "hdbscan"),
            "fast_hdbscan": _euclidean_only(partial(_hdbscan, "fast_hdbscan")),
        },
        6000,
        (*USUAL, "sparse", *METRICS),
        ("fit", "pickle"),
    ),
    "OPTICS": Subject(
        _classes("OPTICS", lambda s: {"metric": s.metric}, _with_scikit_learn()),
        0,
        (*USUAL, *METRICS),
        ("fit", "pickle"),
        sizes=("small",),  # beyond, the only peer in Python takes many seconds
    ),
    "MeanShift": Subject(
        _classes(
            "MeanShift",
            lambda s: {"bandwidth": _bandwidth(s), "seeds": s.X[:100]},
            _with_scikit_learn(),
        ),
        30_000,
    ),
    "AGNES single": _linkage("single", 10_000, METRICS),
    "AGNES average": _linkage("average", 5000, METRICS),
    "AGNES ward": _linkage("ward", 6000),
    "AGNES centroid": _linkage("centroid", 6000),
    "BisectingKMeans": Subject(
        _classes("BisectingKMeans", _kmeans, _with_scikit_learn()),
        100_000,
        (*USUAL, "sparse", "weights"),
        CENTER_CALLS,
    ),
    "KPrototypes": _alone("KPrototypes", 50_000, _kmeans, calls=CENTER_CALLS),
    "CLARANS": _alone("CLARANS", 5000, _kmeans, calls=CENTER_CALLS),
    "DIANA": _alone("DIANA", 5000, lambda s: {"n_clusters": s.k}),
    "Genie": _tree_cut("Genie", "genieclust"),
    "Lumbermark": _tree_cut("Lumbermark", "lumbermark"),
    "Birch": Subject(
        _classes("Birch", _birch, _with_scikit_learn()),
        10_000,
        (*USUAL, "sparse"),
        ("fit", "predict", "predict one", "transform"),
    ),
    "FeatureAgglomeration": Subject(
        _classes("FeatureAgglomeration", lambda s: {"n_clusters": 2}, _with_scikit_learn()),
        100_000,
        calls=("fit", "transform", "transform one", "pickle"),
    ),
    "AffinityPropagation": Subject(
        _classes("AffinityPropagation", lambda s: {"random_state": 0}, _with_scikit_learn()),
        0,
        sizes=FEW_ROWS,
    ),
    "KNeighborsTransformer": Subject(
        _classes(
            "KNeighborsTransformer",
            lambda s: {"n_neighbors": 10, "metric": s.metric, "n_jobs": -1},
            _with_scikit_learn("sklearn.neighbors"),
        ),
        10_000,
        (*USUAL, "sparse", *METRICS),
        ("fit_transform", "transform", "transform one", "pickle"),
    ),
    "Leiden": _alone("Leiden", 15_000, lambda s: {"random_state": 0}),
    "SpectralClustering rbf": _spectral("rbf", 0, sizes=FEW_ROWS),
    "SpectralClustering neighbors": _spectral("nearest_neighbors", 4000),
    "STING": _alone("STING", 300_000, most_columns=3),
    "WaveCluster": _alone("WaveCluster", 300_000, most_columns=3),
    "CLIQUE": _alone("CLIQUE", 30_000, most_columns=10),
    **{
        f"{name} {kind}": _mixture(name, kind, large_rows)
        for name, large_rows in [("GaussianMixture", 50_000), ("BayesianGaussianMixture", 20_000)]
        for kind in ("full", "diag")
    },
    "GaussianHMM": _hmm("GaussianHMM", 20_000),
    "GMMHMM": _hmm("GMMHMM", 0, {"n_mix": 2}, sizes=FEW_ROWS, ways=INTERFACES),
    "CategoricalHMM": _hmm("CategoricalHMM", 50_000, rows=_symbols, ways=(PLAIN, *CONTAINERS)),
    "MultinomialHMM": _hmm("MultinomialHMM", 5000, rows=_counts, ways=(PLAIN, *CONTAINERS)),
    "PoissonHMM": _hmm("PoissonHMM", 5000, rows=_counts, ways=(PLAIN, *CONTAINERS)),
    "SequenceMixture": Subject(
        {OURS: _sequence_mixture}, 100_000, (PLAIN, *CONTAINERS), ("fit",), rows=_symbols
    ),
    "TableEncoder": _alone(
        "TableEncoder", 300_000, calls=("fit", "transform", "transform one", "pickle")
    ),
    "AutoCluster": _alone(
        "AutoCluster", 30_000, ways=INTERFACES, sizes=("small", "large"), most_columns=120
    ),
}
