"""Applies the pipe-balancing rewrites to a loop, with their constants loaded ahead of it."""

from __future__ import annotations

import itertools
from dataclasses import replace

from spulab.isa.processor import Processor
from spulab.scheduler.ir.operations import Block, Op, is_move, is_tied
from spulab.scheduler.optimise.balance import balance
from spulab.scheduler.optimise.rewrites import load_constant
from spulab.scheduler.pipelining.body import Exit, LoopSteps, Step, reads_of

_FIRST_VALUE = 1 << 22
"""Above every register's number."""


def rebalanced(loop: LoopSteps, cpu: Processor) -> LoopSteps | None:
    """None if no rewrite helps, or if one would need a register's value after it has been overwritten."""
    fresh = itertools.count(_FIRST_VALUE)
    held: dict[int, int] = {}
    named: dict[int, int] = {}
    """The values that must stay in their register: an exit, the next pass or an `addx` expects them there."""
    ops: dict[int, Op] = {}
    heads: set[int] = set()
    for index, step in enumerate(loop.steps):
        read = reads_of(step)
        heads.update(register for register in read if register not in held)
        if isinstance(step, Exit) or is_move(step):
            fixed = read
        elif is_tied(step):
            fixed = read[:1]
        else:
            fixed = ()
        named |= {held[register]: register for register in fixed if register in held}
        if isinstance(step, Op):
            result = None if step.result is None else next(fresh)
            ops[index] = step.renamed(
                result, tuple(held.get(register, register) for register in step.sources)
            )
            if step.result is not None and result is not None:
                held[step.result] = result
                if is_move(step) or is_tied(step):
                    named[result] = step.result
    named |= {held[register]: register for register in heads & held.keys()}

    # Copies cost nothing in a pipelined loop, so they are kept out of the count.
    counted = {index: op for index, op in ops.items() if not is_move(op)}
    ends = {value: value for value in named}
    block = Block(tuple(counted.values()), {head: head for head in heads}, ends, frozenset())
    known = {
        name: load_constant(name, content)
        for name, content in loop.known.items()
        if name in heads - held.keys()
    }
    block = replace(block, rematerialisable=known)
    balanced = balance(block, cpu, constants_are_free=True, reserved=len(loop.steps) - len(ops) + 2)
    unused = loop.unused_registers()
    constants = {name: maker for name, maker in balanced.rematerialisable.items() if name not in known}
    if balanced is block or len(unused) < len(constants):
        return None

    survivors = {op.result: op for op in balanced.ops}
    others = iter(op for op in balanced.ops if op.result is None)
    steps: list[Step] = []
    current: dict[int, int] = {}
    for index, step in enumerate(loop.steps):
        op = ops.get(index)
        if op is not None and index in counted:
            op = next(others) if op.result is None else survivors.get(op.result)
        if op is not None:
            names = tuple(named.get(value, value) for value in op.sources)
            if tuple(current.get(name, name) for name in names) != op.sources:
                return None
            result = None if op.result is None else named.get(op.result, op.result)
            if result is not None and op.result is not None:
                current[result] = op.result
            steps.append(op.renamed(result, names))
        elif isinstance(step, Exit):
            steps.append(step)
    register_of = {**loop.register_of, **dict(zip(constants, unused, strict=False))}
    ahead = (*loop.ahead, *constants.values())
    return replace(loop, steps=tuple(steps), register_of=register_of, ahead=ahead)
