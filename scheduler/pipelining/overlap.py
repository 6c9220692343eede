"""Which of a loop's loads and stores may touch the same quadword, and how many passes apart."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from spulab.isa.instruction_set import Memory
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.scheduler.analysis.sums import Sum, address_of, address_sources, sum_of
from spulab.scheduler.ir.function import SharedPointer
from spulab.scheduler.ir.operations import ANYWHERE, READ_ONLY, Op, is_spill

HORIZON = 24
"""Accesses further apart than this many passes are simply kept in order."""
_QUADWORD = 16


def _addresses(ops: Sequence[Op], shared: Mapping[int, SharedPointer]) -> Iterator[dict[int, Sum]]:
    """For one iteration after another, each access's address in terms of the registers before the first."""
    held = {
        register: Sum.of(("group", group)).plus(Sum.of(offset))
        for register, (group, offset) in shared.items()
    }

    def value(register: int) -> Sum:
        return held.get(register) or Sum.of((register,))

    for number in range(HORIZON):
        addresses = {}
        for index, op in enumerate(ops):
            if op.definition.memory is not Memory.NONE:
                addresses[index] = address_of(op, [value(register) for register in address_sources(op)])
            if op.result is not None:
                held[op.result] = sum_of(op, [value(r) for r in op.sources]) or Sum.of((number, index))
        yield addresses


def _may_overlap(one: Sum, other: Sum) -> bool:
    distance = (one.constant - other.constant) % LOCAL_STORE_SIZE
    return one.unknowns != other.unknowns or not _QUADWORD <= distance <= LOCAL_STORE_SIZE - _QUADWORD


def _may_conflict(one: Op, other: Op) -> bool:
    """A loop that is pipelined stores to no spill slot."""
    regions = {READ_ONLY if is_spill(op) else op.region for op in (one, other)}
    share_memory = READ_ONLY not in regions and len(regions - {ANYWHERE}) < 2
    return share_memory and Memory.STORE in (one.definition.memory, other.definition.memory)


def memory_dependences(
    ops: Sequence[Op], shared: Mapping[int, SharedPointer]
) -> Iterator[tuple[int, int, int]]:
    """(earlier, later, iterations between) for the nearest overlap that cannot be ruled out."""
    iterations = list(_addresses(ops, shared))
    for earlier, address in iterations[0].items():
        for later in iterations[0]:
            if _may_conflict(ops[earlier], ops[later]):
                ages = range(0 if earlier < later else 1, HORIZON)
                overlaps = (age for age in ages if _may_overlap(address, iterations[age][later]))
                yield earlier, later, next(overlaps, HORIZON)
