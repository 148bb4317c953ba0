"""Run with ``python -m tests.substitution [pytest options]``."""

import os
import sys
import tomllib
from fnmatch import fnmatchcase
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pytest

import arrayclust

HOMES = {
    "sklearn.cluster": arrayclust,
    "sklearn.cluster._agglomerative": arrayclust,
    "sklearn.mixture": arrayclust,
    "sklearn.neighbors": arrayclust,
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
        # Its other builders look up linkage_tree when they are called.
        builders = import_module("sklearn.cluster._agglomerative")._TREE_BUILDERS
        builders["ward"] = arrayclust.ward_tree

    def pytest_collection_modifyitems(self, items):
        for item in items:
            name = item.name.removeprefix("test_").replace("[", ":").removesuffix("]")
            for reason, patterns in EXPECTED[item.module.__name__].items():
                if any(fnmatchcase(name, p) or fnmatchcase(name, f"{p}:*") for p in patterns):
                    item.add_marker(pytest.mark.xfail(reason=reason))


if __name__ == "__main__":
    os.environ.setdefault("SKLEARN_RUN_FLOAT32_TESTS", "1")
    paths = [find_spec(module).origin for module in EXPECTED]
    packages = str(Path(find_spec("sklearn").origin).parents[1])
    options = ["-q", "-c/dev/null", "-pno:cacheprovider", "--rootdir", packages]
    options += ["--confcutdir", packages, "-Wignore"]
    sys.exit(pytest.main([*options, *paths, *sys.argv[1:]], [Substitution()]))
