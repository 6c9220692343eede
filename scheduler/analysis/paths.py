"""Timing without running: the cycles along a route through the code, and what limits a loop."""

from __future__ import annotations

import enum
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from spulab.isa.instruction_set import Flow
from spulab.isa.processor import EVEN, ODD, Processor
from spulab.scheduler.analysis.pipes import pipe_loads, pipe_of
from spulab.simulator.timing import step as timing
from spulab.simulator.timing.hints import Hint, Hints, Miss
from spulab.simulator.timing.step import Issue, Stall

_MOST_PASSES = 64


Line = timing.Op
"""An instruction at its address."""


class Visit(NamedTuple):
    line: Line
    taken: bool = False


class Clock:
    """Times instructions one after another. A hint through a register is taken to be right, and a call to
    leave no hint in force.
    """

    def __init__(self, cpu: Processor, hint: Line | None = None) -> None:
        self.cpu = cpu
        self.state = timing.Pipeline(hints=Hints((Hint(hint.branch, hint.target),) if hint else ()))
        self.cycle = -1
        """In which the last instruction issued."""

    def issue(self, line: Line, taken: bool = False) -> Issue:
        flow = line.definition.flow
        hint = self.state.hints.in_force_for(line.address) if flow.is_branch else None
        as_hinted = hint is not None and _goes_as_hinted(hint, line, taken)
        issue = timing.step(self.cpu, self.state, line, taken=taken, as_hinted=as_hinted)
        self.state, self.cycle = issue.state, self.cycle + issue.delay
        if flow is Flow.CALL:
            self.state = self.state._replace(hints=Hints())
        return issue

    def run(self, route: Iterable[Visit]) -> list[Issue]:
        return [self.issue(line, taken) for line, taken in route]

    @property
    def next_cycle(self) -> int:
        """The first in which an instruction after a branch could issue."""
        return self.cycle + max(self.state.gap, 1)


def _goes_as_hinted(hint: Hint, branch: Line, taken: bool) -> bool:
    if hint.target is None:
        return taken or not branch.definition.indirect
    if taken:
        return branch.target in (None, hint.target)
    return hint.target == branch.address + 4


class Edge(NamedTuple):
    """`later` issues at least `delay` cycles after the `earlier` of `age` passes ago."""

    earlier: int
    later: int
    delay: int
    age: int


def slowest_dependence_cycle(count: int, edges: Sequence[Edge]) -> tuple[Fraction, list[Edge]]:
    """The dependence cycle with the most cycles per pass. Edges of age 0 must lead to higher nodes."""
    ordered = sorted(edges, key=lambda edge: edge.later)
    pace, slowest = Fraction(0), []
    while ring := _slower_dependence_cycle(count, ordered, pace):
        pace, slowest = Fraction(sum(e.delay for e in ring), sum(e.age for e in ring)), ring
    return pace, slowest


def _slower_dependence_cycle(count: int, edges: Sequence[Edge], pace: Fraction) -> list[Edge]:
    """Bellman and Ford's search: paths keep growing only round a dependence cycle that is
    slower than `pace`."""
    weights = [edge.delay * pace.denominator - edge.age * pace.numerator for edge in edges]
    length = [0] * count
    via: dict[int, Edge] = {}
    while True:
        grew = False
        for edge, weight in zip(edges, weights, strict=True):
            if length[edge.earlier] + weight > length[edge.later]:
                length[edge.later], via[edge.later], grew = length[edge.earlier] + weight, edge, True
        if not grew:
            return []
        walk_of: dict[int, int] = {}
        for start in via:
            node = start
            while node in via and node not in walk_of:
                walk_of[node], node = start, via[node].earlier
            if walk_of.get(node) == start:
                ring = [via[node]]
                while ring[-1].earlier != node:
                    ring.append(via[ring[-1].earlier])
                return ring[::-1]


class Limit(enum.StrEnum):
    EVEN_PIPE = "even pipe"
    ODD_PIPE = "odd pipe"
    RECURRENCE = "recurrence"
    MEMORY = "loads and stores that may overlap"
    MISSING_HINT = "missing hint"
    LATE_HINT = "late hint"
    WRONG_HINT = "wrong hint"
    REPLACED_HINT = "replaced hint"
    FETCH = "instruction fetch"
    MISALIGNED_PAIR = "misaligned pair"
    DOUBLE = "double precision"
    ORDER = "order of the instructions"


