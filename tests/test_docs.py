"""The examples in the docstrings run as written."""

import doctest
import re
from inspect import getdoc, getmembers, isfunction, ismodule, signature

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


CLASSES = [name for name, item in PUBLIC.items() if isinstance(item, type)]


@pytest.mark.parametrize("name", CLASSES)
def test_estimators_cite_their_sources_and_point_to_others(name):
    assert {"References", "See Also"} <= set(map(str.strip, PUBLIC[name].__doc__.splitlines()))


@pytest.mark.parametrize("name", CLASSES)
def test_every_method_documents_its_parameters(name):
    undocumented = []
    for method_name, method in getmembers(PUBLIC[name], isfunction):
        if method_name[0] != "_" and method.__module__.startswith("arrayclust"):
            section = getdoc(method).partition("Parameters\n----------")[2]
            listed = re.findall(r"^\**(\w[\w, ]*?)(?: :|$)", section, re.MULTILINE)
            missing = {*signature(method).parameters} - {"self", *", ".join(listed).split(", ")}
            undocumented += [f"{method_name}({parameter})" for parameter in missing]
    assert not undocumented
