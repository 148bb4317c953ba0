"""Starting points for Baum-Welch, which finds only the maximum that is nearest to its start."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.optimize import linear_sum_assignment

from arrayclust._core.backend import HOST, to_host
from arrayclust._core.progress import showing_progress
from arrayclust.mixture.hmm.baum_welch import HMM, BaumWelchResult, Learning, baum_welch, e_step
from arrayclust.mixture.hmm.emission_starts import EmissionStarts, hmm_of
from arrayclust.mixture.hmm.sequences import Sequences

ROUND_STEPS = 15
_SUBSAMPLE_STEPS, _STRETCH_STEPS = 20_000, 500
_SHUFFLED_ORDERS = 8
_CUTTINGS = 7


@dataclass
class ChainStarts:
    """`start` and `transition` are the user's. A round of a race between guesses has `n_steps`."""

    emissions: EmissionStarts
    learning: Learning
    start: np.ndarray | None
    transition: np.ndarray | None
    n_steps: int

    def draw(self, sequences: Sequences, rng: np.random.RandomState, attempt: int = 0) -> HMM:
        """A model of the sequences that has all that the user gave."""
        k = len(self.learning.start_prior)
        if (emission := self.emissions.given(sequences)) is not None:
            return self._completed(hmm_of(np.full((k, k), 1 / k), emission))
        if sequences.steps.shape[0] <= _SUBSAMPLE_STEPS:
            sequences = _on_host(sequences)
        guess = self._best_guess(sequences, rng, attempt)
        if self.start is None and self.transition is None and not self.emissions.is_partial:
            return guess
        # A guess numbers its states by chance, so what was given would describe other ones.
        models = [self._renumbered(guess, sequences, rng)]
        if self.transition is not None and _runs_one_way(self.transition):
            for number in range(_CUTTINGS):
                phases = _phases(sequences, k, rng if number else None)
                models.append(hmm_of(self.transition, self.emissions.of_states(sequences, phases)))
        models = [self._completed(model) for model in models]
        return self._completed(_race(models, sequences, self.learning, ROUND_STEPS // 2))

    @property
    def _free(self) -> Learning:
        k = len(self.learning.start_prior)
        return Learning("stmcelw", np.ones(k), np.ones((k, k)))

    def _best_guess(self, sequences: Sequences, rng: np.random.RandomState, attempt: int) -> HMM:
        first = self.emissions.guess(sequences, rng, attempt)
        if not self.n_steps or len(first.start) == 1:
            return first
        size = max(_SUBSAMPLE_STEPS, 50 * first.emission.count_parameters())
        part = _subsample(sequences, size, rng)
        guesses = [first, *self.emissions.alternatives(part, rng)]
        learning = self._free._replace(letters="tmcelw")
        # What the race has all but ruled out could hardly come back, and the rest may need it.
        best = _race(guesses, part, learning, self.n_steps).smoothed(0.01)
        # The subsample may have missed far rows, for which only the first guess has a state.
        if part.steps.shape == sequences.steps.shape:
            return best
        return _race([best, first], sequences, learning, 2)

    def _renumbered(self, guess: HMM, sequences: Sequences, rng: np.random.RandomState) -> HMM:
        model = _trained(guess, sequences, self._free, 2 * ROUND_STEPS).model
        counts = e_step(model, sequences, model.emission.statistics)[1]
        costs = self.emissions.costs(model.emission, counts.sum(axis=0))
        order = _best_order(counts, self.start, self.transition, costs, rng)
        transition = model.transition[np.ix_(order, order)]
        return hmm_of(transition, model.emission.reordered(order)).smoothed(0.01)

    def _completed(self, model: HMM) -> HMM:
        return HMM(
            model.start if self.start is None else self.start,
            model.transition if self.transition is None else self.transition,
            self.emissions.completed(model.emission),
        )


def _trained(model: HMM, sequences: Sequences, learning: Learning, n_steps: int) -> BaumWelchResult:
    with showing_progress(False):
        return baum_welch(model, sequences, learning, n_steps, tol=1e-4)


def _race(models: list[HMM], sequences: Sequences, learning: Learning, n_steps: int) -> HMM:
    """Successive halving (Jamieson and Talwalkar, 2016), in rounds of `n_steps` steps or more."""
    steps = n_steps
    while len(models) > 1:
        runs = [_trained(model, sequences, learning, steps) for model in models]
        scores = np.array([run.history[-1] for run in runs])
        # The same model in another order differs by rounding alone; the first is kept.
        ranks = np.argsort(np.round(scores.max() - scores, 3), kind="stable")
        models = [runs[rank].model for rank in ranks[: (len(runs) + 1) // 2]]
        steps += n_steps // 2
    return models[0]


def _on_host(sequences: Sequences) -> Sequences:
    """Many short passes would mostly wait for a device."""
    return replace(sequences, steps=to_host(sequences.steps), input_device=HOST, workspace={})


def _subsample(sequences: Sequences, n_steps: int, rng: np.random.RandomState) -> Sequences:
    """Random stretches of about `n_steps` steps in all."""
    if (total := sequences.steps.shape[0]) <= n_steps:
        return _on_host(sequences)
    cuts = np.union1d(sequences.offsets, np.arange(0, total, _STRETCH_STEPS))
    weights = sequences.weights[sequences.offsets.searchsorted(cuts[:-1], "right") - 1]
    pieces = replace(sequences, offsets=cuts, weights=weights)
    return _on_host(pieces.where(rng.permutation(len(pieces)) < len(pieces) * n_steps / total))


def _log(probabilities: np.ndarray) -> np.ndarray:
    """A zero is a heavy cost, but the order that needs the fewest must still be found."""
    return np.log(np.maximum(probabilities, 1e-6))


def _best_order(
    counts: np.ndarray,
    start: np.ndarray | None,
    transition: np.ndarray | None,
    costs: np.ndarray,
    rng: np.random.RandomState,
) -> np.ndarray:
    """Which learnt state should take the place of each state that the user described.

    `counts` has the expected first states and transitions, and ``costs[i, j]`` is whatever else
    speaks against learnt state i in place j.
    """
    k = len(costs)
    gains = -costs if start is None else counts[0][:, None] * _log(start) - costs
    if transition is None:
        return linear_sum_assignment(gains.T, maximize=True)[1]
    logs, pairs, places = _log(transition), counts[1:], np.arange(k)

    def score(order: np.ndarray) -> float:
        return np.vdot(pairs[order][:, order], logs) + gains[order, places].sum()

    def improved(order: np.ndarray) -> np.ndarray:
        best, earlier = score(order), -np.inf
        while best > earlier:
            earlier = best
            for i, j in combinations(range(k), 2):
                swapped = order.copy()
                swapped[i], swapped[j] = order[j], order[i]
                if (found := score(swapped)) > best + 1e-9 * abs(best):
                    order, best = swapped, found
        return order

    shuffled = (rng.permutation(k) for _ in range(_SHUFFLED_ORDERS if k <= 16 else 0))
    return max(map(improved, [_usual_order(counts), *shuffled]), key=score)


def _usual_order(counts: np.ndarray) -> np.ndarray:
    """The states along the most travelled way from the start."""
    unvisited, order = np.ones(counts.shape[1], bool), [-1]
    while unvisited.any():
        order.append(int(np.where(unvisited, counts[order[-1] + 1], -1).argmax()))
        unvisited[order[-1]] = False
    return np.array(order[1:])


def _runs_one_way(transition: np.ndarray) -> bool:
    """Whether the states are a row of phases, of which only the last may lead back."""
    return len(transition) > 1 and not np.tril(transition[:-1], -1).any()


def _phases(sequences: Sequences, k: int, rng: np.random.RandomState | None) -> np.ndarray:
    """The number of each step's part, if all sequences are cut into `k` equal or random ones."""
    lengths = sequences.lengths
    places = np.arange(sequences.offsets[-1]) - sequences.offsets[:-1].repeat(lengths)
    shares = np.full(k, 1 / k) if rng is None else rng.dirichlet(np.full(k, 2.0))
    return shares.cumsum()[:-1].searchsorted((places + 0.5) / lengths.repeat(lengths))
