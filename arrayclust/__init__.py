"""Fast, exact clustering in bounded memory, on NumPy and CuPy."""

from arrayclust import metrics, plot
from arrayclust._check_gpu import check_gpu
from arrayclust._versions import show_versions
from arrayclust.analysis import AutoCluster, describe, sweep
from arrayclust.analysis.matching import count_moves, match_labels
from arrayclust.analysis.view import novel_rows
from arrayclust.density import (
    DBSCAN,
    HDBSCAN,
    OPTICS,
    MeanShift,
    cluster_optics_dbscan,
    cluster_optics_xi,
    estimate_bandwidth,
)
from arrayclust.density.functions import compute_optics_graph, dbscan, get_bin_seeds, mean_shift
from arrayclust.distances import TableEncoder, pairwise_distances
from arrayclust.graph import (
    AffinityPropagation,
    KNeighborsTransformer,
    Leiden,
    SpectralClustering,
    affinity_propagation,
    kneighbors_graph,
    spectral_clustering,
)
from arrayclust.grid import CLIQUE, STING, WaveCluster
from arrayclust.hierarchy import AGNES, DIANA, AgglomerativeClustering, Birch, Genie, Lumbermark
from arrayclust.hierarchy.agnes.features import FeatureAgglomeration
from arrayclust.hierarchy.agnes.functions import linkage_tree, ward_tree
from arrayclust.mixture import (
    GMMHMM,
    BayesianGaussianMixture,
    CategoricalHMM,
    GaussianHMM,
    GaussianMixture,
    MultinomialHMM,
    PoissonHMM,
    SequenceMixture,
)
from arrayclust.mixture import BaseHMM as BaseHMM  # not in __all__, whose estimators all fit as is
from arrayclust.partition import (
    CLARANS,
    BisectingKMeans,
    KMeans,
    KMedoids,
    KPrototypes,
    MiniBatchKMeans,
)
from arrayclust.partition.kmeans.functions import k_means, kmeans_plusplus

__version__ = "0.2.0"

__all__ = [
    "AGNES",
    "CLARANS",
    "CLIQUE",
    "DBSCAN",
    "DIANA",
    "GMMHMM",
    "HDBSCAN",
    "OPTICS",
    "STING",
    "AffinityPropagation",
    "AgglomerativeClustering",
    "AutoCluster",
    "BayesianGaussianMixture",
    "Birch",
    "BisectingKMeans",
    "CategoricalHMM",
    "FeatureAgglomeration",
    "GaussianHMM",
    "GaussianMixture",
    "Genie",
    "KMeans",
    "KMedoids",
    "KNeighborsTransformer",
    "KPrototypes",
    "Leiden",
    "Lumbermark",
    "MeanShift",
    "MiniBatchKMeans",
    "MultinomialHMM",
    "PoissonHMM",
    "SequenceMixture",
    "SpectralClustering",
    "TableEncoder",
    "WaveCluster",
    "affinity_propagation",
    "check_gpu",
    "cluster_optics_dbscan",
    "cluster_optics_xi",
    "compute_optics_graph",
    "count_moves",
    "dbscan",
    "describe",
    "estimate_bandwidth",
    "get_bin_seeds",
    "k_means",
    "kmeans_plusplus",
    "kneighbors_graph",
    "linkage_tree",
    "match_labels",
    "mean_shift",
    "metrics",
    "novel_rows",
    "pairwise_distances",
    "plot",
    "show_versions",
    "spectral_clustering",
    "sweep",
    "ward_tree",
]
