"""AutoCluster's search as a table, and its choice as a sentence."""

import numpy as np

from arrayclust._core.estimator import Estimator
from arrayclust.analysis.auto.selection import Trial
from arrayclust.distances import TableEncoder

_SHOWN_SETTINGS = ("covariance_type", "init_params", "min_cluster_factor", "min_cluster_size")


def candidate_table(
    trials: list[Trial],
    best: int,
    agreements: dict[int, float],
    encoders: list[TableEncoder | None],
) -> dict[str, np.ndarray]:
    """The trial at `best`, and then the others by falling score."""
    order = sorted(range(len(trials)), key=lambda at: (at != best, -trials[at].score))
    rows = [
        {
            "method": type(trial.estimator).__name__,
            "settings": _settings(trial.estimator),
            "columns": "scaled" if getattr(encoders[trial.space], "scale", False) else "as given",
            "n_clusters": trial.n_clusters,
            "n_separated": trial.n_separated,
            "noise_share": round(1 - trial.shares.sum(), 12) + 0.0,
            "score": trial.score,
            "agreement": agreements.get(at, np.nan),
        }
        for at, trial in ((at, trials[at]) for at in order)
    ]
    return {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _settings(estimator: Estimator) -> str:
    params, usual = vars(estimator), vars(type(estimator)())
    names = [name for name in _SHOWN_SETTINGS if params.get(name) != usual.get(name)]
    return ", ".join(f"{name}={params[name]!r}" for name in names)


def reason(trials: list[Trial], best: int, won_by: str) -> str:
    """`won_by` is "count" if that was given, "valleys", "topics" or "segments"."""
    winner = trials[best]
    name, count, n_separated = (
        type(winner.estimator).__name__,
        winner.n_clusters,
        winner.n_separated,
    )
    if count == 1 and won_by == "count":
        return "One cluster was asked for."
    if count == 1:
        return (
            f"There are no clusters: none of the {len(trials) - 1} clusterings tried has valleys "
            "between its parts that are deeper than those in a single cloud. To divide the rows "
            "anyway, give n_clusters."
        )
    if n_separated == count:
        valleys = "a valley of density parts each from its neighbors"
    elif n_separated:
        valleys = f"valleys of density part {n_separated} of them from their neighbors"
    elif won_by == "topics":
        valleys = "they touch"
    else:
        valleys = "no valley of density parts them, so they are slices of one cloud"
    start = f"{name} with {count} clusters: {valleys}"
    if won_by == "segments":
        return f"{start}, and these are the fewest stable segments that sum up the columns well."
    if won_by == "topics":
        return f"{start}, and the neighbor graph has far clearer communities than a single cloud's."
    alike = sum(trial.n_clusters == count for trial in trials)
    counted = f" Of {len(trials)} tried, that count had the best score." * (won_by == "valleys")
    return f"{start}, and of {alike} such clusterings it agrees best with the others.{counted}"
