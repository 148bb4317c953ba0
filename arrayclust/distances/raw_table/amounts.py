"""Puts a column of numbers on a scale that neither far values nor a long tail can set.

Every choice is made from the distinct values and their weights, so the order of the rows cannot
matter, and from ratios of differences, so units cannot. Thresholds are not round, since whole
numbers would fall on them, to one side or the other by the rounding of their unit.
"""

from itertools import pairwise
from typing import TypedDict

import numpy as np
from scipy.special import ndtri

from arrayclust.distances.misread_text import FEW

# Two rows differ in a standardized number by this much, in the root mean square. So does a flag.
MISMATCH = 2**0.5
_MOST_CODES = 3
# A smaller share of the rows at one end is not a group, but a few far values.
_END = 0.025
_GRID = (np.arange(200) + 0.5) / 200
_NORMAL_SCORES = ndtri(_GRID[2::5])
_ANCHORS = np.array([0, 10, 20, 50, 100])
_KNEES = 2.0 ** -np.arange(1, 15)


class Scale(TypedDict):
    """`codes` are gaps. Other values are clipped to `low` and `high` and, if there is a `knee`,
    become ``asinh((value - anchor) / knee)``. They then count from `origin` in steps of `unit`.
    """

    codes: list[float]
    low: float
    high: float
    anchor: float
    knee: float
    origin: float
    unit: float


def linear(origin: float = 0.0, unit: float = 1.0) -> Scale:
    return Scale(codes=[], low=-np.inf, high=np.inf, anchor=0.0, knee=0.0, origin=origin, unit=unit)


def scaled(values: np.ndarray, scale: Scale) -> np.ndarray:
    """`values` on this scale, with NaN for gaps and codes."""
    found = np.minimum(np.maximum(values, scale["low"]), scale["high"])
    if scale["knee"]:
        found = np.arcsinh((found - scale["anchor"]) / scale["knee"])
    found -= scale["origin"]
    found /= scale["unit"]
    for code in scale["codes"]:
        found[values == code] = np.nan
    return found


