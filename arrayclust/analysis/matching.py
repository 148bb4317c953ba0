"""From one clustering to the next: the same numbers for the same clusters, and who moved."""

from itertools import count, islice
from typing import TYPE_CHECKING, Any

import numpy as np
from narwhals.dependencies import is_pandas_series
from scipy.sparse import csr_array, eye_array, hstack
from scipy.sparse.csgraph import min_weight_full_bipartite_matching

from arrayclust._core.backend import backend_of, to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust._core.memory import require_memory
from arrayclust._core.params import check_real
from arrayclust.analysis.report import Report, Shown
from arrayclust.metrics.figures import percent
from arrayclust.metrics.groups import Groups, groups_of, labels_of

if TYPE_CHECKING:
    import pandas as pd

_SHOWN_CLUSTERS = 20


@takes_tensors
def match_labels(reference: Any, labels: Any, *, min_overlap: float = 0.0) -> Any:
    """Rename the clusters in `labels` so that the most rows keep their `reference` label.

    Each old label goes to at most one cluster, by an optimal assignment. The other clusters get new
    numbers above all the old ones, the largest cluster first. No row changes its cluster.

    Parameters
    ----------
    reference : array-like of shape (n_old,), or a fitted estimator
        The earlier labels: integers or text, with -1 for noise. A gap is a row that had none.
    labels : array-like of shape (n_samples,), or a fitted estimator
        The new labels. Two pandas Series are matched by index, so rows may have joined or left.
        Anything else is matched by position.
    min_overlap : float, default=0.0
        A cluster takes an old label only if the two have more than this share of their rows in
        common (the Jaccard index, among the rows in both labelings).

    Returns
    -------
    array or pandas.Series of shape (n_samples,)
        A Series like `labels`, if that is one. Noise stays -1. Beside old labels of text, new
        clusters are "new 1", "new 2" and so on.

    See Also
    --------
    count_moves : Who moved where.

    Examples
    --------
    >>> from arrayclust import match_labels
    >>> match_labels([0, 0, 1, 1, 1, 1], [2, 2, 0, 0, 1, -1])
    array([ 0,  0,  1,  1,  2, -1])
    """
    check_real("min_overlap", min_overlap, 0, 1)
    old, new, table = _crossed(reference, labels := labels_of(labels))
    partners = _partners(table[: old.n_clusters, : new.n_clusters], table, min_overlap)
    fresh = np.flatnonzero(partners < 0)
    fresh = fresh[np.argsort(-new.sizes[fresh], kind="stable")]
    known, names = old.labels[: old.n_clusters].tolist(), np.full(len(new.sizes), -1, object)
    if all(isinstance(label, int | float) and label % 1 == 0 for label in known):
        known, dtype = [*map(int, known)], np.dtype(np.int64)
        unused: Any = count(max([-1, *known]) + 1)
    else:
        taken, dtype = set(known), names.dtype
        unused = (name for number in count(1) if (name := f"new {number}") not in taken)
    names[: new.n_clusters] = np.array([*known, None], object)[partners]
    names[fresh] = [*islice(unused, len(fresh))]
    matched = names.astype(dtype)[new.codes]
    if is_pandas_series(labels):
        return type(labels)(matched, labels.index, name=labels.name)
    return matched if matched.dtype == object else backend_of(labels).put(matched)


def _partners(shared: csr_array, table: csr_array, min_overlap: float) -> np.ndarray:
    """For each new cluster, its old one or -1."""
    (n_old, n_new), cells, both = shared.shape, shared.T.tocoo(), table[:-1, :-1]
    if not cells.nnz:
        return np.full(n_new, -1)
    unions = both.sum(axis=0)[cells.row] + both.sum(axis=1)[cells.col] - cells.data
    # Each cluster may also stay single, which gains nothing: the solver takes 1 for that.
    cells.data = np.where(cells.data > min_overlap * unions, cells.data + 1.0, 0.0)
    cells.eliminate_zeros()
    gains = hstack([cells, eye_array(n_new)], format="csr")
    gains.indices, gains.indptr = gains.indices.astype(np.int32), gains.indptr.astype(np.int32)
    partners = min_weight_full_bipartite_matching(gains, maximize=True)[1]
    return np.where(partners < n_old, partners, -1)


def _crossed(reference: Any, labels: Any) -> tuple[Groups, Groups, csr_array]:
    """The rows by old and new group. A last row has those that joined; a last column, that left."""
    reference, labels = labels_of(reference), labels_of(labels)
    new, is_known = groups_of(labels, "labels"), _has_label(reference)
    old = groups_of(reference if is_known.all() else _host(reference)[is_known], "reference")
    codes = np.full(len(is_known) + 1, joined := len(old.sizes))
    codes[:-1][is_known] = old.codes
    before = codes[_places(reference, labels, len(is_known), len(new.codes))]
    if (before == joined).all():
        raise ValueError(
            "reference and labels have no row in common. Give both Series the same kind of index, "
            "or take the old model's labels for the new rows as the reference: old.predict(X)."
        )
    left = old.sizes - np.bincount(before, minlength=joined + 1)[:-1]
    counts = np.append(np.ones(len(before), np.int64), left)
    rows = np.append(before, np.arange(joined))
    columns = np.append(new.codes, np.full(joined, len(new.sizes)))
    return old, new, csr_array((counts, (rows, columns)), (joined + 1, len(new.sizes) + 1))


def _host(labels: Any) -> np.ndarray:
    return np.array(labels, object) if isinstance(labels, list | tuple) else to_host(labels)


