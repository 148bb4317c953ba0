"""Rewrite the tables of docs/performance.md from the stored results."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.calls.inputs import PLAIN

RESULTS = Path(__file__).parent / "results"
SURVEY = RESULTS / "calls.json"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
MARKER = "<!-- The rest is written by `python -m benchmarks.table`. -->"
OWN_CALL = "our plain call"
FIXED_COST = 0.0003
BUILDS = {"avx2": "AVX2", "avx512": "AVX-512"}
# A suite that is not listed goes last, under its own name.
TITLES = {
    "kmeans": "KMeans",
    "kmeans_family": "Refined, sparse and mini-batch k-means, and KPrototypes",
    "kmeans_variants": "Size limits and BisectingKMeans",
    "many_centers": "Thousands of centers",
    "medoids": "K-medoids",
    "dbscan": "DBSCAN",
    "mean_shift": "MeanShift",
    "hdbscan": "HDBSCAN",
    "optics": "OPTICS",
    "hierarchy": "AGNES and DIANA",
    "tree_cuts": "Genie and Lumbermark",
    "features": "FeatureAgglomeration",
    "birch": "Birch",
    "neighbors": "Neighbor graphs",
    "graphs": "Leiden and spectral clustering",
    "affinity_propagation": "AffinityPropagation",
    "grid": "Grids",
    "gmm": "GaussianMixture",
    "gmm_variants": "Gaps and Bayesian mixtures",
    "hmm": "Hidden Markov models",
    "distances": "Distance matrices",
    "indices": "Validity indices",
    "tables": "Raw tables",
    "analysis": "AutoCluster, sweeps and descriptions",
    "scaling": "Dask",
    "start_up": "Start-up",
}

Record = dict[str, Any]


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def times(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.{1 if ratio >= 0.1 else 2}f}x"


def table(header: str, alignment: str, rows: Iterable[Iterable[Any]]) -> str:
    lines = (" | ".join(str(cell).replace("|", r"\|") for cell in row) for row in rows)
    return "\n".join([f"| {header} |", f"|{alignment}|", *(f"| {line} |" for line in lines)])


def row(name: str, record: Record, build: str) -> list[str]:
    memory = "" if record["extra_mb"] is None else f"{record['extra_mb']:.0f} MB"
    ran = sorted(
        (found["seconds"], peer) for peer, found in record["peers"].items() if "seconds" in found
    )
    if not ran:
        return [name, duration(record["seconds"]), memory, "", "", ""]
    (seconds, fastest), *others = ran
    gain = times(record["ratio"])
    if build == "avx2" and not record.get("peers_held"):
        gain += " †"
    if record["ratio"] < (record["target"] or 0):
        gain += f" (aim: {record['target']:g}x)"
    if build == "avx2":
        last = ", ".join(f"{peer} {times(theirs / record['seconds'])}" for theirs, peer in others)
    elif ours := record.get("builds", {}).get("avx2"):
        last = times(seconds / ours) + " †"
    else:
        last = ""
    return [
        name,
        duration(record["seconds"]),
        memory,
        f"{fastest}, {duration(seconds)}",
        gain,
        last,
    ]


def suite_sections(build: str, shown: set[tuple[str, str]]) -> list[str]:
    """A table for each suite, of the cases that are not yet in `shown`. They are added to it."""
    stored = {path.stem: json.loads(path.read_text()) for path in (RESULTS / build).glob("*.json")}
    last = "Other peers" if build == "avx2" else "AVX2 build"
    header = f"Case | Time | Extra memory | Fastest peer | Speed-up | {last}"
    sections = []
    for suite in [*TITLES, *sorted(stored.keys() - TITLES.keys())]:
        cases = {k: v for k, v in stored.get(suite, {}).items() if (suite, k) not in shown}
        shown.update((suite, name) for name in cases)
        if cases:
            title = TITLES.get(suite, suite) + ("" if build == "avx2" else f" ({BUILDS[build]})")
            rows = (row(name, record, build) for name, record in cases.items())
            sections += [
                f"### {title}",
                f"Suite `{suite}`.",
                table(header, "---|--:|--:|---|--:|---", rows),
            ]
    return sections


def is_gap(seconds: float, peer: str, ratio: float) -> bool:
    """Whether a surveyed call loses by more than a fixed cost, or to our own by more than noise."""
    return ratio < (2 / 3 if peer == OWN_CALL else 1) and seconds * (1 - ratio) > FIXED_COST


def _summary(calls: list[tuple[str, float, str, float]]) -> list[Any]:
    """The number of calls, their median ratio, the number of gaps, and the worst of those."""
    gaps = [call for call in calls if is_gap(*call[1:])]
    worst = ""
    if gaps:
        name, seconds, peer, ratio = min(gaps, key=lambda call: call[3])
        against = "" if peer == OWN_CALL else f" {peer}"
        worst = f"{ratio:.2f}x{against}: {name}, {duration(seconds)}"
    return [len(calls), times(median(call[3] for call in calls)), len(gaps), worst]


def survey() -> list[str]:
    with_peers, alone, slowest = (
        defaultdict(list),
        defaultdict(list),
        dict[str, tuple[float, str]](),
    )
    for name, (seconds, peer, ratio) in json.loads(SURVEY.read_text()).items():
        subject, shape, way, method = name.split("/")
        if peer:
            call = f"{shape}, {way}, {method}", seconds, peer, ratio
            (alone if peer == OWN_CALL else with_peers)[subject].append(call)
        if way == PLAIN:
            slowest[subject] = max(slowest.get(subject, (0, "")), (seconds, shape))
    own = (
        [
            subject,
            f"{duration(seconds)}, {shape}",
            *(_summary(alone[subject]) if alone[subject] else [""] * 4),
        ]
        for subject, (seconds, shape) in slowest.items()
        if alone[subject] or subject not in with_peers
    )
    return [
        "### Against the fastest peer",
        table(
            "Subject | Calls | Median speed-up | Gaps | Worst gap",
            "---|--:|--:|--:|---",
            ([subject, *_summary(calls)] for subject, calls in with_peers.items()),
        ),
        f"### Against {OWN_CALL}",
        table(
            "Subject | Slowest plain call | Other calls | Median speed | Gaps | Worst gap",
            "---|--:|--:|--:|--:|---",
            own,
        ),
    ]


def main() -> None:
    sections, shown = [], set[tuple[str, str]]()
    for build, title in BUILDS.items():
        sections += [f"## {title}", *suite_sections(build, shown)]
    introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    page = "\n\n".join([introduction + MARKER, *sections, "## Every call", *survey()])
    PAGE.write_text(page + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
