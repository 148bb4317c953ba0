"""Every code block of the README and the manual runs as written."""

import os
from subprocess import CalledProcessError

import matplotlib.pyplot as plt
import pytest

from tests.pages import ROOT, run_page

# That one needs PyTorch, so tests/tensors runs it.
PAGES = {ROOT / "README.md", *(ROOT / "docs").rglob("*.md")} - {ROOT / "docs" / "tensors.md"}


@pytest.mark.parametrize("page", sorted(path.relative_to(ROOT).as_posix() for path in PAGES))
def test_the_code_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    run_page(ROOT / page)
    plt.close("all")


needs_bash = pytest.mark.skipif(os.name != "posix", reason="needs bash")


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("python\n1 / 0", ZeroDivisionError),
        ("python\n# Not run by the tests.\n1 / 0", ZeroDivisionError),
        ("python\n# Not run by the tests: needs a GPU.\n1 /", SyntaxError),
        ("py\n1", AssertionError),
        ('sh\npip install ".[nothing]"', AssertionError),
        pytest.param("sh\nmake nothing\ntrue", CalledProcessError, marks=needs_bash),
    ],
)
def test_a_wrong_block_fails(block, error, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"# A page\n\n```{block}\n```\n")
    with pytest.raises(error):
        run_page(page)
