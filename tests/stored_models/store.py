"""Store a small model of each estimator: ``python -m tests.stored_models.store``.

Run it when the format changes. The files of earlier formats stay as they are.
"""

import pickle
from pathlib import Path

import numpy as np
from scipy.sparse import issparse

import arrayclust as ac
from arrayclust._core.estimator import PICKLE_FORMAT


def answers(model, data):
    """What a user can ask of a stored model."""
    methods = ("predict", "transform", "predict_proba", "score")
    found = {name: getattr(model, name)(data) for name in methods if hasattr(model, name)}
    if hasattr(model, "cut"):
        found["cut"] = model.cut(n_clusters=5)
    return {name: value.toarray() if issparse(value) else value for name, value in found.items()}


def fitted_models():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2)) + np.repeat([[0, 0], [9, 0], [0, 9]], 30, axis=0)
    table = [[None if i == 7 else x, "abc"[i // 30]] for i, x in enumerate(X[:, 0].tolist())]
    symbols = rng.integers(3, size=(90, 1))
    visits = np.split(symbols, 9)
    counts = np.vstack([rng.multinomial(9, [p, 1 - p], 45) for p in (0.2, 0.8)])
    seeded = {"random_state": 0}
    models = [
        (ac.KMeans(3, **seeded), X),
        (ac.MiniBatchKMeans(3, **seeded), X),
        (ac.KPrototypes(3, **seeded), table),
        (ac.KMedoids(3, metric="gower", **seeded), table),
        (ac.CLARANS(3, **seeded), X),
        (ac.DBSCAN(1.0), X),
        (ac.DBSCAN(150, metric="geo_km"), X),
        (ac.OPTICS(), X),
        (ac.HDBSCAN(), X),
        (ac.MeanShift(bandwidth=3), X),
        (ac.AGNES(3), X),
        (ac.DIANA(3), X),
        (ac.STING(), X),
        (ac.CLIQUE(), X),
        (ac.WaveCluster(), X),
        (ac.GaussianMixture(3, **seeded), X),
        (ac.GaussianHMM(3, **seeded), X),
        (ac.CategoricalHMM(2, **seeded), symbols),
        (ac.SequenceMixture(2, **seeded), visits),
        (ac.TableEncoder(), table[8:]),
        (ac.TableEncoder(prepare=True), table),
        (ac.AutoCluster(), X),
        (ac.AutoCluster(3), table),
        (ac.KMeans(4, size_min=20, size_max=25, **seeded), X),
        (ac.KMeans(3, metric="geo_km", **seeded), X),
        (ac.BisectingKMeans(3, **seeded), X),
        (ac.AffinityPropagation(**seeded), X),
        (ac.Birch(), X),
        (ac.FeatureAgglomeration(2), X @ rng.normal(size=(2, 8))),
        (ac.Genie(3), X),
        (ac.Lumbermark(3), X),
        (ac.KNeighborsTransformer(n_neighbors=3), X),
        (ac.Leiden(**seeded), X),
        (ac.SpectralClustering(3, affinity="nearest_neighbors", n_neighbors=35, **seeded), X),
        (ac.BayesianGaussianMixture(n_components=3, **seeded), X),
        (ac.GMMHMM(3, n_mix=2, **seeded), X),
        (ac.PoissonHMM(2, **seeded), counts),
        (ac.MultinomialHMM(2, **seeded), counts),
    ]
    return [(model.fit(data), data) for model, data in models]


if __name__ == "__main__":
    records = [(pickle.dumps(m), data, answers(m, data)) for m, data in fitted_models()]
    Path(__file__).with_name(f"format_{PICKLE_FORMAT}.pickle").write_bytes(pickle.dumps(records))
