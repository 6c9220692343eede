"""The passes that work on one basic block at a time: values, balance and schedule."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from spulab.isa.abi import STACK_POINTER
from spulab.isa.instruction_set import Flow, Unit
from spulab.isa.processor import EVEN, Processor
from spulab.scheduler.analysis.bound import pipe_bound
from spulab.scheduler.block.allocate import OutOfRegisters, allocate
from spulab.scheduler.block.place import HINT_REACH, LNOP, NOP, measure
from spulab.scheduler.block.prepare import explicit_ops
from spulab.scheduler.block.search import search
from spulab.scheduler.compilation import Compilation, Settings
from spulab.scheduler.ir.function import BasicBlock, Function
from spulab.scheduler.ir.operations import FIRST_SYMBOLIC, Block, Op, Schedule, is_move
from spulab.scheduler.optimise.balance import balance
from spulab.support.errors import SpuError

_WORTH_BORROWING = 0.9
"""Registers are borrowed for a block whose bound is less than this share of its cycles."""
_BORROWED = (8, 24)
_LONG_BLOCK, _WORTH_A_SECOND_SEARCH = 500, 0.98
"""A long block is searched again only if balancing leaves its busier pipe at most this share of its work."""


def make_values(compilation: Compilation) -> None:
    """Gives each block the form that its front end did not: values for registers, or registers for values."""
    function = compilation.function
    named = named_registers(function)
    for block in function.blocks:
        if block.values is not None:
            block.code = in_order(block.values).ops
        elif block.selected:
            block.values = _over_values(block, named, compilation.settings.cpu)


def in_order(block: Block) -> Schedule:
    """With registers allocated, and nothing else done. It has no figures."""
    ops = explicit_ops(block)
    code, spill_bytes = allocate(block, ops, range(len(ops)), EVEN)
    return Schedule(code, 0, 0, spill_bytes)


def named_registers(function: Function) -> set[int]:
    named = {r for block in function.blocks for op in block.code for r in (*op.sources, op.result or 0)}
    return named | {function.register_of[name] for name in named & function.register_of.keys()}


def allocatable(cpu: Processor) -> frozenset[int]:
    return frozenset(range(STACK_POINTER + 1, cpu.registers))


def register_pool(free: frozenset[int], named: set[int], values: int) -> frozenset[int]:
    """Of the registers that the function never names, the highest: arguments start at the other end."""
    return free & named | frozenset(sorted(free - named, reverse=True)[: values + 2])


def _over_values(block: BasicBlock, named: set[int], cpu: Processor) -> Block:
    function, last = block.function, block.code[-1]
    register_of = function.register_of
    after = set(block.live_out)
    if block.branch:
        after.discard(last.result)
    elif last.definition.flow is Flow.HINT:
        # A computed hint ends its block, and is put back afterwards.
        after.update(register for register in last.sources if register in register_of)
    held = {name: name for name in block.live_in}
    ops, branch = renamed(block, held, itertools.count(FIRST_SYMBOLIC + len(function.symbolic)))
    touched = {register for op in block.code for register in (*op.sources, op.result)}
    entry = {register_of[name]: name for name in sorted(block.live_in) if name in touched}
    exit = {register_of[name]: held[name] for name in sorted(after) if name in touched}
    passing = {register_of[name] for name in after if name not in touched}
    pool = register_pool(allocatable(cpu) - passing, named, len(ops))
    return Block(ops, entry, exit, pool, branch, loops=block.target is block and block.flow is not Flow.CALL)


def renamed(
    block: BasicBlock, held: dict[int, int], fresh: Iterator[int]
) -> tuple[tuple[Op, ...], Op | None]:
    """Its instructions and its branch over values, with no copies. `held` follows each register's value."""
    ops = []
    for op in block.work:
        sources = tuple(held[register] for register in op.sources)
        if op.result is None:
            ops.append(op.renamed(None, sources))
        elif is_move(op):
            held[op.result] = sources[0]
        else:
            held[op.result] = next(fresh)
            ops.append(op.renamed(held[op.result], sources))
    branch = block.branch
    return tuple(ops), branch and branch.renamed(branch.result, tuple(held[r] for r in branch.sources))


