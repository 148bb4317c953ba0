"""First-order Markov chains as the components of a mixture."""

import numpy as np
from scipy.sparse import csr_array

from arrayclust._core.memory import require_memory
from arrayclust.mixture.hmm.sequences import Sequences


class MarkovChains:
    """Chains over `n_symbols` symbols; higher ones are skipped.

    The states are observed, so a sequence is just its transition counts. A model is the weighted
    sum of those. The start is a transition from the extra symbol `n_symbols`.

    Across a gap of g steps, a sequence makes one transition of the chain's power g + 1.
    """

    def __init__(self, sequences: Sequences, n_symbols: int, smoothing: float) -> None:
        self.n_symbols, self.smoothing = n_symbols, smoothing
        m, n, size = n_symbols, len(sequences), (n_symbols + 1) * n_symbols
        targets, owners = sequences.steps, np.arange(n).repeat(sequences.lengths)
        if sequences.unobserved is not None:
            places = np.flatnonzero(~sequences.unobserved)
            targets, owners = targets[places], owners[places]
        sources, firsts = np.roll(targets, 1), np.diff(owners, prepend=-1) > 0
        known = (firsts | (sources < m)) & (targets < m)
        sources[firsts] = m
        cells, self.longest_gap = sources * m + targets, 0
        if sequences.unobserved is not None:
            gaps = places - np.where(firsts, sequences.offsets[owners], np.roll(places, 1) + 1)
            self.longest_gap = int(gaps[known].max(initial=0))
        if self.longest_gap:
            advice = "Merge rare symbols, or cut the sequences at their longest gaps."
            need = 40.0 * size * (self.longest_gap + 1)
            require_memory(need, f"Bridging gaps among {m} symbols", advice)
            # A gap may hide any transition, so each cell of each power gets a column.
            pairs, columns = np.arange(size), (gaps * size + cells)[known]
        else:
            pairs, columns = np.unique(cells[known], return_inverse=True)
        self.sources, self.targets = np.divmod(pairs, m)
        shape = n, len(pairs) * (self.longest_gap + 1)
        self.counts = csr_array((np.ones(len(columns)), (owners[known], columns)), shape=shape)
        self._by_pair = self.counts.T

    def fitted(self, weights: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        return self._afresh(self._by_pair @ weights)

    def seeded_by(self, seed: int, weights: np.ndarray, rng: np.random.RandomState) -> np.ndarray:
        return self._afresh(self.counts[[seed]].toarray()[0] * weights.mean())

    def m_step(self, model: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return self._expected(model, self._by_pair @ weights)

    def log_likelihoods(self, model: np.ndarray) -> np.ndarray:
        if self.longest_gap:
            return self._scores(self.probabilities(model))
        totals = np.bincount(self.sources, model) + self.smoothing
        smoothed = model + self.smoothing / self.n_symbols
        return self.counts @ np.log(smoothed / totals[self.sources])

    def probabilities(self, model: np.ndarray) -> np.ndarray:
        """The transition probabilities, with the start as a last row."""
        counts = np.full((self.n_symbols + 1, self.n_symbols), self.smoothing / self.n_symbols)
        counts[self.sources, self.targets] += model
        return counts / counts.sum(axis=1, keepdims=True)

    def log_likelihoods_under(self, start: np.ndarray, transition: np.ndarray) -> np.ndarray:
        return self._scores(np.vstack([transition, start]))

    def _scores(self, table: np.ndarray) -> np.ndarray:
        return self.counts @ np.log(self._powers(table)[:, self.sources, self.targets]).ravel()

    def _powers(self, table: np.ndarray) -> np.ndarray:
        """The probabilities across gaps of 0, 1, 2, ... steps."""
        powers = table[None]
        while (left := self.longest_gap + 1 - len(powers)) > 0:
            powers = np.concatenate([powers, powers[:left] @ powers[-1, :-1]])
        return powers

    def _afresh(self, counts: np.ndarray) -> np.ndarray:
        return self._expected(counts[: len(self.sources)], counts)

    def _expected(self, model: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """The transitions that `counts` imply: each probability times the derivative, by it, of
        their log-likelihood."""
        if not self.longest_gap:
            return counts
        table = self.probabilities(model)
        powers = self._powers(table)
        slopes = counts.reshape(powers.shape) / powers
        for gap in reversed(range(self.longest_gap)):
            slopes[gap] += slopes[gap + 1] @ table[:-1].T
        slopes[0, :-1] += np.tensordot(powers[:-1], slopes[1:], ([0, 1], [0, 1]))
        return (table * slopes[0]).ravel()
