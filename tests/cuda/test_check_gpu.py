"""`check_gpu`, with the emulator for a GPU and with faults put into it."""

import os
import re
import time
import warnings
from functools import partial

import numpy as np
import pytest

import arrayclust
from arrayclust._check_gpu import check_gpu
from arrayclust._check_gpu.comparison import Outcome, agreement, compare
from arrayclust._check_gpu.jobs import Answer, Job, all_jobs
from arrayclust._check_gpu.report import report
from arrayclust._check_gpu.worker import Worker, WorkerError
from arrayclust._core.backend import to_host
from arrayclust._cuda import launcher
from tests.conftest import STRICT, no_gpu

STING = Job("STING", 500, 2)


def test_every_estimator_has_a_job_that_runs():
    estimators = {
        name for name in arrayclust.__all__ if isinstance(getattr(arrayclust, name), type)
    }
    assert estimators <= {job.name for job in all_jobs()}
    for job in all_jobs():
        small = job._replace(n_rows=300, n_columns=min(job.n_columns, 12))
        with warnings.catch_warnings(action="ignore"):
            answer = small.run(*small.data())
        assert answer.labels is not None or answer.values, job


def test_a_new_estimator_gets_the_default_job(monkeypatch):
    monkeypatch.setattr(arrayclust, "Newcomer", arrayclust.KMeans, raising=False)
    monkeypatch.setattr(arrayclust, "__all__", [*arrayclust.__all__, "Newcomer"])
    job = all_jobs()[-1]
    assert job == Job("Newcomer")
    assert job.run(*job.data()).values["cluster_centers_"].shape == (8, 8)


@pytest.mark.parametrize("job", [STING, Job("GaussianMixture", 150, 2, {"n_components": 2})])
def test_right_kernels_agree(gpu, launched, job):
    outcome = compare(job, gpu)
    assert outcome.verdict == "ok"
    assert outcome.detail.startswith("same labels")
    assert launched


@pytest.mark.parametrize(
    ("spoiled", "detail"), [((0, 1), "1 labels differ"), ((1,), "two runs on the GPU differ")]
)
def test_one_wrong_label_is_found(gpu, spoiled, detail):
    run, runs = launcher.run, iter(range(99))

    def run_and_spoil(call):
        run(call)
        if call.name == "label_rows" and next(runs) in spoiled:
            call.writes[0][7] = int(to_host(call.writes[0])[7] == 0)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(launcher, "run", run_and_spoil)
        outcome = compare(STING, gpu)
    assert outcome.verdict == "DIFFERS"
    assert detail in outcome.detail


LABELS, VALUES = np.arange(1000) % 2, np.array([1.0, 2, np.inf])


@pytest.mark.parametrize(
    ("labels", "values", "if_exact", "if_heuristic"),
    [
        (LABELS, VALUES + 1e-9, True, True),
        (1 - LABELS, VALUES[::-1], False, True),
        (np.append(1, LABELS[1:]), VALUES, False, True),
        (np.sort(LABELS), VALUES, False, False),
        (LABELS[1:], VALUES, False, False),
        (LABELS, VALUES + 1e-3, False, True),
        (LABELS, VALUES * 1.1, False, False),
        (LABELS, VALUES[:2], False, False),
        (LABELS, np.array([1, 2, np.nan]), False, False),
        (LABELS, np.array([1, 2, 1e300]), False, False),
    ],
)
def test_what_counts_as_agreement(labels, values, if_exact, if_heuristic):
    found, wanted = Answer(labels, {"means_": values}), Answer(LABELS, {"means_": VALUES})
    assert agreement(found, wanted, False)[0] == if_exact
    assert agreement(found, wanted, True)[0] == if_heuristic


def a_gpu():
    return "GPU  a stand-in\n", None


def with_faults(job):
    """Like CUDA, it refuses all work in a process that has had a fault."""
    print("A library's chatter", flush=True)
    if job.name == "crash":
        os._exit(9)
    if job.name == "fault" or "POISONED" in os.environ:
        os.environ["POISONED"] = "1"
        raise RuntimeError("an illegal\naddress | <here>")
    return compare(job, STRICT)


def test_failures_do_not_stop_the_rest(capsys):
    assert not report([Job("crash"), Job("fault"), STING], 280, a_gpu, with_faults)
    printed = capsys.readouterr().out
    rows = [re.split(r"\s*(?<!\\)\|\s*", line)[1:-1] for line in printed.splitlines()]
    _, _, crash, fault, last = (row for row in rows if row)
    assert (crash[1], crash[6]) == ("FAILED", "the process died with status 9")
    assert fault[1] == "FAILED"
    assert fault[6].endswith(r"an illegal address \| \<here>")
    assert (last[0], last[1], last[6]) == ("STING, 500 x 2", "ok", "same labels")
    assert "a stand-in" in printed
    assert "2 FAILED, 1 ok" in printed


def test_a_call_that_hangs_is_stopped():
    with pytest.raises(WorkerError, match="stopped after"):
        Worker().call(partial(time.sleep, 1000), 0.1)


@pytest.mark.parametrize(("job_seconds", "verdicts"), [(1, "5 ok"), (70, "4 ok, 1 not run")])
def test_the_time_limit(monkeypatch, capsys, job_seconds, verdicts):
    ends = [0]

    def call(self, task, seconds):
        if task is a_gpu:
            return task()
        ends.append(ends[-1] + min(seconds, job_seconds))
        if seconds < job_seconds:
            raise WorkerError("stopped")
        return Outcome("ok", "")

    monkeypatch.setattr(Worker, "call", call)
    monkeypatch.setattr("arrayclust._check_gpu.report.monotonic", lambda: ends[-1])
    jobs = [STING] * 5
    assert report(jobs, 280, a_gpu) == (job_seconds == 1)
    assert verdicts in capsys.readouterr().out
    assert ends[-1] <= 280


@pytest.mark.skipif(not no_gpu(), reason="there is a GPU")
def test_it_says_when_there_is_no_gpu(capsys):
    assert check_gpu() is False
    printed = capsys.readouterr().out
    assert f"no GPU can be used: {no_gpu()}" in printed
    assert arrayclust.__version__ in printed


@pytest.mark.gpu
@pytest.mark.large
def test_on_a_gpu():
    assert check_gpu("STING")


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"no check of 'KMean'.*KMeans"):
        check_gpu("KMean")
    with pytest.raises(ValueError, match="seconds"):
        check_gpu(seconds=0)
