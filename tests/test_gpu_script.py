"""scripts/gpu.sh and the benchmark runner go on past failures, and keep to their time."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks import __main__ as runner
from benchmarks.case import Agreement, Case

SCRIPT = Path(__file__).parents[1] / "scripts" / "gpu.sh"
# It stands in for Python and compute-sanitizer, and its arguments say how it ends.
TOOL = """#!/usr/bin/env bash
echo "$*" >>calls
case $* in
    *--list*) printf 'gpu/%s\\n' broken fine ;;
    *broken*) exit 1 ;;
    *empty*) exit 5 ;;
    *slow*) exec sleep 100 ;;
esac
"""


@pytest.fixture
def script(tmp_path):
    """Runs a copy of the script, and gives its status, its output and the calls that it made."""
    if sys.platform != "linux":
        pytest.skip("the script needs Linux")
    (tmp_path / "scripts").mkdir()
    shutil.copy(SCRIPT, tmp_path / "scripts")
    for name in ("python", "compute-sanitizer"):
        (tmp_path / name).write_text(TOOL)
        (tmp_path / name).chmod(0o755)

    def run(*arguments, **variables):
        (tmp_path / "calls").write_text("")
        variables |= {"PYTHON": "python", "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        command = ["bash", tmp_path / "scripts" / "gpu.sh", *arguments]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        return done.returncode, done.stdout, (tmp_path / "calls").read_text()

    return run


def test_a_step_builds_once_and_passes(script):
    status, _, calls = script("test", "fine", "empty")
    assert (status, calls.count("build_ext"), calls.count("pytest")) == (0, 1, 2)
    status, _, calls = script("sanitize", "fine", "empty")
    assert (status, calls.count("build_ext"), calls.count("--tool")) == (0, 0, 8)


@pytest.mark.parametrize("step", ["test", "sanitize", "bench", "cpu"])
def test_a_step_goes_on_past_a_failure(script, step):
    status, printed, calls = script(step, "broken", "fine")
    assert status == 1
    assert "broken (status 1)" in printed
    assert "fine (status" not in printed
    assert "fine" in calls.splitlines()[-1]


def test_a_step_out_of_time_says_where_to_go_on(script):
    arguments = "test", "fine", "slow", "last"
    status, printed, _ = script(*arguments, STEP_SECONDS="3")
    assert status == 1
    assert "FROM=2 bash scripts/gpu.sh test 'fine' 'slow' 'last'" in printed
    assert "FAILED" not in printed
    _, printed, calls = script(*arguments, STEP_SECONDS="3", FROM="2")
    assert "FAILED: slow (status 124)" in printed
    assert "FROM=3" in printed
    assert "fine" not in calls


def test_wheels_are_for_the_other_machine(script):
    assert "--python-version 3.12 " in script("wheels")[2]
    assert "--python-version 3.13 " in script("wheels", GPU_PYTHON="3.13")[2]


def test_one_benchmark_does_not_stop_the_others(monkeypatch, tmp_path):
    def run_contender(arguments, timeout, **variables):
        if arguments[1] == "crashes":
            return {"absent": "failed with status -11"}
        return {"seconds": 4.0 if variables else 1.0, "extra_mb": 0, "answer": arguments[1]}

    def agree(ours, theirs):
        return Agreement({"fine": True}[ours], "")

    names = "crashes", "incomparable", "fine"
    cases = [("suite", Case(name, list, None, {"peer": None}, agree)) for name in names]
    monkeypatch.setattr(runner, "run_contender", run_contender)
    monkeypatch.setattr(runner, "selected", lambda *_: cases)
    monkeypatch.setattr(sys, "argv", ["benchmarks", "--threads", "2", "--out", str(tmp_path)])
    with pytest.raises(SystemExit, match=r"crashes: .*status -11.*\nsuite/incomparable: KeyError"):
        runner.main()
    stored = runner.load(next(tmp_path.rglob("suite.json")))
    assert list(stored) == ["fine"]
    assert stored["fine"]["threads"] == {"2": 4.0}
