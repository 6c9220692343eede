"""The merge pass: addresses that move together are reached from one register, at distances made
beforehand."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import replace

from spulab.isa.instruction_set import Memory
from spulab.isa.processor import EVEN, ODD
from spulab.scheduler.analysis.sums import Sum, address_of, address_sources, sum_of
from spulab.scheduler.compilation import Compilation
from spulab.scheduler.ir.operations import Op, is_move, is_spill, make, move
from spulab.scheduler.optimise.counters import plus
from spulab.scheduler.optimise.forms import offer, rewritten
from spulab.scheduler.pipelining.body import LoopSteps, Step, instruction_of, reads_of

_FIRST_NAME = 1 << 19
_LARGEST_FACTOR, _LARGEST_CONSTANT = 64, 32767
_LEADERS_TRIED = 4

_Moving = frozenset[tuple[Hashable, int]]
"""The part of a sum that changes from one iteration to the next."""


def merge_counters(compilation: Compilation) -> None:
    offer(compilation, _merged)


def _merged(loop: LoopSteps) -> LoopSteps | None:
    fresh = itertools.count(_FIRST_NAME)
    best = min(filter(None, [loop, _Merger(loop, fresh).rebased({})]), key=_size)
    for group in _Merger(best, fresh).equal_steppers():
        merger = _Merger(best, fresh)
        forms = (merger.rebased(dict.fromkeys(group, leader)) for leader in group[:_LEADERS_TRIED])
        best = min(filter(None, [best, *forms]), key=_size)
    return None if best is loop else best


def _size(loop: LoopSteps) -> int:
    return sum(not is_move(instruction_of(step)) for step in loop.steps)


def _value(state: dict[int, Sum], register: int) -> Sum:
    return state.get(register) or Sum.of((register,))


class _Merger:
    def __init__(self, loop: LoopSteps, fresh: Iterator[int]) -> None:
        self.loop, self.fresh = loop, fresh
        self.states: list[dict[int, Sum]] = [{}]
        """Before each step and after the last: what has been written, in terms of the registers at the
        head."""
        for index, op in enumerate(map(instruction_of, loop.steps)):
            state = self.states[-1]
            if op.result is not None:
                known = sum_of(op, [_value(state, register) for register in op.sources])
                state = state | {op.result: known or Sum.of(("result", index))}
            self.states.append(state)
        read = {register for step in loop.steps for register in reads_of(step)}
        self.fixed = {(register,) for register in read - self.states[-1].keys()}

    def equal_steppers(self) -> list[list[int]]:
        by_step: dict[Sum, list[int]] = {}
        for register, value in self.states[-1].items():
            step = value.plus(Sum.of((register,)), -1)
            if step != Sum.of(0) and not self._moving(step, {}):
                by_step.setdefault(step, []).append(register)
        return [group for group in by_step.values() if len(group) > 1]

    def _moving(self, total: Sum, leaders: dict[int, int]) -> _Moving:
        """Each register in `leaders` is a fixed distance from its leader."""
        same: dict[Hashable, Hashable] = {(register,): (leader,) for register, leader in leaders.items()}
        factors: Counter[Hashable] = Counter()
        for unknown, factor in total.unknowns:
            if unknown not in self.fixed:
                factors[same.get(unknown, unknown)] += factor
        return frozenset(item for item in factors.items() if item[1])

    def rebased(self, leaders: dict[int, int]) -> LoopSteps | None:
        bases: dict[_Moving, tuple[int, Sum]] = {}
        distances: dict[Sum, int] = {}
        steps: list[Step] = []

        def keep(register: int, total: Sum) -> None:
            if (moving := self._moving(total, leaders)) and moving not in bases:
                bases[moving] = next(self.fresh), total
                steps.append(move(bases[moving][0], register, EVEN))

        for register in self.states[-1]:
            if leaders.get(register, register) == register:
                keep(register, Sum.of((register,)))
        for step, state, after in zip(self.loop.steps, self.states, self.states[1:], strict=False):
            if isinstance(step, Op) and step.definition.memory is not Memory.NONE and not is_spill(step):
                address = address_of(step, [_value(state, part) for part in address_sources(step)])
                if base := bases.get(self._moving(address, leaders)):
                    step = self._access(step, base[0], address.plus(base[1], -1), distances)
            steps.append(step)
            if isinstance(step, Op) and step.result is not None:
                keep(step.result, after[step.result])
        return rewritten(self.loop, steps, self._making(distances))

    def _access(self, op: Op, base: int, distance: Sum, distances: dict[Sum, int]) -> Op:
        parts = address_sources(op)
        stored = op.sources[: len(op.sources) - len(parts)]
        is_plain = all(
            isinstance(unknown, tuple) and len(unknown) == 1 and abs(factor) <= _LARGEST_FACTOR
            for unknown, factor in distance.unknowns
        )
        if not distance.unknowns and distance.constant in range(-8192, 8192, 16):
            access = make("stqd" if stored else "lqd", op.result, *stored, base, immediate=distance.constant)
        elif is_plain and abs(distance.constant) <= _LARGEST_CONSTANT:
            name = distances[distance] = distances.get(distance) or next(self.fresh)
            access = make("stqx" if stored else "lqx", op.result, *stored, name, base)
        else:
            return op
        return replace(access, region=op.region, source=op.source)

    def _making(self, distances: dict[Sum, int]) -> list[Op]:
        """Distances mostly differ by a constant, or by one more stride, so they share their parts."""
        made: dict[Op, int] = {}

        def emit(mnemonic: str, *sources: int, immediate: int | None = None) -> int:
            op = make(mnemonic, None, *sources, immediate=immediate)
            made[op] = made.get(op) or next(self.fresh)
            return made[op]

        code = []
        for total, name in distances.items():
            value = None
            registers = [
                (unknown[0], factor) for unknown, factor in total.unknowns if isinstance(unknown, tuple)
            ]
            for register, factor in sorted(registers, key=lambda item: (item[1] < 0, abs(item[1]), item[0])):
                for bit in (bit for bit in range(abs(factor).bit_length()) if abs(factor) >> bit & 1):
                    term = emit("shli", register, immediate=bit) if bit else register
                    if value is None:
                        value = term if factor > 0 else emit("sfi", term, immediate=0)
                    else:
                        value = emit("a" if factor > 0 else "sf", term, value)
            if value is None:
                code.append(make("il", name, immediate=total.constant))
            elif total.constant:
                code += plus(name, value, total.constant, self.fresh.__next__)
            else:
                code.append(move(name, value, ODD))
        return [*(op.renamed(result, op.sources) for op, result in made.items()), *code]
