"""Model-based clustering: Gaussian mixtures, hidden Markov models and mixtures of sequences."""

from arrayclust.mixture.categorical_hmm import CategoricalHMM
from arrayclust.mixture.gaussian_hmm import GaussianHMM
from arrayclust.mixture.gaussian_mixture import GaussianMixture
from arrayclust.mixture.sequence_mixture import SequenceMixture

__all__ = ["CategoricalHMM", "GaussianHMM", "GaussianMixture", "SequenceMixture"]
