"""Sorts rows by their labels, on the host."""

import numpy as np


def by_label(labels: np.ndarray, n_labels: int) -> np.ndarray:
    """The rows in the stable order of their labels, which lie from -1 to below `n_labels`."""
    narrow = labels.astype(np.min_scalar_type(-n_labels - 1))  # allows a radix sort
    return narrow.argsort(kind="stable")


def members_by_label(labels: np.ndarray, n_labels: int) -> list[np.ndarray]:
    """The ascending rows of each label from 0 on."""
    ends = np.bincount(labels + 1, minlength=n_labels + 1).cumsum()
    return np.split(by_label(labels, n_labels), ends)[1:-1]
