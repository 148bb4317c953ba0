"""What a description keeps for its report."""

from typing import Any, NamedTuple

import numpy as np

from arrayclust.analysis.profiles import Grouped
from arrayclust.metrics.models import is_model, last_step


class Source(NamedTuple):
    """The rows of positive weight, which were at the places `kept`, with their `chosen_kinds`.

    `index` is that of all rows. The last two are by label, if the model has measured them.
    """

    X: Any
    labels: Any
    kinds: dict[int, Any]
    rows: Grouped
    kept: np.ndarray | None
    index: Any
    n_jobs: int | None
    separation: np.ndarray | None
    stability: np.ndarray | None


def known_evidence(labels: Any) -> tuple[np.ndarray | None, np.ndarray | None]:
    if is_model(labels) and hasattr(model := last_step(labels), "separation_"):
        return np.array(model.separation_), np.array(model.stability_)
    return None, None
