"""The GMMHMM estimator."""

import numpy as np
from numpy.typing import ArrayLike

from arrayclust._core.backend import XpLike
from arrayclust._core.estimator import public
from arrayclust._core.params import Seed, check_choice, check_int
from arrayclust.mixture.gaussian.checks import check_definite, check_numbers, check_prior
from arrayclust.mixture.gaussian.covariances import COVARIANCE_TYPES, compact_shape, has_matrices
from arrayclust.mixture.hmm.base import CHAIN_ATTRIBUTES
from arrayclust.mixture.hmm.emission_starts import overall_and_floor
from arrayclust.mixture.hmm.mixtures import MixtureEmission, MixturePriors, MixtureStarts
from arrayclust.mixture.hmm.row_hmm import RowHMM
from arrayclust.mixture.hmm.sequences import Sequences


@public
class GMMHMM(RowHMM):
    """A hidden Markov model whose states emit rows from Gaussian mixtures.

    NaN is a value that was not observed, and is marginalized exactly.

    Parameters
    ----------
    n_components, min_covar, startprob_prior, transmat_prior
        As in `GaussianHMM`.
    n_mix : int, default=1
        The number of Gaussians in each state.
    weights_prior : float or array of shape (n_components, n_mix), default=1.0
        The Dirichlet prior of each row of `weights_`.
    means_prior, means_weight : float or array, default=0.0
        Each mean is pulled towards `means_prior` as if by `means_weight` rows. They broadcast to
        the shapes of `means_` and `weights_`.
    covars_prior, covars_weight : float, array or None, default=None
        For matrices, the scale and the degrees of freedom of an inverse Wishart prior. Otherwise,
        the shape and the scale of an inverse gamma prior. None is hmmlearn's flat prior.
    covariance_type : {"diag", "full", "tied", "spherical"}, default="diag"
        As in `GaussianHMM`, but "tied" is one matrix for each state.
    params, init_params : str, default="stmcw"
        Which of the start, transitions, means, covariances and weights `fit` learns, and which it
        starts afresh even if their attributes are set.
    algorithm, random_state, n_iter, tol, verbose, implementation, n_init, xp, n_jobs
        As in `GaussianHMM`.

    Attributes
    ----------
    weights_ : array of shape (n_components, n_mix)
    means_ : array of shape (n_components, n_mix, n_features)
    covars_ : array
        For each state, what `GaussianMixture.covariances_` holds for `n_mix` components.
    startprob_, transmat_, labels_, converged_, n_iter_, log_likelihoods_, n_features_in_
        As in `GaussianHMM`.

    See Also
    --------
    GaussianHMM : With one Gaussian for each state.

    References
    ----------
    Rabiner (1989). A tutorial on hidden Markov models and selected applications in speech
    recognition.

    Examples
    --------
    >>> import numpy as np
    >>> from arrayclust import GMMHMM
    >>> rng = np.random.default_rng(0)
    >>> levels = np.append(rng.choice([0, 20], 100), rng.choice([10, 30], 100))
    >>> model = GMMHMM(2, 2, random_state=0).fit(rng.normal(levels)[:, None])
    >>> np.sort(model.means_[model.labels_[-1], :, 0]).round()
    array([10., 30.])
    """

    _attributes = CHAIN_ATTRIBUTES | {"m": "means_", "c": "covars_", "w": "weights_"}
    _by_column = "m"

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | str = "auto",
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        weights_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0.0,
        means_weight: ArrayLike = 0.0,
        covars_prior: ArrayLike | None = None,
        covars_weight: ArrayLike | None = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Seed = None,
        n_iter: int = 1000,
        tol: float = 1e-2,
        verbose: bool | int = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
        *,
        n_init: int = 1,
        xp: XpLike = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_mix = n_mix
        self.min_covar = min_covar
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior
        self.weights_prior = weights_prior
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight
        self.algorithm = algorithm
        self.covariance_type = covariance_type
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.verbose = verbose
        self.params = params
        self.init_params = init_params
        self.implementation = implementation
        self.n_init = n_init
        self.xp = xp
        self.n_jobs = n_jobs

    def _layout(self) -> tuple[str, int, int]:
        kind = check_choice("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        return kind, self.n_components, check_int("n_mix", self.n_mix, 1)

    def _checked(self, letter: str, d: int) -> np.ndarray:
        (kind, k, m), name = self._layout(), self._attributes[letter]
        if letter == "w":
            return self._probabilities(name, k, m)
        if letter == "m":
            return check_numbers(name, self._attribute(name), (k, m, d))
        by_state = check_numbers(name, self._attribute(name), (k, *compact_shape(kind, m, d)))
        return np.array([check_definite(name, own, kind, m, d) for own in by_state])

    def _emission(self) -> MixtureEmission:
        d = np.shape(self._attribute("means_"))[-1]
        weights, means, covariances = (self._checked(letter, d) for letter in "wmc")
        return MixtureEmission(self.covariance_type, weights, means, covariances)

    def _keep_emission(self, emission: MixtureEmission, sequences: Sequences) -> None:
        learnt = emission.weights, emission.means, emission.covariances
        self.weights_, self.means_, self.covars_ = map(sequences.input_device.put, learnt)

    def _scatter_prior(self, d: int) -> tuple[np.ndarray, np.ndarray]:
        """What is added to the sums of squares and to the counts, in the shape of `covars_`."""
        kind, k, m = self._layout()
        shape = (k, *compact_shape(kind, m, d))

        def read(name: str, default: float, shape: tuple[int, ...]) -> np.ndarray:
            value = getattr(self, name)
            return check_prior(name, default if value is None else value, shape, -np.inf)

        if has_matrices(kind):
            flat = d + 1 + (m if kind == "tied" else 1)
            freedom = read("covars_weight", -flat, shape[:-2])
            return read("covars_prior", 0, shape), (freedom + flat)[..., None, None]
        pooled, flat = (d, m + 2) if kind == "spherical" else (1, 3)
        alpha, beta = read("covars_prior", -flat / 2, shape), read("covars_weight", 0, shape)
        return 2 * beta / pooled, 1 + 2 * (alpha + 1) / pooled

    def _emission_starts(self, sequences: Sequences) -> MixtureStarts:
        (kind, k, m), d = self._layout(), sequences.steps.shape[1]
        sequences.require_buffers(int(sequences.lengths.max()), 3 * k)
        overall, floor = overall_and_floor(sequences, self.min_covar, kind, k * m)
        priors = MixturePriors(
            check_prior("weights_prior", self.weights_prior, (k, m)),
            check_prior("means_prior", self.means_prior, (k, m, d), -np.inf),
            check_prior("means_weight", self.means_weight, (k, m)),
            *self._scatter_prior(d),
        )
        given = (self._checked(letter, d) if self._given(letter) else None for letter in "wmc")
        return MixtureStarts(k, kind, overall, priors, floor, *given)
