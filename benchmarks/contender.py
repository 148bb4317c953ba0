"""Times one contender in a process of its own, since the peers' thread runtimes clash."""

import os
import pickle
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

from benchmarks.case import Case, Job, cases_of

OURS = "arrayclust"
BUDGET_SECONDS = 1.0
# The first touch of fresh pages can double the time of a call or two, so all but the longest calls
# are made this often. Compiled-on-use peers warm up in their set-up.
LEAST_RUNS = 3
LONG_RUN_SECONDS = 10.0
HELD_TO_AVX2 = {
    "OPENBLAS_CORETYPE": "Haswell",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
}


def fair_environment() -> dict[str, str]:
    """Peers choose their own kernels, unless ours are held to AVX2."""
    pinned = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    free = {key: value for key, value in os.environ.items() if key not in pinned}
    return free | HELD_TO_AVX2 if peers_are_held() else free


def peers_are_held() -> bool:
    return os.environ.get("ARRAYCLUST_ISA") == "avx2"


def _status_mb(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def _timed(job: Job, xp: str) -> tuple[float, Any]:
    start = perf_counter()
    result = job.run()
    if xp == "cupy":
        import cupy

        cupy.cuda.Device().synchronize()
    elapsed = perf_counter() - start
    return job.seconds(result) if job.seconds else elapsed, result


def _prepare(case: Case, contender: str, xp: str, data: Any) -> Job:
    if contender != OURS:
        return case.peers_on(xp)[contender](data)
    from arrayclust._core.backend import HOST, resolve_backend

    return case.ours(data, resolve_backend(xp, HOST))


def measure(case: Case, contender: str, xp: str, data: Any) -> dict[str, Any]:
    """The best time, the answer and (on Linux) the first run's peak memory above its input."""
    try:
        job = _prepare(case, contender, xp, data)
    except ImportError as error:
        if contender == OURS:
            raise
        return {"absent": str(error)}
    before = None
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _status_mb("VmRSS")
    best, result = _timed(job, xp)
    extra_mb = None if before is None else round(_status_mb("VmHWM") - before, 1)
    answer = job.answer(result)
    del result
    if best < LONG_RUN_SECONDS and not case.smoke:
        deadline = perf_counter() + BUDGET_SECONDS - best
        for _ in range(LEAST_RUNS - 1):
            best = min(best, _timed(job, xp)[0])
        while perf_counter() + best < deadline:
            best = min(best, _timed(job, xp)[0])
    return {"seconds": best, "extra_mb": extra_mb, "answer": answer}


if __name__ == "__main__":
    suite, name, contender, xp, data_path, result_path = sys.argv[1:]
    warnings.simplefilter("ignore")
    data = pickle.loads(Path(data_path).read_bytes())
    outcome = measure(cases_of(suite)[name], contender, xp, data)
    Path(result_path).write_bytes(pickle.dumps(outcome))
