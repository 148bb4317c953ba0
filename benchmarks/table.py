"""Rewrite the tables of docs/performance.md from the stored results."""

import json
from pathlib import Path
from statistics import median
from typing import Any

RESULTS = Path(__file__).parent / "results"
SURVEY = RESULTS / "calls.json"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
MARKER = "<!-- The rest is written by `python -m benchmarks.table`. -->"
HEADER = (
    "| Case | Time | Extra memory | Fastest peer | Its time | Speed-up | AVX2 build | Aim |\n"
    "|---|--:|--:|---|--:|--:|--:|--:|"
)
SURVEY_HEADER = "| Subject | Calls | Median speed-up | Below 1x | Worst |\n|---|--:|--:|--:|---|"


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"


def times(ratio: float) -> str:
    return f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.1f}x"


def row(name: str, record: dict[str, Any]) -> str:
    memory = "" if record["extra_mb"] is None else f"{record['extra_mb']:.0f} MB"
    cells = [name, duration(record["seconds"]), memory, "", "", "", "", ""]
    ran = {peer: found["seconds"] for peer, found in record["peers"].items() if "seconds" in found}
    if ran:
        fastest = min(ran, key=ran.__getitem__)
        cells[3:6] = fastest, duration(ran[fastest]), times(record["ratio"])
        if seconds := record.get("builds", {}).get("avx2"):
            cells[6] = times(ran[fastest] / seconds)
        if target := record["target"]:
            cells[7] = f"{target:g}x" + " (missed)" * (record["ratio"] < target)
    return f"| {' | '.join(cells)} |"


def survey_rows() -> list[str]:
    by_subject: dict[str, list[tuple[float, str, str]]] = {}
    for name, (_, peer, ratio) in json.loads(SURVEY.read_text()).items():
        subject, *call = name.split("/")
        by_subject.setdefault(subject, []).append((ratio, ", ".join(call), peer))
    rows = []
    for subject, calls in by_subject.items():
        ratios, (least, call, peer) = [ratio for ratio, _, _ in calls], min(calls)
        cells = len(calls), times(median(ratios)), sum(ratio < 1 for ratio in ratios)
        rows.append(f"| {subject} | {' | '.join(map(str, cells))} | {least:.2f}x {peer}: {call} |")
    return rows


def main() -> None:
    sections = ["\n".join(["## Every call", "", SURVEY_HEADER, *survey_rows()])]
    for path in sorted(RESULTS.glob("*/*.json")):
        rows = [row(name, record) for name, record in json.loads(path.read_text()).items()]
        sections.append("\n".join([f"## {path.stem} ({path.parent.name})", "", HEADER, *rows]))
    introduction = PAGE.read_text().partition(MARKER)[0]
    PAGE.write_text("\n\n".join([introduction + MARKER, *sections]) + "\n")


if __name__ == "__main__":
    main()
