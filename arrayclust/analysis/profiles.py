"""What each group's rows are like in some columns, and how that sets the group apart."""

from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from arrayclust.distances.cells import level_order
from arrayclust.metrics.far_values import usual_range
from arrayclust.metrics.groups import Groups
from arrayclust.metrics.kernels import label_kernels_for
from arrayclust.metrics.kernels.summaries import FloatMatrix, Summary, add_offsets, summarize

# In squared standard deviations. It keeps rows with gaps from standing for their clusters.
_GAP_COST = 4.0
# Even with a usual mean, a cluster stands out if its spread is below this share of the rest's.
_NARROW = 0.4
# A column has a long tail if its mean lies in this lowest share of its range.
_TAILED = 0.15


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


def profile_numbers(X: FloatMatrix, rows: Grouped) -> Profile:
    """Profile a float matrix, dense or CSR, and add to the costs how unusual each row is in it."""
    given = rows.groups.codes, rows.weights, len(rows.totals)
    whole = usual = summarize(X, *given)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        widths = np.fmax.reduce(whole.greatest, axis=0) - np.fmin.reduce(whole.least, axis=0)
        sample_std = whole.std * np.sqrt(_observations(whole) / (_observations(whole) - 1))
    low, high = usual_range(X, rows.weights, widths)
    # Far values count in the statistics, but set no scale for judging the others.
    if has_far_values := np.isfinite([low, high]).any():
        usual = summarize(X := _with_gaps_outside(X, low, high), *given)
    strengths, traits, spreads = _contrasts(usual)
    scales = 1 / np.where(spreads > 0, spreads, np.inf)
    add_offsets(X, rows.groups.codes, usual.mean, scales, _GAP_COST, rows.costs)
    named = {"mean": whole.mean, "std": sample_std, "min": whole.least, "max": whole.greatest}
    gaps = rows.groups.sizes[:, None] - whole.n_values.astype(np.int64)
    profile = Profile(named, gaps, strengths, traits, spreads)
    if has_far_values:
        is_low = (whole.least < low) & ((whole.greatest <= high) | (whole.mean < low))
        far = whole.weight - usual.weight
        profile = _with_trait(profile, far, rows.totals, np.where(is_low, "low {}", "high {}"))
    return _with_gaps_as_trait(profile, whole.weight, rows.totals)


def _observations(summary: Summary) -> np.ndarray:
    """Weights count as copies, but no row counts for less than one observation."""
    return np.maximum(summary.n_values, summary.weight)


def _with_gaps_outside(X: FloatMatrix, low: np.ndarray, high: np.ndarray) -> FloatMatrix:
    if isinstance(X, np.ndarray):
        return np.where((low > X) | (high < X), np.nan, X)
    X = X.copy()
    X.data[(X.data < low[X.indices]) | (X.data > high[X.indices])] = np.nan
    columns = np.flatnonzero((low > 0) | (high < 0))
    rows, at = np.nonzero(X[:, columns].toarray() == 0)
    return X + csr_array((np.full(len(rows), np.nan), (rows, columns[at])), X.shape)


