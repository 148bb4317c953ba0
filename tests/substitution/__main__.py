"""Run with ``python -m tests.substitution [pytest options]``."""

import sys
import tomllib
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import arrayclust

HOMES = {
    "sklearn.cluster": arrayclust,
    "sklearn.mixture": arrayclust,
    "sklearn.metrics": arrayclust.metrics,
    "sklearn.metrics.cluster": arrayclust.metrics,
    "hmmlearn.hmm": arrayclust,
}
# For each of their test modules, the tests that fail and why.
EXPECTED = tomllib.loads(Path(__file__).with_name("expected_failures.toml").read_text())


class Substitution:
    def pytest_collection(self):
        for name, ours in HOMES.items():
            theirs = import_module(name)
            for public in set(ours.__all__) & set(vars(theirs)):
                setattr(theirs, public, getattr(ours, public))

    def pytest_collection_modifyitems(self, items):
        for item in items:
            for reason, names in EXPECTED[item.module.__name__].items():
                if item.originalname.removeprefix("test_") in names:
                    item.add_marker(pytest.mark.xfail(reason=reason))


if __name__ == "__main__":
    paths = [find_spec(module).origin for module in EXPECTED]
    packages = str(Path(find_spec("sklearn").origin).parents[1])
    options = ["-q", "-c/dev/null", "-pno:cacheprovider", "--rootdir", packages]
    options += ["--confcutdir", packages, "-Wignore"]
    sys.exit(pytest.main([*options, *paths, *sys.argv[1:]], [Substitution()]))
