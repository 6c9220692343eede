"""Which of a loop's loads and stores may touch the same quadword, and how many passes apart."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from spulab.isa.instruction_set import Memory
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.scheduler.ir.operations import ANYWHERE, READ_ONLY, Op, is_move, symbol_and_offset

HORIZON = 24
"""Accesses further apart than this many passes are simply kept in order."""
_QUADWORD = 16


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


_MOST_UNKNOWNS = 6


def sum_of(op: Op, sources: Sequence[Sum]) -> Sum | None:
    """The preferred word of the result, if it is linear in the operands."""
    mnemonic, immediate = op.definition.mnemonic, op.immediates[0] if op.immediates else 0
    if mnemonic in ("il", "ila"):
        return Sum.of(immediate)
    if any(len(source.unknowns) > _MOST_UNKNOWNS for source in sources):
        return None
    if mnemonic == "a":
        return sources[0].plus(sources[1])
    if mnemonic == "sf":
        return sources[1].plus(sources[0], -1)
    if mnemonic == "ai" or is_move(op):
        return sources[0].plus(Sum.of(immediate))
    if mnemonic == "shli" and isinstance(immediate, int) and immediate < 32 and immediate % 8:
        return Sum.of(0).plus(sources[0], 1 << immediate)
    return None


def _address(op: Op, sources: Sequence[Sum]) -> Sum:
    address = Sum.of(op.immediates[0] if op.immediates else 0)
    for source in sources[op.definition.memory is Memory.STORE :]:
        address = address.plus(source)
    return address


def _addresses(ops: Sequence[Op]) -> Iterator[dict[int, Sum]]:
    """For pass after pass, each access's address in terms of the registers before the first."""
    held: dict[int, Sum] = {}
    for number in range(HORIZON):
        addresses = {}
        for index, op in enumerate(ops):
            sources = [held.get(register) or Sum.of((register,)) for register in op.sources]
            if op.definition.memory is not Memory.NONE:
                addresses[index] = _address(op, sources)
            if op.result is not None:
                held[op.result] = sum_of(op, sources) or Sum.of((number, index))
        yield addresses


def _may_overlap(one: Sum, other: Sum) -> bool:
    distance = (one.constant - other.constant) % LOCAL_STORE_SIZE
    return one.unknowns != other.unknowns or not _QUADWORD <= distance <= LOCAL_STORE_SIZE - _QUADWORD


def memory_dependences(ops: Sequence[Op]) -> Iterator[tuple[int, int, int]]:
    """(earlier, later, passes between) for the nearest overlap that cannot be ruled out."""
    passes = list(_addresses(ops))
    for earlier, address in passes[0].items():
        for later in passes[0]:
            one, other = ops[earlier], ops[later]
            regions = {one.region, other.region}
            shared = READ_ONLY not in regions and len(regions - {ANYWHERE}) < 2
            if shared and Memory.STORE in (one.definition.memory, other.definition.memory):
                ages = range(int(later <= earlier), HORIZON)
                yield (
                    earlier,
                    later,
                    next((n for n in ages if _may_overlap(address, passes[n][later])), HORIZON),
                )
