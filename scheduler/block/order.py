"""List scheduling: gives each instruction of a graph its cycle.

Each cycle, each pipe takes the ready instruction that ranks first. A pass forwards leaves its holes at the
end, where a long chain runs alone, and a pass backwards moves work into them; so the two take turns, each
ranking the instructions by the other's result.
"""

from __future__ import annotations

import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush

from spulab.isa.instruction_set import Unit
from spulab.isa.processor import EVEN, ODD, Processor
from spulab.scheduler.analysis.graph import Graph

_CANDIDATES = 6
"""How many ready instructions a pipe looks at before it idles."""
_URGENT_RANKS = 24
"""So near the first instruction still waiting, one issues even when registers are short."""
_ODD_MARGIN = 12
"""The odd pipe is often idle and would fill every register with early loads, so it stops sooner."""


@dataclass(frozen=True)
class Pressure:
    """Holds back instructions that need a new register while `limit` values are live."""

    limit: int
    live_at_entry: int
    kept: frozenset[int]
    """Values that outlive the graph."""


@dataclass(frozen=True)
class Rules:
    """What binds an order besides the graph's edges."""

    earliest: Mapping[int, int] = field(default_factory=dict)
    due: Mapping[int, int] = field(default_factory=dict)
    """Odd-pipe instructions with no predecessor that must issue by a given cycle."""
    afterwards: Mapping[int, int] = field(default_factory=dict)
    """Cycles by which an instruction would best precede the end, since what follows waits for it."""
    longest_memory_run: int | None = None
    pressure: Pressure | None = None


def by_time(graph: Graph, times: Sequence[int]) -> list[int]:
    """The instructions in the order of their issue."""
    slots = [2 * time + pipe for time, pipe in zip(times, graph.pipes, strict=True)]
    return sorted(range(len(graph)), key=slots.__getitem__)


def length(times: Sequence[int], rules: Rules) -> int:
    overhang = (times[node] + cycles for node, cycles in rules.afterwards.items())
    return max(max(times, default=-1), max(overhang, default=-1)) + 1


def ranked(graph: Graph, keys: Sequence[float]) -> list[int]:
    """The instructions by rising key, but none before one that it depends on."""
    raised = list(keys)
    for node, edges in enumerate(graph.predecessors):
        for other, _ in edges:
            raised[node] = max(raised[node], raised[other])
    return sorted(range(len(graph)), key=raised.__getitem__)


def alternate(graph: Graph, cpu: Processor, ranking: Sequence[int], rules: Rules) -> Iterator[list[int]]:
    """One order after another, each from the last, until they stop changing."""
    times = forwards(graph, cpu, ranking, rules)
    while True:
        yield times
        previous, times = times, forwards(graph, cpu, _backwards(graph, by_time(graph, times), rules), rules)
        if times == previous:
            return


class _Liveness:
    def __init__(self, graph: Graph, pressure: Pressure) -> None:
        self.count = pressure.live_at_entry
        self._sources = [set(op.sources) - pressure.kept for op in graph.ops]
        self._uses = Counter(source for sources in self._sources for source in sources)
        self._defines = [op.result in self._uses or op.result in pressure.kept for op in graph.ops]

    def grows(self, node: int) -> bool:
        return self._defines[node] and all(self._uses[source] > 1 for source in self._sources[node])

    def issue(self, node: int) -> None:
        self.count += self._defines[node]
        for source in self._sources[node]:
            self._uses[source] -= 1
            self.count -= not self._uses[source]


