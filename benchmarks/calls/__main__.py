"""Time every public call beside its fastest peer, or else our plain call, and list the gaps."""

import argparse
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.calls.inputs import FLAWS, INTERFACES, PLAIN
from benchmarks.calls.timing import SUBJECTS, chosen
from benchmarks.contender import OURS, fair_environment
from benchmarks.table import OWN_CALL, SURVEY, duration, is_gap


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calls", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="subject/size/way: 'DBSCAN/small' '*/*/polars'")
    parser.add_argument("--seed", type=int, default=0, help="draws the shapes")
    parser.add_argument("--below", type=float, default=0, help="list the ratios below this too")
    parser.add_argument("--peers", nargs="*", help="run only these peers")
    parser.add_argument("--store", action="store_true", help="keep the results for the docs")
    return parser.parse_args()


def times_of(library: str, patterns: list[str], seed: int) -> dict[str, float]:
    with TemporaryDirectory() as folder:
        result = Path(folder, "result")
        command = [sys.executable, "-m", "benchmarks.calls.timing", library, str(seed), result]
        subprocess.run([*command, *patterns], env=fair_environment(), check=True)
        return json.loads(result.read_text())


def compared(ours: dict[str, float], peers: dict[str, dict[str, float]]) -> dict[str, list[Any]]:
    """Each call's time, what it is compared with, and the ratio. A plain call may have neither."""
    results: dict[str, list[Any]] = {}
    for call, seconds in ours.items():
        subject, shape, way, method = call.split("/")
        rivals = [(found[call], peer) for peer, found in peers.items() if call in found]
        plain = ours.get(f"{subject}/{shape}/{PLAIN}/{method}")
        if not rivals and plain and way != PLAIN and way in (*INTERFACES, *FLAWS):
            rivals = [(plain, OWN_CALL)]
        if rivals:
            theirs, peer = min(rivals)
            results[call] = [float(f"{seconds:.3g}"), peer, float(f"{theirs / seconds:.3g}")]
        elif way == PLAIN:
            results[call] = [float(f"{seconds:.3g}"), None, None]
    return results


def main() -> None:
    arguments = parse_arguments()
    patterns = arguments.patterns or ["*"]
    libraries = {library for name, _, _ in chosen(patterns) for library in SUBJECTS[name].makers}
    if not libraries:
        sys.exit(f"Nothing matches. The subjects are {', '.join(SUBJECTS)}.")
    peers = sorted(libraries - {OURS}) if arguments.peers is None else arguments.peers
    times = {library: times_of(library, patterns, arguments.seed) for library in [OURS, *peers]}
    results = compared(times.pop(OURS), times)
    rated = sorted((row[2], call) for call, row in results.items() if row[2])
    for ratio, call in rated:
        ours, peer, _ = results[call]
        if ratio < arguments.below or is_gap(ours, peer, ratio):
            print(f"{ratio:6.2f}x {peer:21}{duration(ours):>11}  {call}")
    print(f"{len(rated)} calls were compared.")
    if arguments.store:
        stored = json.loads(SURVEY.read_text()) if SURVEY.exists() else {}
        # A new seed draws new shapes, which replace the subject's old ones.
        subjects = {call.partition("/")[0] for call in results}
        kept = {call: row for call, row in stored.items() if call.partition("/")[0] not in subjects}
        lines = (
            f" {json.dumps(call)}: {json.dumps(row)}" for call, row in (kept | results).items()
        )
        SURVEY.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
