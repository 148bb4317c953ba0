"""Model-based clustering: Gaussian mixtures, hidden Markov models and mixtures of sequences."""

from arrayclust.mixture.gaussian.bayesian import BayesianGaussianMixture
from arrayclust.mixture.gaussian.estimator import GaussianMixture
from arrayclust.mixture.hmm.categorical_hmm import CategoricalHMM
from arrayclust.mixture.hmm.count_hmms import MultinomialHMM, PoissonHMM
from arrayclust.mixture.hmm.custom_hmm import BaseHMM
from arrayclust.mixture.hmm.gaussian_hmm import GaussianHMM
from arrayclust.mixture.hmm.gmm_hmm import GMMHMM
from arrayclust.mixture.sequence_mixture.estimator import SequenceMixture

__all__ = [
    "GMMHMM",
    "BaseHMM",
    "BayesianGaussianMixture",
    "CategoricalHMM",
    "GaussianHMM",
    "GaussianMixture",
    "MultinomialHMM",
    "PoissonHMM",
    "SequenceMixture",
]
