"""The choice among the builds of the SIMD kernels."""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from shutil import copytree

import pytest

import arrayclust
from arrayclust._ext import dispatch


@pytest.mark.skipif("baseline" not in dispatch.SUPPORTED, reason="the baseline was not built")
def test_uses_the_baseline_where_nothing_else_was_built(tmp_path):
    def other_builds(folder, names):
        return set(names) - {"__init__.py"} if Path(folder).name.startswith("avx") else set()

    copytree(Path(arrayclust.__file__).parent, tmp_path / "arrayclust", ignore=other_builds)
    program = """
import arrayclust
from arrayclust._ext import dispatch
print(dispatch.SUPPORTED, arrayclust.KMeans(2).fit([[0.0], [2.0], [9.0]]).inertia_)
"""
    command = [sys.executable, "-c", program]
    variables = {name: value for name, value in os.environ.items() if name != "ARRAYCLUST_ISA"}
    output = subprocess.check_output(command, cwd=tmp_path, env=variables, text=True)
    assert output == "['baseline'] 2.0\n"


def test_names_the_mend_where_no_build_can_run(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: ".avx512." in name)
    monkeypatch.setattr("arrayclust._ext.processor.instruction_sets", lambda: ["baseline", "avx2"])
    with pytest.raises(ImportError, match=r"newer processor.*'avx2'.*without ARRAYCLUST_BUILD"):
        runpy.run_path(dispatch.__file__)
