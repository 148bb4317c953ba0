"""scikit-learn's checks of the estimator contract, on every estimator."""

import numpy as np
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import arrayclust as ac

ESTIMATORS = [
    ac.KMeans(n_init=2, xp=np),
    ac.KMeans(3, refine=True),
    ac.MiniBatchKMeans(n_init=2),
    ac.BisectingKMeans(3),
    ac.KPrototypes(3, n_init=2),
    ac.KMedoids(),
    ac.KMedoids(metric="gower"),
    ac.CLARANS(),
    ac.DBSCAN(),
    ac.HDBSCAN(),
    ac.OPTICS(),
    ac.MeanShift(),
    ac.AGNES(),
    ac.AGNES(linkage="average"),
    ac.FeatureAgglomeration(1),
    ac.DIANA(),
    ac.Birch(),
    ac.Genie(),
    ac.Lumbermark(),
    ac.AffinityPropagation(),
    ac.Leiden(),
    ac.SpectralClustering(3),
    ac.KNeighborsTransformer(),
    ac.STING(),
    ac.CLIQUE(),
    ac.WaveCluster(),
    ac.GaussianMixture(),
    ac.BayesianGaussianMixture(),
    ac.GaussianHMM(),
    ac.GMMHMM(),
    ac.PoissonHMM(),
    ac.MultinomialHMM(),
    ac.CategoricalHMM(),
    ac.SequenceMixture(n_init=1),
    ac.TableEncoder(),
    ac.TableEncoder(prepare=True),
    ac.AutoCluster(),
]

WEIGHTS = [f"check_sample_weight_equivalence_on_{X}_data" for X in ("dense", "sparse")]
SEEDS = dict.fromkeys(WEIGHTS, "The check shuffles the rows, so that a seed draws other starts.")
MEDOIDS = dict.fromkeys(WEIGHTS, "The check shuffles the rows, by which medoids are numbered.")
TREE = dict.fromkeys(WEIGHTS, "The check shuffles the rows, in whose order the tree grows.")
GRAPH = dict.fromkeys(WEIGHTS, "Copies of a row are each other's neighbors; a heavier row is not.")
NO_CLASSIFIER = dict.fromkeys(
    ["check_estimator_sparse_array", "check_estimator_sparse_matrix"],
    "The check takes whatever has predict_proba for a classifier.",
)
ORDER = dict.fromkeys(
    ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
    "Results are by step in time, and score_samples returns hmmlearn's pair.",
)
WIDTH = dict.fromkeys(
    ["check_n_features_in", "check_n_features_in_after_fitting"],
    "A row is a sequence of any length.",
)
FLAT = {"check_fit2d_predict1d": "A flat array is one sequence."}
EXPECTED_FAILURES = {
    ac.KMeans: SEEDS,
    ac.MiniBatchKMeans: SEEDS,
    ac.BisectingKMeans: SEEDS,
    ac.KPrototypes: SEEDS,
    ac.KMedoids: MEDOIDS,
    ac.CLARANS: MEDOIDS,
    ac.HDBSCAN: NO_CLASSIFIER,
    ac.Birch: TREE,
    ac.Leiden: GRAPH,
    ac.SpectralClustering: GRAPH,
    ac.GaussianHMM: ORDER,
    ac.GMMHMM: ORDER,
    ac.PoissonHMM: ORDER,
    ac.MultinomialHMM: ORDER,
    ac.CategoricalHMM: ORDER | WIDTH | FLAT,
    ac.SequenceMixture: WIDTH | SEEDS,
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=lambda model: EXPECTED_FAILURES.get(type(model), {})
)
def test_estimator_contract(estimator, check):
    check(estimator)


def test_every_estimator_is_checked():
    exported = (getattr(ac, name) for name in ac.__all__)
    assert {item for item in exported if isinstance(item, type)} == set(map(type, ESTIMATORS))