def balance_blocks(compilation: Compilation) -> None:
    cpu = compilation.settings.cpu
    for block in compilation.function.blocks:
        if (values := block.values) is None:
            continue
        reserved = (2 if values.prefetch else 0) + (1 if values.hint else 0)
        balanced = balance(values, cpu, reserved=reserved)
        if balanced is values:
            continue
        gains_little = pipe_bound(balanced.ops, cpu) > _WORTH_A_SECOND_SEARCH * pipe_bound(values.ops, cpu)
        if len(values.ops) < _LONG_BLOCK or not gains_little:
            block.balanced = balanced


def schedule_blocks(compilation: Compilation) -> None:
    for block in compilation.function.blocks:
        if block.values is not None:
            settings = compilation.settings
            own = settings.own_schedule and settings.own_schedule(block)
            block.schedule = own or schedule_block(block, settings)


def schedule_block(block: BasicBlock, settings: Settings) -> Schedule:
    """The fastest of its forms, newly ordered; or its own order if that is faster."""
    function = block.function
    forms = [form for form in (block.values, block.balanced) if form]
    best = _best_of(forms, settings)
    if best is None and function.spill_area and not function.frame:
        best = _best_of([replace(form, spill_area=function.spill_area) for form in forms], settings)
    if not forms[0].loops and all(op.result != STACK_POINTER for op in block.code):
        for count in _BORROWED if function.borrowable else ():
            if best is None or best.bound < _WORTH_BORROWING * best.cycles:
                best = _best_of([_borrowing(form, function, count) for form in forms], settings, best)
    if _can_stay(block):
        code = _without_hints(block, settings.cpu)
        cycles = measure(code, settings.cpu, loops=forms[0].loops)
        if best is None or (cycles, len(code)) < (best.cycles, len(best.ops)):
            best = Schedule(code, cycles, min(best.bound, cycles) if best else 0, 0)
    if best is None:
        raise SpuError("this code needs more registers than are free here", block.location)
    return best


def _best_of(forms: Sequence[Block], settings: Settings, best: Schedule | None = None) -> Schedule | None:
    for form in forms:
        try:
            best = _search_with_hint(form, settings, best)
        except OutOfRegisters:
            continue
    return best


def _search_with_hint(block: Block, settings: Settings, to_beat: Schedule | None) -> Schedule:
    arguments = settings.cpu, settings.effort, settings.executor
    if block.hint and block.loops and len(block.ops) < HINT_REACH // 2:
        # A hint ahead of a short loop serves every iteration, if it reaches. The layout puts it there.
        unhinted = search(replace(block, hint=None), *arguments, to_beat=to_beat)
        if len(unhinted.ops) < HINT_REACH - 32:
            return unhinted
    return search(block, *arguments, to_beat=to_beat)


def _borrowing(block: Block, function: Function, count: int) -> Block:
    """The allocator spills the borrowed registers' values when it needs room, and restores
    them at the end."""
    borrowed = sorted(function.borrowable - block.registers, reverse=True)[:count]
    values = dict(zip(borrowed, itertools.count(block.first_unused_value)))
    return replace(
        block,
        entry={**block.entry, **values},
        exit={**block.exit, **values},
        registers=block.registers.union(borrowed),
        spill_area=function.spill_area,
    )


def _can_stay(block: BasicBlock) -> bool:
    """Whether the author wrote it in machine registers, none of which a symbolic one now needs."""
    function = block.function
    if function.frame or any(r >= FIRST_SYMBOLIC for op in block.code for r in (*op.sources, op.result or 0)):
        return False
    taken = {function.register_of[name] for name in block.live_out if name >= FIRST_SYMBOLIC}
    return taken.isdisjoint(op.result for op in block.code)


def _without_hints(block: BasicBlock, cpu: Processor) -> list[Op]:
    """The block in its own order, from an even word to an odd one."""
    if not cpu.dual_issue:
        return [op for op in block.code if not op.definition.is_filler]
    code = [NOP] if block.offset % 8 else []
    code += (LNOP if op.definition.unit is Unit.HINT else op for op in block.code)
    if len(code) % 2:
        last = code.pop()
        code += (last, LNOP) if cpu.pipe_of(last.definition) == EVEN else (NOP, last)
    return _busy(zip(code[::2], code[1::2], strict=True))


def _busy(pairs: Iterable[Sequence[Op]]) -> list[Op]:
    return [op for pair in pairs if not all(op.definition.is_filler for op in pair) for op in pair]
