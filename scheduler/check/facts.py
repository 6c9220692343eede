"""Terms, with what is known of their preferred words. z3 decides what follows from that."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import z3

from spulab.isa import lanes
from spulab.isa.traits import word_comparison
from spulab.scheduler.check.terms import Terms
from spulab.scheduler.ir.operations import Op, make

_MOST_WORK, _DEEPEST = 20_000_000, 6
_ZERO_TESTS = {"ceqi": 32, "ceqhi": 16}


class Undecided(Exception):
    def __init__(self, term: int, bits: int) -> None:
        self.test = term, bits


class Facts(Terms):
    """A case runs again from its start once it has been split, so it may keep the terms' numbers."""

    def __init__(self) -> None:
        super().__init__()
        self._is_zero: dict[tuple[int, int], bool] = {}
        self._implied: dict[tuple[int, int], bool] = {}
        self._made_by: dict[int, tuple[Op, Sequence[int]]] = {}

    def split(self, undecided: Undecided) -> list[Facts]:
        cases = [Facts(), Facts()]
        for case, zero in zip(cases, (False, True), strict=True):
            vars(case).update(
                vars(self), _is_zero=self._is_zero | {undecided.test: zero}, _implied={**self._implied}
            )
        return cases

    @property
    def count(self) -> int:
        return len(self._is_zero) + len(self._implied)

    def assume_not_zero(self, term: int) -> None:
        self._is_zero[term, 32] = False

    def apply(self, op: Op, sources: Sequence[int]) -> int:
        """The mask that a select is given is all ones or all zeros, once its test is decided."""
        if op.definition.mnemonic == "fsm" and sources[0] in self._made_by:
            test, tested = self._made_by[sources[0]]
            bits = _ZERO_TESTS.get(test.definition.mnemonic) if test.immediates == (0,) else None
            zero = (self._is_zero | self._implied).get((tested[0], bits)) if bits else None
            if zero is not None:
                return super().apply(make("il", immediate=-1 if zero else 0), ())
        term = super().apply(op, sources)
        if term not in sources:
            self._made_by.setdefault(term, (op, sources))
        return term

    def is_zero(self, term: int, bits: int) -> bool:
        """Raises `Undecided` if both can be. The caller then runs both cases, which is always sound."""
        known = self._is_zero | self._implied
        if (term, bits) in known:
            return known[term, bits]
        if self._is_zero:
            solver = z3.Solver()
            solver.set("rlimit", _MOST_WORK)
            solver.add(*(self._test(*test) == zero for test, zero in self._is_zero.items()))
            for zero in (False, True):
                if solver.check(self._test(term, bits) != zero) == z3.unsat:
                    self._implied[term, bits] = zero
                    return zero
        raise Undecided(term, bits)

    def _test(self, term: int, bits: int) -> Any:
        return z3.Extract(bits - 1, 0, self._word(term, 0)) == 0

    def _word(self, term: int, depth: int) -> Any:
        if content := self.constant(term):
            return z3.BitVecVal(int.from_bytes(content[:4]), 32)
        op, sources = self._made_by.get(term, (None, ()))
        if depth < _DEEPEST and term in self.summands:
            constant, parts = self.summands[term]
            return sum(
                (factor * self._word(part, depth + 1) for part, factor in parts), z3.BitVecVal(constant, 32)
            )
        if depth < _DEEPEST and op and all(isinstance(number, int) for number in op.immediates):
            operands: list[Any] = [*(self._word(source, depth + 1) for source in sources), *op.immediates]
            if op.definition.mnemonic == "and":
                return operands[0] & operands[1]
            if relation := word_comparison(op.definition):
                left, right = operands
                greater = left > right if op.definition.mnemonic.startswith("cgt") else z3.UGT(left, right)
                holds = left == right if relation is lanes.Op.EQ else greater
                return z3.If(holds, z3.BitVecVal(-1, 32), z3.BitVecVal(0, 32))
        return z3.BitVec(f"word {term}", 32)
