"""Run benchmark cases, print them and store them as JSON."""

import argparse
import json
import os
import pickle
import pkgutil
import platform
import subprocess
import sys
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from arrayclust._core.threads import thread_count
from arrayclust._ext.dispatch import instruction_set
from benchmarks import suites
from benchmarks.case import Case, cases_of
from benchmarks.contender import OURS

RESULTS = Path(__file__).parent / "results"
# Repeats of a case differ by up to a fifth on a shared machine.
TOLERATED_FALL = 0.7


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", help="a suite, or suite/pattern: 'kmeans/pixels*'")
    parser.add_argument("--xp", choices=["numpy", "cupy"], default="numpy")
    parser.add_argument("--smoke", action="store_true", help="small cases, to check the answers")
    parser.add_argument("--list", action="store_true", help="name the cases and run none")
    parser.add_argument("--peers", nargs="*", help="run only these peers, and store nothing")
    parser.add_argument("--check", action="store_true", help="fail if a stored ratio has fallen")
    parser.add_argument("--out", type=Path, default=RESULTS, help="folder for the JSON results")
    return parser.parse_args()


def selected(names: list[str], smoke: bool) -> list[tuple[str, Case]]:
    chosen = []
    for name in names or [module.name for module in pkgutil.iter_modules(suites.__path__)]:
        suite, _, pattern = name.partition("/")
        for case in cases_of(suite).values():
            if case.smoke == smoke and fnmatchcase(case.name, pattern or "*"):
                chosen.append((suite, case))
    return chosen


def run_case(suite: str, case: Case, xp: str, only: list[str] | None) -> dict[str, Any]:
    # These variables pin OpenBLAS to an older kernel, which would slow the peers.
    pinned = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {key: value for key, value in os.environ.items() if key not in pinned}
    outcomes: dict[str, dict[str, Any]] = {}
    with TemporaryDirectory() as folder:
        data, result = Path(folder, "data"), Path(folder, "result")
        try:
            data.write_bytes(pickle.dumps(case.data()))
        except (ImportError, FileNotFoundError) as error:
            return {"absent": str(error)}
        for name in [OURS, *(peer for peer in case.peers_on(xp) if only is None or peer in only)]:
            command = [sys.executable, "-m", "benchmarks.contender", suite, case.name, name, xp]
            done = subprocess.run([*command, data, result], env=environment, check=name == OURS)
            failure = {"absent": f"failed with status {done.returncode}"}
            outcomes[name] = failure if done.returncode else pickle.loads(result.read_bytes())
    ours = outcomes.pop(OURS)
    our_answer = ours.pop("answer")
    ran = [peer for peer in outcomes.values() if "seconds" in peer]
    for peer in ran:
        agreement = case.agree(our_answer, peer.pop("answer"))
        peer.update(agrees=bool(agreement.ok), agreement=agreement.detail)
        peer["ratio"] = peer["seconds"] / ours["seconds"]
    ratio = min((peer["ratio"] for peer in ran), default=None)
    machine = f"{platform.machine()}, {thread_count()} threads"
    return {**ours, "ratio": ratio, "target": case.target, "machine": machine, "peers": outcomes}


def report(title: str, record: dict[str, Any]) -> None:
    if "absent" in record:
        print(f"{title}: no data ({record['absent']})")
        return
    ratio = f": {record['ratio']:.1f}x the fastest peer" if record["ratio"] else ""
    print(title + ratio + (f" (target {record['target']}x)" if record["target"] else ""))
    for name, row in {OURS: record, **record["peers"]}.items():
        if "absent" in row:
            print(f"  {name:24} absent ({row['absent']})")
            continue
        line = f"  {name:24}{row['seconds']:10.5f} s {row['extra_mb']!s:>8} MB"
        if name != OURS:
            verdict = "agrees" if row["agrees"] else "DIFFERS"
            line += f" {row['ratio']:7.1f}x  {verdict}: {row['agreement']}"
        print(line, flush=True)


def problems_of(record: dict[str, Any], stored: dict[str, Any], check: bool) -> list[str]:
    found = []
    for name, peer in record.get("peers", {}).items():
        if peer.get("agrees") is False:
            found.append(f"the answer differs from {name}'s")
        earlier = stored.get("peers", {}).get(name, {}).get("ratio")
        if check and earlier and peer.get("ratio", earlier) < TOLERATED_FALL * earlier:
            found.append(f"the ratio to {name} fell from {earlier:.1f} to {peer['ratio']:.1f}")
    return found


def load(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text()) if path.exists() else {}


def main() -> None:
    arguments = parse_arguments()
    cases = selected(arguments.names, arguments.smoke)
    if not cases:
        sys.exit("No case matches; see --list.")
    build = instruction_set if arguments.xp == "numpy" else arguments.xp
    problems = []
    for suite, case in cases:
        title = f"{suite}/{case.name}"
        if arguments.list:
            print(title)
            continue
        record = run_case(suite, case, arguments.xp, arguments.peers)
        report(title, record)
        file = Path(build, f"{suite}.json")
        found = problems_of(record, load(RESULTS / file).get(case.name, {}), arguments.check)
        if case.smoke and not record.get("ratio"):
            found.append("no peer ran, so the answer was not checked")
        problems += [f"{title}: {problem}" for problem in found]
        if "seconds" in record and arguments.peers is None and not (case.smoke or found):
            path = arguments.out / file
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(load(path) | {case.name: record}, indent=1) + "\n")
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
