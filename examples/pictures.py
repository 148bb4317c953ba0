"""One of each picture that belongs to a kind of model."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine, make_blobs, make_moons

from arrayclust import (
    AGNES,
    CLIQUE,
    OPTICS,
    GaussianHMM,
    GaussianMixture,
    KMeans,
    WaveCluster,
    plot,
    sweep,
)

rng = np.random.default_rng(0)
X, _ = make_blobs(600, centers=[[0, 0], [7, 1], [2, 8], [10, 9]], random_state=0)
X = X @ [[1, 0.4], [0, 0.8]]
moons = np.vstack(
    [make_moons(20000, noise=0.06, random_state=0)[0], rng.uniform(-1.5, 2.5, (4000, 2))]
)
wide = rng.uniform(0, 10, (6000, 5))
wide[:1500, [0, 3]] = rng.uniform([1, 6], [3, 8], (1500, 2))
wide[1500:3500, [0, 3]] = rng.uniform([6, 1], [9, 3], (2000, 2))

figure, axes = plt.subplots(3, 2, figsize=(11, 9.5), layout="constrained")
plot.silhouette(X, KMeans(4, random_state=0).fit(X), ax=axes[0, 0]).set_title("silhouette")
plot.dendrogram(AGNES(4).fit(X), ax=axes[0, 1]).set_title("dendrogram")
optics = OPTICS(min_samples=10, cluster_method="dbscan", eps=0.8).fit(X)
plot.reachability(optics, ax=axes[1, 0]).set_title("reachability")
plot.ellipses(GaussianMixture(4, random_state=0).fit(X), X, ax=axes[1, 1]).set_title("ellipses")
plot.cells(WaveCluster().fit(moons), ax=axes[2, 0]).set_title("cells")
plot.subspaces(CLIQUE(10, 0.03).fit(wide), wide, max_subspaces=1, ax=axes[2, 1])
axes[2, 1].set_title("subspaces")
figure.savefig("pictures.png")

wines = load_wine(as_frame=True).data.rename(columns={"od280/od315_of_diluted_wines": "od_ratio"})
tree = AGNES(3).fit((wines - wines.mean()) / wines.std())
swings = rng.normal(0, np.repeat([0.5, 2, 0.5, 2, 0.5], [250, 60, 300, 120, 170]))[:, None]
days = np.datetime64("2021-01-01") + np.arange(len(swings))
states = GaussianHMM(2, random_state=0).fit(swings)

figure = plt.figure(figsize=(11, 9), layout="constrained")
top, bottom = figure.subfigures(2, height_ratios=[3, 1])
left, right = top.subfigures(1, 2)
plot.profiles(wines, tree, ax=left.subplots()).set_title("profiles")
plot.heatmap(wines, tree, ax=right.subplots())
right.suptitle("heatmap")
(ax,) = plot.regimes(100 + swings.cumsum(), states, time=days, ax=bottom.subplots())
ax.set(title="regimes", ylabel="price")
figure.savefig("overviews.png")

sweep(KMeans(random_state=0), X, n_clusters=range(2, 10)).plot()[0].figure.savefig("sweep.png")
