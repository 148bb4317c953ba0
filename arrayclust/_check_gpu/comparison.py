"""One job on the CPU and on a GPU: whether the answers agree, and the times."""

import warnings
from time import perf_counter
from typing import NamedTuple

import numpy as np

from arrayclust._check_gpu.jobs import Answer, Job
from arrayclust._core.backend import HOST, Backend
from arrayclust.metrics import adjusted_rand_score

_LEAST_RAND_INDEX = 0.99
# Of a typical value. A heuristic may stop a step sooner, or add up in float32.
_TOLERANCE, _HEURISTIC_TOLERANCE = 1e-5, 1e-2


class Outcome(NamedTuple):
    """`seconds` are the CPU's, the GPU's, and those of the GPU's first run, which compiles."""

    verdict: str
    detail: str
    seconds: tuple[float, float, float] | None = None


def compare(job: Job, gpu: Backend) -> Outcome:
    X, clusters = job.data()
    answers, seconds = [], []
    for backend in (HOST, gpu):
        placed = backend.put(X)
        for _ in range(2):
            start = perf_counter()
            with warnings.catch_warnings(action="ignore"):
                answers.append(job.run(placed, clusters))  # fetching the answer waits for the GPU
            seconds.append(perf_counter() - start)
    wanted, _, first, second = answers
    agrees, detail = agreement(first, wanted, job.is_heuristic)
    if _bits(first) != _bits(second):
        agrees, detail = False, f"{detail}; two runs on the GPU differ"
    times = min(seconds[:2]), min(seconds[2:]), seconds[2]
    return Outcome("ok" if agrees else "DIFFERS", detail, times)


def _bits(answer: Answer) -> list[bytes]:
    arrays = answer.labels, *answer.values.values()
    return [array.tobytes() for array in arrays if array is not None]


def agreement(found: Answer, wanted: Answer, is_heuristic: bool) -> tuple[bool, str]:
    agrees, notes = True, []
    if found.labels is not None and wanted.labels is not None:
        if np.array_equal(found.labels, wanted.labels):
            notes.append("same labels")
        elif found.labels.shape != wanted.labels.shape:
            return False, "another number of labels"
        else:
            index = adjusted_rand_score(wanted.labels, found.labels)
            agrees = is_heuristic and index >= _LEAST_RAND_INDEX
            n_other = np.count_nonzero(found.labels != wanted.labels)
            notes.append(f"{n_other:,} labels differ, ARI {index:.4f}")
    if gaps := {name: _gap(found.values.get(name), own) for name, own in wanted.values.items()}:
        worst = max(gaps, key=gaps.__getitem__)
        agrees &= gaps[worst] <= (_HEURISTIC_TOLERANCE if is_heuristic else _TOLERANCE)
        notes.append(f"{worst} off by {gaps[worst]:.0e}" if gaps[worst] else "same values")
    return agrees, ", ".join(notes)


def _gap(found: np.ndarray | None, wanted: np.ndarray) -> float:
    """The greatest relative difference. Sorting the values undoes a renumbering of the clusters."""
    if found is None or found.shape != wanted.shape:
        return np.inf
    found, wanted = (np.sort(array.astype(np.float64), axis=None) for array in (found, wanted))
    other = (found != wanted) & ~(np.isnan(found) & np.isnan(wanted))
    with np.errstate(all="ignore"):
        finite = np.abs(wanted[np.isfinite(wanted)])
        sizes = np.abs(wanted[other]) + finite.sum() / max(1, finite.size)
        gap = float(np.max(np.abs(found[other] - wanted[other]) / sizes, initial=0))
    return np.inf if np.isnan(gap) else gap
