"""A one-block loop's counters and pointers, and the test that ends it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from spulab.isa import lanes
from spulab.isa.traits import added_constant, branch_test, word_comparison
from spulab.scheduler.ir.operations import Op, make

_IMMEDIATE = range(-512, 512)
_HALFWORD = range(-32768, 32768)

Temporaries = Callable[[], int]


def constant_steps(ops: Sequence[Op]) -> dict[int, int]:
    """The registers that are only ever stepped by a constant, with their step in one iteration."""
    steps: Counter[int] = Counter()
    others = set()
    for op in ops:
        step = step_of(op)
        if op.result is None or step is None:
            others.add(op.result)
        else:
            steps[op.result] += step
    return {register: step for register, step in steps.items() if register not in others}


def step_of(op: Op) -> int | None:
    return added_constant(op.definition, op.immediates) if op.sources == (op.result,) else None


def plus(result: int, source: int, number: int, temporary: Temporaries) -> list[Op]:
    if number in _IMMEDIATE:
        return [make("ai", result, source, immediate=number)]
    constant = temporary()
    return [make("il", constant, immediate=number), make("a", result, source, constant)]


@dataclass(frozen=True)
class Test:
    """The loop goes on while its counter, once stepped, has not reached `end` + `offset`."""

    counter: int
    step: int
    end: int | None
    """A register that the loop leaves alone, or None for 0."""
    offset: int
    signed: bool
    sinkable: Op | None
    """The comparison, if it gives the same after the iteration's last instruction."""

    def reaches(self, iterations: int) -> bool:
        """Whether every constant that so many iterations need fits an instruction."""
        return abs(self.offset) + iterations * abs(self.step) in _HALFWORD

    def far_from_the_end(self, iterations: int, temporary: Temporaries, *, again: bool) -> list[Op]:
        """Its last result is not zero only if the loop makes at least so many more iterations.

        `again`, it may rely on having been true before, so that the limit is known not to wrap.
        """
        limit_offset = self.offset - (iterations - 1) * self.step
        limit, result = temporary(), temporary()
        if self.end is None:
            return [make("il", limit, immediate=limit_offset), self._before(result, self.counter, limit)]
        code = [*plus(limit, self.end, limit_offset, temporary), self._before(result, self.counter, limit)]
        if not again:
            end, has_room, both = temporary(), temporary(), temporary()
            code += plus(end, self.end, self.offset, temporary)
            code += self._before(has_room, limit, end), make("and", both, result, has_room)
        return code

    def _before(self, result: int, first: int, second: int) -> Op:
        larger, smaller = (second, first) if self.step > 0 else (first, second)
        return make("cgt" if self.signed else "clgt", result, larger, smaller)


def exit_test(ops: Sequence[Op], branch: Op) -> Test | None:
    """None unless a counter runs towards a fixed end. `branch` leads back to the loop's head."""
    steps, (tested,) = constant_steps(ops), branch.sources
    bits, goes_on_if_zero = branch_test(branch.definition)
    if steps.get(tested):
        return (
            Test(tested, steps[tested], None, 0, True, None) if bits == 32 and not goes_on_if_zero else None
        )
    position = max((index for index, op in enumerate(ops) if op.result == tested), default=None)
    if position is None or (relation := word_comparison(ops[position].definition)) is None:
        return None
    compare, later = ops[position], ops[position + 1 :]
    written = {op.result for op in ops}
    moving = [register for register in compare.sources if register in written]
    if len(moving) != 1 or not steps.get(moving[0]) or any(isinstance(n, str) for n in compare.immediates):
        return None
    counter, step = moving[0], steps[moving[0]]
    end = next((register for register in compare.sources if register != counter), None)
    offset = sum(map(int, compare.immediates))
    still_to_step = constant_steps(later).get(counter, 0)
    is_read_later = any(tested in op.sources for op in later)
    sinkable = None if still_to_step or is_read_later else compare
    if relation is lanes.Op.EQ:
        return Test(counter, step, end, offset + still_to_step, True, sinkable) if goes_on_if_zero else None
    signed = compare.definition.mnemonic.startswith("cgt")
    goes_on_while_larger = (compare.sources[0] == counter) != goes_on_if_zero
    if still_to_step or goes_on_while_larger != (step < 0) or not (signed or end is not None):
        return None
    return Test(counter, step, end, offset, signed, sinkable)
