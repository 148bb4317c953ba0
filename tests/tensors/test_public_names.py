"""Everything public gives on tensors what it gives on NumPy arrays, as tensors."""

import inspect
from functools import cache, partial

import numpy as np
import pytest
from matplotlib.figure import Figure

import arrayclust
from arrayclust import metrics, plot
from tests.contract import through_pickle

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

_rng = np.random.default_rng(0)
LABELS = np.arange(120, dtype=np.int32) // 40
# Far from the origin, where sums in float32 fail.
X = (_rng.normal(size=(120, 2)) * 0.3 + 4 * LABELS[:, None] + 1000).astype(np.float32)
# Rows of one total, which a multinomial needs to sample.
SYMBOLS = _rng.multinomial(10, [0.1] * 10, 12).astype(np.int32)
TAKE_SYMBOLS = "CategoricalHMM", "MultinomialHMM", "PoissonHMM", "SequenceMixture"
TAKE_NO_ARRAYS = "check_gpu", "show_versions"
CLASSES = [name for name in arrayclust.__all__ if hasattr(getattr(arrayclust, name), "fit")]
FUNCTIONS = {
    name: function
    for module in (arrayclust, metrics)
    for name in module.__all__
    if inspect.isfunction(function := getattr(module, name)) and name not in TAKE_NO_ARRAYS
}
PICTURED = {"cells": "STING", "subspaces": "CLIQUE", "ellipses": "GaussianMixture"}
PICTURED |= {"dendrogram": "AGNES", "reachability": "OPTICS"}


@cache
def _arguments():
    """A value for every parameter that has no default, and for those that take arrays."""
    optics = arrayclust.OPTICS().fit(X)
    dtypes = {"reachability": "f4", "core_distances": "f4", "ordering": "i4", "predecessor": "i4"}
    graph = {name: getattr(optics, f"{name}_").astype(dtype) for name, dtype in dtypes.items()}
    labels = {"labels": LABELS, "labels_true": LABELS, "labels_pred": np.roll(LABELS, 7)}
    labels["reference"] = np.roll(LABELS, 45)
    numbers = {"n_clusters": 3, "eps": 0.5, "min_samples": 5, "bin_size": 1, "n_neighbors": 5}
    numbers |= {"cut_distance": 0.5, "estimator": arrayclust.KMeans(), "grid": {"n_clusters": [3]}}
    weights = {"sample_weight": np.arange(120, dtype=np.float32) % 3 + 1, "random_state": 0}
    affinity = np.exp(-arrayclust.pairwise_distances(X))
    numbers["model"] = arrayclust.KMeans(3, random_state=0).fit(X)
    matrices = {"X": X, "Y": X[:7], "new": X[::9] + 1, "affinity": affinity, "S": affinity}
    return matrices | graph | labels | numbers | weights


def call(function, put, **special):
    given, optional = _arguments() | special, {"X", "Y", "sample_weight", "random_state", *special}
    arguments = {
        name: put(given[name])
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and (parameter.default is parameter.empty or name in optional)
    }
    np.random.seed(0)
    return function(**arguments)


def plain(value):
    return value


def fitted(name, put):
    model = getattr(arrayclust, name)()
    data = SYMBOLS if name in TAKE_SYMBOLS else X
    special = {"sample_weight": None} if name in TAKE_SYMBOLS else {}
    return call(model.fit, put, X=data, **special), partial(call, X=data, **special)


def public_names(model):
    skipped = "_", "set_", "get_params", "get_metadata_routing"
    return [name for name in dir(model) if not name.startswith(skipped) and hasattr(model, name)]


@pytest.mark.parametrize("name", CLASSES)
def test_estimators(library, name):
    (model, call_method), (reference, _) = fitted(name, library.put), fitted(name, plain)
    names = public_names(reference)
    for attribute in (name for name in names if name.endswith("_")):
        library.assert_returned(getattr(model, attribute), getattr(reference, attribute), attribute)
    copy = through_pickle(model)
    if hasattr(model, "predict"):
        wanted = call_method(reference.predict, plain)
        for other in model, copy:
            np.testing.assert_array_equal(call_method(other.predict, plain), wanted, strict=True)
        for other in reference, copy:
            library.assert_returned(call_method(other.predict, library.put), wanted)
    for method in (name for name in names if inspect.ismethod(getattr(reference, name))):
        special = {"n_clusters": 3} if method == "cut" else {}
        if method == "locate":
            special["regions"] = reference.query()
        found = call_method(getattr(model, method), library.put, **special)
        wanted = call_method(getattr(reference, method), plain, **special)
        library.assert_returned(found, wanted, method)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(library, name):
    found, wanted = (call(FUNCTIONS[name], put) for put in (library.put, plain))
    library.assert_returned(found, wanted, name)
    if hasattr(wanted, "to_dict"):
        for column in wanted.columns:
            if "time" not in str(column):
                np.testing.assert_array_equal(found[column], wanted[column])
    if hasattr(wanted, "best_estimator_"):
        library.assert_returned(found.best_estimator_.labels_, wanted.best_estimator_.labels_)


def drawn(name, put):
    """The coordinates of all that a plot draws."""
    function, special = getattr(plot, name), {"ax": (figure := Figure()).subplots()}
    if "model" in inspect.signature(function).parameters:
        special["model"] = fitted(PICTURED.get(name, "HDBSCAN"), put)[0]
    if name in ("boxes", "histograms", "regimes"):
        special["columns"] = [0]
    if name == "subspaces":
        special["max_subspaces"] = 1
    call(function, put, **special)
    parts = [[ax.get_xlim(), ax.get_ylim()] for ax in figure.axes]
    for ax in figure.axes:
        parts += [line.get_xydata() for line in ax.lines]
        parts += [collection.get_offsets() for collection in ax.collections]
    return np.concatenate(parts)


@pytest.mark.parametrize("name", plot.__all__)
def test_plots(library, name):
    np.testing.assert_array_equal(drawn(name, library.put), drawn(name, plain))
