"""The loop tree of a function, and the paths through its loops and through it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Container, Iterable, Iterator
from typing import TypeVar

from spulab.isa.instruction_set import Flow
from spulab.scheduler.ir.function import BasicBlock, Function, Loop, Path
from spulab.scheduler.ir.operations import is_zero_test

T = TypeVar("T")

MOST_PATHS = 64
_MOST_STEPS = 20_000


def reachable(start: T, neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    found, seen = [start], {start}
    for item in found:
        for other in neighbours(item):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def _steps(block: BasicBlock) -> list[tuple[BasicBlock | None, tuple[bool, ...]]]:
    """Where control may go, likeliest first, with the test's outcome. None is out of the function."""
    target, following = (
        other if other and other.function is block.function else None
        for other in (block.target, block.following)
    )
    if block.flow is not Flow.CONDITIONAL:
        return [(target if block.flow is Flow.JUMP else following, ())]
    zero = is_zero_test(block.code[-1])
    taken, not_taken = (target, (zero,)), (following, (not zero,))
    return [taken, not_taken] if block.likely else [not_taken, taken]


def paths(start: BasicBlock, end: BasicBlock | None, within: Container[BasicBlock]) -> Iterator[Path]:
    """From `start` back to itself or out of the function, by no block twice."""
    waiting: list[tuple[BasicBlock | None, tuple[BasicBlock, ...], tuple[bool, ...]]] = [(start, (), ())]
    found = 0
    for steps in itertools.count():
        if not waiting:
            return
        block, blocks, outcomes = waiting.pop()
        if steps == _MOST_STEPS or found == MOST_PATHS:
            yield Path(blocks, outcomes, complete=False)
            return
        if blocks and block is end:
            found += 1
            yield Path(blocks, outcomes)
        elif block and block in within and block not in blocks:
            onward = reversed(_steps(block))
            waiting += ((other, (*blocks, block), outcomes + outcome) for other, outcome in onward)


def _forwards(block: BasicBlock) -> list[BasicBlock]:
    return [other for other, _ in _steps(block) if other and other.index > block.index]


def loop_spans(function: Function) -> list[tuple[BasicBlock, ...]]:
    """For each loop, the blocks from its head to the last one that branches back to it."""
    spans = []
    for head in function.blocks:
        later = {block for block in head.jumps_in if block.function is function and block.index >= head.index}
        if later and (ends := later.intersection(reachable(head, _forwards))):
            spans.append(tuple(function.blocks[head.index : max(block.index for block in ends) + 1]))
    return spans


def find_loops(function: Function) -> list[Loop]:
    loops: list[Loop] = []
    for blocks in reversed(loop_spans(function)):
        inside = [loop for loop in loops if loop.head.index <= blocks[-1].index]
        deeper = {child for loop in inside for child in loop.children}
        children = tuple(loop for loop in inside if loop not in deeper)
        loops.insert(0, Loop(blocks, tuple(_iteration_paths(blocks[0])), children))
    return loops


def _iteration_paths(head: BasicBlock) -> Iterator[Path]:
    # What lies after the loop counts only if it leads back into it, as a rare case moved out of line does.
    sources: dict[BasicBlock | None, list[BasicBlock]] = {}
    for block in head.function.blocks[head.index :]:
        for other, _ in _steps(block):
            sources.setdefault(other, []).append(block)
    return paths(head, head, set(reachable(head, lambda block: sources.get(block, []))))
