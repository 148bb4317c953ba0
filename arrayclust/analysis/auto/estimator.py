"""AutoCluster."""

import math
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClusterMixin, clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from arrayclust._core.backend import Array, XpLike, backend_of, to_host
from arrayclust._core.estimator import Estimator, fitting, needs_fit, public
from arrayclust._core.inputs import as_frame, check_weights
from arrayclust._core.params import (
    ParameterError,
    Seed,
    check_cluster_count,
    check_int,
    check_seed,
)
from arrayclust._core.progress import progress, showing_progress
from arrayclust.analysis.auto.explanation import candidate_table, reason
from arrayclust.analysis.auto.families import Families, Proposal
from arrayclust.analysis.auto.preparation import encoders_for
from arrayclust.analysis.auto.segments import MOST_SEGMENTS, better_segments, has_categories
from arrayclust.analysis.auto.selection import Search
from arrayclust.distances import MetricLike, TableEncoder
from arrayclust.distances.selection import local_table, take_rows


@public
class AutoCluster(ClusterMixin, Estimator):
    """Try each family of methods, and keep the clustering with the best evidence.

    Centers, mixtures, cuts of a spanning tree, density and graph methods are all judged by the
    valleys of density between their clusters. Where none finds a valley, the answer is one cluster.

    A table is prepared first: identifiers and constant columns are left out, skewed amounts are
    tamed, and categories, dates and gaps are encoded. One with categories or ratings, such as a
    table of customers, gets stable segments even without valleys, unless its columns are
    independent. ``reason_`` and ``separation_`` then say that they are slices.

    Parameters
    ----------
    n_clusters : int, optional
        The number of clusters, if it is known.
    max_clusters : int, optional
        The most to look for. By default 8 in a table with categories, where more are seldom of
        use, and otherwise four times the root of the number of sampled rows.
    encoder : "auto", TableEncoder or None, default="auto"
        How X is prepared. "auto" is ``TableEncoder(prepare=True)``, and tries plain numbers in
        their own units too. It leaves over 100 numeric columns, such as embeddings, as they are,
        and so any X under another metric. Pass an encoder to override what it does with a column.
    metric : str or callable, default="euclidean"
        Any metric of :func:`pairwise_distances`. Only the default tries mixtures.
    metric_params : dict, optional
        Parameters of the metric.
    sample_size : int, default=10000
        The methods are fitted to a random sample of so many rows, and the best labels the others.
        A cluster needs about 20 rows in the sample.
    n_resamples : int, default=5
        How many fits to 80% of the sample measure ``stability_``; 0 skips them.
    random_state : int, RandomState, Generator or None, default=0
        Seeds the samples and the methods.
    xp : module, str or None, default=None
        Where the best method is fitted and predicts. The search runs on the CPU.
    n_jobs : int or None, default=None
        The most threads to use. None is every usable CPU.
    verbose : bool, default=False
        Whether to show progress bars.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        The cluster of each row. Only ``HDBSCAN``, if it wins, calls many rows noise, -1.
    n_clusters_ : int
    best_estimator_ : estimator or Pipeline
        The winner, fitted to the sample, after ``encoder_`` if there is one. It takes rows of X.
    encoder_ : TableEncoder or None
        How X was prepared for the winner; None if it was taken as it is.
    reason_ : str
        Why the winner was chosen.
    candidates_ : dict of ndarray
        A row for each clustering that was tried, the winner first: ``method``, ``settings``,
        ``columns``, ``n_clusters``, ``n_separated``, ``noise_share``, ``score`` and ``agreement``.
    separation_ : ndarray of shape (n_clusters,)
        For each cluster, 1 if a gap surrounds it, and 0 or less if it runs into another without a
        valley that is deeper than chance. NaN if there is one cluster.
    stability_ : ndarray of shape (n_clusters,)
        The mean Jaccard overlap of each cluster with its best match in the fits to resamples.
        Above 0.75 a cluster is commonly called stable, and below 0.5 dissolved.
    n_features_in_ : int
    feature_names_in_ : ndarray of str

    See Also
    --------
    sweep : Compares the settings of one estimator.
    describe : What sets each cluster apart.

    References
    ----------
    Narayanan, Belkin and Niyogi (2006), "On the relation between low density separation, spectral
    clustering and graph cuts". Hennig (2007), "Cluster-wise assessment of cluster stability".

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from arrayclust import AutoCluster
    >>> X, _ = make_moons(600, noise=0.06, random_state=0)
    >>> model = AutoCluster().fit(X)
    >>> model.n_clusters_, model.stability_.round(1).tolist()
    (2, [1.0, 1.0])
    >>> import numpy as np
    >>> AutoCluster().fit(np.random.default_rng(0).normal(size=(600, 2))).n_clusters_
    1
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        max_clusters: int | None = None,
        encoder: TableEncoder | str | None = "auto",
        metric: MetricLike = "euclidean",
        metric_params: dict[str, Any] | None = None,
        sample_size: int = 10_000,
        n_resamples: int = 5,
        random_state: Seed = 0,
        xp: XpLike = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.max_clusters = max_clusters
        self.encoder = encoder
        self.metric = metric
        self.metric_params = metric_params
        self.sample_size = sample_size
        self.n_resamples = n_resamples
        self.random_state = random_state
        self.xp = xp
        self.n_jobs = n_jobs
        self.verbose = verbose

    @fitting
    def fit(self, X: Any, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Search for the best clustering.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_samples, n_features)
        y : ignored
        sample_weight : array-like of shape (n_samples,), optional
            How many rows each row stands for. Rows of weight zero are labeled as new ones are.

        Returns
        -------
        self
        """
        self._check_parameters()
        self._backend(X, fit=True)
        X, rng = local_table(X), check_seed(self.random_state)
        self._check_columns(X, fit=True)
        rows, weights = self._sampled(X.shape[0], sample_weight, rng)
        sample, seed = _on_host(take_rows(X, rows)), int(rng.randint(2**31))
        encoders = self._encoders(X, sample, sample_weight)
        search = Search(
            [
                Families(_encoded(encoder, sample), weights, self.metric, self.metric_params, seed)
                for encoder in encoders
            ]
        )
        # The search gets one bar, so its many fits must show none.
        with (
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            progress("Clusterings") as search.advance,
            showing_progress(False),
        ):
            best, won_by = self._search(search, encoders[-1], rng)
            space, estimator, *_ = search.trials[best]
            self.encoder_, families = encoders[space], search.spaces[space]
            self._best = clone(estimator).set_params(xp=self.xp)
            labels = to_host(self._best.fit(families.X, sample_weight=families.weights).labels_)
            seeds = rng.randint(2**31, size=self.n_resamples).tolist()
            self.stability_ = families.stability(Proposal(estimator, labels), seeds)
        # A valley counts in whichever units it shows.
        views = (search.measured(at, Proposal(estimator, labels)) for at in range(len(encoders)))
        winner = search.trials[best] = max(views, key=lambda trial: trial.score)._replace(
            space=space
        )
        self.n_clusters_ = len(winner.shares)
        self.separation_ = winner.separations if self.n_clusters_ > 1 else np.full(1, np.nan)
        self.candidates_ = candidate_table(search.trials, best, search.agreements, encoders)
        self.reason_ = reason(search.trials, best, won_by)
        rows = rows[families.rows]
        whole = labels if len(rows) == X.shape[0] else to_host(self._labels_of(X)).copy()
        whole[rows] = labels
        self.labels_ = backend_of(X).put(whole.astype(np.int64))
        return self

    def _check_parameters(self) -> None:
        for name in "n_clusters", "max_clusters":
            if getattr(self, name) is not None:
                check_int(name, getattr(self, name), 1)
        check_int("sample_size", self.sample_size, max(2, self.n_clusters or 0))
        check_int("n_resamples", self.n_resamples, 0)
        if not (isinstance(self.encoder, TableEncoder | None) or self.encoder == "auto"):
            raise ParameterError("encoder", "'auto', a TableEncoder or None", self.encoder)
        if self.metric == "precomputed":
            raise ValueError(
                "AutoCluster needs the rows themselves, not metric='precomputed'. For a matrix of "
                "distances, use sweep with Lumbermark, HDBSCAN or KMedoids."
            )

    def _sampled(
        self, n_rows: int, sample_weight: Any, rng: np.random.RandomState
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows of the sample, and their weights, whose mean is 1."""
        given = check_weights(sample_weight, n_rows)
        rows = np.arange(n_rows) if given is None else np.flatnonzero(given := to_host(given))
        check_cluster_count(self.n_clusters or 1, n_rows, n_rows - len(rows))
        if len(rows) > self.sample_size:
            generator = np.random.default_rng(rng.randint(2**31))
            if given is None:
                return np.sort(generator.choice(n_rows, self.sample_size, replace=False)), None
            # Priority sampling (Duffield, Lund and Thorup 2007) keeps the heavy rows, unbiased.
            priorities = given[rows] / (1 - generator.random(len(rows)))
            limit = np.partition(priorities, -self.sample_size - 1)[-self.sample_size - 1]
            rows, given = rows[priorities > limit], np.maximum(given, limit)
        return rows, None if given is None else given[rows] / given[rows].mean()

    def _encoders(self, X: Any, sample: Any, sample_weight: Any) -> list[TableEncoder | None]:
        if isinstance(self.encoder, TableEncoder):
            return [clone(self.encoder).fit(X, sample_weight=sample_weight)]
        if self.encoder is None or self.metric != "euclidean" or self.metric_params:
            return [None]
        return encoders_for(X, sample, sample_weight)

    def _search(
        self, search: Search, encoder: TableEncoder | None, rng: np.random.RandomState
    ) -> tuple[int, str]:
        """The place of the winner among the trials, and what it won by."""
        if self.n_clusters is not None:
            return search.vote(int(self.n_clusters), needs_valleys=False), "count"
        n_rows, encoded = search.spaces[-1].n_rows, search.spaces[-1].X
        is_segmented = (
            encoder is not None
            and self.metric == "euclidean"
            and has_categories(encoder.kinds_, encoded)
        )
        usual = MOST_SEGMENTS if is_segmented else int(4 * math.sqrt(n_rows))
        most = min(int(self.max_clusters or usual), n_rows // 3)
        if not is_segmented and (topics := search.topics(most)) is not None:
            return topics, "topics"
        best = search.by_valleys(most)
        if encoder is not None and is_segmented:
            segments = better_segments(search, best, encoder._widths, most, rng)
            if segments is not None:
                return segments, "segments"
        return best, "valleys"

    @property
    def best_estimator_(self) -> BaseEstimator:
        if self.encoder_ is None:
            return self._best
        from sklearn.pipeline import make_pipeline  # slow to import

        return make_pipeline(self.encoder_, self._best)

    @needs_fit
    def predict(self, X: Any) -> Array:
        """The winner's label for each row.

        Parameters
        ----------
        X : data frame, array-like or sparse matrix of shape (n_samples, n_features)

        Returns
        -------
        labels : array of shape (n_samples,)
        """
        self._check_columns(X := local_table(X), fit=False)
        return backend_of(X).put(to_host(self._labels_of(X)).astype(np.int64))

    def _labels_of(self, X: Any) -> Array:
        return self._best.set_params(xp=self.xp).predict(_encoded(self.encoder_, X))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        is_encoded = self.encoder is not None and self.metric == "euclidean"
        tags.input_tags.allow_nan = tags.input_tags.string = is_encoded or self.metric == "gower"
        tags.input_tags.sparse = True
        return tags


def _on_host(X: Any) -> Any:
    return X if issparse(X) or as_frame(X) is not None else to_host(X)


def _encoded(encoder: TableEncoder | None, X: Any) -> Any:
    return X if encoder is None else encoder.transform(X)
