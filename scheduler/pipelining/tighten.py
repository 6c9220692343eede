"""Moves the nodes of a valid schedule so that values wait less.

Shorter waits need fewer registers and less unrolling, and fewer stages make the prologue shorter.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence

from spulab.scheduler.pipelining.body import Use, readers
from spulab.scheduler.pipelining.modulo import Problem, Table

_SWEEPS = 8
_TRIES = 24
_EXIT_PULL, _TEST_PULL = 2.5, 0.5
"""The later an exit is, the less there is left for its epilogue. What it tests has to follow it."""


def tightened(problem: Problem, times: Sequence[int]) -> list[int]:
    search = _Search(problem, list(times))
    for sweep in range(_SWEEPS):
        order = sorted(range(len(times)), key=search.times.__getitem__, reverse=sweep % 2 == 0)
        if not sum(map(search.improve, order)):
            break
    return search.times


class _Distances:
    """Some nodes, each with cycles to add to its time. A node may have hundreds, so `map` does the sums."""

    def __init__(self, times: list[int], pairs: Iterable[tuple[int, int]]) -> None:
        distinct = dict.fromkeys(pairs)
        self._time_of = times.__getitem__
        self.nodes, self._cycles = [node for node, _ in distinct], [cycles for _, cycles in distinct]

    def times(self) -> Iterator[int]:
        return map(operator.add, map(self._time_of, self.nodes), self._cycles)


class _Search:
    def __init__(self, problem: Problem, times: list[int]) -> None:
        nodes = problem.body.nodes
        self.times, self.interval = times, problem.interval
        self.first, self.last = min(times), max(times)
        self.table = Table(problem)
        for node, time in enumerate(times):
            self.table.take(node, time)
        self.readers = [
            _Distances(times, ((reader, age * self.interval) for reader, age in own))
            for own in readers(nodes)
        ]
        self.touched = [
            {index, *(source.node for source in node.sources if isinstance(source, Use))}
            for index, node in enumerate(nodes)
        ]
        before: list[list[tuple[int, int]]] = [[] for _ in nodes]
        after: list[list[tuple[int, int]]] = [[] for _ in nodes]
        for edge in problem.edges:
            if edge.earlier != edge.later:
                delay = edge.delay - edge.age * self.interval
                before[edge.later].append((edge.earlier, delay))
                after[edge.earlier].append((edge.later, -delay))
        self.before = [_Distances(times, pairs) for pairs in before]
        self.after = [_Distances(times, pairs) for pairs in after]
        self.pull = [_EXIT_PULL if node.exit else 0.0 for node in nodes]
        tested = list(problem.body.exits)
        for node in tested:
            for source in sorted(self.touched[node]):
                if not self.pull[source]:
                    self.pull[source] = _TEST_PULL
                    tested.append(source)

    def _window(self, node: int) -> tuple[int, int]:
        return max([self.first, *self.before[node].times()]), min([self.last, *self.after[node].times()])

    def _cost(self, *moved: int) -> float:
        times, interval = self.times, self.interval
        cost, values = 0.0, set[int]()
        for node in moved:
            cost -= self.pull[node] * times[node]
            values |= self.touched[node]
        for value in values:
            if self.readers[value].nodes:
                wait = max(self.readers[value].times()) - times[value]
                cost += wait + 0.125 * wait * wait / interval
        return cost

    def _cost_at(self, moves: dict[int, int]) -> float:
        now = [(node, self.times[node]) for node in moves]
        for node, time in moves.items():
            self.times[node] = time
        cost = self._cost(*moves)
        for node, time in now:
            self.times[node] = time
        return cost

    def improve(self, node: int) -> bool:
        now = self.times[node]
        low, high = self._window(node)
        while low < high:  # The cost is convex, so its slope leads to the best time.
            middle = (low + high) // 2
            falling = self._cost_at({node: middle + 1}) < self._cost_at({node: middle})
            low, high = (middle + 1, high) if falling else (low, middle)
        if self._cost_at({node: low}) >= self._cost(node):
            return False
        self.table.release(node, now)
        better = range(low, now, 1 if low < now else -1)
        moved = any(self._exchange(node, time) for time in itertools.islice(better, _TRIES))
        if not moved:
            self.times[node] = next((t for t in better if not self.table.conflicts(node, t)), now)
        self.table.take(node, self.times[node])
        return self.times[node] != now

    def _exchange(self, node: int, time: int) -> bool:
        """Takes a slot, and gives the node's old one to its holder, if that is a gain."""
        times, table = self.times, self.table
        holders = table.conflicts(node, time)
        if not holders:
            times[node] = time
            return True
        other = holders[0]
        if len(holders) > 1 or table.slots[other] != table.slots[node]:
            return False
        old, others_old = times[node], times[other]
        table.release(other, others_old)
        times[node] = time
        low, high = self._window(other)
        sooner = others_old - (others_old - old) % self.interval
        if not table.conflicts(node, time):
            table.take(node, time)
            for times[other] in (sooner, sooner + self.interval):
                fits = low <= times[other] <= high and not table.conflicts(other, times[other])
                if fits and self._cost(node, other) < self._cost_at({node: old, other: others_old}):
                    first, last = self._window(node)
                    if first <= time <= last:
                        table.take(other, times[other])
                        return True
            table.release(node, time)
        times[node], times[other] = old, others_old
        table.take(other, others_old)
        return False
