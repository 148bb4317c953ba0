"""What the user has said of each column."""

from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from arrayclust._core.params import check_choice, check_flag, check_int, check_real
from arrayclust.distances.cells import Cells
from arrayclust.distances.raw_table.spelled import DATE_ORDERS, DECIMAL_MARKS
from arrayclust.distances.table import KINDS, per_column

LEFT_OUT = ("drop", "identifier", "text", "constant")


class Choices(NamedTuple):
    """The parameters of `TableEncoder` for one column."""

    kinds: Any = None
    tame: bool | None = None
    trim: bool = True
    min_frequency: float = 0.01
    max_categories: int = 20
    column_weights: float = 1.0

    @property
    def is_dropped(self) -> bool:
        return not self.column_weights or (isinstance(self.kinds, str) and self.kinds in LEFT_OUT)


def _check_kind(name: str, kind: Any) -> Any:
    if isinstance(kind, list | tuple | np.ndarray):
        return list(kind)
    return check_choice(name, kind, (*KINDS, *LEFT_OUT, *DATE_ORDERS, *DECIMAL_MARKS))


def _check_frequency(name: str, value: Any) -> float:
    return (
        check_int(name, value, 0) if isinstance(value, Integral) else check_real(name, value, 0, 1)
    )


_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "kinds": _check_kind,
    "tame": check_flag,
    "trim": check_flag,
    "min_frequency": _check_frequency,
    "max_categories": lambda name, value: check_int(name, value, 2),
    "column_weights": lambda name, value: check_real(name, value, 0),
}


def read_choices(parameters: Mapping[str, Any], table: list[Cells]) -> list[Choices]:
    """Each parameter is one value for all columns, a list, or a dict by name or position."""
    found: list[dict[str, Any]] = [{} for _ in table]
    for name, check in _CHECKS.items():
        if np.isscalar(given := parameters[name]):
            settings = [check(name, given)] * len(table)
        else:
            settings = [
                None if setting is None else check(f"{name}[{cells.name!r}]", setting)
                for cells, setting in zip(table, per_column(name, given, table), strict=True)
            ]
        for chosen, setting in zip(found, settings, strict=True):
            if setting is not None:
                chosen[name] = setting
    return [Choices(**chosen) for chosen in found]
