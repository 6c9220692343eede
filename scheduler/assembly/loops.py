"""The loops of a function's source, and the routes through them and through it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass

from spulab.isa.instruction_set import Flow
from spulab.scheduler.assembly.calls import CallGraph, flow_of, reachable
from spulab.scheduler.assembly.source import BasicBlock, Function, Source
from spulab.scheduler.layout.code import is_zero_test

MOST_ROUTES = 64
_MOST_STEPS = 20_000


@dataclass(frozen=True)
class Route:
    blocks: tuple[BasicBlock, ...]
    outcomes: tuple[bool, ...]
    complete: bool = True
    """False for the last one of a search that gave up."""


@dataclass(frozen=True, eq=False)
class SourceLoop:
    blocks: tuple[BasicBlock, ...]
    """From its head to its last branch back."""
    passes: tuple[Route, ...]
    """Every way round it, the likeliest first. A loop within it runs once."""
    innermost: bool

    @property
    def head(self) -> BasicBlock:
        return self.blocks[0]

    @property
    def is_chain(self) -> bool:
        """Whether every pass runs straight through its blocks."""
        return len(self.passes) == 1 and self.passes[0].blocks == self.blocks


Likely = Callable[[BasicBlock], bool]


def _steps(
    source: Source, block: BasicBlock, likely: Likely
) -> Sequence[tuple[BasicBlock | None, tuple[bool, ...]]]:
    """Where control may go, likeliest first, with the test's outcome. None is out of the function."""
    flow = flow_of(block)
    target, following = (
        other if other and other.function is block.function else None
        for other in (source.target(block), source.following(block))
    )
    if flow is not Flow.CONDITIONAL:
        return [(target if flow is Flow.JUMP else following, ())]
    zero = is_zero_test(block.code[-1])
    return [(target, (zero,)), (following, (not zero,))][:: 1 if likely(block) else -1]


def routes(
    source: Source, start: BasicBlock, end: BasicBlock | None, likely: Likely, within: Container[BasicBlock]
) -> Iterator[Route]:
    """From `start` back to itself or out of the function, by no block twice."""
    waiting: list[tuple[BasicBlock | None, tuple[BasicBlock, ...], tuple[bool, ...]]] = [(start, (), ())]
    found = 0
    for steps in itertools.count():
        if not waiting:
            return
        block, blocks, outcomes = waiting.pop()
        if steps == _MOST_STEPS or found == MOST_ROUTES:
            yield Route(blocks, outcomes, complete=False)
            return
        if blocks and block is end:
            found += 1
            yield Route(blocks, outcomes)
        elif block and block in within and block not in blocks:
            onward = reversed(_steps(source, block, likely))
            waiting += ((other, (*blocks, block), outcomes + outcome) for other, outcome in onward)


def back_edges(function: Function, graph: CallGraph) -> dict[BasicBlock, BasicBlock]:
    """For each loop's head, the last block that branches back to it."""
    source, found = graph.source, {}
    for head in function.blocks:
        later = [
            block for block in graph.jumps[head] if block.function is function and block.index >= head.index
        ]

        def forwards(block: BasicBlock) -> list[BasicBlock]:
            steps = _steps(source, block, lambda _: False)
            return [other for other, _ in steps if other and other.index > block.index]

        if later and (ends := set(later).intersection(reachable(head, forwards))):
            found[head] = max(ends, key=lambda block: block.index)
    return found


def find_loops(function: Function, graph: CallGraph, likely: Likely) -> list[SourceLoop]:
    ends = back_edges(function, graph)
    loops = []
    for head, end in ends.items():
        innermost = not any(head.index < other.index <= end.index for other in ends)
        passes = tuple(_passes(graph.source, head, likely))
        loops.append(SourceLoop(tuple(function.blocks[head.index : end.index + 1]), passes, innermost))
    return loops


def _passes(source: Source, head: BasicBlock, likely: Likely) -> Iterator[Route]:
    # What lies after the loop counts only if it leads back into it, as a rare case moved out of line does.
    blocks = head.function.blocks[head.index :]
    sources: dict[BasicBlock | None, list[BasicBlock]] = {}
    for block in blocks:
        for other, _ in _steps(source, block, likely):
            sources.setdefault(other, []).append(block)
    within = set(reachable(head, lambda block: sources.get(block, [])))
    return routes(source, head, head, likely, within)
