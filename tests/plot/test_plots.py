import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.cbook import boxplot_stats
from matplotlib.colors import to_hex
from matplotlib.text import Text
from scipy.cluster import hierarchy
from scipy.sparse import csr_array
from sklearn.datasets import make_blobs
from sklearn.decomposition import PCA

import arrayclust as ac
from arrayclust import plot
from arrayclust.plot.canvas import INK, NOISE, PALETTE
from arrayclust.plot.columns import _box

X, TRUTH = make_blobs(300, centers=[[0, 0], [0, 9], [9, 4]], random_state=0)
NOISY = np.where(np.arange(300) < 20, -1, TRUTH)


def drawn(axes):
    """The first of the axes, once their figure has been rendered."""
    ax = np.ravel(axes)[0]
    ax.figure.draw_without_rendering()
    return ax


def points_by_color(ax):
    dots = [c for c in ax.collections if c.get_zorder() < 3]
    return {to_hex(c.get_facecolor()[0]): np.asarray(c.get_offsets()) for c in dots}


def test_clusters_have_their_colors_centers_and_grey_noise_behind():
    _, ax = plt.subplots()
    assert plot.clusters(X, NOISY, ax=ax) is ax
    found = points_by_color(ax)
    assert next(iter(found)) == NOISE
    for label, color in [(-1, NOISE), *enumerate(PALETTE[:3])]:
        assert np.array_equal(found[color], X[label == NOISY])
    means = [X[label == NOISY].mean(axis=0) for label in range(3)]
    assert np.allclose(ax.collections[-1].get_offsets(), means)
    assert [text.get_text() for text in ax.get_legend().texts] == ["0", "1", "2", "noise"]


@pytest.mark.parametrize("hold", [np.asarray, csr_array, pl.DataFrame])
def test_wide_rows_are_projected_on_principal_components(hold):
    wide = make_blobs(200, 30, random_state=0)[0]
    model = ac.KMeans(3, random_state=0).fit(wide)
    ax = plot.clusters(hold(wide), model, centers=model.cluster_centers_)
    pca = PCA(2).fit(wide)
    expected = pca.transform(model.cluster_centers_)
    assert np.allclose(abs(ax.collections[-1].get_offsets()), abs(expected))
    assert f"({pca.explained_variance_ratio_[0]:.0%})" in ax.get_xlabel()


def test_a_column_of_large_numbers_does_not_fill_the_picture():
    wide = np.c_[X, X.sum(axis=1), np.random.default_rng(0).normal(0, 1e4, (300, 2))]
    assert "standardised" in plot.clusters(wide, TRUTH).get_xlabel()


def test_a_sample_keeps_small_clusters():
    many = np.random.default_rng(0).random((100_000, 2))
    labels = np.repeat([0, 1, -1], [99_990, 7, 3])
    ax = plot.clusters(many, labels, max_points=1000)
    sizes = {color: len(xy) for color, xy in points_by_color(ax).items()}
    assert sizes == {PALETTE[0]: 990, PALETTE[1]: 7, NOISE: 3}
    assert ax.get_title("right") == "1,000 of 100,000 rows"


def test_size_sets_the_area():
    areas = (
        plot.clusters(pd.DataFrame({"a": [1, 2], "b": [1, 3]}), size="b").collections[0].get_sizes()
    )
    assert areas[1] == pytest.approx(3 * areas[0])


