"""Registers as sums of unknown numbers: what the passes know of addresses and counters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from spulab.isa.instruction_set import Memory
from spulab.isa.traits import linear_form
from spulab.scheduler.ir.operations import Op, symbol_and_offset

_MOST_UNKNOWNS = 6
_WHOLE_BYTES = (1 << 8, 1 << 16, 1 << 24)
"""The checker knows a shift by these as a move of bytes, and could not follow it as a product."""


class Sum(NamedTuple):
    """A register's preferred word: unknown numbers, each with its factor, and a constant."""

    unknowns: frozenset[tuple[Hashable, int]]
    constant: int

    @classmethod
    def of(cls, value: Hashable) -> Sum:
        """A number, an assembler expression, or any other name for an unknown."""
        unknown, constant = symbol_and_offset(value) if isinstance(value, int | str) else (value, 0)
        return cls(frozenset(() if unknown is None else {(unknown, 1)}), constant)

    def plus(self, other: Sum, factor: int = 1) -> Sum:
        unknowns = self.unknowns
        if other.unknowns:
            factors = Counter(dict(unknowns))
            factors.update({unknown: factor * own for unknown, own in other.unknowns})
            unknowns = frozenset(item for item in factors.items() if item[1])
        return Sum(unknowns, self.constant + factor * other.constant)


def sum_of(op: Op, sources: Sequence[Sum]) -> Sum | None:
    """The preferred word of the result, if it is linear in the operands."""
    form = linear_form(op.definition, op.immediates)
    if form is None or any(factor in _WHOLE_BYTES for factor in form.factors):
        return None
    if any(len(source.unknowns) > _MOST_UNKNOWNS for source in sources):
        return None
    total = Sum.of(form.constant)
    for source, factor in zip(sources, form.factors, strict=True):
        total = total.plus(source, factor)
    for expression in form.unknowns:
        total = total.plus(Sum.of(expression))
    return total


def address_sources(op: Op) -> tuple[int, ...]:
    """The registers that a load or a store adds up to its address."""
    return op.sources[1:] if op.definition.memory is Memory.STORE else op.sources


def address_of(op: Op, parts: Sequence[Sum]) -> Sum:
    """`parts` are the values of its `address_sources`."""
    address = Sum.of(op.immediates[0] if op.immediates else 0)
    for part in parts:
        address = address.plus(part)
    return address
