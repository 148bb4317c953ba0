"""Reads labels of any type."""

from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.backend import HOST, Array, Backend, backend_of, dask_refusal, is_dask
from arrayclust.distances.cells import code_objects, level_order
from arrayclust.distances.non_finite import INFINITE, MISSING
from arrayclust.metrics.kernels import label_kernels_for


class Coded(NamedTuple):
    """A code for each label, and the distinct labels by code."""

    codes: Array
    levels: np.ndarray

    def ranks(self) -> np.ndarray:
        """The place of each level, if they were sorted."""
        levels = self.levels
        if levels.dtype == object:
            order = sorted(range(len(levels)), key=lambda code: level_order(levels[code]))
            return np.argsort(order)
        return np.argsort(np.argsort(levels))


def are_noise(levels: np.ndarray) -> np.ndarray:
    """Marks -1, and HDBSCAN's labels for the rows that are not finite."""
    return (levels == -1) | (levels == INFINITE) | (levels == MISSING)


def _host_labels(labels: Any) -> np.ndarray:
    if np.ma.is_masked(labels):
        return np.array(labels.tolist(), dtype=object)  # None where masked
    array = np.asarray(labels)
    # NumPy would turn the numbers in a mixed list into text, and round its large integers.
    if isinstance(labels, list | tuple) and array.size:
        kind = array.dtype.kind
        if kind in "US" or (kind == "f" and 2.0**53 <= float(abs(array).max()) < np.inf):
            return np.array(labels, dtype=object)
    return array


def read_labels(labels: Any, name: str, backend: Backend) -> Coded:
    """Check `labels` and number them; the codes are on `backend`."""
    if is_dask(labels):
        raise dask_refusal(name)
    if backend_of(labels) is HOST:
        labels = _host_labels(labels)
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise ValueError(
            f"{name} must be 1D: shape is {tuple(labels.shape)}. Give a row one label."
        )
    if not labels.shape[0]:
        return Coded(backend.put(np.empty(0, np.int64)), np.empty(0))
    kind = labels.dtype.kind if isinstance(labels, np.ndarray) else "i"
    if kind in "OT":
        codes, found = code_objects(name, labels.tolist())
        gaps = np.isnan(codes).any()
        coded = Coded(np.nan_to_num(codes).astype(np.int64), np.array(found, dtype=object))
    else:
        labels = backend.put(labels) if kind in "biuf" else labels
        coded = Coded(*label_kernels_for(labels).number_labels(labels))
        gaps = (coded.levels != coded.levels).any()
        if coded.levels.dtype.kind == "f" and not gaps and np.isinf(coded.levels).any():
            raise ValueError(f"{name} contains infinity, which is no label.")
    if gaps:
        raise ValueError(f"{name} has missing values (NaN or None). Give those rows a label.")
    return Coded(backend.put(coded.codes), coded.levels)
