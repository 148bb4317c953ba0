"""Times one library's calls, in a process of its own."""

import json
import logging
import pickle
import sys
import warnings
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.calls.estimators import ESTIMATORS
from benchmarks.calls.functions import FUNCTIONS
from benchmarks.calls.inputs import METRICS, PLAIN, TENSORS, Sample, held
from benchmarks.calls.subject import Call, Subject
from benchmarks.contender import OURS

SUBJECTS = ESTIMATORS | FUNCTIONS
BUDGET_SECONDS = 0.02


def chosen(patterns: list[str]) -> Iterator[tuple[str, str, str]]:
    """Each subject, size and way whose ``subject/size/way`` starts like one of the patterns."""
    for name, subject in SUBJECTS.items():
        for size, way in product(subject.sizes, subject.ways):
            if any(fnmatchcase(f"{name}/{size}/{way}", f"{pattern}*") for pattern in patterns):
                yield name, size, way


def best_time(call: Callable[[], Any]) -> float:
    times: list[float] = []
    # The first call may compile or warm a cache, so it does not use up the budget.
    while len(times) < 2 or sum(times[1:]) < BUDGET_SECONDS:
        start = perf_counter()
        call()
        times.append(perf_counter() - start)
    return min(times)


def calls_of(
    subject: Subject, model: Any, sample: Sample, way: str, folder: Path
) -> Iterator[tuple[str, Callable[[], Any]]]:
    rows = subject.rows(sample)
    X, row = held(way, rows, folder), held(way, rows[:1], folder)
    weights = {"sample_weight": sample.weights} if way == "weights" else {}
    if way == "pipeline":
        model = make_pipeline(StandardScaler(), model)
    for name in subject.calls:
        if name == "pickle":
            if way == PLAIN and not isinstance(model, Call):
                yield name, lambda: pickle.loads(pickle.dumps(model))
        elif method := getattr(model, name.removesuffix(" one"), None):
            if name in ("fit", "partial_fit", "score"):
                yield name, partial(method, X, **weights)
            elif not weights:
                yield name, partial(method, row if name.endswith(" one") else X)


def survey(library: str, patterns: list[str], seed: int, folder: Path) -> dict[str, float]:
    seconds = {}
    for name, size, way in chosen(patterns):
        subject = SUBJECTS[name]
        # The peers do not load the tensor libraries, whose thread runtimes clash with theirs.
        if library not in subject.makers or (way in TENSORS and library != OURS):
            continue
        sample = Sample(size, seed, subject.large_rows, subject.most_columns)
        sample.metric = way if way in METRICS else "euclidean"
        shape = "{} {}x{}".format(size, *subject.rows(sample).shape)
        try:
            if (model := subject.makers[library](sample)) is not None:
                for call, run in calls_of(subject, model, sample, way, folder):
                    seconds[f"{name}/{shape}/{way}/{call}"] = best_time(run)
        except ImportError:
            continue  # a peer or a container's library is absent
        except Exception as error:
            if library == OURS:  # a peer may lack this metric or container
                error.add_note(f"In {name}/{shape}/{way}")
                raise
    return seconds


if __name__ == "__main__":
    library, seed, result_path, *patterns = sys.argv[1:]
    warnings.simplefilter("ignore")
    logging.disable()
    with TemporaryDirectory() as maps:
        Path(result_path).write_text(json.dumps(survey(library, patterns, int(seed), Path(maps))))
