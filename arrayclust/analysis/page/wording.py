"""A name for each cluster, and the evidence for them in plain words."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from arrayclust.metrics.telling import Telling

# A trait lies so many standard deviations from the other rows, and so many standard errors.
_LEAST_CONTRAST, _CHANCE = 0.25, 3
# Under this contrast, a trait is only a leaning.
_MARKED = 0.5
_STABLE, _DISSOLVED = 0.75, 0.5
MOST_TRAITS, _LONG_NAME = 4, 90


class Trait(NamedTuple):
    words: str
    row: Telling


class Verdict(NamedTuple):
    """`tone` is "good", "fair", "poor" or "unknown"."""

    words: str
    tone: str


def traits_of(
    group: int, rows: list[Telling], sizes: np.ndarray, share: float, alike: set[tuple[int, int]]
) -> list[Trait]:
    """How the group differs from the other rows, the most marked first and once for a column.

    A trait counts for half after one in a column that is `alike`, since it adds little.
    """
    if (n_others := sizes.sum() - sizes[group]) == 0:
        return []
    error = np.sqrt(1 / sizes[group] + 1 / n_others)
    least = max(_LEAST_CONTRAST, error * min(_CHANCE, 0.6 * np.sqrt(sizes.sum())))
    marked = []
    for row in rows:
        contrast = row.contrasts[group] / max(1 - share, 1e-9)
        if abs(contrast) < least or row.texts[group] == row.texts[-1]:
            continue
        words, mark = row.words[int(contrast > 0)], abs(contrast)
        if row.has_ends:
            words = f"{'fairly ' * bool(mark < _MARKED)}{words}"
        elif words is None:  # to lack one level of many says less than to have one
            words = _qualified(row, row.title, "less often" if row.values[group] else "never")
            mark /= 2
        elif (row.values[group] if contrast > 0 else 1 - row.values[group]) <= 0.5:
            words, mark = _qualified(row, words, "more often"), mark * 0.7
        marked.append((round(mark, 9), Trait(words, row)))
    found: list[Trait] = []

    def worth(pair: tuple[float, Trait]) -> float:
        at = pair[1].row.position
        return pair[0] / (1 + any((at, earlier.row.position) in alike for earlier in found))

    while marked and len(found) < MOST_TRAITS:
        found.append(trait := max(marked, key=worth)[1])
        marked = [pair for pair in marked if not _repeats(pair[1].row, trait.row)]
    return found


def _qualified(row: Telling, words: str, how: str) -> str:
    return f"{row.column}: {how}{words.removeprefix(row.column + ':')}"


def _repeats(row: Telling, other: Telling) -> bool:
    are_levels = row.level is not None and other.level is not None
    return row.position == other.position or (are_levels and row.texts == other.texts)


def short_names(traits: list[list[Trait]]) -> list[str]:
    """Two traits each, or one long one; up to four where that tells two clusters apart."""
    lengths = [1 + (sum(len(trait.words) for trait in own[:2]) <= _LONG_NAME) for own in traits]
    for _ in range(MOST_TRAITS - 1):
        names = [
            ", ".join(trait.words for trait in own[:length]) or "close to the average"
            for own, length in zip(traits, lengths, strict=True)
        ]
        counts = Counter(keys := [frozenset(name.split(", ")) for name in names])
        lengths = [length + (counts[key] > 1) for key, length in zip(keys, lengths, strict=True)]
    return names


def on_separation(separation: float) -> Verdict:
    if np.isnan(separation):
        return Verdict("Separation not known", "unknown")
    return Verdict("Stands apart", "good") if separation > 0 else Verdict("Blends in", "fair")


def on_stability(stability: float) -> Verdict:
    if np.isnan(stability):
        return Verdict("Stability not known", "unknown")
    figure = f"({np.floor(stability * 100 + 1e-9):.0f}%)"
    if stability >= _STABLE:
        return Verdict(f"Stable {figure}", "good")
    if stability >= _DISSOLVED:
        return Verdict(f"Partly stable {figure}", "fair")
    return Verdict(f"Unstable {figure}", "poor")


def are_they_real(
    separations: np.ndarray, stabilities: np.ndarray, has_topics: bool
) -> tuple[Verdict, list[str]]:
    """The answer for all clusters, and the sentences that explain it."""
    if (count := len(separations)) < 2:
        what = "one group, so there are no segments to compare" if count else "no segment"
        return Verdict("No segments were found", "unknown"), [f"The rows form {what}."]
    n_apart, n_known = int((separations > 0).sum()), int((~np.isnan(separations)).sum())
    slices = "like age bands, and rows near a border could as well belong to the next segment"
    if not n_known:
        verdict = Verdict("It is not known whether these are natural groups", "unknown")
        notes = ["The segments have too few rows, or too few usable columns, to tell."]
    elif n_apart == n_known:
        verdict = Verdict("These are natural groups", "good")
        notes = ["Few rows lie between one segment and the next."]
    elif has_topics:
        verdict = Verdict("The rows hold natural groups, but these segments touch", "fair")
        notes = ["Those marked “Blends in” have close neighbors, as related topics do."]
    elif n_apart:
        groups = "is a natural group" if n_apart == 1 else "are natural groups"
        verdict = Verdict(f"{n_apart:,} of the {count:,} segments {groups}", "fair")
        notes = [f"Those marked “Blends in” are slices of a larger group, {slices}."]
    else:
        verdict = Verdict("These are slices of one population, not natural groups", "fair")
        notes = [f"No gap parts them. They can still be useful, but they are {slices}."]
    if 0 < n_known < count:
        verdict = verdict._replace(words=f"{verdict.words}, as far as can be told")
        notes.append(f"For {count - n_known:,} of them there were too few rows to tell.")
    known = stabilities[~np.isnan(stabilities)]
    n_stable, n_dissolved = int((known >= _STABLE).sum()), int((known < _DISSOLVED).sum())
    if not len(known):
        notes.append("Whether the same segments would be found again was not measured.")
    else:
        which = "all of them" if n_stable == count else f"{n_stable:,} of the {count:,}"
        notes.append(
            "When the analysis was repeated on random parts of the data, "
            f"{which if n_stable else 'none'} came back much the same."
        )
    if n_dissolved:
        notes.append("Base no decision on a segment that is marked “Unstable”.")
        verdict = verdict._replace(tone="poor" if 2 * n_dissolved >= count else "fair")
    return verdict, notes
