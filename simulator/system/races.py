"""Warns of a buffer that is used before the DMA on it was awaited.

Such a program may seem to work, here and on hardware, but only by luck.
"""

from __future__ import annotations

from typing import NamedTuple

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.system.commands import Action, Command
from spulab.simulator.system.seam import WATCH_LOADS, WATCH_STORES, Machine, Topic

_WATCHES = WATCH_LOADS | WATCH_STORES
# Tables for `bytes.translate`, which changes a short row of flags sooner than NumPy does.
_WITH = {watch: bytes(flags | watch for flags in range(256)) for watch in (WATCH_STORES, _WATCHES)}
_WITHOUT = bytes(flags & ~_WATCHES for flags in range(256))
_Key = tuple[int, int, int, int]


class Buffer(NamedTuple):
    command: Command
    first: int
    last: int
    """Quadword numbers; `last` is excluded."""
    start: int
    end: int

    @property
    def watch(self) -> int:
        return WATCH_LOADS | WATCH_STORES if self.command.opcode.action is Action.GET else WATCH_STORES

    @property
    def key(self) -> _Key:
        """Of buffers that agree in this, the latest is the last to be awaited and stands for the others."""
        return self.start, self.end, self.command.tag, self.watch

    def __str__(self) -> str:
        command = self.command
        return f"the buffer of a {command.opcode.name} ({self.end - self.start} bytes at {self.start:#x})"


class Races:
    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.buffers: dict[_Key, Buffer] = {}

    def begin(self, command: Command, start: int, size: int) -> None:
        if start + size > LOCAL_STORE_SIZE:
            self.begin(command, 0, start + size - LOCAL_STORE_SIZE)
            size = LOCAL_STORE_SIZE - start
        new = Buffer(command, start // 16, (start + size + 15) // 16, start, start + size)
        if self.buffers:
            self._check_overlap(new)
        self._flag(new, _WITH[new.watch])
        previous = next(reversed(self.buffers.values()), None)
        if previous and previous.command is command and previous.end == new.start:
            new = self.buffers.pop(previous.key)._replace(last=new.last, end=new.end)
        self.buffers.pop(new.key, None)
        self.buffers[new.key] = new

    def touch(self, address: int, *, store: bool) -> None:
        quadword, access = address % LOCAL_STORE_SIZE // 16, WATCH_STORES if store else WATCH_LOADS
        for buffer in self.buffers.values():
            if buffer.first <= quadword < buffer.last and buffer.watch & access:
                self._warn("a store to" if store else "a load from", buffer)
                return

    def awaited(self, tags: int, serial: int, barrier: int) -> None:
        """The commands of these tag groups before `serial` are known to be done, and all before `barrier`."""
        self.keep(
            [
                buffer
                for buffer in self.buffers.values()
                if buffer.command.serial >= (serial if tags >> buffer.command.tag & 1 else barrier)
            ]
        )

    def keep(self, buffers: list[Buffer]) -> None:
        for buffer in self.buffers.values():
            self._flag(buffer, _WITHOUT)
        self.buffers = {buffer.key: buffer for buffer in buffers}
        for buffer in buffers:
            self._flag(buffer, _WITH[buffer.watch])

    def warn_of_puts(self) -> None:
        """The program ends. Whoever waits for that may read main memory before its puts have landed."""
        for buffer in self.buffers.values():
            command = buffer.command
            if command.opcode.name.startswith("put"):
                message = (
                    f"the program ends, and this {command.opcode.name} was never awaited (tag {command.tag})"
                )
                self.machine.warn(message, Topic.NEVER_AWAITED, command.issued_by)

    def _flag(self, buffer: Buffer, table: bytes) -> None:
        flags = self.machine.flag_bytes[buffer.first : buffer.last]
        flags[:] = flags.tobytes().translate(table)

    def _check_overlap(self, new: Buffer) -> None:
        flags = self.machine.flag_bytes[new.first : new.last].tobytes()
        if flags == flags.translate(_WITHOUT):
            return
        for old in self.buffers.values():
            overlaps = old.start < new.end and new.start < old.end and old.command is not new.command
            if overlaps and (old.watch | new.watch) & WATCH_LOADS and not new.command.follows(old.command):
                self._warn(f"a {new.command.opcode.name} uses", old)
                return

    def _warn(self, access: str, buffer: Buffer) -> None:
        self.machine.warn(f"{access} {buffer} before tag {buffer.command.tag} was awaited", Topic.DMA_RACE)
