"""Expectation-maximization for a mixture of sequence models (Smyth, 1997)."""

from dataclasses import replace
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from arrayclust._core.progress import progress
from arrayclust.mixture.hmm.baum_welch import HMM, baum_welch_step, log_likelihoods
from arrayclust.mixture.hmm.chain_starts import ChainStarts
from arrayclust.mixture.hmm.sequences import Sequences

_SETTLING_STEPS = 5
Model = TypeVar("Model")


class Family(Protocol[Model]):
    """A kind of component, bound to the sequences that it sees."""

    def fitted(self, weights: np.ndarray, rng: np.random.RandomState) -> Model:
        """A model of the weighted sequences, from a fresh start."""

    def seeded_by(self, seed: int, weights: np.ndarray, rng: np.random.RandomState) -> Model:
        """A model of sequence `seed`, under which no other is impossible."""

    def m_step(self, model: Model, weights: np.ndarray) -> Model:
        """A model under which the weighted sequences are more likely."""

    def log_likelihoods(self, model: Model) -> np.ndarray:
        """The log-likelihood of each sequence."""


class SequenceEMResult(NamedTuple, Generic[Model]):
    """`history` has the mean log-likelihood per sequence at each step; the last is of `models`."""

    proportions: np.ndarray
    models: list[Model]
    history: list[float]
    converged: bool


def responsibilities(scores: np.ndarray, proportions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Posteriors (clusters, sequences) and log-likelihoods. Impossible sequences have none."""
    joint = scores + np.log(np.maximum(proportions, 1e-300))[:, None]
    top = joint.max(axis=0)
    odds = np.exp(joint - np.where(top > -np.inf, top, 0))
    totals = np.maximum(odds.sum(axis=0), 1)
    return odds / totals, top + np.log(totals)


def _scores(family: Family[Model], models: list[Model]) -> np.ndarray:
    return np.array([family.log_likelihoods(model) for model in models])


def sequence_em(
    family: Family[Model], models: list[Model], weights: np.ndarray, max_iter: int, tol: float
) -> SequenceEMResult[Model]:
    """From even proportions, until a step changes the mean log-likelihood by less than `tol`."""
    proportions = np.full(len(models), 1 / len(models))
    history: list[float] = []
    with progress("EM", max_iter) as advance:
        while True:
            posteriors, likelihoods = responsibilities(_scores(family, models), proportions)
            history.append(float(np.average(likelihoods, weights=weights)))
            converged = len(history) > 1 and abs(history[-1] - history[-2]) < tol
            if converged or len(history) > max_iter:
                return SequenceEMResult(proportions, models, history, converged)
            # Sequences that are clearly another cluster's need no inference in this one.
            resp = np.where(posteriors > 1e-18, posteriors * weights, 0)
            proportions = resp.sum(axis=1) / resp.sum()
            models = [family.m_step(*pair) for pair in zip(models, resp, strict=True)]
            advance(1)


def seeded_models(
    family: Family[Model], k: int, weights: np.ndarray, rng: np.random.RandomState
) -> list[Model]:
    """Models of one sequence each, chosen in the manner of k-means++.

    A sequence is drawn by how much worse the models so far explain it than one model of all does.
    Of a few such draws, the one that explains the rest best is kept.
    """
    baseline = family.log_likelihoods(family.fitted(weights, rng))
    background = weights / weights.sum()
    models: list[Model] = []
    best, odds = np.full(len(weights), -np.inf), background
    for _ in range(k):
        trials = []
        for seed in rng.choice(len(weights), 3 if models else 1, p=odds):
            model = family.seeded_by(seed, weights, rng)
            trials.append((model, np.maximum(best, family.log_likelihoods(model))))
        model, best = max(trials, key=lambda trial: (weights * trial[1]).sum())
        models.append(model)
        deficits = weights * np.clip(baseline - best, 0, 1e100)
        odds = deficits / deficits.sum() if deficits.any() else background
    return models


def annealed(family: Family[Model], models: list[Model], weights: np.ndarray) -> list[Model]:
    """Deterministic annealing: steps with flattened posteriors (Ueda and Nakano, 1998).

    Among many symbols, a sequence's own rare transitions would hold it in its first cluster.
    """
    even = np.ones(len(models))
    for sharpness in np.geomspace(0.1, 1, 40):
        resp = responsibilities(sharpness * _scores(family, models), even)[0] * weights
        models = [family.m_step(*pair) for pair in zip(models, resp, strict=True)]
    return models


def restarted(
    family: Family[Model],
    models: list[Model],
    weights: np.ndarray,
    enough: np.ndarray,
    rng: np.random.RandomState,
) -> list[Model]:
    """Hidden states that were placed for one sequence may not suit its cluster. So once the
    clusters settle, each takes a fresh start on its own sequences if that explains them better.

    That needs members whose `enough` values sum to at least 1.
    """
    proportions, models, *_ = sequence_em(family, models, weights, _SETTLING_STEPS, tol=0)
    scores = _scores(family, models)
    labels = responsibilities(scores, proportions)[0].argmax(axis=0)
    for c in range(len(models)):
        own = labels == c
        if enough[own].sum() >= 1:
            fresh = family.fitted(weights * own, rng)
            if (weights[own] * (family.log_likelihoods(fresh)[own] - scores[c, own])).sum() > 0:
                models[c] = fresh
    return models


class HiddenMarkovModels(NamedTuple):
    sequences: Sequences
    starts: ChainStarts

    def fitted(self, weights: np.ndarray, rng: np.random.RandomState) -> HMM:
        own = self.sequences.weighted(weights)
        model = self.starts.draw(own, rng)
        for _ in range(10):
            model = baum_welch_step(model, own, self.starts.learning)[0]
        return model

    def seeded_by(self, seed: int, weights: np.ndarray, rng: np.random.RandomState) -> HMM:
        # A short sequence cannot place all states, so random ones make up a few steps for each.
        wanted = 4 * len(self.starts.learning.start_prior)
        others = rng.choice(len(weights), min(wanted, len(weights)), replace=False)
        order = np.insert(others[others != seed], 0, seed)
        chosen = np.zeros(len(weights))
        chosen[order[: self.sequences.lengths[order].cumsum().searchsorted(wanted) + 1]] = 1
        quick = self._replace(starts=replace(self.starts, n_steps=min(self.starts.n_steps, 2)))
        return quick.fitted(chosen, rng).smoothed(0.1)

    def m_step(self, model: HMM, weights: np.ndarray) -> HMM:
        if not weights.any():
            return model
        own = replace(self.sequences, weights=weights)
        return baum_welch_step(model, own, self.starts.learning)[0]

    def log_likelihoods(self, model: HMM) -> np.ndarray:
        return log_likelihoods(model, self.sequences)
