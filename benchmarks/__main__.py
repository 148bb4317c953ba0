"""Run benchmark cases, print them and store them as JSON."""

import argparse
import json
import pickle
import pkgutil
import platform
import subprocess
import sys
import traceback
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from arrayclust._core.threads import thread_count
from arrayclust._ext.dispatch import instruction_set
from benchmarks import suites
from benchmarks.case import Case, cases_of
from benchmarks.contender import OURS, fair_environment, peers_are_held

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
    parser.add_argument("--builds", nargs="*", default=[], help="time these SIMD builds too: avx2")
    parser.add_argument("--threads", nargs="*", default=[], help="time so many threads too: 1 2")
    parser.add_argument("--timeout", type=float, help="seconds after which a contender is stopped")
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


def run_contender(arguments: list[Any], timeout: float | None, **variables: str) -> dict[str, Any]:
    """The outcome of ``benchmarks.contender``, whose last argument is the file that it writes."""
    command = [sys.executable, "-m", "benchmarks.contender", *arguments]
    try:
        done = subprocess.run(command, env=fair_environment() | variables, timeout=timeout)
    except subprocess.TimeoutExpired:
        return {"absent": f"stopped after {timeout:g} s"}
    if done.returncode:
        return {"absent": f"failed with status {done.returncode}"}
    return pickle.loads(arguments[-1].read_bytes())


def run_case(suite: str, case: Case, options: argparse.Namespace) -> dict[str, Any]:
    with TemporaryDirectory() as folder:
        data, result = Path(folder, "data"), Path(folder, "result")
        try:
            data.write_bytes(pickle.dumps(case.data()))
        except (ImportError, FileNotFoundError) as error:
            return {"absent": str(error)}

        def run(name: str, **variables: str) -> dict[str, Any]:
            given = [suite, case.name, name, options.xp, data, result]
            outcome = run_contender(given, options.timeout, **variables)
            if name == OURS and "absent" in outcome and "OMP_NUM_THREADS" not in variables:
                raise RuntimeError(f"{OURS} {outcome['absent']}")
            return outcome

        ours = run(OURS)
        builds = {build: run(OURS, ARRAYCLUST_ISA=build) for build in options.builds}
        fewer = {count: run(OURS, OMP_NUM_THREADS=count) for count in options.threads}
        names = case.peers_on(options.xp)
        peers = {
            name: run(name) for name in names if options.peers is None or name in options.peers
        }
    our_answer = ours.pop("answer")
    ran = [peer for peer in peers.values() if "seconds" in peer]
    for peer in ran:
        answer = peer.pop("answer")
        agreement = case.agree(our_answer, answer)
        builds_agree = all(case.agree(build["answer"], answer).ok for build in builds.values())
        peer.update(agrees=bool(agreement.ok and builds_agree), agreement=agreement.detail)
        peer["ratio"] = peer["seconds"] / ours["seconds"]
    return {
        **ours,
        "ratio": min((peer["ratio"] for peer in ran), default=None),
        "target": case.target,
        "machine": f"{platform.machine()}, {thread_count()} threads",
        "peers_held": peers_are_held(),
        "builds": {name: build["seconds"] for name, build in builds.items()},
        **({"threads": {n: own.get("seconds") for n, own in fewer.items()}} if fewer else {}),
        "peers": peers,
    }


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
    for build, seconds in record["builds"].items():
        print(f"  {OURS + ', ' + build:24}{seconds:10.5f} s")
    for count, seconds in record.get("threads", {}).items():
        gain = f"{seconds:10.5f} s {seconds / record['seconds']:19.1f}x" if seconds else "no result"
        print(f"  {f'{OURS}, {count} threads':24}{gain}")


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
    if arguments.xp == "numpy" and not arguments.threads:
        cases = [(suite, case) for suite, case in cases if case.peers or not case.gpu_peers]
    if not cases:
        sys.exit("No case matches; see --list.")
    build = instruction_set if arguments.xp == "numpy" else arguments.xp
    problems = []
    for suite, case in cases:
        title = f"{suite}/{case.name}"
        if arguments.list:
            print(title)
            continue
        try:
            record = run_case(suite, case, arguments)
        except Exception as error:  # the other cases still run
            traceback.print_exc()
            problems.append(f"{title}: {error!r}")
            continue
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
