import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array, random_array
from scipy.spatial.distance import cdist
from sklearn import cluster
from sklearn.datasets import make_blobs
from sklearn.exceptions import ConvergenceWarning

from arrayclust._core.backend import to_host
from arrayclust.graph import AffinityPropagation, affinity_propagation
from arrayclust.graph.propagation.exemplars import SPAN_CELLS, median_similarity
from arrayclust.graph.propagation.kernels import TASK_CELLS

X = make_blobs(131, 3, centers=5, random_state=0)[0]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("options", [{}, {"damping": 0.8, "preference": -np.arange(131.0) - 40}])
def test_the_answer_is_scikit_learns(backend, dtype, options):
    rows = X.astype(dtype)
    ours = AffinityPropagation(random_state=0, **options).fit(backend.put(rows))
    theirs = cluster.AffinityPropagation(random_state=0, **options).fit(rows)
    assert ours.converged_
    assert ours.n_iter_ == theirs.n_iter_
    for name in "labels_", "cluster_centers_indices_", "cluster_centers_":
        assert_array_equal(to_host(getattr(ours, name)), getattr(theirs, name), strict=True)
    assert_array_equal(to_host(ours.predict(backend.put(rows + 1))), theirs.predict(rows + 1))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("n_jobs", [1, 3])
def test_ties_break_as_in_scikit_learn_on_any_threads(instruction_set, force, n_jobs):
    force(TASK_CELLS, 500)
    force(SPAN_CELLS, 500)
    S = -cdist(X.round(), X.round(), "cityblock") - np.tri(len(X), k=-1)
    S.flags.writeable = False
    ours = affinity_propagation(S, random_state=1, return_n_iter=True, n_jobs=n_jobs)
    theirs = cluster.affinity_propagation(S, random_state=1, return_n_iter=True)
    for found, expected in zip(ours, theirs, strict=True):
        assert_array_equal(found, expected)


@pytest.mark.parametrize("n", [400, 401])
def test_the_median_is_exact(n):
    S = np.random.default_rng(0).normal(size=(n, n))
    for values in S, S.round(), S.astype("f4"):
        assert median_similarity(values.T) == np.median(values)


@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 1), (0, 1e-9)])
def test_origin_and_units_do_not_matter(origin, unit):
    model = AffinityPropagation(random_state=0)
    assert_array_equal(model.fit_predict(X * unit + origin), model.fit_predict(X))


def test_sparse_rows_and_given_similarities_give_the_dense_answer():
    sparse = csr_array(random_array((60, 200), density=0.05, rng=0))
    dense = AffinityPropagation(random_state=0).fit(sparse.toarray())
    model = AffinityPropagation(random_state=0).fit(sparse)
    assert_array_equal(model.predict(sparse), dense.labels_)
    S = -cdist(sparse.toarray(), sparse.toarray(), "sqeuclidean")
    assert_array_equal(model.set_params(affinity="precomputed").fit(S).predict(S), dense.labels_)
    assert not hasattr(model, "cluster_centers_")


def test_it_says_when_it_did_not_converge():
    with pytest.warns(ConvergenceWarning, match="degenerate.*Raise damping"):
        assert not AffinityPropagation(max_iter=14).fit(X).converged_
    with pytest.warns(ConvergenceWarning, match="not have any"):
        model = AffinityPropagation(max_iter=1, preference=-10).fit([[0, 0], [1, 1], [-2, -2]])
    with pytest.warns(ConvergenceWarning, match="not have any"):
        assert model.predict([[0, 0]]).tolist() == model.labels_[:1].tolist() == [-1]


@pytest.mark.parametrize(("preference", "labels"), [(-9, [0, 0, 0]), (0, [0, 1, 2])])
def test_equal_similarities(preference, labels):
    with pytest.warns(UserWarning, match="mutually equal"):
        assert AffinityPropagation(preference=preference).fit_predict(np.eye(3)).tolist() == labels


@pytest.mark.parametrize(
    ("options", "rows", "message"),
    [
        ({}, np.zeros((10**6, 1)), "1,000,000 rows needs 24,000.00 GB"),
        ({}, X.astype("f4") * 1e20, "overflow float32"),
        ({"affinity": "precomputed"}, X, "square"),
        ({"preference": [1, 2]}, X, "each of the 131 rows"),
        ({"preference": np.nan}, X, "finite"),
        ({"damping": 1}, X, "damping"),
    ],
)
def test_refusals(options, rows, message):
    with pytest.raises(ValueError, match=message):
        AffinityPropagation(**options).fit(rows)
