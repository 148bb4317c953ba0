"""Fast, exact clustering in bounded memory, on NumPy and CuPy."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "partition": ["KMeans", "MiniBatchKMeans", "KMedoids", "CLARANS", "KPrototypes"],
    "density": ["DBSCAN", "OPTICS", "HDBSCAN", "MeanShift"],
    "hierarchy": ["AGNES", "AgglomerativeClustering", "DIANA"],
    "grid": ["STING", "CLIQUE", "WaveCluster"],
    "mixture": ["GaussianMixture", "GaussianHMM", "CategoricalHMM", "SequenceMixture"],
    "distances": ["pairwise_distances", "TableEncoder"],
    "analysis": ["sweep", "describe"],
    "_versions": ["show_versions"],
}


def __getattr__(name: str) -> Any:
    if name in ("metrics", "plot"):
        return import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
