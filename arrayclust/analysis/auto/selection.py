"""Which count, and which of its proposals?

A labeling's score is the information in its separated clusters. The best score fixes the count.
Its proposals then vote, since valleys alone decide little among many columns.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from arrayclust._core.estimator import Estimator
from arrayclust._core.threads import parallel_map
from arrayclust.analysis.auto.families import Families, Proposal
from arrayclust.analysis.evidence import CLEAR, FLEXIBILITY, LEAST_SCORE, border_kind
from arrayclust.metrics import adjusted_rand_score
from arrayclust.metrics.valleys import Evidence

# Where no valley tells, a cut of the graph is right most often.
_VOTES = {"shape": 1.0, "tree": 1.0, "graph": 1.5}
# A vote falls by a factor e with each such step in the mean separation.
_TEMPERATURE = 0.15
# K-means is tried for counts up to so many products of rows, columns and centers. A row's
# overhead counts as some more columns.
_LADDER_WORK, _ROW_OVERHEAD, _LADDER_STEP = 2e7, 8, 1.5
_N_FINALISTS = 2
# From this adjusted Rand index on, two labelings show the same clusters.
_ALIKE = 0.7


class Trial(NamedTuple):
    """A proposal for the rows of one `space`, and the evidence for each of its clusters."""

    space: int
    estimator: Estimator
    labels: np.ndarray
    shares: np.ndarray
    separations: np.ndarray
    score: float

    @property
    def n_clusters(self) -> int:
        return int(np.count_nonzero(self.shares))

    @property
    def n_separated(self) -> int:
        return int(np.count_nonzero(self.separations > 0))

    @property
    def clarity(self) -> float:
        """1 for equal clusters with gaps between them, and 0 if there is no valley."""
        found = entr(self.shares) @ np.maximum(self.separations, 0) * self.shares.sum()
        return float(found) / math.log(max(2, self.n_clusters))


class Search:
    """The trials so far, in all `spaces`: the same rows, prepared in different ways."""

    def __init__(self, spaces: list[Families]) -> None:
        self.spaces = spaces
        self.trials: list[Trial] = []
        self.agreements: dict[int, float] = {}
        """By place in `trials`, the mean adjusted Rand index with the others that voted."""
        self.advance: Callable[[int], object] = lambda steps: None
        self._centers: dict[tuple[int, int], int] = {}
        self._cut: set[tuple[int, int]] = set()
        self._tried: set[int] = set()
        self._found: dict[int, int] = {}
        self._evidence: dict[tuple[int, str, int], Evidence] = {}

    def measured(self, space: int, proposal: Proposal) -> Trial:
        (estimator, labels), families = proposal, self.spaces[space]
        sizes = np.bincount(labels + 1, families.weights)
        # The cuts of one tree often coincide.
        key = space, (kind := border_kind(estimator)), hash(labels.tobytes())
        if (evidence := self._evidence.get(key)) is None:
            evidence = self._evidence[key] = families.valleys.measure(labels, FLEXIBILITY[kind])
        return Trial(space, estimator, labels, sizes[1:] / sizes.sum(), *evidence)

    def _add(self, space: int, proposals: Iterable[Proposal]) -> list[Trial]:
        found = parallel_map(lambda proposal: self.measured(space, proposal), list(proposals))
        self.trials += found
        self.advance(len(found))
        return found

    def centers(self, space: int, counts: Sequence[int]) -> list[int]:
        """The places of the trials of so many centers."""
        new = [count for count in counts if (space, count) not in self._centers]
        self._centers |= {(space, count): at for at, count in enumerate(new, len(self.trials))}
        self._add(space, parallel_map(self.spaces[space].centers, new))
        return [self._centers[space, count] for count in counts]

    def _add_tree_cuts(self, space: int, count: int) -> list[Trial]:
        if (space, count) in self._cut:
            return []
        self._cut.add((space, count))
        return self._add(space, self.spaces[space].tree_cuts(count))

    def _try_count(self, count: int) -> None:
        """Every family that can be asked for `count` clusters."""
        if count in self._tried:
            return
        self._tried.add(count)
        for space, families in enumerate(self.spaces):
            centers = self.trials[self.centers(space, [count])[0]]
            self._add_tree_cuts(space, count)
            self._add(space, families.communities(count))
        # A mixture adapts to the columns' scales, so one space is enough.
        self._add(space, families.mixtures(Proposal(centers.estimator, centers.labels)))

    def _communities(self, space: int) -> int:
        if space not in self._found:
            self._found[space] = len(self.trials)
            self._add(space, self.spaces[space].communities(None))
        return self._found[space]

    def topics(self, most: int) -> int | None:
        """The place of the graph's communities if they are topics, which the score would join."""
        families = self.spaces[0]
        if most < 2 or not families.has_topics():
            return None
        found = self.trials[place := self._communities(0)]
        if found.n_clusters < 2 or found.shares @ (found.separations == 1) > 0.5:
            return None  # gaps need no such help
        if found.n_clusters > most:
            place = len(self.trials)
            self._add(0, families.communities(most))
        return place

    def by_valleys(self, most: int) -> int:
        """The place of the winner for the count with the best evidence."""
        winner = self.trials[best := self.vote(self._best_count(most), needs_valleys=True)]
        # A slight further valley that the consensus does not show was a chance gap.
        fewer = self._contenders(winner.n_clusters - 1)
        rival = max(fewer, key=lambda trial: trial.score, default=winner)
        top = max((trial.score for trial in self._contenders(most)), default=0)
        if rival.score > max(winner.score, top - LEAST_SCORE) and rival.separations.min() > CLEAR:
            return self.vote(rival.n_clusters, needs_valleys=True)
        return best

    def _best_count(self, most: int) -> int:
        """The count of the best score, up to `most`."""
        if (most := min(most, *(families.n_distinct for families in self.spaces))) < 2:
            return 1
        for space, families in enumerate(self.spaces):
            self._climb_tree(space, most)
            self._climb_ladder(space, most)
            self._add(space, families.densities())
            self._communities(space)
        ranked = sorted(self._contenders(most), key=lambda trial: -trial.score)
        for count in list(dict.fromkeys(trial.n_clusters for trial in ranked))[:_N_FINALISTS]:
            self._try_count(count)
        best = max(self._contenders(most), key=lambda trial: trial.score, default=None)
        return best.n_clusters if best and best.score > LEAST_SCORE else 1

    def _contenders(self, most: int) -> list[Trial]:
        return [trial for trial in self.trials if 1 < trial.n_clusters <= most]

    def _climb_tree(self, space: int, most: int) -> None:
        """The deepest cuts come first, so the search ends soon after the scores stop rising."""
        best, count = (0.0, 1), 2
        while count <= min(most, 1.25 * best[1] + 6):
            best = max(best, *((trial.score, count) for trial in self._add_tree_cuts(space, count)))
            count += 1

    def _climb_ladder(self, space: int, most: int) -> None:
        """K-means for counts in even ratios, and then for those on either side of the best."""
        families = self.spaces[space]
        work = families.n_rows * (families.n_columns + _ROW_OVERHEAD)
        most = min(most, max(6, int(_LADDER_WORK / work)))
        steps = np.arange(math.log(max(most, 2), _LADDER_STEP))
        counts = {count for count in np.round(2 * _LADDER_STEP**steps).astype(int) if count <= most}
        while counts:
            self.centers(space, sorted(map(int, counts)))
            tried = sorted(count for at, count in self._centers if at == space)
            best = max(tried, key=lambda count: self.trials[self._centers[space, count]].score)
            around = [1, *tried, most + 1][tried.index(best) :][:3:2]
            counts = {(best + count) // 2 for count in around} - {1, *tried}

    def vote(self, count: int, *, needs_valleys: bool) -> int:
        """The place of the trial of `count` clusters that agrees most with the clear ones."""
        if count == 1:
            return self.centers(len(self.spaces) - 1, [1])[0]
        if count > min(families.n_distinct for families in self.spaces):
            raise ValueError(f"X has too few distinct rows for n_clusters={count}.")
        self._try_count(count)
        places = [at for at, trial in enumerate(self.trials) if trial.n_clusters == count]
        trials = [self.trials[at] for at in places]
        families = [border_kind(trial.estimator) for trial in trials]
        # Where a few columns drown the others, as in unlike units, valleys among those say little.
        votes = np.array([self.spaces[trial.space].evenness ** 2 for trial in trials])
        for family in set(families):
            members = np.array(families) == family
            votes[members] *= _VOTES[family] / votes[members].sum()
        votes *= np.exp(np.array([trial.clarity for trial in trials]) / _TEMPERATURE)
        labels = [_noise_apart(trial.labels) for trial in trials]
        agreements = np.eye(len(trials))
        for i, j in zip(*np.triu_indices(len(trials), 1), strict=True):
            agreements[i, j] = agreements[j, i] = adjusted_rand_score(labels[i], labels[j])
        support = (agreements @ votes / votes.sum()).round(9)
        # Among equals, the simplest model wins.
        keys = [[FLEXIBILITY[family] for family in families], -support]
        if needs_valleys:  # the count must not go to clusters that have no part in its evidence
            keys.append(agreements[np.argmax([trial.score for trial in trials])] < _ALIKE)
        best = np.lexsort(keys)[0]
        self.agreements = dict(zip(places, support, strict=True))
        return places[best]


def _noise_apart(labels: np.ndarray) -> np.ndarray:
    return np.where(labels < 0, -1 - np.arange(len(labels)), labels)
