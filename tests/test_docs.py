"""The examples in the docstrings and the README run as written."""

import doctest
import re
from inspect import ismodule
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import arrayclust

PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (arrayclust, arrayclust.metrics, arrayclust.plot)
    for name in module.__all__
    if not ismodule(getattr(module, name))
}


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield
    plt.close("all")


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_has_an_example_that_runs(name):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    # Public classes report `arrayclust` as their module, which would hide their methods.
    for example in doctest.DocTestFinder().find(PUBLIC[name], name, module=False, globs={}):
        runner.run(example)
    assert runner.tries > 0
    assert runner.failures == 0


def test_the_readme_example_runs(capsys):
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], {})
    assert "noise" in capsys.readouterr().out
