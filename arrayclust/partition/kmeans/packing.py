"""From a flow that splits a few weighted rows to whole rows within the size limits.

That is bin packing, so the search may fail where a solution exists. It never returns a wrong one.
"""

import heapq
from itertools import pairwise

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse import eye_array, kron
from scipy.sparse.csgraph import dijkstra

from arrayclust._core.grouping import members_by_label
from arrayclust.distances.kernels import distance_matrix
from arrayclust.distances.metric import SQUARED_EUCLIDEAN
from arrayclust.partition.kmeans.kernels.transport import Transport
from arrayclust.partition.kmeans.limits import ROUNDING, Limits

# Of a cluster's rows, so many of the cheapest and so many of all weights may be traded.
_CHEAPEST, _ASSORTED = 96, 32
_NEIGHBORS = 8
# Rows times centers up to which an integer program is tried.
_SMALL_PROGRAM = 600


def rounded(flow: Transport, centers: np.ndarray, limits: Limits) -> np.ndarray | None:
    """Labels near the flow, if any are found.

    Heavy rows are pinned, and lighter ones flow around them. Once only light rows are split, the
    limits are narrowed by their weight. Trades between clusters mend what is left.
    """
    weights, k = flow.weights, flow.n_centers
    mean, margin, best = weights.sum() / k, 0.0, (np.inf, flow.labels())
    slack = min(mean - limits.low, limits.high - mean)
    light = min(max(slack / 3, mean / 1e4), mean / 50)
    for _ in range(10):
        labels = flow.labels()
        if not (miss := abs(limits.misses(np.bincount(labels, weights, k))).sum()):
            return labels
        best = (miss, labels) if miss < best[0] else best
        if not len(split := np.flatnonzero(np.count_nonzero(flow.flows, axis=1) > 1)):
            break
        if (heaviest := weights[split].max()) > light:
            _pin(flow, labels, split, weights > max(light, heaviest / 3), centers, limits.high)
        else:
            margin = max(2 * margin, heaviest / 2)
        low = min(limits.low + margin, (limits.low + mean) / 2) if limits.low else 0
        flow.measure(centers)
        flow.solve(low, max(limits.high - margin, (limits.high + mean) / 2))
    return Trades(flow, centers, limits, best[1]).mended()


def _pin(
    flow: Transport,
    labels: np.ndarray,
    split: np.ndarray,
    chosen: np.ndarray,
    centers: np.ndarray,
    high: float,
) -> None:
    """Pin the `chosen` rows: a `split` one where most of it is or, if it must, nearby."""
    weights, split = flow.weights, split[chosen[split]]
    split, labels = split[np.argsort(-weights[split], kind="stable")], labels.copy()
    flow.pinned |= chosen
    room = high - np.bincount(labels, weights * flow.pinned, flow.n_centers)
    np.add.at(room, labels[split], weights[split])
    for row in split:
        if room[labels[row]] < weights[row] <= room.max():
            squares = flow.squares(row[None], centers)[0]
            labels[row] = np.where(room >= weights[row], squares, np.inf).argmin()
        room[labels[row]] -= weights[row]
    flow.place(split, labels[split], centers)


def packed(flow: Transport, centers: np.ndarray, limits: Limits) -> np.ndarray | None:
    """Labels for weights that leave little choice of where a row goes, if any are found."""
    weights, k = flow.weights, flow.n_centers
    # The heaviest row that is left goes to the lightest cluster.
    labels, loads = np.empty(len(weights), np.int32), [(0.0, center) for center in range(k)]
    for row in np.argsort(-weights, kind="stable"):
        load, labels[row] = loads[0]
        heapq.heapreplace(loads, (load + weights[row], loads[0][1]))
    found = Trades(flow, centers, limits, labels).mended()
    if found is not None or len(weights) * k > _SMALL_PROGRAM:
        return found
    n, unit = len(weights), weights.mean()
    sizes = kron(weights[None] / unit, eye_array(k))
    constraints = [
        LinearConstraint(kron(eye_array(n), np.ones((1, k))), 1, 1),
        LinearConstraint(sizes, limits.low / unit, limits.high / unit),
    ]
    chosen = milp(
        np.zeros(n * k),
        integrality=np.ones(n * k),
        bounds=Bounds(0, 1),
        constraints=constraints,
        options={"node_limit": 500},
    ).x
    if chosen is None:
        return None
    return Trades(flow, centers, limits, chosen.reshape(n, k).argmax(axis=1)).mended()


