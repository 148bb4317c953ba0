"""Score our methods and the peers on Gagolewski's suite, and write the table in docs/choosing.md.

The suite is at https://github.com/gagolews/clustering-data-v1. Every method runs on its defaults.
"""

import argparse
import re
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import adjusted_rand_score

PAGE = Path(__file__).parents[1] / "docs" / "choosing.md"
BATTERIES = ("fcps", "graves", "other", "sipu", "uci", "wut")
NARROW_COLUMNS = 3


class Method(NamedTuple):
    """`count` names the parameter that takes the reference's number of clusters, if one does."""

    module: str
    name: str
    count: str | None = None
    settings: tuple[tuple[str, Any], ...] = ()

    @property
    def title(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in self.settings)
        code = f"`{self.name}({shown})`" if shown else f"`{self.name}`"
        package = self.module.partition(".")[0]
        return code if package == "arrayclust" else f"{package}'s {code}"

    def labels(self, X: np.ndarray, n_clusters: int) -> np.ndarray:
        settings = dict(self.settings) | ({self.count: n_clusters} if self.count else {})
        model = getattr(import_module(self.module), self.name)(**settings)
        if getattr(model, "random_state", 0) is None:
            model.random_state = 0
        return np.asarray(model.fit_predict(X))


TEN_STARTS = (("n_init", 10),)
METHODS = [
    *(
        Method("arrayclust", name, "n_clusters")
        for name in ("AutoCluster", "Leiden", "Lumbermark", "Genie", "AGNES", "KMeans")
    ),
    Method("arrayclust", "SpectralClustering", "n_clusters", (("affinity", "nearest_neighbors"),)),
    Method("arrayclust", "GaussianMixture", "n_components", TEN_STARTS),
    Method("lumbermark", "Lumbermark", "n_clusters"),
    Method("genieclust", "Genie", "n_clusters"),
    Method("sklearn.mixture", "GaussianMixture", "n_components", TEN_STARTS),
    *(
        Method("arrayclust", name)
        for name in ("AutoCluster", "Leiden", "WaveCluster", "STING", "HDBSCAN")
    ),
    Method("fast_plscan", "PLSCAN"),
    Method("sklearn.cluster", "HDBSCAN"),
]


def labeled_sets(suite: Path) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
    """Each set as the suite's papers prepare it, and its reference labelings. 0 is noise."""
    for path in sorted(file for name in BATTERIES for file in (suite / name).glob("*.data.gz")):
        X = np.loadtxt(path, ndmin=2)
        X = (X - X.mean(axis=0))[:, np.ptp(X, axis=0) > 0]
        X = X / X.std() + np.random.default_rng(0).normal(0, 1e-6, X.shape)
        files = sorted(path.parent.glob(path.name.replace(".data.", ".labels*.")))
        yield X, [np.loadtxt(file, int) for file in files]


def score(labels_for: Callable[[int], np.ndarray], references: list[np.ndarray]) -> float:
    """The best adjusted Rand index over the references, on the rows that are not their noise."""
    scores = []
    for reference in references:
        labels = labels_for(int(reference.max()))
        labels = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
        scores.append(adjusted_rand_score(reference[reference > 0], labels[reference > 0]))
    return max(scores)


def method_score(method: Method, X: np.ndarray, references: list[np.ndarray]) -> float:
    """NaN if the method refuses the set, as the grid methods do wide ones."""
    counts = {int(reference.max()) if method.count else 0 for reference in references}
    try:
        labels = {count: method.labels(X, count) for count in counts}
    except ValueError:
        return np.nan
    return score(lambda count: labels[count if method.count else 0], references)


def table(sets: list[tuple[np.ndarray, list[np.ndarray]]]) -> str:
    is_narrow = np.array([X.shape[1] <= NARROW_COLUMNS for X, _ in sets])
    rows = []
    for method in METHODS:
        try:
            scores = np.array([method_score(method, *each) for each in sets])
        except ImportError as error:
            print(f"{method.title} is absent: {error}")
            continue
        means = [
            part.mean() if len(part) else np.nan for part in (scores[is_narrow], scores[~is_narrow])
        ]
        cells = ["-" if np.isnan(mean) else f"{mean:.2f}" for mean in means]
        line = (
            f"| {method.title} | {'given' if method.count else 'unknown'} | {' | '.join(cells)} |"
        )
        print(line, flush=True)
        rows.append((not method.count, -np.nan_to_num(means[0]), line))
    head = f"| Method | k | {is_narrow.sum()} sets of 2 or 3 columns | {(~is_narrow).sum()} wider |"
    return "\n".join([head, "|---|---|--:|--:|", *(line for *_, line in sorted(rows))])


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.quality", description=__doc__)
    parser.add_argument("suite", type=Path, help="a clone of the suite")
    parser.add_argument("--page", type=Path, default=PAGE, help="the page whose table is replaced")
    arguments = parser.parse_args()
    if not (sets := list(labeled_sets(arguments.suite))):
        parser.error(f"{arguments.suite} has no sets in the folders {', '.join(BATTERIES)}.")
    with warnings.catch_warnings(action="ignore"):
        text, rows = arguments.page.read_text("utf-8"), table(sets)
    text = re.sub(r"\| Method \| k \|.*\n(\|.*\n)+", rows + "\n", text, count=1)
    arguments.page.write_text(text, "utf-8")


if __name__ == "__main__":
    main()
