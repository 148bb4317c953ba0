"""Runs every example, and checks what it found."""

import doctest
import runpy
import sys
from inspect import getmodule
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer

from arrayclust import analysis, count_moves, describe

ROOT = Path(__file__).parents[1]
# That one downloads a model.
EXAMPLES = sorted({path.stem for path in (ROOT / "examples").glob("*.py")} - {"topics"})


def check_mall(model, **_):
    assert model[-1].inertia_ <= 102.4953


def check_ring(customers, model, **_):
    assert describe(customers, model)["size"].tolist() == [207, 93]


def check_bikes(stations, model, **_):
    table = describe(stations, model).to_pandas()
    assert (len(table), table["size"][0], table["size"][-1]) == (9, 81, 161)
    assert table["usage (%)_mean"][0] == pytest.approx(79.86, abs=0.005)


def check_binarise(pixels, model, **_):
    assert np.array_equal(model.labels_, pixels[:, 0] > model.cluster_centers_.mean())


def check_segments(model, novel, before, refit, after, **_):
    page = Path("segments.html").read_text("utf-8")
    assert page.count("<article") == model.n_clusters_ > 1
    assert "Share of miles" in page
    assert novel.mean() < 0.03
    assert count_moves(before, after).share_stayed >= count_moves(before, refit).share_stayed
    assert count_moves(before, after).share_stayed > 0.6


def check_hot_spots(spots, **_):
    assert spots["share"].max() < 0.3
    assert {"New York City", "Los Angeles", "Chicago"} <= set(spots["largest town"])


def check_mixed_table(known, new, model, **_):
    assert known.isna().any(axis=None)
    assert np.array_equal(model.predict(known), model.labels_)
    assert (model.predict(new) >= 0).all()
    lines = (ROOT / "examples" / "mixed_table.py").read_text().splitlines()[1:]
    assert len([*filter(None, lines)]) <= 10


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name])
    variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    with Image.open(f"{name}.png") as picture:
        assert np.asarray(picture.convert("L")).std() > 10
    assert list((ROOT / "docs" / "images").glob(f"{name}.*"))
    if check := globals().get(f"check_{name}"):
        check(**variables)


def test_topics_with_word_counts_for_a_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = runpy.run_path(str(ROOT / "examples" / "topics.py"))
    sentences = example["scipy_summaries"]()
    counter = TfidfVectorizer(stop_words="english", min_df=3).fit(sentences)
    names = example["main"](sentences, lambda texts: counter.transform(texts).toarray())
    assert 10 < len(names) < 100
    assert any("bessel" in name for name in names)
    assert Path("topics.png").exists()


@pytest.mark.parametrize("table", [analysis.Description, analysis.Sweep])
def test_the_result_tables_have_examples_that_run(table):
    results = doctest.testmod(getmodule(table), optionflags=doctest.NORMALIZE_WHITESPACE)
    assert results.attempted > 0
    assert results.failed == 0
