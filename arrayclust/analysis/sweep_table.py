"""The result of a sweep."""

from numbers import Real
from textwrap import fill
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator

from arrayclust.analysis.criteria import Columns, Criterion
from arrayclust.analysis.report import Report, Shown
from arrayclust.metrics.figures import percent, rounded

if TYPE_CHECKING:
    from arrayclust.plot.canvas import Panels

_UNIT_RANGE = ("silhouette", "davies_bouldin", "dbcv", "stability")
_SHOWN_CLUSTERS = 12


class Sweep(Report):
    """What :func:`sweep` returns: a table with one row per setting.

    Print it, index it by column name, or call ``to_pandas()``, ``to_dict()`` or ``plot()``. After
    the swept parameters come those of these columns that apply: ``inertia``, ``bic``,
    ``stepped_bic`` and ``n_collapsed`` (for mixtures on counts or flags),
    ``silhouette``, ``davies_bouldin``, ``calinski_harabasz``, ``dbcv``, ``stability``,
    ``n_clusters``, ``noise_share``, ``largest_share`` and ``score``. If ``n_clusters`` was swept
    and some fit found another number, that is in ``n_found``. An index is NaN for one cluster.

    Attributes
    ----------
    best_params_ : dict or None
        The swept parameters of the best row; None if no row could be scored.
    best_estimator_ : estimator or None
        The model of that row, fitted to all of X.
    best_index_ : int or None
        The number of that row.
    criterion_ : str
        What picked it, in words.
    has_clusters_ : bool or None
        False if no clustering has a valley of density that a single cloud would lack. None where
        that cannot be told: for sequences, missing distances or under 30 distinct rows.
    stability_, separation_ : ndarray or None
        For each cluster of the best row, as in :class:`AutoCluster`.
    notes_ : list of str
        Reasons to doubt the best row. They are printed with the table.

    Examples
    --------
    >>> from arrayclust import AGNES, sweep
    >>> result = sweep(AGNES(), [[0], [1], [10], [11], [20], [21]], n_clusters=[2, 3, 4])
    >>> result["silhouette"].round(2).tolist(), result.best_index_
    ([0.63, 0.9, 0.6], 1)
    """

    has_clusters_: bool | None
    notes_: list[str]
    stability_: np.ndarray | None = None
    separation_: np.ndarray | None = None

    def __init__(
        self,
        params: list[dict[str, Any]],
        table: Columns,
        criterion: Criterion,
        best: int | None,
        model: BaseEstimator | None,
    ) -> None:
        self.best_index_, self.best_estimator_ = best, model
        self.best_params_ = None if best is None else dict(params[best])
        self.criterion_, self._deciding = criterion.description, criterion.column
        self._swept, self._n_found = list(params[0]), table["n_found"]
        self._columns = {name: _column([each[name] for each in params]) for name in self._swept}
        for name, values in table.items():
            if name == "n_found" and "n_clusters" not in self._swept:
                name = "n_clusters"
            if name != "n_found" or (values != self["n_clusters"]).any():
                self._columns[name] = values

    def _telling(self) -> list[str]:
        """The measured columns, less those that only repeat what was asked for."""
        names = [name for name in self._columns if name not in self._swept]
        if "dbcv" not in self and not self["noise_share"].any():
            names.remove("noise_share")
        if "n_collapsed" in self and not self["n_collapsed"].any():
            names = [name for name in names if name not in ("n_collapsed", "stepped_bic")]
        asked = self._columns.get("n_components")
        if "n_clusters" in names and asked is not None and (asked == self["n_clusters"]).all():
            names.remove("n_clusters")
        return names

    def _shown(self) -> tuple[str, list[Shown]]:
        heading = "No setting could be scored"
        if self.best_params_ is not None:
            chosen = ", ".join(f"{name}={value!r}" for name, value in self.best_params_.items())
            is_single = self.has_clusters_ is False and self._n_found[self.best_index_] == 1
            heading = f"Best (*): {chosen}" + f", by {self.criterion_}" * (not is_single)
        if self.stability_ is not None and len(self.stability_) > 1 and "stability" in self:
            shown = [rounded(value, 5) for value in self.stability_[:_SHOWN_CLUSTERS]]
            shown += ["..."] * (len(self.stability_) > _SHOWN_CLUSTERS)
            heading += f"\nStability of its clusters: {', '.join(shown)}"
        heading = "\n".join([heading, *(fill(note, 100) for note in self.notes_)])
        first, *others = (Shown(name, [*map(str, self[name])]) for name in self._swept)
        if self.best_index_ is not None:
            first.cells[self.best_index_] = "* " + first.cells[self.best_index_]
        return heading, [first, *others, *(Shown(n, self._texts(n)) for n in self._telling())]

    def _texts(self, name: str) -> list[str]:
        values = self[name]
        if name.endswith("_share"):
            return [*map(percent, values)]
        if values.dtype.kind == "i":
            return [f"{value:,}" for value in values]
        finite = values[np.isfinite(values)]
        if name in _UNIT_RANGE or not finite.size:
            return [rounded(value, 0.5) for value in values]
        return [rounded(value, min(np.ptp(finite) / 10, abs(value))) for value in values]

    def plot(
        self, columns: str | list[str] | None = None, *, ax: "Panels | None" = None
    ) -> np.ndarray:
        """Draw each column against the swept parameter, and mark the best setting.

        Of several parameters, the one with the most values goes along the axis, and each
        combination of the others gets a line.

        Parameters
        ----------
        columns : str or list of str, optional
            Which to draw; by default, all that are printed.
        ax : matplotlib Axes or array of them, optional
            One for each column. A single one gets the column that picked the best.

        Returns
        -------
        ndarray of matplotlib Axes
        """
        from arrayclust.plot.curves import sweep_curves

        if columns is None:
            is_single = ax is not None and np.asarray(ax, object).size == 1
            columns = [self._deciding] if is_single else self._telling()
        names = [columns] if isinstance(columns, str) else columns
        params = {name: self[name] for name in self._swept}
        return sweep_curves(params, {name: self[name] for name in names}, self.best_index_, ax)


def _column(values: list[Any]) -> np.ndarray:
    if all(isinstance(value, Real) for value in values):
        return np.array(values)
    return np.fromiter(values, object, len(values))