@pytest.mark.parametrize(
    "columns", [None, "when", ["kind", "x"], ["when", "wait"], ["gaps", "same"]]
)
def test_mixed_tables(columns):
    table = pd.DataFrame({"x": X[:, 0], "kind": np.array(["a", "b", None])[TRUTH], "same": 2.5})
    table["wait"] = pd.to_timedelta(np.arange(300), "D")
    table["when"], table["gaps"] = pd.Timestamp("2024-01-01") + table["wait"], np.nan
    ax = drawn(plot.clusters(table, NOISY, columns=columns))
    panels = [drawn(draw(table, NOISY, columns=columns)) for draw in (plot.boxes, plot.histograms)]
    if columns == "when":
        for limits in (ax.get_xlim(), panels[0].get_ylim(), panels[1].get_xlim()):
            assert limits[0] < plt.matplotlib.dates.datestr2num("2024-06-01") < limits[0] + 365
    n_drawn = sum(map(len, points_by_color(ax).values()))
    assert n_drawn == {"['kind', 'x']": 200, "['gaps', 'same']": 0}.get(str(columns), 300)


@pytest.mark.parametrize("rows", [[[1, 2, 3]], [[0, 0, 0]] * 4, [[1e30, 0, 1], [0, 1e-30, 1]]])
def test_degenerate_rows(rows):
    labels = np.zeros(len(rows), int)
    (found,) = points_by_color(drawn(plot.clusters(rows, labels))).values()
    assert np.isfinite(found).sum() == 2 * len(rows)
    for draw in (plot.boxes, plot.histograms):
        drawn(draw(rows, labels - 1, columns=0))
    drawn(plot.dendrogram(ac.AGNES(1).fit(rows)))


