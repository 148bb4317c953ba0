"""Labels in the order in which tables and pictures show them."""

from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.alignment import aligned
from arrayclust._core.backend import HOST
from arrayclust._core.grouping import by_label
from arrayclust._core.inputs import as_frame
from arrayclust.distances.selection import column_names, find_columns
from arrayclust.metrics.labels import are_noise, read_labels
from arrayclust.metrics.models import is_model, last_step


class Groups(NamedTuple):
    """Each row's group, and each group's label and size. Labels ascend, but noise comes last."""

    codes: np.ndarray
    labels: np.ndarray
    sizes: np.ndarray
    n_clusters: int

    @property
    def has_noise(self) -> bool:
        return self.n_clusters < len(self.sizes)

    def name(self, group: int) -> str:
        return "noise" if group == self.n_clusters else str(self.labels[group])

    def of_rows(self, rows: np.ndarray) -> "Groups":
        """The groups of these rows alone."""
        sizes = np.bincount(codes := self.codes[rows], minlength=len(self.sizes))
        held = sizes > 0
        n_clusters = int(held[: self.n_clusters].sum())
        return Groups((held.cumsum() - 1)[codes], self.labels[held], sizes[held], n_clusters)

    def order(self) -> np.ndarray:
        """The numbers of the rows, sorted by group."""
        return by_label(self.codes, len(self.sizes))

    def largest(self, count: int) -> np.ndarray:
        """The `count` largest clusters in their usual order, and then the noise if there is any."""
        chosen = np.argsort(-self.sizes[: self.n_clusters], kind="stable")[:count]
        return np.append(np.sort(chosen), np.arange(self.n_clusters, len(self.sizes)))


def read_groups(labels: Any, X: Any) -> Groups:
    """Match `labels`, a model's ``labels_``, or the column of that name, to the rows of `X`."""
    if isinstance(labels, str):
        if (frame := as_frame(X)) is None:
            raise ValueError(f"labels={labels!r} names a column, but X is no data frame.")
        labels = frame[:, find_columns(column_names(X), labels)[0]].to_numpy()
    groups = groups_of(aligned(labels_of(labels), X, "labels"), "labels")
    if len(groups.codes) != X.shape[0]:
        mend = " For other rows than it was fitted to, pass the model's predict(X)."
        raise ValueError(
            f"X has {X.shape[0]} rows, but labels has {len(groups.codes)}.{mend * is_model(labels)}"
        )
    return groups


def labels_of(given: Any) -> Any:
    """The ``labels_`` of a fitted estimator or pipeline; anything else is the labels."""
    if not is_model(given):
        return given
    if not hasattr(model := last_step(given), "labels_"):
        raise ValueError(f"This {type(model).__name__} has no labels_. Fit it, or pass labels.")
    return model.labels_


def groups_of(labels: Any, name: str) -> Groups:
    coded = read_labels(labels, name, HOST)
    noise = are_noise(coded.levels)
    order, n_clusters = np.lexsort((coded.ranks(), noise)), int(np.sum(~noise))
    codes = np.minimum(np.argsort(order), n_clusters)[coded.codes]
    levels = coded.levels[order[: n_clusters + 1]]
    if noise.any():
        levels[-1] = -1
    return Groups(codes, levels, np.bincount(codes), n_clusters)
