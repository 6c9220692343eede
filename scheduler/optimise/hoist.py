"""The hoist pass: offers the pipeliner a loop with the work that does not change moved ahead of it."""

from __future__ import annotations

import itertools

from spulab.isa.instruction_set import Memory
from spulab.isa.processor import EVEN
from spulab.scheduler.compilation import Compilation
from spulab.scheduler.ir.operations import ANYWHERE, READ_ONLY, Op, is_move, is_spill, is_tied, move
from spulab.scheduler.optimise.forms import offer, rewritten, spare_registers
from spulab.scheduler.optimise.simplify import leaves_a_trace
from spulab.scheduler.pipelining.body import Exit, LoopSteps, Step, instruction_of

_FIRST_NAME = 1 << 18
"""Above every register's number."""


def hoist_invariants(compilation: Compilation) -> None:
    offer(compilation, _hoisted)


def _hoisted(loop: LoopSteps) -> LoopSteps | None:
    ops = list(map(instruction_of, loop.steps))
    written = {op.result for op in ops}
    stored_to = {op.region for op in ops if op.definition.memory is Memory.STORE}
    spare, fresh = spare_registers(loop), itertools.count(_FIRST_NAME)
    fixed: dict[int, int] = {}
    """For a register that holds a hoisted value at this point, that value."""
    made: dict[Op, int] = {}
    steps: list[Step] = []
    for step in loop.steps:
        if isinstance(step, Exit):
            steps.append(step)
            continue
        op = step.renamed(None, tuple(fixed.get(register, register) for register in step.sources))
        # A load that comes after an exit might never have been made.
        is_certain = not any(isinstance(earlier, Exit) for earlier in steps)
        can_move = _is_repeatable(step, stored_to, is_certain) and written.isdisjoint(op.sources)
        if step.result is not None and can_move and (op in made or len(made) < len(spare)):
            fixed[step.result] = made[op] = made.get(op) or next(fresh)
            steps.append(move(step.result, made[op], EVEN))
        else:
            sources = (step.sources[0], *op.sources[1:]) if is_tied(step) else op.sources
            steps.append(step.renamed(step.result, sources))
            fixed.pop(step.result or -1, None)
    ahead = [op.renamed(value, op.sources) for op, value in made.items()]
    return rewritten(loop, steps, ahead) if ahead else None


def _is_repeatable(op: Op, stored_to: set[str], is_certain: bool) -> bool:
    if op.definition.memory is not Memory.LOAD:
        return not leaves_a_trace(op) and not is_tied(op) and not is_move(op)
    may_change = bool(stored_to) and (
        op.region == ANYWHERE or not stored_to.isdisjoint([op.region, ANYWHERE])
    )
    return not is_spill(op) and (op.region == READ_ONLY or (is_certain and not may_change))
