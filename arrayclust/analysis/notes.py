"""What a sweep must say about its winner."""

import warnings
from numbers import Real

from sklearn.exceptions import ConvergenceWarning

from arrayclust.analysis.candidates import COUNT_NAMES
from arrayclust.analysis.trials import Trial

_NAMED_SETTINGS = 5


def _settings(trial: Trial) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in trial.candidate.params.items())


def no_clusters_note(trials: list[Trial], best: int | None, *, is_overruled: bool) -> str:
    note = "There are no clusters: no valley of density is deeper than those in a single cloud."
    if best is None or trials[best].measured.row["n_found"] < 2:
        return note
    if is_overruled:
        return f"{note} If the rows must be divided anyway, {_settings(trials[best])} does best."
    return f"{note} The best setting, {_settings(trials[best])}, only slices it."


def doubts(trials: list[Trial], best: int) -> list[str]:
    """Whether the winner lies at the end of a range, and whether its components collapsed."""
    winner, notes = trials[best], []
    for name, value in winner.candidate.params.items():
        values = [trial.candidate.params[name] for trial in trials]
        if name.endswith("random_state") or not all(isinstance(each, Real) for each in values):
            continue
        # Fewer than two clusters have been ruled out by the test for valleys.
        can_fall = value > (2 if name.endswith(COUNT_NAMES) else 0)
        if len(set(values)) > 2 and (value == max(values) or (can_fall and value == min(values))):
            side = "higher" if value == max(values) else "lower"
            notes.append(
                f"The best {name}, {value}, is at the end of the range. Try {side} values."
            )
    if count := winner.measured.row.get("n_collapsed"):
        notes.append(
            f"In the best mixture, {count} components have collapsed onto one value of a count or "
            "a flag, so they follow that column. Leave it out, or use AutoCluster or KPrototypes."
        )
    return notes


def convergence_notes(trials: list[Trial], best: int | None) -> list[str]:
    """Give one warning for all fits that did not converge, and a note if the best is among them."""
    warned = [index for index, trial in enumerate(trials) if trial.warning]
    if not warned:
        return []
    warned.sort(key=lambda index: index != best)
    settings = [_settings(trials[at]) + " (the best)" * (at == best) for at in warned]
    settings[_NAMED_SETTINGS:] = ["..."] * (len(warned) > _NAMED_SETTINGS)
    first = trials[warned[0]].warning
    warnings.warn(
        f"The fit warned for {len(warned)} of {len(trials)} settings: {'; '.join(settings)}. "
        f"For the first of these: {first}",
        ConvergenceWarning,
        stacklevel=4,
    )
    return [f"The best fit warned: {first}"] * (best in warned)
