"""Gives BERTopic the table of memberships that it asks the hdbscan package for."""

import sys
from typing import Any

from arrayclust._core.backend import Array


class StrengthsOrMemberships:
    """``probabilities_``, which has one number per row for every reader but one.

    ``BERTopic(calculate_probabilities=True)`` promises a column per topic, but can get that
    only from two classes of other packages, and has no hook for a third. From any other it passes
    on ``probabilities_``. Its ``reduce_outliers`` then takes the argmax of each single number, and
    silently puts every outlier in topic 0.
    """

    def __get__(self, model: Any, owner: type | None = None) -> Array:
        if model is None:
            return self
        if "probabilities_" not in vars(model):
            raise AttributeError(
                f"{type(model).__name__!r} object has no attribute 'probabilities_'"
            )
        reader = sys._getframe(1)
        while reader.f_code.co_name == "__getattribute__" and reader.f_back:
            reader = reader.f_back
        wants_table = reader.f_globals.get("__name__", "").startswith("bertopic.") and getattr(
            reader.f_locals.get("self"), "calculate_probabilities", False
        )
        return model.predict_proba() if wants_table else vars(model)["probabilities_"]

    def __set__(self, model: Any, value: Array) -> None:
        vars(model)["probabilities_"] = value
