"""Keeps BERTopic from mistaking strengths of membership for a table of them.

BERTopic can get a column per topic only from two classes of other packages, and has no hook for a
third. From any other it passes on ``probabilities_``. Its ``reduce_outliers`` then takes the argmax
of each single number, and silently puts every outlier in topic 0.

Only the caller's frame tells that this is about to happen. BERTopic calls ``fit`` and reads the
attribute as any script does, and never shows its ``calculate_probabilities`` to the model. A
parameter or a subclass could supply the table, but whoever left it out would get topic 0 in
silence; a guard without frames would make ``probabilities_`` no plain array for everyone.
"""

import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from arrayclust._core.backend import Array


def _bertopic_caller() -> FrameType | None:
    """The frame that called this function's caller, if it is one of BERTopic's."""
    frame = sys._getframe(2)
    while frame.f_code.co_name == "__getattribute__" and frame.f_back:
        frame = frame.f_back
    return frame if frame.f_globals.get("__name__", "").startswith("bertopic.") else None


class _Strengths(np.ndarray):
    """An array that ``reduce_outliers`` cannot loop over. Its results and pickles are plain."""

    def __iter__(self) -> Iterator[Any]:
        if (caller := _bertopic_caller()) and caller.f_code.co_name == "reduce_outliers":
            raise ValueError(
                "strategy='probabilities' needs a column per topic, and would put every outlier in "
                "topic 0. Fit BERTopic with calculate_probabilities=True, or use another strategy."
            )
        return super().__iter__()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


class StrengthsOrMemberships:
    """``probabilities_``; for ``BERTopic(calculate_probabilities=True)``, ``predict_proba()``."""

    def __get__(self, model: Any, owner: type | None = None) -> Array:
        if model is None:
            return self
        if (strengths := vars(model).get("probabilities_")) is None:
            raise AttributeError(
                "This HDBSCAN has no attribute 'probabilities_': it is not fitted."
            )
        if (caller := _bertopic_caller()) is None:
            return strengths
        if getattr(caller.f_locals.get("self"), "calculate_probabilities", False):
            return model.predict_proba()
        return strengths.view(_Strengths) if isinstance(strengths, np.ndarray) else strengths

    def __set__(self, model: Any, value: Array) -> None:
        vars(model)["probabilities_"] = value
