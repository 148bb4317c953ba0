"""Store a small model of each estimator: ``python -m tests.stored_models.store``.

Run it when the format changes. The files of earlier formats stay as they are.
"""

import pickle
from pathlib import Path

import numpy as np

import arrayclust as ac
from arrayclust._core.estimator import PICKLE_FORMAT


def answers(model, data):
    """What a user can ask of a stored model."""
    methods = ("predict", "transform", "predict_proba", "score")
    found = {name: getattr(model, name)(data) for name in methods if hasattr(model, name)}
    if hasattr(model, "cut"):
        found["cut"] = model.cut(n_clusters=5)
    return found


def fitted_models():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 2)) + np.repeat([[0, 0], [9, 0], [0, 9]], 30, axis=0)
    table = [[None if i == 7 else x, "abc"[i // 30]] for i, x in enumerate(X[:, 0].tolist())]
    symbols = rng.integers(3, size=(90, 1))
    visits = np.split(symbols, 9)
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
    ]
    return [(model.fit(data), data) for model, data in models]


if __name__ == "__main__":
    records = [(pickle.dumps(m), data, answers(m, data)) for m, data in fitted_models()]
    Path(__file__).with_name(f"format_{PICKLE_FORMAT}.pickle").write_bytes(pickle.dumps(records))
