"""The hoist and merge passes. Each offers the pipeliner another form of a loop, with work moved ahead of
it."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from spulab.isa.instruction_set import Memory
from spulab.isa.processor import EVEN
from spulab.scheduler.analysis.sums import Sum, address_of, address_sources, sum_of
from spulab.scheduler.compilation import Compilation
from spulab.scheduler.ir.operations import ANYWHERE, READ_ONLY, Op, is_move, is_spill, is_tied, make, move
from spulab.scheduler.optimise.counters import plus
from spulab.scheduler.optimise.simplify import leaves_a_trace
from spulab.scheduler.pipelining.body import Exit, LoopSteps, Step, instruction_of, reads_of
from spulab.scheduler.pipelining.loops import obstacle, steps_of

_LEFT_FOR_THE_LOOP = 12
"""Registers that are not given to what is made ahead of it."""
_FIRST_HOISTED, _FIRST_MERGED = 1 << 18, 1 << 19
"""Above every register's number."""


def hoist_invariants(compilation: Compilation) -> None:
    _offer(compilation, _hoisted)


def merge_counters(compilation: Compilation) -> None:
    _offer(compilation, _merged)


def _offer(compilation: Compilation, rewrite: Callable[[LoopSteps], LoopSteps | None]) -> None:
    for loop in compilation.function.loops:
        if loop.innermost and compilation.settings.pipeline and obstacle(loop) is None:
            forms = compilation.forms.setdefault(loop, [steps_of(loop, compilation.settings)])
            if better := rewrite(forms[0]):
                forms.insert(0, better)


def _spare_registers(loop: LoopSteps) -> list[int]:
    spare = loop.unused_registers()
    return spare[: max(len(spare) - _LEFT_FOR_THE_LOOP, 0)]


def _hoisted(loop: LoopSteps) -> LoopSteps | None:
    ops = list(map(instruction_of, loop.steps))
    written = {op.result for op in ops}
    stored_to = {op.region for op in ops if op.definition.memory is Memory.STORE}
    spare, fresh = _spare_registers(loop), itertools.count(_FIRST_HOISTED)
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
    return _with_ahead(loop, steps, ahead, spare) if ahead else None


def _is_repeatable(op: Op, stored_to: set[str], is_certain: bool) -> bool:
    if op.definition.memory is not Memory.LOAD:
        return not leaves_a_trace(op) and not is_tied(op) and not is_move(op)
    may_change = bool(stored_to) and (
        op.region == ANYWHERE or not stored_to.isdisjoint([op.region, ANYWHERE])
    )
    return not is_spill(op) and (op.region == READ_ONLY or (is_certain and not may_change))


def _with_ahead(
    loop: LoopSteps, steps: Sequence[Step], ahead: list[Op], spare: list[int]
) -> LoopSteps | None:
    kept = _without_dead_steps(steps)
    read = {register for step in kept for register in reads_of(step)}
    results = [op.result for op in ahead if op.result is not None and op.result in read]
    if len(results) > len(spare):
        return None
    register_of = {**loop.register_of, **dict(zip(results, spare, strict=False))}
    return replace(loop, steps=kept, register_of=register_of, ahead=(*loop.ahead, *ahead))


def _without_dead_steps(steps: Sequence[Step]) -> tuple[Step, ...]:
    """A counter that only feeds itself is dead too."""
    needed: set[int] = set()
    at_head: set[int] = set()
    while True:
        live, count = set(at_head), len(needed)
        for index, step in reversed(list(enumerate(steps))):
            if isinstance(step, Exit) or step.result in live or leaves_a_trace(step):
                needed.add(index)
                live.discard(instruction_of(step).result)
                live.update(reads_of(step))
        if len(needed) == count and live == at_head:
            return tuple(steps[index] for index in sorted(needed))
        at_head = live


def _sums(steps: Sequence[Step]) -> list[dict[int, Sum]]:
    """Before each step and after the last: the registers written so far, in terms of those at the head."""
    states: list[dict[int, Sum]] = [{}]
    for index, op in enumerate(map(instruction_of, steps)):
        state = states[-1]
        if op.result is not None:
            known = sum_of(op, [_value(state, register) for register in op.sources])
            state = state | {op.result: known or Sum.of(("result", index))}
        states.append(state)
    return states


def _value(state: dict[int, Sum], register: int) -> Sum:
    return state.get(register) or Sum.of((register,))


def _merged(loop: LoopSteps) -> LoopSteps | None:
    """Of pointers that take equal steps one is kept, and the others become fixed distances from it."""
    states = _sums(loop.steps)
    read = {register for step in loop.steps for register in reads_of(step)}
    fixed = {(register,) for register in read - states[-1].keys()}
    by_step: dict[Sum, list[int]] = {}
    for register, value in states[-1].items():
        step = value.plus(Sum.of((register,)), -1)
        if step != Sum.of(0) and all(unknown in fixed for unknown, _ in step.unknowns):
            by_step.setdefault(step, []).append(register)
    best = loop
    for number, registers in enumerate(group for group in by_step.values() if len(group) > 1):
        fresh = itertools.count(_FIRST_MERGED + (number << 12))
        forms = (_through(best, leader, registers, fixed, fresh) for leader in registers[:4])
        best = min([best, *filter(None, forms)], key=_size)
    return None if best is loop else best


def _size(loop: LoopSteps) -> int:
    return sum(not is_move(instruction_of(step)) for step in loop.steps)


def _through(
    loop: LoopSteps, leader: int, group: list[int], fixed: set[tuple[int]], fresh: Iterator[int]
) -> LoopSteps | None:
    followers = {(register,) for register in group if register != leader}
    distances: dict[Sum, int] = {}
    steps = []
    for step, state in zip(loop.steps, _sums(loop.steps), strict=False):
        if isinstance(step, Op) and step.definition.memory is not Memory.NONE:
            parts = address_sources(step)
            address = address_of(step, [_value(state, part) for part in parts])
            moving = [(unknown, factor) for unknown, factor in address.unknowns if unknown not in fixed]
            if len(moving) == 1 and moving[0][0] in followers and moving[0][1] == 1:
                distance = address.plus(_value(state, leader), -1)
                if any(unknown not in {*fixed, *followers, (leader,)} for unknown, _ in distance.unknowns):
                    return None
                base = distances[distance] = distances.get(distance) or next(fresh)
                stored = step.sources[: len(step.sources) - len(parts)]
                access = make("stqx" if stored else "lqx", step.result, *stored, base, leader)
                step = replace(access, region=step.region, source=step.source)
        steps.append(step)
    if any(abs(factor) > 8 or abs(d.constant) > 32767 for d in distances for _, factor in d.unknowns):
        return None
    ahead = [op for distance, name in distances.items() for op in _making(distance, name, fresh)]
    return _with_ahead(loop, steps, ahead, _spare_registers(loop))


def _making(total: Sum, name: int, fresh: Iterator[int]) -> list[Op]:
    factors = Counter({unknown[0]: factor for unknown, factor in total.unknowns})  # type: ignore[index]
    value, *added = sorted((+factors).elements())
    code = []
    for mnemonic, registers in (("a", added), ("sf", sorted((-factors).elements()))):
        for register in registers:
            code.append(make(mnemonic, result := next(fresh), register, value))
            value = result
    return code + plus(name, value, total.constant, fresh.__next__)
