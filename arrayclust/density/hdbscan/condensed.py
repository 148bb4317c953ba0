"""What is read off the condensed tree besides labels. Everything is on the host."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from arrayclust.density.hdbscan.kernels import CondensedTree, least_below
from arrayclust.density.hdbscan.selection import Selection, strength


@dataclass(frozen=True, eq=False, repr=False)
class CondensedHierarchy:
    """The tree of candidate clusters, the choice among them, and the rows' weights.

    A density, or lambda, is the inverse of a distance.
    """

    tree: CondensedTree
    selection: Selection
    weights: np.ndarray

    def __repr__(self) -> str:
        counts = len(self.tree.parent), len(self.selection.clusters)
        return "<condensed tree of {} clusters, {} of them chosen>".format(*counts)

    def to_numpy(self) -> np.ndarray:
        """A record of ``parent``, ``child``, ``lambda_val`` and ``child_size`` for each edge.

        Rows are numbered from 0 and clusters from ``n_samples``, which is the root. A child leaves
        its parent at the density ``lambda_val``. Sizes are floats if a weight has a fraction.
        """
        tree, n = self.tree, len(self.weights)
        with np.errstate(divide="ignore"):
            columns = {
                "parent": n + np.append(tree.parent[1:], tree.last_cluster),
                "child": np.append(n + np.arange(1, len(tree.parent)), np.arange(n)),
                "lambda_val": 1 / np.append(tree.birth[1:], tree.exit),
                "child_size": np.append(tree.size[1:], self.weights),
            }
        if not (self.weights % 1).any() and tree.size[0] < 2**63:
            columns["child_size"] = columns["child_size"].astype(np.int64)
        table = np.empty(len(columns["child"]), [(name, x.dtype) for name, x in columns.items()])
        order = np.lexsort([columns["lambda_val"], columns["parent"]])
        for name, column in columns.items():
            table[name] = column[order]
        return table

    def to_pandas(self) -> Any:
        """:meth:`to_numpy` as a data frame."""
        return import_module("pandas").DataFrame(self.to_numpy())

    def to_networkx(self) -> Any:
        """:meth:`to_numpy` as a directed graph. Edges have a ``weight``, and nodes a ``size``."""
        graph = import_module("networkx").DiGraph()
        graph.add_node(len(self.weights), size=float(self.tree.size[0]))
        for parent, child, density, size in self.to_numpy().tolist():
            graph.add_node(child, size=size)
            graph.add_edge(parent, child, weight=density)
        return graph

    def plot(
        self,
        leaf_separation: float = 1,
        cmap: object = None,
        select_clusters: bool = True,
        label_clusters: bool = True,
        selection_palette: Any = None,
        axis: Any = None,
        colorbar: bool = False,
        log_size: bool = False,
        max_rectangles_per_icicle: int = 20,
    ) -> Any:
        """:func:`arrayclust.plot.condensed_tree`, with the arguments of the hdbscan package.

        `leaf_separation`, `cmap`, `colorbar` and `max_rectangles_per_icicle` have no effect.
        """
        # Pictures lie in a layer above this one.
        return import_module("arrayclust.plot.condensed").draw_icicles(
            self, axis, log_size, select_clusters, label_clusters, selection_palette
        )

    def among_weighted(self, rows: np.ndarray) -> np.ndarray:
        """The positions of these rows among those of positive weight."""
        return np.cumsum(self.weights > 0)[rows] - 1

    def least_exits(self) -> np.ndarray:
        """For each cluster, the least distance above 0 at which a row leaves it or one below it.

        Equal rows never part, and beside their infinite density all others would have none.
        """
        tree = self.tree
        least = np.where(tree.death > 0, tree.death, tree.birth)
        if not tree.death.all():
            rows = np.flatnonzero((tree.exit > 0) & (self.weights > 0))
            np.minimum.at(least, tree.last_cluster[rows], tree.exit[rows])
        return least_below(tree.parent, least)

    def outlier_scores(self) -> np.ndarray:
        """GLOSH (Campello, Moulavi, Zimek and Sander, 2015)."""
        exits = self.tree.exit
        scores = 1 - strength(self.least_exits()[self.tree.last_cluster], exits)
        return np.where(np.isinf(exits), 1.0, scores)

    def persistence(self) -> np.ndarray:
        """Each chosen cluster's stability per row, over the greatest density of all."""
        tree, (labels, _, _, clusters, _) = self.tree, self.selection
        least = self.least_exits()[0]
        # Where no two distinct rows are in reach of each other, clusters never part.
        if np.isinf(least):
            return np.ones(len(clusters))
        rows = np.flatnonzero(labels >= 0)
        own = clusters[labels[rows]]
        exits = np.maximum(np.maximum(tree.exit[rows], tree.death[own]), least)
        stays = self.weights[rows] * (least / exits - least / tree.birth[own])
        return np.bincount(labels[rows], stays, len(clusters)) / tree.size[clusters]

    def exemplars(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that stay to the end of a leaf, in order of label; where each label's begin."""
        tree, labels = self.tree, self.selection.labels
        ends = tree.death.copy()
        ends[tree.parent[1:]] = -1
        stays = (tree.exit <= ends[tree.last_cluster]) & (labels >= 0) & (self.weights > 0)
        rows = np.flatnonzero(stays)
        rows = rows[np.argsort(labels[rows], kind="stable")]
        return rows, np.searchsorted(labels[rows], np.arange(len(self.selection.clusters)))