_LIMIT_OF_MISS = {
    Miss.NO_HINT: Limit.MISSING_HINT,
    Miss.LATE: Limit.LATE_HINT,
    Miss.OTHER_TARGET: Limit.WRONG_HINT,
    Miss.REPLACED: Limit.REPLACED_HINT,
}


@dataclass(frozen=True)
class LoopAnalysis:
    cycles: Fraction
    """Of a steady iteration."""
    pipes: tuple[int, int]
    """The cycles that each pipe is busy. Hints and `hbrp` count; `nop` and `lnop` do not."""
    recurrence: Fraction
    chain: tuple[Line, ...]
    """The slowest dependence cycle through registers."""
    stalls: dict[Stall, int]
    issues: tuple[Issue, ...]
    """Of each instruction of the route, in a steady iteration."""
    faults: tuple[tuple[Limit, Line], ...]
    """Each branch that is not hinted well, and the first of each pair that its address keeps apart."""

    @property
    def bound(self) -> Fraction:
        """No order of the same instructions is faster."""
        return max(Fraction(max(self.pipes)), self.recurrence)

    @property
    def bound_by(self) -> Limit:
        if self.recurrence > max(self.pipes):
            return Limit.RECURRENCE
        return Limit.EVEN_PIPE if self.pipes[0] >= self.pipes[1] else Limit.ODD_PIPE

    @property
    def limit(self) -> Limit:
        """What sets the bound, if the loop runs at it; or else what costs most beyond it."""
        if self.cycles <= self.bound:
            return Limit.DOUBLE if 2 * self.stalls.get(Stall.DOUBLE, 0) > self.cycles else self.bound_by
        if Stall.HINT in self.stalls:
            return Limit.LATE_HINT
        kinds = [kind for kind, _ in self.faults]
        hints = [kind for kind in kinds if kind is not Limit.MISALIGNED_PAIR]
        hint_cost = self.stalls.get(Stall.MISPREDICT, 0)
        misaligned = kinds.count(Limit.MISALIGNED_PAIR)
        costs: dict[Limit, int] = {hints[0]: hint_cost} if hints else {}
        costs[Limit.MISALIGNED_PAIR] = misaligned
        costs[Limit.FETCH] = self.stalls.get(Stall.FETCH, 0)
        costs[Limit.ORDER] = int(self.cycles - self.bound) - hint_cost - misaligned - costs[Limit.FETCH]
        return max(costs, key=costs.__getitem__) if max(costs.values()) > 0 else Limit.ORDER


def steady_cycles(route: Sequence[Visit], cpu: Processor, hint: Line | None = None) -> Fraction:
    """The cycles of a steady iteration along `route`. `hint` is the one in force at the start."""
    return _settle(route, Clock(cpu, hint))


def _settle(route: Sequence[Visit], clock: Clock) -> Fraction:
    seen: dict[object, tuple[int, int]] = {}
    for number in range(_MOST_PASSES):
        first, cycle = seen.setdefault(clock.state, (number, clock.cycle))
        if first < number:
            return Fraction(clock.cycle - cycle, number - first)
        clock.run(route)
    return Fraction(clock.cycle + 1, _MOST_PASSES)


def analyse_loop(route: Sequence[Visit], cpu: Processor, hint: Line | None = None) -> LoopAnalysis:
    """`route` is one pass, from the loop's head to the branch back."""
    clock = Clock(cpu, hint)
    cycles = _settle(route, clock)
    issues, faults = [], []
    stalls: Counter[Stall] = Counter()
    hinted = {line.branch for line, _ in route} | {hint and hint.branch}
    for line, taken in route:
        issue = clock.issue(line, taken)
        issues.append(issue)
        stalls.update(issue.stalls)
        if issue.first_cause is Stall.HINT:
            faults.append((Limit.LATE_HINT, line))
        elif issue.miss:
            was_replaced = issue.miss is Miss.NO_HINT and line.address in hinted
            faults.append((_LIMIT_OF_MISS[Miss.REPLACED if was_replaced else issue.miss], line))
    lines = [line for line, _ in route]
    faults += ((Limit.MISALIGNED_PAIR, line) for line in _misaligned(lines, issues, cpu))
    recurrence, ring = slowest_dependence_cycle(len(lines), list(_register_edges(lines, cpu)))
    chain = [lines[edge.later] for edge in ring]
    first = min(range(len(chain)), key=lambda index: chain[index].address, default=0)
    pipes = _pipes(lines, cpu)
    return LoopAnalysis(
        cycles,
        pipes,
        recurrence,
        (*chain[first:], *chain[:first]),
        dict(stalls),
        tuple(issues),
        tuple(faults),
    )