def test_a_center_lies_at_the_commonest_level():
    table = pd.DataFrame({"x": np.arange(10.0), "plan": list("aabaccbcca")})
    centers = plot.clusters(table, np.arange(10) // 5).collections[-1].get_offsets()
    assert centers.tolist() == [[2, 0], [7, 2]]


def test_boxes_are_matplotlibs():
    values = np.random.default_rng(0).standard_t(3, 501)[:-1]
    found, (expected,) = _box(np.sort(values)), boxplot_stats(values)
    for name, value in found.items():
        assert value == pytest.approx(
            np.sort(expected[name]) if name == "fliers" else expected[name]
        )
    ax = plot.boxes(X, NOISY, columns=1)[0]
    assert [to_hex(box.get_facecolor()) for box in ax.patches] == [*PALETTE[:3], NOISE]


def test_histograms_count_every_row():
    for values in (X, X.round()):
        for ax in plot.histograms(values, NOISY):
            counts = [steps.get_data().values.sum() for steps in ax.patches]
            assert counts == [np.sum(label == NOISY) for label in (0, 1, 2, -1)]


def test_silhouette():
    ax = plot.silhouette(X, NOISY, metric="manhattan")
    values = ac.metrics.silhouette_samples(X, NOISY, metric="manhattan")
    assert ax.lines[0].get_xdata()[0] == pytest.approx(np.nanmean(values))
    widest = [band.get_paths()[0].vertices[:, 0].max() for band in ax.collections]
    assert widest == pytest.approx([values[label == NOISY].max() for label in range(3)])


def test_k_distance_agrees_with_dbscan():
    ax = plot.k_distance(X, 6, eps=0.5)
    n_core = len(ac.DBSCAN(0.5, min_samples=6).fit(X).core_sample_indices_)
    assert np.sum(ax.lines[0].get_ydata() <= 0.5) == n_core
    assert f"{n_core} of 300" in ax.texts[0].get_text()


def test_reachability():
    model = ac.OPTICS(cluster_method="dbscan", eps=0.6).fit(X)
    (bars,) = plot.reachability(model).collections
    heights = [path.vertices[1, 1] for path in bars.get_paths()]
    assert heights[1:] == pytest.approx(model.reachability_[model.ordering_][1:])
    expected = np.append(PALETTE, NOISE)[model.labels_[model.ordering_]]
    assert [*map(to_hex, bars.get_facecolor())] == expected.tolist()


@pytest.mark.parametrize(
    "model", [ac.AGNES(5), ac.AGNES(4, linkage="centroid"), ac.DIANA(4)], ids=repr
)
@pytest.mark.parametrize("max_leaves", [12, 60])
def test_the_dendrogram_has_scipys_leaves_in_the_colors_of_the_labels(model, max_leaves):
    merges = model.fit(X[:60]).linkage_matrix_
    ax = plot.dendrogram(model, max_leaves=max_leaves)
    expected = hierarchy.dendrogram(merges, max_leaves, "lastp", no_plot=True)
    assert [text.get_text() for text in ax.get_xticklabels()] == expected["ivl"]
    (lines,), nodes = ax.collections, hierarchy.to_tree(merges, rd=True)[1]
    inks = zip(lines.get_segments(), map(to_hex, lines.get_colors()), strict=True)
    stems = {line[0, 0]: ink for line, ink in inks if line[0, 1] == 0}
    rows = [nodes[leaf].pre_order()[0] for leaf in expected["leaves"]]
    assert [stems[x] for x in range(max_leaves)] == PALETTE[model.labels_[rows]].tolist()
    assert to_hex(lines.get_colors()[-1]) == INK


def test_the_dendrogram_truncates_itself_but_shows_every_cluster():
    assert len(plot.dendrogram(ac.AGNES().fit(X)).get_xticks()) == 30
    assert len(plot.dendrogram(ac.AGNES(50).fit(X)).get_xticks()) == 50


@pytest.mark.parametrize("family", [ac.GaussianMixture, ac.GaussianHMM])
@pytest.mark.parametrize("kind", ["full", "tied", "diag", "spherical"])
def test_ellipses_lie_at_one_and_two_deviations(family, kind):
    rows = X @ [[1, 0.5, 0.2], [0, 1, 3]] + np.random.default_rng(0).random((300, 3))
    model = family(1, covariance_type=kind, random_state=0).fit(rows)
    covariance = np.cov(rows.T, bias=True)
    if kind in ("diag", "spherical"):
        covariance = np.eye(3) * (
            np.diag(covariance) if kind == "diag" else np.trace(covariance) / 3
        )
    precision = np.linalg.inv(covariance[np.ix_([2, 0], [2, 0])])
    for radius, patch in enumerate(plot.ellipses(model, columns=[2, 0]).patches, 1):
        offsets = patch.get_xy() - rows.mean(axis=0)[[2, 0]]
        assert np.allclose(np.sum(offsets @ precision * offsets, axis=1), radius**2, rtol=1e-2)


@pytest.mark.parametrize("model", [ac.STING((12, 20), 1.0), ac.WaveCluster((40, 20))], ids=repr)
def test_cells_have_the_colors_of_their_rows(model):
    ax = plot.cells(model.fit(X))
    ax.get_legend().remove()
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())[::-1]
    x, y = ax.transData.transform(X).astype(int).T
    seen, inside = np.array([*map(to_hex, pixels[y, x] / 255)]), model.labels_ >= 0
    assert np.mean(seen[inside] == PALETTE[model.labels_[inside]]) > 0.95


def test_subspaces():
    rows = np.random.default_rng(0).uniform(0, 10, (3000, 4))
    rows[:1000, [1, 3]] = rows[:1000, [1, 3]] / 5 + [2, 6]
    model = ac.CLIQUE(10, 0.05, bounds=(0, 10)).fit(rows)
    axes = plot.subspaces(model, rows)
    assert (drawn(axes).get_xlabel(), axes[0].get_ylabel()) == ("x1", "x3")
    assert axes[0].collections[-1].get_paths()[0].get_extents().extents.tolist() == [2, 6, 4, 8]
    assert axes[1].get_ylabel() == "share of rows"


def test_sweep_curves():
    result = ac.sweep(ac.AGNES(), X, linkage=["ward", "single"], n_clusters=[4, 2, 3])
    ax = drawn(result.plot("silhouette"))
    assert ax.lines[1].get_ydata().tolist() == result["silhouette"][[4, 5, 3]].tolist()
    assert [text.get_text() for text in ax.get_legend().texts] == ["ward", "single"]
    assert result.plot(ax=plt.subplots()[1])[0].get_ylabel() == "score"


