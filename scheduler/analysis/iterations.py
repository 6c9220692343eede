"""How many iterations a loop makes, where that is known to be few. Only speed depends on it."""

from __future__ import annotations

from spulab.isa import lanes
from spulab.isa.instruction_set import Flow
from spulab.isa.traits import word_comparison
from spulab.scheduler.analysis.sums import Sum, sum_of
from spulab.scheduler.ir.function import BasicBlock, Loop
from spulab.scheduler.ir.operations import Op

_MOST_COUNTED = 64


def few_iterations(loop: Loop) -> int | None:
    """By its tally, or else by following its counter."""
    if count := mean_iterations(loop):
        return count if count <= _MOST_COUNTED else None
    return _count(loop) if loop.is_chain else None


def mean_iterations(loop: Loop) -> int | None:
    tally = loop.blocks[-1].tally
    exits = tally.executed - tally.taken if tally else 0
    return round(tally.executed / exits) if tally and exits else None


def _count(loop: Loop) -> int | None:
    held = _held_on_entry(loop)
    for number in range(1, _MOST_COUNTED + 1):
        outcomes = iter(loop.paths[0].outcomes)
        for block in loop.blocks:
            _run(block, held, number)
            if block.flow is Flow.CONDITIONAL:
                tested = held.get(block.code[-1].sources[0])
                if tested is None or tested.unknowns:
                    return None
                if (tested.constant == 0) != next(outcomes):
                    return number
    return None


def _held_on_entry(loop: Loop) -> dict[int, Sum]:
    held: dict[int, Sum] = {}
    function = loop.head.function
    blocks = function.blocks
    for block in blocks[: loop.head.index + 1]:
        # Where paths join, what either may have written is no longer known.
        for other in block.jumps_in:
            if other.function is function and other not in loop.blocks:
                span = blocks[other.index + 1 : block.index] or blocks[block.index : other.index + 1]
                written = {op.result for between in span for op in between.code if op.result is not None}
                held |= {register: Sum.of((block.index, register)) for register in written}
        if block is not loop.head:
            _run(block, held, 0)
    return held


def _run(block: BasicBlock, held: dict[int, Sum], number: int) -> None:
    for position, op in enumerate(block.code):
        if op.result is not None:
            sources = [held.get(register) or Sum.of((register,)) for register in op.sources]
            known = sum_of(op, sources) or _compared(op, sources)
            held[op.result] = known or Sum.of((number, block.index, position))


def _compared(op: Op, sources: list[Sum]) -> Sum | None:
    test = word_comparison(op.definition)
    if test is None:
        return None
    difference = sources[0].plus(sources[1] if sources[1:] else Sum.of(op.immediates[0]), -1)
    holds = difference.constant == 0 if test is lanes.Op.EQ else difference.constant > 0
    return None if difference.unknowns else Sum.of(-1 if holds else 0)
