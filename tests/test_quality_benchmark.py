"""The quality benchmark scores as the suite's papers do, and rewrites its table."""

import sys

import numpy as np
from sklearn.datasets import make_moons

from benchmarks import quality


def test_noise_of_the_reference_is_ignored_and_that_of_a_method_stands_alone():
    reference = np.array([1, 1, 2, 2, 0, 0])
    assert quality.score(lambda count: np.array([5, 5, 7, 7, 5, -1]), [reference]) == 1
    assert quality.score(lambda count: np.array([5, 5, -1, -1, 5, 5]), [reference]) < 1


def test_the_table_in_the_page_is_replaced(tmp_path, monkeypatch):
    X, y = make_moons(200, noise=0.04, random_state=0)
    (tmp_path / "wut").mkdir()
    np.savetxt(tmp_path / "wut" / "moons.data.gz", X)
    np.savetxt(tmp_path / "wut" / "moons.labels0.gz", y + 1, "%d")
    page = tmp_path / "page.md"
    page.write_bytes(quality.PAGE.read_bytes())
    monkeypatch.setattr(quality, "METHODS", [quality.Method("arrayclust", "Genie", "n_clusters")])
    monkeypatch.setattr(sys, "argv", ["quality", str(tmp_path), "--page", str(page)])
    quality.main()
    assert "|--:|\n| `Genie` | given | 1.00 | - |\n\n" in page.read_text("utf-8")
