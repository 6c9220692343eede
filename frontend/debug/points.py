"""Breakpoints and watchpoints, and the stops that they make."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from spulab.isa.program import Program
from spulab.simulator.cell import Cell
from spulab.simulator.driver import Driver
from spulab.simulator.hooks import Hook
from spulab.simulator.spu import Spu

BY_NO_INSTRUCTION = -1


class Moment(NamedTuple):
    """Everything before a cycle has happened, and one SPU has run so many instructions. They sort by time."""

    cycle: int
    spu: int
    executed: int


@dataclass
class Point:
    """A breakpoint stops every SPU, and a watchpoint watches one."""

    number: int
    text: str
    addresses: frozenset[int] = frozenset()
    register: int | None = None
    memory: range | None = None
    spu: int = 0
    is_temporary: bool = False

    @property
    def kind(self) -> str:
        return "Breakpoint" if self.addresses else "Watchpoint"


class Hit(NamedTuple):
    point: Point
    moment: Moment
    """Just before the instruction, or the write."""
    writer: int | None = None
    old: bytes = b""
    new: bytes = b""


class Points:
    """A register is watched by breakpoints on the instructions that write it, and memory by a hook."""

    def __init__(self, cell: Cell) -> None:
        self.all: list[Point] = []
        self._cell = cell
        self._armed: list[Point] = []
        self._hooks: list[tuple[Spu, int]] = []
        self._writing: dict[int, list[Hit]] = {}
        """By SPU, what its current instruction is about to set off."""
        self._written: list[Hit] = []
        self._seen: dict[int, bytes] = {}

    def arm(self, points: list[Point]) -> None:
        """From now on just these stop the chip. It is called again after each jump in time."""
        self._writing.clear()
        self._written.clear()
        self._seen = {point.number: self._value(point) for point in points if point.memory}
        if points == self._armed:
            return
        self._armed = list(points)
        while self._hooks:
            spu, handle = self._hooks.pop()
            spu.hook_del(handle)
        for number, spu in enumerate(self._cell.spus):
            own = [point for point in points if point.spu == number]
            writers = (_writers(spu.program, point.register) for point in own if point.register is not None)
            spu._driver.hooks.breakpoints = set().union(*writers, *(point.addresses for point in points))
            spu._driver.hooks_changed()
            for point in own:
                if span := point.memory:
                    handle = spu.hook_add(
                        Hook.MEM_WRITE, self._stores, user_data=point, begin=span[0], end=span[-1]
                    )
                    self._hooks.append((spu, handle))
            watches_memory = any(point.memory for point in own)
            spu._machine.on_write = functools.partial(self._arrives, number) if watches_memory else None

    def before(self, spu: int) -> list[Hit]:
        """The SPU stands before an instruction. Gives its breakpoints, and gets ready for what it writes."""
        driver = self._driver(spu)
        if driver.pc not in driver.hooks.breakpoints:
            return []
        moment = self.moment(spu)
        for point in self._armed:
            if (
                point.spu == spu
                and point.register is not None
                and driver.pc in _writers(driver.program, point.register)
            ):
                self._writing[spu] = [Hit(point, moment, driver.pc, self._value(point))]
                driver.last_step = driver.traced_instructions + 1
        return [Hit(point, moment) for point in self._armed if driver.pc in point.addresses]

    def after(self, spu: int) -> list[Hit]:
        """The watchpoints that the SPU's last instruction set off."""
        hits = [hit._replace(new=self._value(hit.point)) for hit in self._writing.pop(spu, ())]
        self._seen |= {hit.point.number: hit.new for hit in hits}
        return hits

    def written(self) -> list[Hit]:
        """Those that DMA or the host set off."""
        hits, self._written = self._written, []
        return hits

    def moment(self, spu: int) -> Moment:
        return Moment(self._cell._turns.now, spu, self._driver(spu).executed)

    def _driver(self, spu: int) -> Driver:
        return self._cell.spus[spu]._driver

    def _value(self, point: Point) -> bytes:
        spu = self._cell.spus[point.spu]
        if point.memory:
            return spu.mem_read(point.memory.start, len(point.memory))
        return spu.regs[point.register].astype(">u4").tobytes()

    def _stores(self, spu: Spu, access: Hook, address: int, size: int, value: int, point: Point) -> None:
        """To store a few bytes is to store their neighbours back, which does not count as writing those."""
        assert point.memory is not None
        watched = slice(max(point.memory.start - address, 0), min(point.memory.stop - address, size))
        if watched == slice(0, size) or value.to_bytes(size)[watched] != spu.mem_read(address, size)[watched]:
            moment = Moment(spu._driver.chip.state.now, point.spu, spu._driver.executed)
            self._writing.setdefault(point.spu, []).append(Hit(point, moment, spu.pc, self._value(point)))
            spu.emu_stop()

    def _arrives(self, spu: int, start: int, end: int) -> None:
        chip = self._driver(spu).chip
        for point in self._armed:
            if point.spu == spu and point.memory and start < point.memory.stop and point.memory.start < end:
                old, self._seen[point.number] = self._seen[point.number], self._value(point)
                moment = Moment(chip.state.now, spu, BY_NO_INSTRUCTION)
                self._written.append(Hit(point, moment, None, old, self._value(point)))
                chip.until = min(chip.until, chip.state.now + 1)


@functools.lru_cache(maxsize=16)
def _writers(program: Program, register: int) -> frozenset[int]:
    def addresses() -> Iterator[int]:
        for segment in program.segments:
            for offset in range(0, len(segment.data) - 3, 4) if segment.executable else ():
                instruction = program.instructions.decode(int.from_bytes(segment.data[offset : offset + 4]))
                if instruction and instruction.write == register:
                    yield segment.address + offset

    return frozenset(addresses())