def _pipes(lines: Iterable[Line], cpu: Processor) -> tuple[int, int]:
    return pipe_loads((line.definition for line in lines if not line.definition.is_no_op), cpu)


def _misaligned(lines: Sequence[Line], issues: Sequence[Issue], cpu: Processor) -> Iterator[Line]:
    """An even instruction and an independent odd one that issue alone, a word off from being a pair."""
    for index, (first, second) in enumerate(itertools.pairwise(lines)):
        if first.address % 8 != 4 or second.address != first.address + 4:
            continue
        if first.definition.is_no_op or second.definition.is_no_op:
            continue
        if (pipe_of(first.definition, cpu), pipe_of(second.definition, cpu)) == (EVEN, ODD):
            following = issues[index + 1]
            if following.delay == 1 and following.cause is None and first.write not in second.reads:
                yield first


def _register_edges(lines: Sequence[Line], cpu: Processor) -> Iterator[Edge]:
    writer = {line.write: index for index, line in enumerate(lines) if line.write is not None}
    for index, line in enumerate(lines):
        for register in line.reads:
            if (earlier := writer.get(register)) is not None:
                yield Edge(earlier, index, cpu.latency_of(lines[earlier].definition), int(earlier >= index))
        if line.write is not None:
            writer[line.write] = index


class FoundLoop(NamedTuple):
    route: list[Visit]
    """An iteration that takes the fewest branches. An inner loop runs once, and a call takes no time."""
    hint: Line | None
    """The last one before the loop."""
    innermost: bool


def find_loops(lines: Sequence[Line]) -> list[FoundLoop]:
    """A loop for each place that a later branch leads back to. `lines` are a function's, by address."""
    index_of = {line.address: index for index, line in enumerate(lines)}
    ends: dict[int, list[int]] = {}
    for index, line in enumerate(lines):
        head = index_of.get(-1 if line.target is None else line.target, len(lines))
        if line.definition.flow in (Flow.JUMP, Flow.CONDITIONAL) and head <= index:
            ends.setdefault(head, []).append(index)
    routes = {}
    for head in sorted(ends):
        found = (_route(lines, index_of, head, end) for end in reversed(ends[head]))
        if route := next(filter(None, found), None):
            routes[head] = route
    spans = [(head, index_of[route[-1].line.address]) for head, route in routes.items()]
    return [
        FoundLoop(routes[head], hint_before(lines, head), not any(head < a and b <= end for a, b in spans))
        for head, end in spans
    ]


def hint_before(lines: Sequence[Line], index: int) -> Line | None:
    """The hint that is in force at a line, if control comes from the lines above it."""
    for line in reversed(lines[:index]):
        if line.definition.flow in (Flow.HINT, Flow.CALL, Flow.SYNC):
            return line if line.definition.flow is Flow.HINT else None
    return None


def _route(lines: Sequence[Line], index_of: dict[int, int], head: int, end: int) -> list[Visit]:
    # For each line that leads on to `end`: how many branches it takes to get there, and the next line.
    onward: dict[int, tuple[int, int, bool]] = {end: (0, end, True)}
    for index in range(end - 1, head - 1, -1):
        line, ways = lines[index], []
        flow = line.definition.flow
        if flow is not Flow.JUMP and index + 1 in onward:
            ways.append((onward[index + 1][0], index + 1, flow is Flow.CALL))
        target = index_of.get(-1 if line.target is None else line.target, -1)
        if flow in (Flow.JUMP, Flow.CONDITIONAL) and target in onward:
            ways.append((onward[target][0] + 1, target, True))
        if ways:
            onward[index] = min(ways)
    route, index = [], head
    while index in onward:
        _, following, taken = onward.pop(index)
        route.append(Visit(lines[index], taken))
        index = following
    return route
