"""Gaussians that have shrunk onto one value of a count or a flag, where the BIC has no bound."""

import numpy as np
from sklearn.base import BaseEstimator

from arrayclust._core.backend import to_host

# A component whose deviation is under this share of a column's step has one value in it.
_COLLAPSED = 0.05


def column_steps(X: np.ndarray) -> np.ndarray:
    """The usual gap between the values of each column in which most repeat; 0 for the others."""
    gaps = [np.diff(np.unique(column[~np.isnan(column)])) for column in X.T]
    return np.array([np.median(gap) if 0 < len(gap) < len(X) / 4 else 0.0 for gap in gaps])


def collapsed_components(mixture: BaseEstimator, steps: np.ndarray) -> tuple[int, float]:
    """How many there are, and the log-likelihood per row that they gain by it.

    A value stands for its whole step, so no density in its column can exceed one over that.
    """
    shares, variances = to_host(mixture.weights_), to_host(mixture.covariances_)
    if mixture.covariance_type in ("full", "tied"):
        variances = np.diagonal(variances, axis1=-2, axis2=-1)
    elif mixture.covariance_type == "spherical":
        variances = variances[:, None]
    ratios = np.broadcast_to(steps / np.sqrt(variances), (len(shares), len(steps)))
    gains = np.log(np.maximum(ratios / np.sqrt(2 * np.pi), 1)).sum(axis=1)
    return int((ratios > 1 / _COLLAPSED).any(axis=1).sum()), float(shares @ gains)
