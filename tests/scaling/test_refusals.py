"""Nothing is collected silently, and bad input is named."""

import subprocess
import sys

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest

import arrayclust as ac
from arrayclust import metrics
from tests.scaling.clusters import CHUNKINGS, blobs, frame, never_computed

X = blobs(300)
LAZY = da.from_array(X, chunks=(100, -1))
LAZY_FRAME = dd.from_pandas(frame(X), npartitions=3)
LABELS = np.arange(len(X)) % 3


@pytest.mark.parametrize("data", [LAZY, LAZY_FRAME], ids=["array", "frame"])
@pytest.mark.parametrize(
    "name",
    [
        *("MiniBatchKMeans", "KMedoids", "KPrototypes", "MeanShift", "HDBSCAN", "OPTICS"),
        *("AGNES", "DIANA", "GaussianHMM", "CategoricalHMM", "SequenceMixture"),
    ],
)
def test_other_estimators_name_an_alternative(name, data):
    model = getattr(ac, name)()
    with never_computed(), pytest.raises(TypeError, match=rf"{name} cannot be fitted on Dask.*Use"):
        model.fit(data)


@pytest.mark.parametrize(
    "call",
    [
        lambda data: ac.pairwise_distances(data),
        lambda data: ac.pairwise_distances(X, data),
        lambda data: ac.TableEncoder().fit(data),
        lambda data: ac.describe(data, LABELS),
        lambda data: ac.sweep(ac.KMeans(), data),
        lambda data: ac.plot.clusters(data, LABELS),
        lambda data: ac.DBSCAN(metric="precomputed").fit(data),
        lambda data: ac.CLARANS(metric="gower").fit(data),
        lambda data: ac.KMeans(300, init=data).fit(X),
        lambda data: ac.KMeans().fit(X, sample_weight=LAZY[:, 0]),
        lambda data: ac.STING().fit(X, values=LAZY[:, 0]),
        lambda data: ac.GaussianHMM(2).fit(X).predict(data),
        lambda data: metrics.silhouette_score(data, LABELS),
        lambda data: metrics.silhouette_score(X, da.from_array(LABELS)),
        lambda data: metrics.davies_bouldin_score(data, LABELS, metric="manhattan"),
    ],
)
@pytest.mark.parametrize("data", [LAZY, LAZY_FRAME], ids=["array", "frame"])
def test_what_needs_all_rows_is_refused_before_any_is_read(call, data):
    with never_computed(), pytest.raises(TypeError, match="Dask"):
        call(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (LAZY[:, 0], "2D array"),
        (LAZY_FRAME["c0"], "2D array"),
        (LAZY[:, :0], "0 feature"),
        (LAZY[:0], "0 sample"),
        (LAZY[LAZY[:, 0] > 99], "0 sample"),
        (LAZY[:3], "n_samples=3 should be"),
        (LAZY[:, LAZY[0] > -99], "compute_chunk_sizes"),
        (LAZY * 1j, "Complex"),
        (LAZY * 1e200, "overflow"),
        (LAZY_FRAME.assign(town="Oslo"), "Column 'town'"),
        (dask.delayed(X), "Dask array or data frame"),
    ],
)
def test_bad_data(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ac.KMeans().fit(data)


@pytest.mark.parametrize("name", ["KMeans", "CLARANS", "STING", "DBSCAN"])
def test_nan_is_found_by_its_row(client, name, tmp_path):
    model, bad = getattr(ac, name)().fit(X), X.copy()
    bad[250, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 250, column 1"):
        model.fit(CHUNKINGS["filtered"](bad, tmp_path))
    assert isinstance(model.labels_, np.ndarray)
    labels = model.predict(da.from_array(bad, chunks=100))
    with pytest.raises(ValueError, match="NaN in row 250, column 1"):
        labels.compute()


def test_a_lazy_error_says_how_its_rows_count(tmp_path):
    bad = X.copy()
    bad[250, 1] = np.inf
    with pytest.raises(ValueError, match=r"(?s)infinity in row 0.*from the chunk's first"):
        ac.KMeans().fit(X).predict(CHUNKINGS["filtered"](bad, tmp_path)).compute()


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (np.ones(299), "X has 300 rows, but sample_weight has 299"),
        (da.ones((300, 2)), "must be 1D"),
        (da.zeros(300), "at least one non-zero"),
        (249.5 - da.arange(300, chunks=70), "row 250 has -0.5"),
        (-1, "not negative"),
    ],
)
def test_bad_weights(weights, message):
    with pytest.raises(ValueError, match=message):
        ac.KMeans().fit(LAZY, sample_weight=weights)


def test_other_faults():
    with pytest.raises(ValueError, match="X has 1 features"):
        ac.KMeans().fit(LAZY).predict(LAZY[:, :1])
    with pytest.raises(ValueError, match="metric='jaccard' does not"):
        ac.DBSCAN(metric="jaccard").fit(LAZY)
    with pytest.raises(ValueError, match="labels_true has 300 labels, but labels_pred has 299"):
        metrics.rand_score(da.from_array(LABELS), LABELS[1:])
    with pytest.raises(ValueError, match="missing values"):
        metrics.rand_score(da.full(300, np.nan), LABELS)


def test_dask_is_not_imported_without_dask_input():
    script = """
import sys, numpy as np, arrayclust as ac
X = np.random.default_rng(0).random((200, 2))
for name in "KMeans", "GaussianMixture", "CLARANS", "STING", "DBSCAN", "KPrototypes":
    labels = getattr(ac, name)().fit(X).predict(X)
ac.metrics.rand_score(labels, labels), ac.metrics.davies_bouldin_score(X, labels)
assert not {"dask", "distributed"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
