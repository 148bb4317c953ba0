"""The manual's page on tensors runs as written."""

import pytest

from tests.pages import ROOT, run_page


@pytest.mark.usefixtures("torch")
def test_the_code_blocks_run():
    run_page(ROOT / "docs" / "tensors.md")
