"""Gaussian components as ellipses."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from arrayclust._core.backend import to_host
from arrayclust._core.boundary import takes_tensors
from arrayclust.distances.cells import read_cells
from arrayclust.distances.selection import local_table, take_columns
from arrayclust.metrics.models import last_step
from arrayclust.mixture.gaussian.covariances import expand
from arrayclust.plot import canvas
from arrayclust.plot.canvas import Axes, ColumnKeys
from arrayclust.plot.scatter import clusters

# A share of the rows, and a multiple of the width of the heavier components.
_LIGHT, _FAR = 0.05, 10


@takes_tensors
def ellipses(
    model: BaseEstimator,
    X: Any = None,
    *,
    columns: ColumnKeys | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each component's ellipses at one and two standard deviations.

    In a plane, they hold 39% and 86% of its rows. Of more columns, the marginal of two is drawn.

    Parameters
    ----------
    model : GaussianMixture or GaussianHMM
        Fitted, or a pipeline or ``AutoCluster`` that ends in one. The picture is in the units that
        the mixture saw.
    X : array-like of shape (n_samples, n_features), optional
        Rows as ``model.predict`` takes them, to draw in the colors of their predicted components.
    columns : pair of str or int, optional
        The two columns, by name or position; by default, the first two that hold numbers.
    ax : matplotlib Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    matplotlib Axes

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from arrayclust import GaussianMixture, plot
    >>> X = load_iris().data
    >>> len(plot.ellipses(GaussianMixture(3, random_state=0).fit(X), X).patches)
    6
    """
    canvas.require_matplotlib()
    from matplotlib.patches import Polygon

    whole, model = model, canvas.fitted(model, "means_", "GaussianMixture or GaussianHMM")
    means = to_host(model.means_).astype(np.float64)
    if means.ndim != 2:
        raise ValueError(
            f"This picture needs one Gaussian for each state, but a {type(model).__name__} has "
            "several. Try clusters or regimes."
        )
    encoder = getattr(last_step(whole), "encoder_", None)
    columns = _first_numbers(encoder) if columns is None else columns
    names, pair = canvas.plane_of(whole, means.shape[1], columns)
    names = [name + " (encoded)" * (encoder is not None) for name in names]
    labels = None if X is None else model.predict(X := canvas.seen_by_winner(whole, X))
    ax = canvas.one_axes(ax)
    if X is not None:
        # An array has no names that could make it a map.
        rows = np.array(
            [cells.values for cells in read_cells(take_columns(local_table(X), pair))]
        ).T
        clusters(rows, labels, centers=False, log=False, legend=False, ax=ax)
    colors = canvas.colors_of(np.arange(len(means)))
    matrices = _marginals(model, pair)
    near = _near_components(model, means[:, pair], matrices)
    if not near.all():
        numbers = ", ".join(map(str, np.flatnonzero(~near)))
        canvas.note(ax, f"far away, not drawn: component {numbers}")
    centers = means[near][:, pair]
    for mean, matrix, color in zip(centers, matrices[near], colors[near], strict=True):
        # Stretching a circle is exact even where the two columns differ greatly in scale.
        spreads = np.sqrt(np.diag(matrix))
        slope = np.clip(matrix[0, 1] / spreads.prod(), -1, 1)
        factor = spreads[:, None] * np.array([[1, 0], [slope, np.sqrt(1 - slope**2)]])
        turn = np.linspace(0, 2 * np.pi, 121)
        outline = np.column_stack([np.cos(turn), np.sin(turn)]) @ factor.T
        for radius in (1, 2):
            style = {"facecolor": color + "22", "edgecolor": color, "linewidth": 2 / radius}
            ax.add_patch(Polygon(mean + radius * outline, **style))
    canvas.mark_centers(ax, centers, colors[near], s=60)
    ax.autoscale_view()
    canvas.name_axes(ax, *names)
    if len(means) <= canvas.MOST_IN_LEGEND:
        canvas.color_legend(ax, colors, [*map(str, range(len(means)))], "component")
    return ax


def _first_numbers(encoder: Any) -> list[int]:
    """Of an encoded table, two columns that are no flags, if it has them."""
    if encoder is None:
        return [0, 1]
    given = zip(canvas.fitted_names(encoder, len(encoder.kinds_)), encoder.kinds_, strict=True)
    numbers = {name for name, kind in given if kind == "numeric"}
    names = encoder.get_feature_names_out()
    return np.argsort([name not in numbers for name in names], kind="stable")[:2].tolist()


def _near_components(model: BaseEstimator, means: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """All but the light components that lie so far out that the others would shrink to a line."""
    # A state is light if few transitions lead to it.
    shares = to_host(model.weights_ if hasattr(model, "weights_") else model.transmat_)
    shares = np.atleast_2d(shares).sum(axis=0)
    heavy = shares >= min(_LIGHT * shares.sum(), shares.max())
    reach = 2 * np.sqrt(matrices.diagonal(axis1=1, axis2=2))
    low, high = (means - reach)[heavy].min(axis=0), (means + reach)[heavy].max(axis=0)
    return (np.maximum(low - means, means - high) <= _FAR * (high - low)).all(axis=1)


def _marginals(model: BaseEstimator, pair: list[int]) -> np.ndarray:
    k, d = model.means_.shape
    if hasattr(model, "covars_"):
        covariances = to_host(model.covars_)
    else:
        covariances = expand(model.covariance_type, to_host(model.covariances_), d)
    if covariances.ndim == 2:
        return covariances[:, pair, None] * np.eye(2)
    return np.broadcast_to(covariances[:, pair][:, :, pair], (k, 2, 2))
