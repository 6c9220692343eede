"""The cycles of whole calls, along a route that follows a profile's counts, or else a guess."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from spulab.isa.instruction_set import Flow
from spulab.isa.processor import Processor
from spulab.scheduler.analysis.iterations import few_iterations
from spulab.scheduler.analysis.paths import Clock
from spulab.scheduler.ir.function import BasicBlock, Decision, Function, Loop, Tally
from spulab.scheduler.ir.operations import is_zero_test, target_of
from spulab.scheduler.layout.code import Layout
from spulab.scheduler.optimise.select import short_forks
from spulab.simulator.timing.step import Pipeline, call_cycles

_ALONE, _INNER, _OUTER = 514, 32, 4
"""Guesses of a loop's iterations, by its place in its nest. The first is no multiple of 4, on purpose."""
_MOST_CALLS, _MOST_STEPS = 32, 60_000

Route = list[list[Decision]]
"""For each call in turn."""


def likely_route(function: Function) -> Route:
    tallies = _guesses(function) | {block: block.tally for block in function.blocks if block.tally}
    router = _Router(function, tallies)
    return [router.call() for _ in range(min(function.blocks[0].entries or 1, _MOST_CALLS))]


def _guesses(function: Function) -> dict[BasicBlock, Tally]:
    guesses = {block: Tally(1, int(block.likely)) for block in function.blocks}
    guesses |= {fork.head: Tally(2, 1) for fork in short_forks(function)}
    inner = {child for loop in function.loops for child in loop.children}
    for loop in function.loops:
        count = few_iterations(loop) or (_OUTER if loop.children else _INNER if loop in inner else _ALONE)
        tests = [block for block in loop.blocks if block.flow is Flow.CONDITIONAL]
        if loop.blocks[-1] in tests:
            guesses[loop.blocks[-1]] = Tally(count, count - 1)
        elif leaving := next((block for block in tests if block.target not in loop.blocks), None):
            guesses[leaving] = Tally(count + 1, 1)
    return guesses


class _Router:
    """Takes each branch in its proportion, spread as evenly as can be."""

    def __init__(self, function: Function, tallies: Mapping[BasicBlock, Tally]) -> None:
        self.function, self.tallies = function, tallies
        self.visits: Counter[BasicBlock] = Counter()
        self.steps = 0

    def call(self) -> list[Decision]:
        decisions = []
        block: BasicBlock | None = self.function.blocks[0]
        while block and block.function is self.function and self.steps < _MOST_STEPS:
            self.steps += 1
            self.visits[block] += 1
            if block.flow is Flow.CONDITIONAL:
                taken = self._is_taken(block)
                decisions.append(Decision(block.branch_label, taken == is_zero_test(block.code[-1])))
                block = block.target if taken else block.following
            elif block.flow is not Flow.JUMP:
                block = block.following
            elif block.jumps_to_a_label:
                source, block = block, self._most_overdue_label()
                decisions.append(Decision(source.branch_label, block.label if block else ""))
            else:
                block = block.target
        return decisions

    def _is_taken(self, block: BasicBlock) -> bool:
        """The rarer outcome comes at the end of each round, as a loop's exit does."""
        (executed, taken), visit = self.tallies[block], self.visits[block]
        rare = min(taken, executed - taken)
        is_rare = visit * rare // max(executed, 1) > (visit - 1) * rare // max(executed, 1)
        return is_rare == (2 * taken <= executed)

    def _most_overdue_label(self) -> BasicBlock | None:
        labels = [block for block in self.function.blocks[1:] if block.address_taken and block.entries]
        return min(labels, key=lambda block: (self.visits[block] + 1) / (block.entries or 1), default=None)


def route_cycles(layout: Layout, route: Route, cpu: Processor) -> int:
    """The `call_cycles` of all its calls, without the time of what they call. `route` is the source's."""
    timer = _Timer(layout, cpu)
    return sum(timer.cycles(0, decisions) for decisions in route)


def loop_route_cycles(layout: Layout, loop: Loop, counts: Sequence[int], cpu: Processor) -> list[int]:
    """From the head of one of the source's loops, along its likeliest path, up to the first test after it."""
    path = loop.paths[0]
    tests = (block.branch_label for block in path.blocks if block.flow is Flow.CONDITIONAL)
    *others, last = once = list(map(Decision, tests, path.outcomes))
    start = next(index for block, index in layout.start_of.items() if block.label == loop.head.label)
    leaving, timer = last._replace(outcome=not last.outcome), _Timer(layout, cpu)
    return [timer.cycles(start, [*once * (count - 1), *others, leaving]) for count in counts]


class _Timer:
    def __init__(self, layout: Layout, cpu: Processor) -> None:
        self.layout, self.cpu = layout, cpu
        self._known: dict[tuple[int, bool, Pipeline], tuple[int, Pipeline, bool]] = {}

    def cycles(self, index: int, decisions: Sequence[Decision]) -> int:
        fragments, index_of = self.layout.fragments, self.layout.index_of
        for change in fragments[0].block.function.changes:
            decisions = change.translate(decisions)
        state, left = Pipeline(), (decision.outcome for decision in decisions)
        cycles = idle = 0
        missed = False
        while index < len(fragments) and idle <= len(fragments):
            branch, flow = fragments[index].branch, fragments[index].flow
            target = branch and target_of(branch)
            taken, idle = flow in (Flow.JUMP, Flow.CALL), idle + 1
            is_computed = flow is Flow.JUMP and target is None and fragments[index].block.jumps_to_a_label
            if branch and (flow is Flow.CONDITIONAL or is_computed):
                outcome, idle = next(left, None), 0
                if outcome is None:
                    break
                target, taken = (
                    (outcome, True) if isinstance(outcome, str) else (target, outcome == is_zero_test(branch))
                )
            spent, state, missed = self._fragment(index, taken, state)
            cycles += spent
            index = (
                index_of.get(target or "", len(fragments)) if taken and flow is not Flow.CALL else index + 1
            )
        return call_cycles(self.cpu, cycles, return_mispredicted=missed)

    def _fragment(self, index: int, taken: bool, state: Pipeline) -> tuple[int, Pipeline, bool]:
        if (index, taken, state) not in self._known:
            clock, lines = Clock(self.cpu), self.layout.lines[index]
            clock.state = state
            issues = [clock.issue(line, taken and line is lines[-1]) for line in lines]
            self._known[index, taken, state] = clock.cycle + 1, clock.state, bool(issues and issues[-1].miss)
        return self._known[index, taken, state]
