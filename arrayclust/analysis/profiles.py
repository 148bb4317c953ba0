"""What each group's rows are like in some columns, and how that sets the group apart."""

from typing import Any, NamedTuple

import numpy as np

from arrayclust._ops.labels import number_labels
from arrayclust._ops.summaries import add_offsets, summarise
from arrayclust.distances.cells import level_order
from arrayclust.metrics.groups import Groups

# In squared standard deviations. It keeps rows with gaps from standing for their clusters.
_GAP_COST = 4.0
# Even with a usual mean, a cluster stands out if its spread is below this share of the rest's.
_NARROW = 0.4


class Grouped(NamedTuple):
    """The rows' groups and positive weights, each group's weight, and how unusual each row is."""

    groups: Groups
    weights: np.ndarray | None
    totals: np.ndarray
    costs: np.ndarray


class Profile(NamedTuple):
    """Statistics by name, by group and column.

    A group's strength is how far its mean lies from that of the other rows, in the column's
    standard deviations; a difference in shares counts double, as it would for an even flag. Its
    trait says that in words, with ``{}`` for the column. `spreads` are 0 for categories.
    """

    statistics: dict[str, np.ndarray]
    gaps: np.ndarray
    strengths: np.ndarray
    traits: np.ndarray
    spreads: np.ndarray


def profile_numbers(X: Any, rows: Grouped) -> Profile:
    """Profile a float matrix, dense or CSR, and add to the costs how unusual each row is in it."""
    groups = rows.groups
    counts, weight, mean, std, least, greatest = summarise(
        X, groups.codes, rows.weights, len(groups.sizes)
    )
    # Weights count as copies, but no row counts for less than one observation.
    observations = np.maximum(counts, weight)
    with np.errstate(invalid="ignore", divide="ignore"):  # a group may have only gaps
        origin = np.fmin.reduce(least, axis=0)
        unit = (top := np.fmax.reduce(greatest, axis=0)) - origin
        shares = weight / weight.sum(axis=0)
        offsets = (mean - origin) / unit
        offsets -= np.nansum(shares * offsets, axis=0)
        squares = shares * (offsets**2 + (std / unit) ** 2)
        variance = np.nansum(squares, axis=0)
        spread = np.nan_to_num(np.sqrt(variance) * unit)
        shifts = np.where(shares < 1, offsets / (1 - shares) / np.sqrt(variance), 0)
        rest = (variance - squares) / (1 - shares) - shifts**2 * shares**2 * variance
        narrowness = np.where((observations > 4) & (shares < 1), std / unit / np.sqrt(rest), 1)
        sample_std = std * np.sqrt(observations / (observations - 1))
        # To be nearly all zeros is nothing special where the other rows mostly are too.
        piled = (mean - origin <= std / 2) | (top - mean <= std / 2)
    scales = 1 / np.where(spread > 0, spread, np.inf)
    add_offsets(X, groups.codes, mean, scales, _GAP_COST, rows.costs)
    narrow = (narrowness < _NARROW) & (abs(shifts) < 1 - _NARROW) & ~piled
    strengths = np.nan_to_num(np.where(narrow, 1 - narrowness, abs(shifts)))
    sides = np.where(shifts > 0, 2, 0)
    for c in np.flatnonzero(narrow.any(axis=0)):
        below = _share_below(mean[:, c], std[:, c], shares[:, c])
        sides[narrow[:, c], c] = np.digitize(below[narrow[:, c]], [0.15, 0.85])
    traits = np.array(["low {}", "mid {}", "high {}"], object)[sides]
    named = {"mean": mean, "std": sample_std, "min": least, "max": greatest}
    gaps = groups.sizes[:, None] - counts.astype(np.int64)
    return _with_gaps_as_trait(Profile(named, gaps, strengths, traits, spread), weight, rows.totals)


def _share_below(mean: np.ndarray, std: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Roughly what share of the other groups' values is below each group's mean."""
    halves = np.concat([mean - std, mean + std])
    order = np.argsort(halves)
    running = np.append(0.0, np.cumsum(np.tile(shares / 2, 2)[order]))
    below = running[np.searchsorted(halves[order], mean)] - shares / 2 * (mean - std < mean)
    return below / np.maximum(1 - shares, 1e-300)


def profile_categories(codes: np.ndarray, levels: list[Any], rows: Grouped) -> Profile:
    """Profile a column of positions in `levels`, and add to the costs how unusual each row is."""
    groups, n_groups, gap = rows.groups, len(rows.totals), len(levels)
    keys = np.fmin(codes, gap).astype(np.int64)
    keys += groups.codes * (gap + 1)
    places, cells = number_labels(keys)
    order = cells.argsort()
    group, slot = np.divmod(cells[order], gap + 1)
    known = np.bincount(places, rows.weights)[order] * (slot < gap)
    n_known, totals = np.bincount(group, known), np.bincount(slot, known, gap + 1)
    shares = known / np.where(n_known > 0, n_known, 1)[group]
    n_others = (n_known.sum() - n_known)[group]
    elsewhere = (totals[slot] - known) / np.where(n_others > 0, n_others, 1)
    excess = np.where(n_others > 0, shares - elsewhere, 0)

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
    np.add(rows.costs, cell_costs[order.argsort()].take(places), out=rows.costs)
    traits = np.array(["{} = " + str(name) for name in names[slot[marks]]], object)
    statistics = {
        "mode": names[slot[modes], None],
        "mode_share": np.where(n_known > 0, shares[modes], np.nan)[:, None],
    }
    gaps = np.bincount(groups.codes[np.isnan(codes)], minlength=n_groups)[:, None]
    profile = Profile(statistics, gaps, 2 * excess[marks, None], traits[:, None], np.zeros(1))
    return _with_gaps_as_trait(profile, n_known[:, None], rows.totals)


def _with_gaps_as_trait(profile: Profile, known: np.ndarray, totals: np.ndarray) -> Profile:
    """A group may stand out more by its gaps than by its values, which weigh `known`."""
    if not profile.gaps.any():
        return profile
    totals = totals[:, None]
    gaps, others = totals - known, totals.sum() - totals
    excess = gaps / totals - (gaps.sum(axis=0) - gaps) / np.where(others > 0, others, 1)
    # The values that a group does have speak only for their share of it.
    by_values, by_gaps = profile.strengths * (known / totals), 2 * excess * (len(totals) > 1)
    return profile._replace(
        strengths=np.maximum(by_values, by_gaps),
        traits=np.where(by_gaps > by_values, "{} missing", profile.traits),
    )