def _contrasts(summary: Summary, *, in_logs: bool = False) -> tuple[np.ndarray, ...]:
    """The strengths, traits and spreads of a `Profile`."""
    _, weight, mean, std, least, greatest = summary
    observations = _observations(summary)
    with np.errstate(invalid="ignore", divide="ignore"):  # a group may have only gaps
        origin = np.fmin.reduce(least, axis=0)
        unit = (top := np.fmax.reduce(greatest, axis=0)) - origin
        shares = weight / weight.sum(axis=0)
        offsets = (mean - origin) / unit
        offsets -= (center := np.nansum(shares * offsets, axis=0))
        squares = shares * (offsets**2 + (std / unit) ** 2)
        variance = np.nansum(squares, axis=0)
        spread = np.nan_to_num(np.sqrt(variance) * unit)
        shifts = np.where(shares < 1, offsets / (1 - shares) / np.sqrt(variance), 0)
        rest = (variance - squares) / (1 - shares) - shifts**2 * shares**2 * variance
        narrowness = np.where((observations > 4) & (shares < 1), std / unit / np.sqrt(rest), 1)
        # To be nearly all zeros is nothing special where the other rows mostly are too.
        piled = (mean - origin <= std / 2) | (top - mean <= std / 2)
    narrow = (narrowness < _NARROW) & (abs(shifts) < 1 - _NARROW) & ~piled
    strengths = np.nan_to_num(np.where(narrow, 1 - narrowness, abs(shifts)))
    sides = np.where(shifts > 0, 2, 0)
    for c in np.flatnonzero(narrow.any(axis=0)):
        below = _share_below(mean[:, c], std[:, c], shares[:, c])
        sides[narrow[:, c], c] = np.digitize(below[narrow[:, c]], [0.15, 0.85])
    traits = np.array(["low {}", "mid {}", "high {}"], object)[sides]
    # Beside a long tail, every group of small amounts is narrow. That must hold in logarithms too.
    if not in_logs and (doubted := narrow & (center < _TAILED)).any():
        again = _contrasts(_as_lognormal(summary, origin), in_logs=True)
        strengths[doubted], traits[doubted] = again[0][doubted], again[1][doubted]
    return strengths, traits, spread


def _as_lognormal(summary: Summary, origin: np.ndarray) -> Summary:
    """The summary of ``log(X - origin)``, if each group were lognormal."""
    with np.errstate(invalid="ignore", divide="ignore"):
        heights = summary.mean - origin
        heights = np.maximum(heights, np.fmax.reduce(heights, axis=0) / 1e4)
        std = np.sqrt(np.log1p((summary.std / heights) ** 2))
        mean = np.log(heights) - std**2 / 2
    return summary._replace(mean=mean, std=std, least=mean - 3 * std, greatest=mean + 3 * std)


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
    places, cells = label_kernels_for(keys).number_labels(keys)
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
        ends = np.searchsorted(group[tied], np.arange(n_groups + 1))
        found = tied[ends[:-1]]
        for at in np.flatnonzero(np.diff(ends) > 1).tolist():
            cells = tied[ends[at] : ends[at + 1]]
            keys = [level_order(levels[place]) for place in slot[cells].tolist() if place != gap]
            found[at] = cells[keys.index(min(keys))]  # a gap would be the last cell
        return found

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


def profile_steps(codes: np.ndarray, levels: list[Any], rows: Grouped) -> Profile:
    """Profile ordered levels. A group may lean to one end, though no single level marks it."""
    profile = profile_categories(codes, levels, rows)
    ranks = profile_numbers(codes[:, None], rows._replace(costs=np.zeros(len(codes))))
    # A level that nearly all of the group has says more than "high".
    leans = (ranks.strengths > profile.strengths) & ~(profile.statistics["mode_share"] > 0.8)
    return profile._replace(
        strengths=np.maximum(ranks.strengths, profile.strengths),
        traits=np.where(leans, ranks.traits, profile.traits),
    )


def _with_gaps_as_trait(profile: Profile, known: np.ndarray, totals: np.ndarray) -> Profile:
    """A group may stand out more by its gaps than by its values, which weigh `known`."""
    if not profile.gaps.any():
        return profile
    return _with_trait(profile, totals[:, None] - known, totals, "{} missing")


def _with_trait(
    profile: Profile, marked: np.ndarray, totals: np.ndarray, trait: str | np.ndarray
) -> Profile:
    """Give `trait` to the groups that stand out most by their rows that weigh `marked`."""
    totals = totals[:, None]
    others = totals.sum() - totals
    excess = marked / totals - (marked.sum(axis=0) - marked) / np.where(others > 0, others, 1)
    # The other values speak only for their share of the group.
    by_values, by_marks = profile.strengths * (1 - marked / totals), 2 * excess * (len(totals) > 1)
    return profile._replace(
        strengths=np.maximum(by_values, by_marks),
        traits=np.where(by_marks > by_values, trait, profile.traits),
    )