def forwards(graph: Graph, cpu: Processor, ranking: Sequence[int], rules: Rules) -> list[int]:
    """`ranking` lists the instructions by priority, none before one that it depends on."""
    pipes, successors = graph.pipes, graph.successors
    units = [op.definition.unit for op in graph.ops]
    rank, ready_at, waiting = _prepare(ranking, rules.earliest, graph.predecessors)
    times = [-1] * len(graph)
    arriving = _first_arrivals(waiting, ready_at)
    ready: tuple[list[int], list[int]] = ([], [])
    due = sorted(((cycle, node) for node, cycle in rules.due.items()), reverse=True)
    live = rules.pressure and _Liveness(graph, rules.pressure)
    limit = rules.pressure.limit if rules.pressure else 0
    cycle = first_waiting = memory_run = fp6_from = 0

    def may_issue(node: int) -> bool:
        unit = units[node]
        if unit is Unit.FP6 and cycle < fp6_from:
            return False
        if unit is Unit.LS and memory_run == rules.longest_memory_run:
            return False
        if live and live.count >= limit - _ODD_MARGIN * pipes[node]:
            return rank[node] < first_waiting + _URGENT_RANKS or not live.grows(node)
        return True

    def take(queue: list[int]) -> int | None:
        passed: list[int] = []
        chosen = None
        while queue and chosen is None and len(passed) < _CANDIDATES:
            node = ranking[heappop(queue)]
            if times[node] >= 0:
                continue
            if may_issue(node):
                chosen = node
            else:
                passed.append(rank[node])
        for other in passed:
            heappush(queue, other)
        return chosen

    while first_waiting < len(times):
        for node in arriving.pop(cycle, ()):
            heappush(ready[pipes[node]], rank[node])
        while due and times[due[-1][1]] >= 0:
            due.pop()
        blocked = 0
        last_unit = None
        for pipe in (EVEN, ODD):
            chosen = due.pop()[1] if pipe == ODD and due and due[-1][0] <= cycle else take(ready[pipe])
            if chosen is None:
                continue
            times[chosen], last_unit = cycle, units[chosen]
            if live:
                live.issue(chosen)
            for other, cycles in successors[chosen]:
                if cycle + cycles > ready_at[other]:
                    ready_at[other] = cycle + cycles
                waiting[other] -= 1
                if not waiting[other]:
                    if ready_at[other] == cycle:
                        heappush(ready[ODD], rank[other])
                    else:
                        arriving[ready_at[other]].append(other)
            if last_unit is Unit.FP7:
                fp6_from = cycle + cpu.fp7_to_fp6
            elif last_unit is Unit.FPD and cpu.double_issue_gap > 1:
                blocked = cpu.double_issue_gap - 1
                break
        # An empty cycle may close up when something else is late, so it ends a run only when it must.
        if last_unit is Unit.LS:
            memory_run += 1
        elif last_unit is not None or memory_run == rules.longest_memory_run:
            memory_run = 0
        for skipped in range(cycle + 1, cycle + 1 + blocked):
            arriving[cycle + 1 + blocked] += arriving.pop(skipped, ())
        cycle += 1 + blocked
        while first_waiting < len(times) and times[ranking[first_waiting]] >= 0:
            first_waiting += 1
    return times


def _backwards(graph: Graph, order: Sequence[int], rules: Rules) -> list[int]:
    """The order that results when each instruction, from the last, issues as late as it can."""
    pipes, predecessors = graph.pipes, graph.predecessors
    ranking = order[::-1]
    rank, ready_at, waiting = _prepare(ranking, rules.afterwards, graph.successors)
    arriving = _first_arrivals(waiting, ready_at)
    ready: tuple[list[int], list[int]] = ([], [])
    issued: list[int] = []
    cycle = 0
    while len(issued) < len(ranking):
        for node in arriving.pop(cycle, ()):
            heappush(ready[pipes[node]], rank[node])
        for queue in (ready[ODD], ready[EVEN]):
            if not queue:
                continue
            issued.append(chosen := ranking[heappop(queue)])
            for other, cycles in predecessors[chosen]:
                if cycle + cycles > ready_at[other]:
                    ready_at[other] = cycle + cycles
                waiting[other] -= 1
                if not waiting[other]:
                    if ready_at[other] == cycle:
                        heappush(ready[EVEN], rank[other])
                    else:
                        arriving[ready_at[other]].append(other)
        cycle += 1
    return issued[::-1]


def _prepare(
    ranking: Sequence[int], earliest: Mapping[int, int], edges: list[list[tuple[int, int]]]
) -> tuple[list[int], list[int], list[int]]:
    """Each instruction's rank, first possible cycle, and number of edges that it waits for."""
    rank, ready_at = [0] * len(ranking), [0] * len(ranking)
    for position, node in enumerate(ranking):
        rank[node] = position
    for node, cycle in earliest.items():
        ready_at[node] = cycle
    return rank, ready_at, list(map(len, edges))


def _first_arrivals(waiting: list[int], ready_at: list[int]) -> defaultdict[int, list[int]]:
    arriving = defaultdict(list)
    for node, count in enumerate(waiting):
        if not count:
            arriving[ready_at[node]].append(node)
    return arriving


def shorten_lives(graph: Graph, times: Sequence[int], kept: Iterable[int]) -> list[int]:
    """Moves each instruction to the last idle slot in which it delays nothing and keeps no source alive."""
    times = list(times)
    end = max(times, default=0)
    last_use = {source: times[node] for node in by_time(graph, times) for source in graph.ops[node].sources}
    last_use.update(dict.fromkeys(kept, end))
    busy = set(zip(graph.pipes, times, strict=True))
    idle = [[cycle for cycle in range(end + 1) if (pipe, cycle) not in busy] for pipe in (EVEN, ODD)]
    for node in reversed(by_time(graph, times)):
        op, slots = graph.ops[node], idle[graph.pipes[node]]
        if op.result is None:
            continue
        limits = [times[other] - cycles for other, cycles in graph.successors[node]]
        latest = min([*limits, *map(last_use.__getitem__, op.sources)], default=end)
        position = bisect.bisect_right(slots, latest) - 1
        if position >= 0 and slots[position] > times[node]:
            later = slots.pop(position)
            bisect.insort(slots, times[node])
            times[node] = later
    return times