def tally(values: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values in ascending order, without NaN, and the weight of each."""
    if weights is None:
        values = np.sort(values)
    else:
        values, weights = values[order := np.argsort(values)], weights[order]
    if not (n_known := int(np.searchsorted(values, np.nan))):
        return values[:0], values[:0]
    edges = np.ones(n_known + 1, bool)
    np.not_equal(values[1:n_known], values[: n_known - 1], out=edges[1:-1])
    starts = edges.nonzero()[0]
    if weights is None:
        return values[starts[:-1]], (starts[1:] - starts[:-1]).astype(np.float64)
    return values[starts[:-1]], np.add.reduceat(weights[:n_known], starts[:-1])


def without_codes(values: np.ndarray, weights: np.ndarray, n_rows: int) -> slice:
    """The distinct `values` that are left without codes such as -9999, a few at either end."""
    n = len(values)
    most = min(_MOST_CODES, max(1, n_rows // 50), n - 2) if n_rows >= 10 else 0
    for n_codes in range(most, 0, -1):
        for n_low in range(n_codes + 1):
            stop = n - (n_high := n_codes - n_low)
            if (not n_low or _are_codes(values[:stop], weights[:stop], n_low)) and (
                not n_high or _are_codes(values[n_low:][::-1], weights[n_low:][::-1], n_high)
            ):
                return slice(n_low, stop)
    return slice(0, n)


def _are_codes(values: np.ndarray, weights: np.ndarray, count: int) -> bool:
    """Whether the first `count` of these sorted values stand apart from the others as codes do."""
    code, near, far = values.item(count - 1), values.item(count), values.item(-1)
    middle = (count + len(values) - 1) / 2
    median = (values.item(int(middle)) + values.item(int(middle + 0.5))) / 2
    gap, reach, width = abs(near - code), abs(median - near), abs(far - near)
    is_negative = code < 0 <= min(near, far)
    # A long tail has wide gaps of its own, but not in the logarithm.
    is_far = gap > 4.01 * reach and (1 + gap / width) * (1 - reach / width) > 1
    if not (is_far or is_negative) or 0 in values[:count]:
        return False
    if gap < 20.01 * np.median(np.abs(np.diff(values[count:]))):
        return False
    if is_negative and len(values) > FEW and weights[:count].min() > 4.01 * np.median(weights):
        return True
    share = weights[:count].sum() / weights.sum()
    return is_far and (share < 0.1001 or (gap > 20.01 * reach and (share < 0.334 or is_negative)))


def learn_scale(values: np.ndarray, weights: np.ndarray, tame: bool | None, trim: bool) -> Scale:
    """The standard scale of three or more distinct `values`. None is to `tame` if skewed."""
    scale, counted = linear(), weights
    # If most rows share one value, as a rule zero, the shape is that of the others.
    mode = int(weights.argmax())
    others = weights[:mode].sum() + weights[mode + 1 :].sum()
    if is_mostly_one := 1.001 * others < weights[mode]:
        counted = weights.copy()
        counted[mode] = others
    low, high = _quantiles(values, counted, np.array([_END, 1 - _END])).tolist()
    reach = 1.01 * (high - low)
    start, stop = np.searchsorted(values, [low - reach, high + reach]).tolist()
    if stop - start < 2:
        return linear(*moments(values, weights))
    if tame is not False:
        grid = _quantiles(values[start:stop], counted[start:stop], _GRID)
        scale["anchor"], scale["knee"] = _taming(grid, is_forced=bool(tame))
    if trim:
        ends = [low - reach, high + reach]
        if scale["knee"]:
            # A few rows at the long end of several amounts would still be a cluster.
            low, high = scaled(np.array([low, high]), scale).tolist()
            below, above = (0.751, 0.251) if high > -low else (0.251, 0.751)
            bounds = np.sinh([low - below * (high - low), high + above * (high - low)])
            ends = (scale["anchor"] + scale["knee"] * bounds).tolist()
            start, stop = np.searchsorted(values, ends).tolist()
        scale["low"] = values.item(start) if start else ends[0]
        scale["high"] = values.item(stop - 1) if stop < len(values) else ends[1]
        if not scale["knee"]:
            values, weights, mode = values[start:stop], weights[start:stop], mode - start
    values = scaled(values, scale)
    scale["origin"], scale["unit"] = moments(values, weights)
    if is_mostly_one:
        share = max(1e-12, 1 - weights[mode] / weights.sum())
        # Like a rare flag, the rare exception must not be blown up by the small variance.
        distance = np.hypot(scale["unit"], scale["origin"] - values[mode]) / np.sqrt(share)
        scale["unit"] = max(scale["unit"], float(distance) / 3)
    return scale


def moments(values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The mean and the standard deviation of sorted `values`, of any magnitude."""
    first, width = values.item(0), values.item(-1) - values.item(0) or 1.0
    shares, values = weights / weights.sum(), (values - first) / width
    mean = float((shares * values).sum())
    return first + width * mean, width * float((shares * (values - mean) ** 2).sum()) ** 0.5


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    totals = weights.cumsum()
    return values[totals.searchsorted(shares * (totals[-1] * (1 - 1e-9)))]


def _taming(grid: np.ndarray, *, is_forced: bool) -> tuple[float, float]:
    """The anchor and knee that make these quantiles most nearly normal; zeros to leave them."""
    first, width = grid.item(0), grid.item(-1) - grid.item(0)
    if not width:
        return 0.0, 0.0
    unit = ((grid - first) / width).round(9)
    if (skewness := _skewness(unit)) < 0:
        grid, unit = grid[::-1], 1 - unit[::-1]
    if not is_forced:
        is_lopsided = unit[189] - unit[100] > 2.01 * (unit[100] - unit[10])
        if abs(skewness) < 1 or not is_lopsided or _has_groups(unit):
            return 0.0, 0.0
    # The curve is a logarithm on both sides of the anchor, and straight near it.
    curves = np.arcsinh((unit[2::5] - unit[_ANCHORS, None, None]) / _KNEES[:, None])
    curves -= curves.mean(axis=2, keepdims=True)
    fits = (curves @ _NORMAL_SCORES) / np.sqrt((curves * curves).sum(axis=2) + 1e-300)
    # Of curves that fit about as well, the mildest.
    knee, anchor = divmod(int((0.998 * fits.max() <= fits.T).argmax()), len(_ANCHORS))
    return grid.item(_ANCHORS[anchor]), width * _KNEES.item(knee)


def _skewness(values: np.ndarray) -> float:
    values = values - values.sum() / len(values)
    squares = values * values
    return float(squares @ values * len(values) ** 0.5 / (squares.sum() ** 1.5 + 1e-30))


def _has_groups(grid: np.ndarray) -> bool:
    """Whether the widest gaps cut the quantiles into compact groups, which explain the skew."""
    sums, squares = ([0.0, *power.cumsum().tolist()] for power in (grid, grid * grid))
    widest = (np.argsort(grid[:-1] - grid[1:], kind="stable")[:5] + 1).tolist()
    for n_cuts in range(1, len(widest) + 1):
        groups = []
        for start, stop in pairwise([0, *sorted(widest[:n_cuts]), len(grid)]):
            mean = (sums[stop] - sums[start]) / (size := stop - start)
            spread = max(0, (squares[stop] - squares[start]) / size - mean**2) ** 0.5
            groups.append((size, start, mean, spread))
        if all(b[2] - a[2] > 2.51 * (a[3] + b[3]) for a, b in pairwise(groups)):
            size, start, *_ = max(groups)
            # One row of a short table fills several quantiles, and is no group.
            least = 5 if len(np.unique(grid)) > FEW else 1
            has_other = any(
                n >= 5 and first > start and len(np.unique(grid[first : first + n])) >= least
                for n, first, *_ in groups
            )
            if has_other and _skewness(grid[start : start + size]) < 0.8:
                return True
    return False
