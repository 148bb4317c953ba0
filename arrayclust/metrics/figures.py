"""Numbers and times as text, with the digits that matter."""

from datetime import tzinfo
from typing import Any

import numpy as np

from arrayclust.distances.times import as_times


def percent(share: float) -> str:
    """A share that is neither none nor all never reads as such."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def whole_percent(share: float) -> str:
    if 0 < share < 0.01:
        return "<1%"
    return "-" if np.isnan(share) else ">99%" if 0.99 < share < 1 - 1e-12 else f"{share:.0%}"


def rounded(value: float, scale: float) -> str:
    """`value`, to the digits that show differences of about a hundredth of `scale`."""
    if not np.isfinite(value):
        return "-" if np.isnan(value) else str(value)
    scale = scale if scale > 0 else abs(value) or 100
    decimals = 2 - int(np.floor(np.log10(scale)))
    if decimals > 7 or abs(value) >= 1e12:
        digits = 3 + int(np.log10(max(abs(value), scale)) - np.log10(scale))
        return f"{value:.{digits if digits < 18 else 3}g}"
    return f"{value:z,.{max(0, decimals)}f}"


def moment(
    seconds: float, scale: float, kind: type, zone: tzinfo | None = None, period: str | None = None
) -> str:
    """A date, clock time or duration, as in `Cells`, to a precision that suits `scale`."""
    if np.isnan(seconds):
        return "-"
    if kind is not np.timedelta64:
        found = as_times(np.floor(seconds), kind, zone, period)
        unit: Any = "D" if scale > 5 * 86400 else "s"
        return str(found if found.dtype == object else np.datetime_as_string(found, unit))
    scale, units = scale or abs(seconds), {"d": 86400, "h": 3600, "min": 60}
    name, size = next((unit for unit in units.items() if scale >= unit[1]), ("s", 1))
    return f"{rounded(seconds / size, scale / size)} {name}"
