"""The report's figures, words and markup."""

import pickle
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import random_array
from sklearn.datasets import make_blobs
from sklearn.pipeline import make_pipeline

import arrayclust as ac
from arrayclust.metrics.telling import telling_columns, telling_rows

ANSWERS = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]
BLOBS, TRUTH = make_blobs(300, centers=[[0, 0], [0, 12], [12, 5]], random_state=0)


class Page(HTMLParser):
    """The tags, their attributes, and each section's text and table rows."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text, self.rows = set(), set(), {}, {}
        self._section, self._in_row = "head", False
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= dict(attributes).keys()
        if tag in ("section", "footer"):
            self._section = dict(attributes).get("id", tag)
        elif tag == "tr":
            self.rows.setdefault(self._section, []).append([])
        elif tag in ("td", "th"):
            self.rows[self._section][-1].append("")
            self._in_row = True

    def handle_endtag(self, tag):
        self._in_row &= tag not in ("td", "th")

    def handle_data(self, data):
        self.text[self._section] = self.text.get(self._section, "") + data
        if self._in_row:
            row = self.rows[self._section][-1]
            row[-1] = " ".join(f"{row[-1]} {data}".split())

    @property
    def names(self):
        return [row[0] for row in self.rows["overview"][1:]]

    @property
    def heat(self):
        return {row[0]: row[1:] for row in self.rows["heat"][1:]}


def page_of(X, labels, **options):
    return Page(ac.describe(X, labels).to_html(**options))


def customers(n=600):
    """Sorted by segment, so that the identifiers would tell them apart best of all."""
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], n // 3)
    days = np.datetime64("2020-01-01") + rng.integers(200, size=n) + 700 * (truth == 2)
    table = {
        "customer_id": np.arange(n) + 5000,
        "mail": [f"user{at}@example.org" for at in range(n)],
        "revenue": np.rint(rng.lognormal(4 + 3 * (truth == 1), 0.6)),
        "age": [f"{age:.1f}" for age in rng.normal(30 + 30 * (truth == 0), 3)],
        "joined": pd.Series(days).dt.strftime("%d/%m/%Y"),
        "plan": np.array(["basic", "gold", "trial"])[truth],
        "shoe": rng.normal(size=n),
        "country": "NO",
    }
    return pd.DataFrame(table), truth


@pytest.fixture(scope="module")
def fitted():
    table, _ = customers()
    return table, ac.AutoCluster(3).fit(table)


def test_the_figures_are_those_of_pandas(fitted):
    table, model = fitted
    page, groups = page_of(table, model, total="revenue"), table.groupby(model.labels_)
    medians = [table["revenue"].median(), *groups["revenue"].median()]
    shown = [float(text.replace(",", "")) for text in page.heat["revenue median"]]
    assert shown == pytest.approx(medians, abs=0.5)
    ages = table["age"].astype(float)
    means = [ages.mean(), *ages.groupby(model.labels_).mean()]
    assert page.heat["age average"] == [f"{mean:.1f}" for mean in means]
    assert all(re.fullmatch(r"202\d-\d\d-\d\d", text) for text in page.heat["joined average"])
    sums = groups["revenue"].sum()
    assert [row[2] for row in page.rows["overview"][1:]] == [
        f"{each / sums.sum():.1%} {each:,.0f}" for each in sums
    ]
    assert "These are natural groups" in page.text["answer"]
    assert all("Stands apart Stable" in row[3] for row in page.rows["overview"][1:])
    assert "Left out" in page.text["footer"]


@pytest.mark.parametrize("given", ["model", "added", "labels", "name", "polars", "pipeline"])
def test_identifiers_name_members_and_never_segments(fitted, given):
    table, model = fitted
    steps = ac.TableEncoder(prepare=True), ac.KMeans(3, random_state=0)
    X, labels = {
        "model": lambda: (table, model),
        "added": lambda: (table.assign(segment=model.labels_), model),
        "labels": lambda: (table, model.labels_),
        "name": lambda: (table.assign(segment=model.labels_), "segment"),
        "polars": lambda: (pl.from_pandas(table.assign(segment=model.labels_)), "segment"),
        "pipeline": lambda: (table, make_pipeline(*steps).fit(table)),
    }[given]()
    found = ac.describe(X, labels)
    page = Page(found.to_html())
    words = " ".join([*page.names, *page.heat, *found["set_apart_by"]])
    assert not re.search("customer_id|mail|country|segment", words)
    assert {"plan: basic", "plan: gold", "plan: trial"} <= {*re.findall(r"plan: \w+", words)}
    assert "segment_mean" not in found
    assert [X.columns[at] for at in telling_columns(X, labels)][-1] == "shoe"
    typical = table["customer_id"][found["representative_position"][0]]
    assert [row[0] for row in page.rows["segments"][:2]] == ["customer_id", str(typical)]
    assert "segments" not in Page(found.to_html(n_members=0)).rows


def test_users_text_stays_text():
    attack = '"><script>{{7*7}}</script><img src=//x onerror=y>'
    table = pd.DataFrame({attack: BLOBS[:, 0], "</style>{}": np.where(TRUTH, attack, "&amp;")})
    table.index = pd.Index([f"<i>{at}" for at in range(300)], name="<u>")
    labels = np.array([attack, "</svg>", "' onclick='"])[TRUTH]
    model = make_pipeline(ac.TableEncoder(prepare=True), ac.KMeans(3, random_state=0)).fit(table)
    options = {"total": table[attack].abs(), "title": "</title>" + attack}
    for page in (
        page_of(table, labels, names={"</svg>": attack}, **options),
        page_of(table, model, **options),
    ):
        assert not page.tags & {"script", "img", "i", "u", "link", "iframe"}
        assert not page.attributes & {"src", "href", "onerror", "onclick"}
        assert attack in page.text["heat"]
        assert "</style>{}: &amp;" in page.text["heat"]
        assert not re.search(r"url\(|@import", page.text["head"])


def test_the_page_is_written_without_matplotlib(tmp_path):
    code = (
        "import sys; sys.modules['matplotlib'] = None; from arrayclust import describe; "
        "describe([[0, 1], [1, 2], [8, 9]], [0, 0, 1]).to_html(sys.argv[1], title='\\u5ba2')"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "page.html"], check=True)
    html = (tmp_path / "page.html").read_text("utf-8")
    assert (html.count("<circle"), html.count("\u5ba2")) == (3, 2)


def test_the_verdict_follows_the_evidence():
    cloud = np.random.default_rng(0).normal(size=(600, 8))
    sliced = page_of(cloud, ac.KMeans(6, random_state=0).fit(cloud))
    assert "slices of one population" in sliced.text["answer"]
    assert "Unstable" in sliced.text["overview"]
    real = page_of(BLOBS, ac.KMeans(3, random_state=0).fit(BLOBS))
    assert real.text["overview"].count("Stands apart Stable (100%)") == 3
    bare = page_of(BLOBS, TRUTH)
    assert bare.text["overview"].count("Stands apart Stability not known") == 3
    assert "It is not known" in page_of(BLOBS[:8], TRUTH[:8]).text["answer"]


def test_random_labels_get_no_traits():
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(200, 5)), rng.integers(2, size=200)
    assert page_of(X, labels).names == ["0 close to the average", "1 close to the average"]


@pytest.mark.parametrize("ordered", [False, True])
def test_ordered_answers_are_explained(ordered):
    rng, truth = np.random.default_rng(0), np.arange(3000) % 3
    steps = np.rint(2 + rng.normal(size=(3000, 3)) * 1.6 + 1.1 * np.eye(3)[truth]).clip(0, 4)
    levels = [*"vwxyz"][::-1] if ordered else ANSWERS
    table = pd.DataFrame(np.array(levels)[steps.astype(int)], columns=["q0", "q1", "q2"])
    table = table.astype(pd.CategoricalDtype(levels, True)) if ordered else table
    found = ac.describe(table, truth)
    page = Page(found.to_html())
    for at in range(3):
        assert f"high q{at}" in found["set_apart_by"][at].split(",")[0]
        assert page.names[at].startswith(f"{at} high q{at}")
    row = telling_rows(table, truth, positions=[0])[0]
    lowest = levels.index(row.title.removeprefix("q0: ").split(" to ")[0])
    assert row.values[0] == pytest.approx(np.mean(steps[truth == 0, 0] >= lowest))


def test_weights_count_as_copies():
    table, truth = customers(90)
    weights = np.arange(90) % 4
    copies = np.repeat(np.arange(90), weights)
    table = table[["revenue", "shoe", "plan"]]
    weighted = Page(
        ac.describe(table, truth, sample_weight=weights).to_html(total=table["revenue"])
    )
    copied = page_of(table.iloc[copies], truth[copies], total="revenue")
    assert weighted.heat == copied.heat
    assert [row[2] for row in weighted.rows["overview"]] == [
        row[2] for row in copied.rows["overview"]
    ]


def test_large_tables_get_exact_figures_and_keep_a_small_clusters_column():
    rng = np.random.default_rng(0)
    labels = np.where(np.arange(30_000) < 30, 2, rng.integers(2, size=30_000))
    X = rng.lognormal(labels[:, None] == 1, size=(30_000, 40))
    X[:, 39] = rng.normal(size=30_000) + 9 * (labels == 2)
    rows = {row.position: row for row in telling_rows(X, labels)}
    assert 39 in rows
    at = min(rows)
    assert rows[at].values.tolist() == [
        *(np.median(X[labels == label, at]) for label in range(3)),
        np.median(X[:, at]),
    ]


def test_one_cluster_noise_and_many_clusters():
    assert "No segments were found" in page_of(BLOBS, np.zeros(300, int)).text["answer"]
    assert page_of(BLOBS, np.full(300, -1)).names == ["\N{EN DASH} in no segment"]
    assert "100 of the rows fit none" in page_of(BLOBS, TRUTH - 1).text["head"]
    many = page_of(BLOBS, np.arange(300) % 250)
    assert len(many.names) == 200
    assert "the 12 largest of the 250" in many.text["segments"]


@pytest.mark.parametrize("is_sparse", [False, True])
def test_embeddings_are_named_by_a_member(is_sparse):
    X = random_array((90, 300), density=0.1, format="lil", rng=0)
    X[:30, 250] = 5
    X, labels = X.tocsr() if is_sparse else X.toarray(), np.arange(90) // 30
    found = ac.describe(X, labels)
    page = Page(found.to_html())
    assert page.names[0] == f"0 like row {found['representative'][0]}"
    assert next(iter(page.heat)).startswith("x250")
    assert "svg" in page.tags


def test_sums_of_both_signs_have_no_shares():
    page = page_of(BLOBS, TRUTH, total=np.where(TRUTH == 0, -1, 2))
    assert [row[2] for row in page.rows["overview"][1:]] == ["-100", "200", "200"]


def test_refusals_name_their_cause(fitted):
    found = ac.describe(*fitted)
    for options, message in [
        ({"total": "profit"}, "no column 'profit'"),
        ({"total": "plan"}, "'plan' does not"),
        ({"total": [1.0, 2.0]}, "a value for each row"),
        ({"names": {7: "Loyal"}}, "names has 7"),
        ({"n_members": -1}, "n_members"),
    ]:
        with pytest.raises(ValueError, match=message):
            found.to_html(**options)
    with pytest.raises(ValueError, match="describe again"):
        pickle.loads(pickle.dumps(found)).to_html()
    with pytest.raises(ValueError, match="no column 'segment'"):
        ac.describe(fitted[0], "segment")
    with pytest.raises(ValueError, match="no data frame"):
        ac.describe(BLOBS, "segment")


def test_the_frame_may_lose_columns_before_the_page_is_written():
    table, truth = customers(90)
    found = ac.describe(table, truth)
    before = found.to_html()
    del table["customer_id"]
    assert found.to_html() == before


def test_a_name_does_not_say_one_thing_twice():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 300)
    net = rng.normal(4 * labels)
    table = pd.DataFrame({"net": net, "gross": 1.2 * net, "age": rng.normal(-2 * labels)})
    assert page_of(table, labels).names == ["0 low net, high age", "1 high net, low age"]


def test_the_picture_says_what_its_directions_mean():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 100)
    table = pd.DataFrame(rng.normal(size=(200, 3)), columns=["spent", "a", "b"])
    table["spent"] += 9 * labels
    html = ac.describe(table, labels).to_html()
    side = re.search(r"To the right, rows tend to have (\w+) spent", Page(html).text["picture"])[1]
    first, second = map(int, re.findall(r'<text x="(\d+)"', html))
    assert side == ("high" if second > first else "low")


def test_a_name_quotes_one_long_question():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], 100)
    stem = "How well do our prices suit what you buy"
    table = pd.DataFrame(
        {f"{stem} {when}?": rng.normal(gap * labels) for when, gap in [("now", 6), ("later", 1)]}
    )
    assert page_of(table, labels).names[0] == f"0 low answers to “{stem} now?”"


def test_a_row_of_totals_does_not_count_as_revenue():
    table = pd.DataFrame(abs(BLOBS).round(2), columns=["revenue", "visits"])
    table.loc[300] = table.sum()
    with pytest.raises(ValueError, match="Row 300 has the sum of all other rows in 'revenue'"):
        ac.describe(table, [*TRUTH, 0]).to_html(total="revenue")


def test_a_level_that_few_have_is_more_often_held():
    table = pd.DataFrame({"left: by May": np.repeat(["no", "yes", "no"], [360, 40, 400])})
    names = page_of(table.assign(same=1), np.repeat([0, 1, 0, 2], [300, 100, 200, 200])).names
    assert names[1] == "1 left: by May: more often yes"
