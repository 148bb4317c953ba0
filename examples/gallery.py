"""The main algorithms for rows of numbers, with one setting each, on the same six shapes."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import make_blobs, make_circles, make_moons
from sklearn.preprocessing import scale

import arrayclust as ac

n, rng, centers = 3000, np.random.default_rng(0), [[0, 0], [8, 1], [3, 8]]
blobs = make_blobs(n, centers=centers, random_state=0)[0]
shapes = {
    "round": (blobs, 3),
    "stretched": (blobs @ [[1, 0.9], [-0.2, 0.25]], 3),
    "uneven": (make_blobs(n, centers=centers, cluster_std=[0.4, 2.2, 1], random_state=0)[0], 3),
    "moons": (make_moons(n, noise=0.06, random_state=0)[0], 2),
    "rings": (make_circles(n, noise=0.04, factor=0.5, random_state=0)[0], 2),
    "noisy": (np.vstack([blobs[:2400], rng.uniform(-8, 16, (600, 2))]), 3),
}
models = {
    "AutoCluster": lambda k: ac.AutoCluster(),
    "KMeans": lambda k: ac.KMeans(k, random_state=0),
    "KMedoids": lambda k: ac.KMedoids(k, random_state=0),
    "GaussianMixture": lambda k: ac.GaussianMixture(k, n_init=3, random_state=0),
    "AGNES, ward": lambda k: ac.AGNES(k),
    "AGNES, single": lambda k: ac.AGNES(k, linkage="single"),
    "DIANA": lambda k: ac.DIANA(k),
    "Genie": lambda k: ac.Genie(k),
    "Lumbermark": lambda k: ac.Lumbermark(k),
    "Leiden": lambda k: ac.Leiden(k, random_state=0),
    "MeanShift": lambda k: ac.MeanShift(bandwidth=0.9, bin_seeding=True),
    "DBSCAN": lambda k: ac.DBSCAN(0.13, min_samples=15),
    "HDBSCAN": lambda k: ac.HDBSCAN(100, min_samples=15),
    "OPTICS": lambda k: ac.OPTICS(min_samples=30, xi=0.03, min_cluster_size=0.15),
    "STING": lambda k: ac.STING(),
    "WaveCluster": lambda k: ac.WaveCluster(),
    "CLIQUE": lambda k: ac.CLIQUE(),
}

figure, axes = plt.subplots(len(models), len(shapes), figsize=(8, 19))
figure.subplots_adjust(0.03, 0.005, 0.995, 0.98, 0.04, 0.04)
for column, (shape, (X, k)) in zip(axes.T, shapes.items(), strict=True):
    X = scale(X)
    for ax, (name, make) in zip(column, models.items(), strict=True):
        ac.plot.clusters(X, make(k).fit(X), centers=False, legend=False, ax=ax)
        ax.set(xticks=[], yticks=[], xlabel="")
        ax.set_ylabel(name if shape == "round" else "", fontsize="small")
    column[0].set_title(shape)
figure.savefig("gallery.png")
