"""Registers for a kernel. The SPU's do not rotate, so each unrolled copy of a value gets its own.

A value's life is an arc of the unrolled kernel's slots, which wrap round. It is kept as a bit mask.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spulab.scheduler.pipelining.body import Body, Use


class Life(NamedTuple):
    """In slots, two to a cycle, from the start of the value's pass. At `end` its register is free again."""

    start: int
    end: int


@dataclass(frozen=True)
class Timetable:
    """A schedule, shifted so that the last exit ends an interval and the first node is in the first one."""

    body: Body
    interval: int
    slots: tuple[int, ...]

    @classmethod
    def of(cls, body: Body, interval: int, times: Sequence[int]) -> Timetable:
        origin = times[body.exits[-1]] + 1
        origin += (min(times) - origin) // interval * interval
        slots = (2 * (time - origin) + node.pipe for time, node in zip(times, body.nodes, strict=True))
        return cls(body, interval, tuple(slots))

    @property
    def period(self) -> int:
        return 2 * self.interval

    @property
    def stages(self) -> int:
        return max(self.slots) // self.period + 1

    @property
    def mean_live(self) -> float:
        return sum(life.end - life.start for life in self.lives().values()) / self.period

    def lives(self) -> dict[int, Life]:
        nodes = self.body.nodes
        ends = {
            index: self.slots[index] + 1 for index, node in enumerate(nodes) if node.op.result is not None
        }
        for slot, node in zip(self.slots, nodes, strict=True):
            for source in (*node.sources, *node.live_out.values()):
                if isinstance(source, Use):
                    ends[source.node] = max(ends[source.node], slot + source.age * self.period)
        return {index: Life(self.slots[index], end) for index, end in ends.items()}


class _Chain(NamedTuple):
    """Values that take over each other's register, each with how many passes it comes after the first."""

    members: tuple[Use, ...]
    life: Life


def _chains(timetable: Timetable) -> list[_Chain]:
    nodes, lives, period = timetable.body.nodes, timetable.lives(), timetable.period
    takers = {node.tied.node: Use(index, node.tied.age) for index, node in enumerate(nodes) if node.tied}
    chains, seen = [], set()
    for first in sorted(lives, key=lambda index: nodes[index].tied is not None):
        members, member = [], Use(first, 0)
        while member.node not in seen:
            seen.add(member.node)
            members.append(member)
            if taker := takers.get(member.node):
                member = Use(taker.node, member.age + taker.age)
        if members:
            last = members[-1]
            chains.append(
                _Chain(tuple(members), Life(lives[first].start, lives[last.node].end + last.age * period))
            )
    return chains


def least_unrolling(timetable: Timetable) -> int:
    return max([1, *(-((life.start - life.end) // timetable.period) for _, life in _chains(timetable))])


def assign_registers(timetable: Timetable, unrolling: int) -> dict[int, list[int]] | None:
    """For each value, its register in the passes 0 to `unrolling` - 1; or None if there are too few.

    A value that is in the source's own register needs no copying before the loop or after it. But that
    packs the rest less tightly, so it may have to be kept to values that fill a register anyway.
    """
    register_of = {
        use.node: own_register for use, own_register in timetable.body.initial.items() if use.age == 1
    }
    live_out = timetable.body.nodes[timetable.body.exits[-1]].live_out
    register_of = {
        source.node: own_register for own_register, source in live_out.items() if isinstance(source, Use)
    } | register_of
    assignments = (_assign(timetable, unrolling, register_of, least) for least in (0, timetable.period))
    return next((assigned for assigned in assignments if assigned is not None), None)


def _assign(
    timetable: Timetable, unrolling: int, register_of: Mapping[int, int], least_life: int
) -> dict[int, list[int]] | None:
    body, period = timetable.body, timetable.period
    circumference = period * unrolling
    whole = (1 << circumference) - 1
    busy = dict.fromkeys(body.free, 0)
    assigned = {index: [0] * unrolling for index in timetable.lives()}

    def give(chain: _Chain, number: int, register: int) -> None:
        start, end = chain.life
        arc = ((1 << end - start) - 1) << (start + number * period) % circumference
        busy[register] |= (arc | arc >> circumference) & whole
        for node, age in chain.members:
            assigned[node][(number + age) % unrolling] = register

    arcs = []
    for chain in _chains(timetable):
        start, end = chain.life
        own_register = next(
            (
                register_of[node]
                for node, _ in chain.members
                if node in register_of and busy.get(register_of[node]) == 0
            ),
            None,
        )
        if own_register is not None and least_life <= end - start <= period:
            for number in range(unrolling):
                give(chain, number, own_register)
        else:
            starts = ((start + number * period) % circumference for number in range(unrolling))
            arcs += [
                (at + end - start <= circumference, at, number, chain) for number, at in enumerate(starts)
            ]

    # Those that cross the kernel's head go first; each takes the register that is needed again soonest.
    for _, at, number, chain in sorted(arcs):
        length = chain.life.end - chain.life.start
        rooms = []
        for rank, mask in enumerate(busy.values()):
            ahead = (mask | mask << circumference) >> at
            room = (ahead & -ahead).bit_length() - 1 if mask else 2 * circumference
            if room >= length:
                rooms.append((room, rank))
        if not rooms:
            return None
        give(chain, number, body.free[min(rooms)[1]])
    return assigned
