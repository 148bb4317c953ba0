"""What each group's rows are like in one column, and how that sets the group apart."""

from typing import Any, NamedTuple

import numpy as np

from arrayclust._ops.labels import count_pairs
from arrayclust._ops.summaries import add_offsets, summarise
from arrayclust.distances.cells import level_order
from arrayclust.metrics.groups import Groups

# In squared standard deviations. It keeps rows with gaps from standing for their clusters.
_GAP_COST = 4.0
# Even with a usual mean, a cluster stands out if its spread is below this share of the rest's.
_NARROW = 0.4


class Profile(NamedTuple):
    """Statistics by name, one value per group.

    A group's strength is how far its mean lies from that of the other rows, in the column's
    standard deviations; a difference in shares counts double, as it would for an even flag. Its
    trait says that in words, with ``{}`` for the column. `spread` is 0 for categories.
    """

    statistics: dict[str, np.ndarray]
    gaps: np.ndarray
    strengths: np.ndarray
    traits: np.ndarray
    spread: float


def profile_numbers(X: np.ndarray, groups: Groups, costs: np.ndarray) -> list[Profile]:
    """Profile each column of a float matrix, and add to `costs` how unusual each row is in it."""
    counts, mean, std, least, greatest = summarise(X, groups.codes, len(groups.sizes))
    with np.errstate(invalid="ignore", divide="ignore"):  # a group may have only gaps
        origin = np.fmin.reduce(least, axis=0)
        unit = np.fmax.reduce(greatest, axis=0) - origin
        shares = counts / counts.sum(axis=0)
        offsets = (mean - origin) / unit
        offsets -= np.nansum(shares * offsets, axis=0)
        squares = shares * (offsets**2 + (std / unit) ** 2)
        variance = np.nansum(squares, axis=0)
        spread = np.nan_to_num(np.sqrt(variance) * unit)
        shifts = np.where(shares < 1, offsets / (1 - shares) / np.sqrt(variance), 0)
        rest = (variance - squares) / (1 - shares) - shifts**2 * shares**2 * variance
        narrowness = np.where((counts > 4) & (shares < 1), std / unit / np.sqrt(rest), 1)
        sample_std = std * np.sqrt(counts / (counts - 1))
    add_offsets(X, groups.codes, mean, 1 / np.where(spread > 0, spread, np.inf), _GAP_COST, costs)
    narrow = (narrowness < _NARROW) & (abs(shifts) < 1 - _NARROW)
    strengths = np.nan_to_num(np.where(narrow, 1 - narrowness, abs(shifts)))
    sides = np.where(shifts > 0, 2, 0)
    for c in np.flatnonzero(narrow.any(axis=0)):
        below = _share_below(mean[:, c], std[:, c], shares[:, c])
        sides[narrow[:, c], c] = np.digitize(below[narrow[:, c]], [0.15, 0.85])
    traits = np.array(["low {}", "mid {}", "high {}"], object)[sides]
    named = {"mean": mean, "std": sample_std, "min": least, "max": greatest}
    gaps = groups.sizes[:, None] - counts.astype(np.int64)
    return [
        Profile(
            {name: values[:, c] for name, values in named.items()},
            gaps[:, c],
            strengths[:, c],
            traits[:, c],
            float(spread[c]),
        )
        for c in range(X.shape[1])
    ]


def _share_below(mean: np.ndarray, std: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Roughly what share of the other groups' values is below each group's mean."""
    halves = np.concat([mean - std, mean + std])
    order = np.argsort(halves)
    running = np.append(0, np.cumsum(np.tile(shares / 2, 2)[order]))
    below = running[np.searchsorted(halves[order], mean)] - shares / 2 * (mean - std < mean)
    return below / np.maximum(1 - shares, 1e-300)


def profile_categories(
    codes: np.ndarray, levels: list[Any], groups: Groups, costs: np.ndarray
) -> Profile:
    """Profile a column of positions in `levels`, and add to `costs` how unusual each row is."""
    n_groups, gap = len(groups.sizes), len(levels)
    slots = np.where(np.isnan(codes), gap, codes).astype(np.int64)
    group, slot, counts = count_pairs(groups.codes, slots, (n_groups, gap + 1))
    known = counts * (slot < gap)
    n_known, totals = np.bincount(group, known), np.bincount(slot, known, gap + 1)
    shares = known / np.maximum(n_known, 1)[group]
    n_others = (n_known.sum() - n_known)[group]
    excess = np.where(n_others > 0, shares - (totals[slot] - known) / np.maximum(n_others, 1), 0)

    def first_greatest(values: np.ndarray) -> np.ndarray:
        """Per group, the cell with the greatest value; ties go to the level that sorts first."""
        starts = np.searchsorted(group, np.arange(n_groups))
        tied = np.flatnonzero(values == np.maximum.reduceat(values, starts)[group])
        found = np.unique(slot[tied]).tolist()
        ranks = np.empty(gap + 1, np.int64)
        found.sort(key=lambda at: (True, ()) if at == gap else (False, level_order(levels[at])))
        ranks[found] = np.arange(len(found))
        tied = tied[np.lexsort((ranks[slot[tied]], group[tied]))]
        return tied[np.searchsorted(group[tied], np.arange(n_groups))]

    names, modes, marks = np.array([*levels, None], object), *map(first_greatest, (known, excess))
    cell_costs = np.where(slot < gap, 2 * (1 - shares), _GAP_COST)
    costs += cell_costs[np.searchsorted(group * (gap + 1) + slot, groups.codes * (gap + 1) + slots)]
    traits = np.array(["{} = " + str(name) for name in names[slot[marks]]], object)
    statistics = {
        "mode": names[slot[modes]],
        "mode_share": np.where(n_known > 0, shares[modes], np.nan),
    }
    gaps = groups.sizes - n_known.astype(np.int64)
    return Profile(statistics, gaps, 2 * excess[marks], traits, 0.0)


def with_gaps_as_trait(profile: Profile, sizes: np.ndarray) -> Profile:
    """A group may stand out more by its gaps than by its values."""
    gaps = profile.gaps
    excess = gaps / sizes - (gaps.sum() - gaps) / np.maximum(sizes.sum() - sizes, 1)
    # The values that a group does have speak only for their share of it.
    by_values, by_gaps = profile.strengths * (1 - gaps / sizes), 2 * excess * (len(sizes) > 1)
    return profile._replace(
        strengths=np.maximum(by_values, by_gaps),
        traits=np.where(by_gaps > by_values, "{} missing", profile.traits),
    )
