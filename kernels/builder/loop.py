"""Counted loops, and the variables that they carry."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from spulab.isa.contract import Claim, Fact, Memory, Range
from spulab.kernels.builder.mistakes import caller, check_claims
from spulab.kernels.builder.values import Buffer, Value
from spulab.scheduler.generated import routine
from spulab.support.errors import SpuError

if TYPE_CHECKING:
    from spulab.kernels.builder.function import Function

_ANY = Claim()
_PUBLIC = Claim(secret=False)


class Loop:
    """A counted loop, from `Function.loop`. Values from before it may be used inside; only the variables
    that it carries come out."""

    def __init__(self, function: Function, passes: Value | int) -> None:
        self._function = function
        self._outer = function._scopes[-1]
        self._carried: dict[Value, routine.Carried] = {}
        self._facts: list[Fact] = []
        count = function._value(passes)
        function._scopes.append(self)
        counted = Claim((Range(1, passes), None, None, None), False) if isinstance(passes, int) else _PUBLIC
        self.remaining = self.carry(count, replace(counted, name="passes left"))
        """Counts from the number of passes down to 1, in its preferred word."""

    def carry(self, initial: Value | int, claim: Claim = _ANY) -> Value:
        """A variable of the loop, as it is at the start of an iteration. The claim must always hold there."""
        function = self._function
        start = function._value(initial)
        if start._scope in self._open_scopes():
            raise SpuError("a loop variable's first value must be made before the loop", caller())
        check_claims([claim])
        head = function._fresh(self)
        final = function._fresh(self._outer)
        self._carried[head] = routine.Carried(start._number, head._number, head._number, final._number, claim)
        return head

    def update(self, variable: Value, value: Value | int) -> None:
        """Gives the variable its value for the next pass."""
        inner = self._open_scopes()[1:]
        value = self._function._value(value)
        if variable is self.remaining:
            raise SpuError("a loop counts its own passes, so `remaining` cannot be updated", caller())
        if value._scope in inner:
            raise SpuError("this value belongs to an inner loop; update after it, with its final()", caller())
        self._set_next(variable, value)

    def final(self, variable: Value) -> Value:
        """The variable's value after the loop."""
        if self in self._function._scopes:
            raise SpuError("a variable has its final value only after the loop", caller())
        return Value(self._function, self._variable(variable).final, self._outer)

    def holds(self, buffer: Buffer, claims: Sequence[Claim]) -> None:
        """Claims, one a quadword, for memory that the loop writes: they hold at the start of every pass."""
        if buffer._place is None:
            raise SpuError("a claim needs a buffer at a fixed offset from an argument or a local", caller())
        self._open_scopes()
        check_claims(claims)
        base, offset = buffer._place
        self._facts += [Fact(Memory(base, offset + 16 * i), claim) for i, claim in enumerate(claims)]

    def _open_scopes(self) -> list[Loop | None]:
        """This loop, and those within it that have not ended."""
        scopes = self._function._scopes
        if self not in scopes:
            raise SpuError("this loop has ended; only final() works outside its `with`", caller())
        return scopes[scopes.index(self) :]

    def _set_next(self, variable: Value, value: Value) -> None:
        self._carried[variable] = replace(self._variable(variable), next=value._number)

    def _variable(self, variable: Value) -> routine.Carried:
        if variable not in self._carried:
            raise SpuError("this value did not come from the loop's carry()", caller())
        return self._carried[variable]
