"""Runs the jobs within a time limit, and prints their table."""

from collections import Counter
from collections.abc import Callable
from contextlib import closing, redirect_stdout
from functools import partial
from io import StringIO
from time import monotonic

from arrayclust._check_gpu.comparison import Outcome, compare
from arrayclust._check_gpu.jobs import Job, all_jobs
from arrayclust._check_gpu.worker import Worker, WorkerError
from arrayclust._core.backend import HOST, gpu_problem, resolve_backend
from arrayclust._versions import show_versions

# A job that hangs must leave time for the others, but a first job has much to compile.
_JOB_SHARE = 1 / 4
_HEADINGS = "Job", "Result", "CPU, s", "GPU, s", "Speed-up", "First run, s", "Agreement"
_ROW = "| {:36} | {:7} | {:>7} | {:>7} | {:>8} | {:>12} | {} |"


def check_gpu(*names: str, seconds: float = 280) -> bool:
    """Fit every estimator on the GPU and on the CPU, and print their agreement and speed.

    The versions and the table are Markdown, to paste into a report. Each job runs twice on each
    side, with X already there, and the quicker run counts. The CPU uses all its usable cores. Jobs
    run in a second process, so one that crashes or hangs does not stop the others. That process
    takes the first GPU in ``CUDA_VISIBLE_DEVICES``.

    Parameters
    ----------
    *names : str
        Check only these, such as ``"KMeans"`` or ``"silhouette_score"``.
    seconds : float, default=280
        The limit for the whole check. One job may take a quarter of it.

    Returns
    -------
    bool
        Whether there is a usable GPU, and every job ran and agreed.

    Examples
    --------
    >>> import arrayclust
    >>> passed = arrayclust.check_gpu("STING")  # doctest: +ELLIPSIS
    ```
    arrayclust...
    """
    jobs = all_jobs()
    known = sorted({job.name for job in jobs})
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"There is no check of {unknown[0]!r}; choose from {', '.join(known)}.")
    if not 0 < seconds < 1e6:
        raise ValueError(f"seconds must lie between 0 and a million; got {seconds!r}.")
    return report([job for job in jobs if not names or job.name in names], seconds)


def _survey() -> tuple[str, str | None]:
    with redirect_stdout(StringIO()) as versions:
        show_versions()
    return versions.getvalue(), gpu_problem()


def _on_cupy(job: Job) -> Outcome:
    return compare(job, resolve_backend("cupy", HOST))


def report(
    jobs: list[Job],
    seconds: float,
    survey: Callable[[], tuple[str, str | None]] = _survey,
    run: Callable[[Job], Outcome] = _on_cupy,
) -> bool:
    """A worker calls `run`, and `survey` for the versions and the reason if there is no GPU."""
    start, verdicts = monotonic(), Counter[str]()
    with closing(Worker()) as worker:
        try:
            versions, problem = worker.call(survey, seconds)
            print(f"```\n{versions}```\n")
        except WorkerError as error:
            problem = f"while it was being opened, {error}"
        if problem:
            print(f"Nothing was checked, since no GPU can be used: {problem}")
            return False
        print(_ROW.format(*_HEADINGS), "|---|---|--:|--:|--:|--:|---|", sep="\n", flush=True)
        for job in jobs:
            outcome = Outcome("not run", "out of time")
            if (left := start + seconds - monotonic()) > 0:
                try:
                    outcome = worker.call(partial(run, job), min(left, _JOB_SHARE * seconds))
                except WorkerError as error:
                    if monotonic() < start + seconds:
                        outcome = Outcome("FAILED", str(error))
            verdicts[outcome.verdict] += 1
            print(_line(job, outcome), flush=True)
    counts = ", ".join(f"{count} {verdict}" for verdict, count in verdicts.items())
    print(f"\n{counts}, in {monotonic() - start:.0f} s.")
    if verdicts["not run"]:
        print("Compiled kernels are kept on disk, so a second check gets further.")
    return verdicts["ok"] == len(jobs)


def _line(job: Job, outcome: Outcome) -> str:
    figures = ["", "", "", ""]
    if outcome.seconds:
        cpu, gpu, first = outcome.seconds
        figures = [f"{cpu:.3f}", f"{gpu:.3f}", f"{cpu / gpu:.2f}x", f"{first:.2f}"]
    detail = " ".join(outcome.detail.split())[:300].replace("|", "\\|").replace("<", "\\<")
    return _ROW.format(job.title, outcome.verdict, *figures, detail)