class Trades:
    """Moves of one row and swaps of two, between pairs of clusters."""

    def __init__(
        self, flow: Transport, centers: np.ndarray, limits: Limits, labels: np.ndarray
    ) -> None:
        self._flow, self._centers, self._limits = flow, centers, limits
        self._members = members_by_label(labels, len(centers))
        self._loads = np.array([flow.weights[own].sum() for own in self._members])
        self._gaps = distance_matrix(centers, centers, SQUARED_EUCLIDEAN)

    def labels(self) -> np.ndarray:
        labels = np.empty(len(self._flow.weights), np.int32)
        for label, own in enumerate(self._members):
            labels[own] = label
        return labels

    def mended(self) -> np.ndarray | None:
        """Pass each surplus or shortfall on, from neighbor to neighbor, to a cluster with room."""
        (low, high), k = self._limits, len(self._centers)
        lengths, failures = self._gaps / (self._gaps.max() or 1) + 1e-7, 0
        for _ in range(200 + 20 * k):
            if not (misses := self._limits.misses(self._loads)).any():
                return self.labels()
            wrong = np.flatnonzero(misses)
            start = wrong[np.argsort(-abs(misses[wrong]), kind="stable")[failures % len(wrong)]]
            sign, need = np.sign(misses[start]), abs(misses[start])
            room = np.maximum(high - self._loads if sign > 0 else self._loads - low, 0)
            distances, parents = dijkstra(lengths, indices=start, return_predecessors=True)
            path = [int(np.argmax(np.minimum(room, need) / (distances + 1e-7)))]
            while path[0] != start:
                path.insert(0, parents[path[0]])
            earlier = self._members.copy(), self._loads.copy()
            least, most = min(need, room[path[-1]]), room[path[-1]]
            for one, other in pairwise(path):
                span = self._loads[one] - low if sign > 0 else high - self._loads[one]
                giver, taker = (one, other) if sign > 0 else (other, one)
                if not self._shift(giver, taker, least, min(most, span)):
                    lengths[one, other] *= 4
                least = sign * (self._limits.misses(self._loads[other]) - misses[other])
                if (least := min(least, most)) <= 0:
                    break
            if abs(self._limits.misses(self._loads)).sum() >= abs(misses).sum() * (1 - 1e-9):
                (self._members, self._loads), failures = earlier, failures + 1
                lengths[:, path[-1]] *= 2
                lengths[path[:-1], path[1:]] *= 4
                if failures > 60 + 2 * k:
                    break
        return None

    def improved(self) -> np.ndarray:
        """Make the trades between near clusters that lower the inertia and keep the limits."""
        low, high = self._limits
        for one, near in enumerate(np.argsort(self._gaps, axis=1)[:, : _NEIGHBORS + 1]):
            for other in near[near != one]:
                while True:
                    given, taken, net, rise = self._offers(one, other, 0)
                    ours, theirs = self._loads[one] - net, self._loads[other] + net
                    rise[(np.minimum(ours, theirs) < low) | (np.maximum(ours, theirs) > high)] = 0
                    i, j = np.unravel_index(rise.argmin(), rise.shape)
                    if rise[i, j] >= -1e-9 * abs(rise).max():
                        break
                    self._trade(one, other, given[i], taken[j])
        return self.labels()

    def _shift(self, giver: int, taker: int, least: float, most: float) -> bool:
        """Trade until a net weight within these bounds has passed. Returns whether it has."""
        prices, dust = self._flow.prices, ROUNDING / 4 * self._loads[[giver, taker]].max()
        for _ in range(16):
            given, taken, net, rise = self._offers(giver, taker, prices[taker] - prices[giver])
            off = np.maximum(np.maximum(least - net, net - most) - dust, 0)
            nearest, now = off.min(), off[0, 0]
            if nearest >= now:
                return not now
            enough = nearest and (nearest + now) / 2
            i, j = np.unravel_index(np.where(off <= enough, rise, np.inf).argmin(), off.shape)
            self._trade(giver, taker, given[i], taken[j])
            if not nearest:
                return True
            least, most = least - net[i, j], most - net[i, j]
        return False

    def _offers(self, one: int, other: int, toll: float) -> tuple[np.ndarray, ...]:
        """Rows of each, or -1 for none; by pair, the weight that `other` gains, and the cost."""
        given, out, there = self._candidates(one, other, toll)
        taken, back, here = self._candidates(other, one, -toll)
        return given, taken, out[:, None] - back, there[:, None] + here

    def _candidates(self, source: int, target: int, toll: float) -> tuple[np.ndarray, ...]:
        if not len(own := self._members[source]):
            return np.array([-1]), np.zeros(1), np.zeros(1)
        squares = self._flow.squares(own, self._centers[[source, target]])
        weights = self._flow.weights[own]
        rises = weights * (squares[:, 1] - squares[:, 0] + toll)
        if len(own) > _CHEAPEST + _ASSORTED:
            assorted = np.argsort(weights)[np.linspace(0, len(own) - 1, _ASSORTED).astype(int)]
            kept = np.union1d(np.argsort(rises / np.sqrt(weights))[:_CHEAPEST], assorted)
            own, weights, rises = own[kept], weights[kept], rises[kept]
        return np.append(-1, own), np.append(0, weights), np.append(0, rises)

    def _trade(self, one: int, other: int, given: int, taken: int) -> None:
        for cluster, gone, new in (one, given, taken), (other, taken, given):
            own = np.append(self._members[cluster], new)
            self._members[cluster] = own = own[(own != gone) & (own >= 0)]
            self._loads[cluster] = self._flow.weights[own].sum()
