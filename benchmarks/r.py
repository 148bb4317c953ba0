"""Peers that run in R."""

import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.case import Job


def r_job(package: str, X: np.ndarray, call: str, answer: str, prepare: str = "") -> Job:
    """Time the R expression `call` on the matrix ``X``, after the statements in `prepare`.

    `answer` is an R expression that gives a numeric vector from ``result``.
    """
    probe = ["Rscript", "-e", f"library({package})"]
    if not shutil.which("Rscript") or subprocess.run(probe, capture_output=True).returncode:
        raise ImportError(f"R's package {package} is not installed")
    script = f"""
        suppressMessages(library({package}))
        X <- matrix(readBin("input", "double", {X.size}), {len(X)}, byrow = TRUE)
        {prepare}
        seconds <- system.time(result <- {call})[["elapsed"]]
        writeBin(c(seconds, as.double({answer})), "output")
    """

    def run() -> np.ndarray:
        with TemporaryDirectory() as folder:
            X.astype(np.float64).tofile(Path(folder, "input"))
            Path(folder, "job.R").write_text(script)
            subprocess.run(["Rscript", "job.R"], cwd=folder, check=True)
            return np.fromfile(Path(folder, "output"))

    return Job(run, answer=lambda output: output[1:], seconds=lambda output: float(output[0]))
