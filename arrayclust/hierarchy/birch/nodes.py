"""A copy of Birch's tree as linked objects, under scikit-learn's names."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np


@dataclass(eq=False)
class Subcluster:
    """The count, mean and radius of some rows, and the node that divides them further."""

    n_samples_: float
    centroid_: np.ndarray
    radius: float
    child_: "Node | None" = field(repr=False)

    @property
    def linear_sum_(self) -> np.ndarray:
        return self.n_samples_ * self.centroid_

    @property
    def sq_norm_(self) -> float:
        return float(self.centroid_ @ self.centroid_)

    @property
    def squared_sum_(self) -> float:
        return self.n_samples_ * (self.sq_norm_ + self.radius**2)


@dataclass(eq=False, repr=False)
class Node:
    """Some subclusters. The leaves are linked in the order of ``subcluster_centers_``."""

    subclusters_: list[Subcluster] = field(default_factory=list)
    is_leaf: bool = True
    prev_leaf_: "Node | None" = None
    next_leaf_: "Node | None" = None

    @property
    def centroids_(self) -> np.ndarray:
        return np.array([entry.centroid_ for entry in self.subclusters_])


def linked_nodes(state: dict[str, Any]) -> tuple[Node, Node]:
    """The root of a `FeatureTree`'s state, and an empty node before its first leaf."""
    nodes, borders = [Node() for _ in state["sizes"]], np.cumsum(state["sizes"])[:-1]
    features, children = (np.split(state[key].copy(), borders) for key in ("features", "children"))
    downward = [state["root"]]
    for number in downward:
        downward.extend(children[number][children[number] >= 0])
    for number in reversed(downward):
        nodes[number].is_leaf = bool(children[number][0] < 0)
        for feature, child in zip(features[number], children[number], strict=True):
            mean, weight = feature[:-2], float(feature[-2])
            if child >= 0:  # only leaves keep their scatter
                parts = features[child]
                gaps = np.square(parts[:, :-2] - mean).sum(axis=1)
                feature[-1] = parts[:, -1].sum() + parts[:, -2] @ gaps
            count = int(weight) if weight % 1 == 0 else weight
            radius = (feature[-1] / weight) ** 0.5
            below = nodes[child] if child >= 0 else None
            nodes[number].subclusters_.append(Subcluster(count, mean, radius, below))
    leaves, number = [Node()], 0
    while number >= 0:
        leaves.append(nodes[number])
        number = state["next_leaves"][number]
    for left, right in pairwise(leaves):
        left.next_leaf_, right.prev_leaf_ = right, left
    return nodes[state["root"]], leaves[0]
