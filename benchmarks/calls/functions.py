"""The surveyed functions: indices, `sweep`, `describe` and the plots."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.calls.inputs import INTERFACES, METRICS, PLAIN, USUAL, Sample
from benchmarks.calls.subject import Call, Maker, Subject, named
from benchmarks.contender import OURS

# A picture takes a tenth of a second or more, so the plots get fewer ways and sizes.
PLOT_WAYS = (PLAIN, "pandas", "polars", "torch", "coded cell")
PLOT_SIZES = ("wide", "large")


def _index(
    name: str,
    large_rows: int,
    call: Callable[..., Any],
    ways: tuple[str, ...] = USUAL,
    peer: bool = True,
) -> Subject:
    def maker(module: str, s: Sample) -> Call:
        return Call(partial(call, named(f"{module}.{name}"), s, s.labels, s.labels[::-1].copy()))

    modules = {OURS: "arrayclust.metrics"} | ({"scikit-learn": "sklearn.metrics"} if peer else {})
    makers = {library: partial(maker, module) for library, module in modules.items()}
    return Subject(makers, large_rows, ways, ("fit",))


def _of_labels(function: Any, s: Sample, labels: Any, others: Any, X: Any) -> Any:
    return function(X, labels)


def _sweep(name: str, large_rows: int, grid: Callable[[Sample], dict[str, Any]]) -> Subject:
    def maker(s: Sample) -> Call:
        model = named(f"arrayclust.{name}")()
        return Call(partial(named("arrayclust.sweep"), model, grid=grid(s)))

    return Subject({OURS: maker}, large_rows, (*INTERFACES, "coded cell"), ("fit",), 120)


def _describe(s: Sample) -> Call:
    return Call(partial(named("arrayclust.describe"), labels=s.labels))


def _group_by(s: Sample) -> Call:
    frame, labels = named("pandas.DataFrame"), s.labels
    return Call(lambda X: frame(np.asarray(X)).groupby(labels).agg(["mean", "std", "min", "max"]))


def _picture(name: str, *arguments: Any) -> None:
    from matplotlib import pyplot

    pyplot.switch_backend("agg")
    figure = np.ravel(named(f"arrayclust.plot.{name}")(*arguments))[0].figure
    figure.canvas.draw()
    pyplot.close(figure)


def _plot(maker: Maker, large_rows: int, ways: tuple[str, ...], columns: int = 1000) -> Subject:
    return Subject({OURS: maker}, large_rows, ways, ("fit",), columns, PLOT_SIZES)


def _plot_of_rows(name: str, second: Callable[[Sample], Any], large_rows: int) -> Subject:
    def maker(s: Sample) -> Call:
        argument = second(s)
        return Call(lambda X: _picture(name, X, argument))

    return _plot(maker, large_rows, PLOT_WAYS)


def _plot_of_model(
    name: str,
    estimator: str,
    large_rows: int,
    columns: int = 1000,
    rows: bool = False,
    **options: Any,
) -> Subject:
    def maker(s: Sample) -> Call:
        model = named(f"arrayclust.{estimator}")(**options).fit(s.X)
        return Call(lambda X: _picture(name, model, X) if rows else _picture(name, model))

    return _plot(maker, large_rows, PLOT_WAYS if rows else (PLAIN,), columns)


FUNCTIONS = {
    "pairwise_distances": _index(
        "pairwise_distances",
        5000,
        lambda f, s, labels, others, X: f(X, metric=s.metric),
        (*USUAL, "sparse", *METRICS),
    ),
    "silhouette_score": _index(
        "silhouette_score",
        7000,
        lambda f, s, labels, others, X: f(X, labels, metric=s.metric),
        (*USUAL, "sparse", *METRICS),
    ),
    **{
        name: _index(name, 300_000, _of_labels)
        for name in ("calinski_harabasz_score", "davies_bouldin_score")
    },
    **{name: _index(name, 7000, _of_labels, peer=False) for name in ("dunn_score", "dbcv_score")},
    **{
        name: _index(name, 300_000, lambda f, s, labels, others, X: f(labels, others), (PLAIN,))
        for name in ("adjusted_rand_score", "adjusted_mutual_info_score", "v_measure_score")
    },
    "sweep KMeans": _sweep("KMeans", 50_000, lambda s: {"n_clusters": range(2, 9)}),
    "sweep AGNES": _sweep("AGNES", 6000, lambda s: {"n_clusters": range(2, 9)}),
    "sweep HDBSCAN": _sweep("HDBSCAN", 10_000, lambda s: {"min_cluster_size": [5, 15, 45]}),
    "describe": Subject({OURS: _describe, "pandas": _group_by}, 300_000, calls=("fit",)),
    **{
        f"plot.{name}": _plot_of_rows(name, lambda s: s.labels, 200_000)
        for name in ("clusters", "profiles", "boxes", "histograms", "heatmap", "silhouette")
    },
    "plot.regimes": _plot_of_rows("regimes", lambda s: np.sort(s.labels), 200_000),
    "plot.k_distance": _plot_of_rows("k_distance", lambda s: 8, 30_000),
    "plot.dendrogram": _plot_of_model("dendrogram", "AGNES", 10_000, n_clusters=6),
    "plot.reachability": _plot_of_model("reachability", "OPTICS", 10_000),
    "plot.condensed_tree": _plot_of_model("condensed_tree", "HDBSCAN", 30_000),
    "plot.cells": _plot_of_model("cells", "STING", 200_000, 2),
    "plot.ellipses": _plot_of_model(
        "ellipses", "GaussianMixture", 200_000, 20, True, n_components=6
    ),
    "plot.subspaces": _plot_of_model("subspaces", "CLIQUE", 30_000, 6, True),
}
