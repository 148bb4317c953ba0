"""Importing the library in a new process, with its byte code cached as after an install."""

import os
import subprocess
import sys
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.case import Agreement, Case, Job


def import_from(module: str, name: str, backend: Any = None) -> Job:
    cache = TemporaryDirectory()
    code = f"from {module} import {name}; print({name}.__name__)"

    def run() -> bytes:
        variables = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache.name}
        return subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables)

    run()
    return Job(run)


CASES = [
    Case(
        "import KMeans",
        lambda: "KMeans",
        partial(import_from, "arrayclust"),
        {"scikit-learn": partial(import_from, "sklearn.cluster")},
        lambda ours, theirs: Agreement(ours == theirs, "the class was found"),
    )
]
