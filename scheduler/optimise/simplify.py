"""The simplify pass: removes work that is dead, or that a register already holds the result of."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from spulab.isa.instruction_set import Memory
from spulab.isa.processor import EVEN
from spulab.isa.traits import sets_float_flags
from spulab.scheduler.compilation import Compilation
from spulab.scheduler.ir.operations import READ_ONLY, Op, is_effect, is_move, move


def simplify_blocks(compilation: Compilation) -> None:
    """A generator's code is left as it is: its builder has done this, and it reloads values on purpose."""
    for block in compilation.function.blocks:
        if block.values is None and block.selected:
            last = block.code[-1]
            needed = block.live_out.union(() if last in block.ops else last.sources)
            block.simplified = without_dead_work(_without_repeats(block.ops), needed)


def leaves_a_trace(op: Op) -> bool:
    """Whether it matters even if its result does not. So a wipe of the stack is never dead."""
    return op.result is None or is_effect(op.definition) or sets_float_flags(op.definition)


def without_dead_work(ops: Sequence[Op], needed: Iterable[int]) -> list[Op]:
    live, kept = set(needed), []
    for op in reversed(ops):
        if op.result in live or leaves_a_trace(op):
            live.discard(op.result)
            live.update(op.sources)
            kept.append(op)
    return kept[::-1]


def live_before(ops: Sequence[Op], needed: Iterable[int]) -> frozenset[int]:
    live = set(needed)
    for op in reversed(ops):
        live.discard(op.result)
        live.update(op.sources)
    return frozenset(live)


def _without_repeats(ops: Sequence[Op]) -> list[Op]:
    """Value numbering. A repeat becomes a copy, which later passes remove."""
    fresh = itertools.count()
    held: dict[int, Hashable] = {}
    made: dict[Hashable, tuple[int, int]] = {}
    effects = stores = 0
    result = []
    for op in ops:
        definition = op.definition
        effects += is_effect(definition)
        stores += definition.memory is Memory.STORE
        sources = tuple(held.setdefault(register, ("entry", register)) for register in op.sources)
        if op.result is not None and is_move(op):
            held[op.result] = sources[0]
        elif op.result is not None:
            target = op.result
            sees_stores = definition.memory is Memory.LOAD and op.region != READ_ONLY
            key = definition, op.immediates, op.region, sources, effects, stores if sees_stores else 0
            value, register = made.get(key, (next(fresh), None))
            # A constant is as cheap to make again as to copy, and then waits for nothing.
            if register is not None and held[register] == value and op.sources:
                op = replace(move(op.result, register, EVEN), source=op.source)
            else:
                made[key] = value, target
            held[target] = value
        result.append(op)
    return result