def _has_label(labels: Any) -> np.ndarray:
    if is_pandas_series(labels):
        return labels.notna().to_numpy()
    if (values := np.atleast_1d(_host(labels))).ndim > 1:
        return np.ones(len(values), bool)
    return (values == values) & (values.dtype != object or np.not_equal(values, np.array(None)))


def _places(reference: Any, labels: Any, n_old: int, n_new: int) -> np.ndarray:
    """Each new row's position among the old ones, or -1."""
    if is_pandas_series(reference) and is_pandas_series(labels):
        indexes = old, new = reference.index, labels.index
        # The index that pandas makes up says nothing about one that holds identifiers.
        are_made_up = [index.name is None and index.dtype.kind == "i" for index in indexes]
        counts_rows = any(
            is_made_up and np.array_equal(index, np.arange(len(index)))
            for index, is_made_up in zip(indexes, are_made_up, strict=True)
        )
        if not old.equals(new) and (all(are_made_up) or not counts_rows):
            for name, index in zip(("reference", "labels"), indexes, strict=True):
                if not index.is_unique:
                    raise ValueError(
                        f"The index of {name} has {index[index.duplicated()].tolist()[0]!r} more "
                        "than once, so its rows cannot be matched. Keep one row for each."
                    )
            return old.get_indexer(new)
        if not old.equals(new):
            raise ValueError(
                "One of reference and labels has identifiers for an index, and the other counts "
                "its rows. Give both the identifiers, or pass arrays to match them by position."
            )
    if n_old != n_new:
        raise ValueError(
            f"reference has {n_old:,} rows, but labels has {n_new:,}. If rows have joined or left, "
            "pass both as pandas Series that are indexed by an identifier."
        )
    return np.arange(n_new)


class Moves(Report):
    """What :func:`count_moves` returns: a row for each old label, and a column for each new one.

    Print it, index it by a new label, or call ``to_pandas()`` or ``to_dict()``. The column "from"
    has the old labels. There is a row "joined" and a column "left" if any rows did so.

    Attributes
    ----------
    share_stayed : float
        Of the rows in both labelings, the share that has the same label in both.
    """

    def __init__(self, old: Groups, new: Groups, counts: np.ndarray) -> None:
        self._old, self._new = (groups._replace(codes=np.empty(0)) for groups in (old, new))
        self._counts, sources, targets = counts, old.labels.tolist(), new.labels.tolist()
        places = {label: at for at, label in enumerate(targets)}
        stayed = sum(
            counts[at, places[label]] for at, label in enumerate(sources) if label in places
        )
        self.share_stayed = float(stayed / counts[:-1, :-1].sum())
        sources += [_unlike("joined", sources)] * bool(counts[-1].any())
        self._index = _unlike("from", targets)
        targets += [_unlike("left", targets)] * bool(counts[:, -1].any())
        columns = zip(targets, counts[: len(sources)].T, strict=False)
        self._columns = {self._index: np.array(sources, object), **dict(columns)}

    def to_pandas(self) -> "pd.DataFrame":
        return super().to_pandas().set_index(self._index).rename_axis(columns="to")

    def _shown(self) -> tuple[str, list[Shown]]:
        def shown(groups: Groups, extra: str, n_extra: int) -> dict[int, str]:
            names = {group: groups.name(group) for group in groups.largest(_SHOWN_CLUSTERS)}
            return names | ({-1: extra} if n_extra else {})

        counts = self._counts
        rows = shown(self._old, "joined", counts[-1].sum())
        columns = shown(self._new, "left", counts[:, -1].sum())
        heading = (
            f"{percent(self.share_stayed)} of {counts[:-1, :-1].sum():,} rows kept their label"
        )
        if max(self._old.n_clusters, self._new.n_clusters) > _SHOWN_CLUSTERS:
            heading += f"\nShown: the {_SHOWN_CLUSTERS} largest; to_pandas() has all"
        return heading, [
            Shown("from", [*rows.values()]),
            *(
                Shown(f"to {name}" if at >= 0 else name, [f"{n:,}" for n in counts[[*rows], at]])
                for at, name in columns.items()
            ),
        ]


def _unlike(word: str, labels: list[Any]) -> str:
    return _unlike(f"({word})", labels) if word in labels else word


@takes_tensors
def count_moves(reference: Any, labels: Any) -> Moves:
    """Count the rows that went from each old label to each new one, and those that joined or left.

    Parameters
    ----------
    reference, labels : array-like, or fitted estimators
        As in `match_labels`. Labels are compared as they are, so match those of a refit first.

    Returns
    -------
    Moves
        A table with a row for each old label, and the ``share_stayed``.

    Examples
    --------
    >>> import pandas as pd
    >>> from arrayclust import count_moves
    >>> may = pd.Series({"Ann": 0, "Bo": 0, "Cy": 1, "Di": 1})
    >>> june = pd.Series({"Bo": 0, "Cy": 0, "Di": 1, "Ed": 1})
    >>> count_moves(may, june)
    66.7% of 3 rows kept their label
    <BLANKLINE>
      from  to 0  to 1  left
         0     1     0     1
         1     1     1     0
    joined     0     1     0
    """
    old, new, table = _crossed(reference, labels)
    job = f"A table of {len(old.sizes):,} x {len(new.sizes):,} clusters"
    require_memory(8 * table.shape[0] * table.shape[1], job, "Compare the labels with == instead.")
    return Moves(old, new, table.toarray())