def test_names_stay_text():
    names = [r"$\nosuch$ <b>", "_cost in $ or $_"]
    table = pd.DataFrame(X, columns=names)
    labels = np.array([*names, "z"])[TRUTH]
    mixed = table.assign(level=labels)
    pictures = [
        plot.clusters(table, labels),
        plot.clusters(mixed, labels, columns=["level", 0]),
        plot.boxes(mixed, labels),
        plot.histograms(mixed, labels),
        plot.profiles(mixed, labels, columns=[0, 2]),
        plot.heatmap(mixed[:9], labels[:9], names=labels[:9]),
        plot.regimes(table, labels, by=labels, time=names[1]),
        plot.silhouette(table, labels),
        plot.dendrogram(ac.AGNES().fit(X[:9]), names=[names[0]] * 9),
        plot.ellipses(ac.GaussianMixture(2, random_state=0).fit(table), table),
        plot.cells(ac.STING().fit(table)),
        plot.subspaces(ac.CLIQUE().fit(table), table),
    ]
    for picture in pictures:  # rendering fails on a formula that cannot be parsed
        assert names[0] in [text.get_text() for text in drawn(picture).figure.findobj(Text)]
    assert names[1] in [text.get_text() for text in pictures[0].get_legend().texts]


def test_device_arrays(backend):
    rows, labels = backend.put(X), backend.put(NOISY)
    found = points_by_color(plot.clusters(rows, labels, columns=[1, 0], size=rows[:, 0] ** 2))
    assert np.array_equal(found[NOISE], X[:20, ::-1])
    _, ax = plt.subplots()
    plot.boxes(rows, labels, columns=0, ax=ax)
    plot.silhouette(rows, labels, ax=ax)
    plot.k_distance(rows, ax=ax)
    plot.profiles(rows, labels, ax=ax)
    plot.heatmap(rows, labels, ax=ax)
    plot.regimes(rows, labels, columns=0, time=rows[:, 1], ax=ax)
    plot.dendrogram(ac.AGNES().fit(rows), ax=ax)
    plot.reachability(ac.OPTICS().fit(rows), ax=ax)
    plot.ellipses(ac.GaussianMixture(2, random_state=0).fit(rows), rows, ax=ax)
    plot.cells(ac.STING().fit(rows), ax=ax)
    plot.subspaces(ac.CLIQUE().fit(rows), rows, max_subspaces=1, ax=ax)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.clusters(X, TRUTH[:5]), "300 rows, but labels has 5"),
        (lambda: plot.clusters(X, columns=["a", 0]), "no column 'a'"),
        (lambda: plot.clusters(X, size=X[:, 0]), "size must be finite and not negative"),
        (lambda: plot.clusters(X, centers=[[0, 0, 0]]), "3 columns, but X has 2"),
        (lambda: plot.clusters([[0, np.inf]]), "infinity"),
        (lambda: plot.dendrogram(ac.AGNES()), "needs a fitted AGNES"),
        (lambda: plot.reachability(ac.DBSCAN().fit(X)), "needs a fitted OPTICS"),
        (lambda: plot.ellipses(ac.GMMHMM(2, tol=1e9).fit(X)), "a GMMHMM has several"),
        (lambda: plot.cells(ac.STING().fit(X[:, :1])), "needs two columns"),
    ],
)
def test_refusals_leave_no_figure(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
    assert not plt.get_fignums()


def test_without_matplotlib_only_drawing_fails_and_names_the_extra():
    script = (
        "import sys; sys.modules['matplotlib'] = None\n"
        "from arrayclust import describe, plot\n"
        "print(len(describe([[0]], [0]))); plot.clusters([[0, 0]])"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout == "1\n"
    assert "arrayclust[plot]" in run.stderr.splitlines()[-1]
