"""Limits on the sizes of clusters, and the refusal of those that cannot hold."""

import math
from typing import NamedTuple

import numpy as np

from arrayclust._core.params import check_real

# Sums of weights may pass a limit by this share of it, so that ten times 0.1 is 1.
ROUNDING = 1e-12


class Limits(NamedTuple):
    """The least and the most weight of a cluster."""

    low: float
    high: float

    def misses(self, loads: np.ndarray) -> np.ndarray:
        """By how much each load is too large or, if negative, too small."""
        misses = loads - np.clip(loads, self.low, self.high)
        return np.where(abs(misses) > ROUNDING * loads, misses, 0)

    def in_steps(self, step: float) -> "Limits":
        """The whole numbers of steps that these limits allow."""
        low, high = self.low / step * (1 - ROUNDING), self.high / step * (1 + ROUNDING)
        return Limits(float(np.ceil(low)), float(np.floor(high)))


def check_limits(size_min: object, size_max: object) -> Limits | None:
    if size_min is None and size_max is None:
        return None
    low = 0 if size_min is None else check_real("size_min", size_min, 0)
    high = math.inf if size_max is None else check_real("size_max", size_max, 0, closed="(]")
    if low > high:
        raise ValueError(f"size_min={low:.15g} is above size_max={high:.15g}.")
    return Limits(low, high)


def attainable(limits: Limits, weights: np.ndarray, k: int, is_weighted: bool) -> Limits:
    """The limits, narrowed to the sizes that these weights can make up. Raises if none suit."""
    positive = weights[weights > 0]
    total, heaviest = float(positive.sum()), float(positive.max())
    low, high = limits
    if heaviest > high * (1 + ROUNDING):
        row = f"Row {weights.argmax()} has a sample_weight of" if is_weighted else "A row counts as"
        raise ValueError(f"{row} {heaviest:.15g}, which is above size_max={high:.15g}.")
    step = heaviest if heaviest == positive.min() else 0
    if not step and total < 2**53 and (positive == np.floor(positive)).all():
        step = float(np.gcd.reduce(positive.astype(np.int64)))
    if step:
        low, high = (step * steps for steps in limits.in_steps(step))

    whole = f"a total sample_weight of {total:.15g}" if is_weighted else f"{total:.15g} rows"
    if is_weighted and step not in (0, 1):
        whole += f", in multiples of {step:.15g}"
    least, most = (step * n for n in Limits(total / k, total / k).in_steps(step or 1))
    if k * high < total * (1 - ROUNDING):
        raise ValueError(
            f"size_max={limits.high:.15g} is too small for n_clusters={k} and {whole}. Raise it "
            f"to at least {least or total / k:.15g}, or use more clusters."
        )
    if k * low > total * (1 + ROUNDING):
        raise ValueError(
            f"size_min={limits.low:.15g} is too large for n_clusters={k} and {whole}. Lower it to "
            f"at most {most or total / k:.15g}, or use fewer clusters."
        )
    if np.minimum(positive, low).sum() < k * low * (1 - ROUNDING):
        raise ValueError(
            f"size_min={limits.low:.15g} cannot hold for n_clusters={k}: a row is never split, "
            "and those that are heavier than that leave too little sample_weight for the others."
        )
    # Some cluster has this many of the heaviest rows, which weigh at least as the lightest of them.
    running = np.cumsum(np.sort(positive)[::-1][: 16 * k + 1])
    for count in range(2, (len(running) - 1) // k + 2):
        last = (count - 1) * k
        if (need := running[last] - running[last - count] * (last >= count)) > high * (1 + 1e-9):
            raise ValueError(
                f"size_max={limits.high:.15g} cannot hold for n_clusters={k}: a row is never "
                f"split, so a cluster has {count} rows with a sample_weight of {need:.15g} or more."
            )
    return Limits(low, min(high, total))
