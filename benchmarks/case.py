"""What a benchmark suite declares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple


class Job(NamedTuple):
    """A contender that is ready to run. Only `run` is timed.

    `answer` turns the result of `run` into what `Case.agree` compares. A contender that runs in
    another program gives `seconds`, which reads the time that program measured from the result.
    """

    run: Callable[[], Any]
    answer: Callable[[Any], Any] = lambda result: result
    seconds: Callable[[Any], float] | None = None


class Agreement(NamedTuple):
    ok: bool
    detail: str


@dataclass(frozen=True)
class Case:
    """One job on one input, for us and for each peer.

    ``ours(data, backend)`` places the data with ``backend.put``; a peer is ``peer(data)`` and
    imports its library itself, so that ImportError marks it absent. `gpu_peers` replace `peers`
    under ``--xp cupy``, and a case that has only those runs only there.
    ``agree(our_answer, peer_answer)`` checks our result. The quick `smoke`
    cases run in CI and stay out of the full run.
    """

    name: str
    data: Callable[[], Any]
    ours: Callable[[Any, Any], Job]
    peers: Mapping[str, Callable[[Any], Job]]
    agree: Callable[[Any, Any], Agreement]
    target: float | None = None
    smoke: bool = False
    gpu_peers: Mapping[str, Callable[[Any], Job]] | None = None

    def peers_on(self, xp: str) -> Mapping[str, Callable[[Any], Job]]:
        return self.gpu_peers if xp == "cupy" and self.gpu_peers else self.peers


def cases_of(suite: str) -> dict[str, Case]:
    return {case.name: case for case in import_module(f"benchmarks.suites.{suite}").CASES}
