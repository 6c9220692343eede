"""Follows the stack pointer: how deep the stack gets, and whether it runs into the program or its heap.

By the ABI, word 1 of `$1` holds the room that is left, and `sbrk` takes the heap out of that. Code that moves
the stack pointer moves both words alike. A program that sets `$1` in another way has its own stack, or none,
and is no longer followed.
"""

from __future__ import annotations

import enum
from collections.abc import Callable

from spulab.isa.abi import STACK_POINTER
from spulab.isa.instruction_set import Instruction
from spulab.isa.program import LOCAL_STORE_SIZE, Program
from spulab.simulator.machine import Machine
from spulab.support.errors import SpuError

_NO_LIMIT = -(1 << 40)


class Mark(enum.IntEnum):
    """What translated code shares. It moves `LOWEST`, and leaves whatever passes a limit to `Stack`."""

    LOWEST = 0
    LEAST_ADDRESS = 1
    LEAST_ROOM = 2
    FOLLOWING = 3


def steps_stack(instruction: Instruction) -> bool:
    """Whether it adds to the stack pointer, or subtracts from it."""
    mnemonic, reads = instruction.definition.mnemonic, instruction.reads
    moved = reads[1:] if mnemonic == "sf" else reads
    return instruction.write == STACK_POINTER and mnemonic in ("a", "ai", "sf") and STACK_POINTER in moved


def offset_below_stack(instruction: Instruction) -> int:
    """For a store below the stack pointer, as a function without a frame makes, its offset; or else 0."""
    if instruction.definition.mnemonic == "stqd" and instruction.values["ra"] == STACK_POINTER:
        return min(instruction.immediates[0], 0)
    return 0


class Stack:
    def __init__(self, machine: Machine, program: Program) -> None:
        self._machine, self._program, self._end = machine, program, program.end
        self._marks = machine.stack_marks
        self.begin(None)

    def begin(self, top: int | None) -> None:
        """`top` is the stack pointer that the run is given, if it is given one."""
        self.top = self._marks[Mark.LOWEST] = top or 0
        self._follow(top is not None)

    def _follow(self, following: bool) -> None:
        self._marks[Mark.FOLLOWING] = int(following)
        self._marks[Mark.LEAST_ADDRESS] = self._end if following else _NO_LIMIT
        self._marks[Mark.LEAST_ROOM] = 0 if following else _NO_LIMIT

    @property
    def peak(self) -> int:
        return self.top - self._marks[Mark.LOWEST]

    def watched(self, instruction: Instruction, run: Callable[[], int | None]) -> Callable[[], int | None]:
        """`run`, with the checks that its instruction needs."""
        machine, offset = self._machine, offset_below_stack(instruction)

        def store_below() -> int | None:
            address, room = self._pointer()
            if self._marks[Mark.FOLLOWING]:
                self._reach(instruction, address + offset, room + offset)
            return run()

        def move_pointer() -> int | None:
            before, saved = self._pointer(), machine.register(STACK_POINTER)
            outcome = run()
            if self._marks[Mark.FOLLOWING]:
                try:
                    self._moved(instruction, before)
                except SpuError:
                    machine.set_registers(STACK_POINTER, [saved])
                    raise
            return outcome

        if instruction.write == STACK_POINTER:
            return move_pointer
        return store_below if offset else run

    def _pointer(self) -> tuple[int, int]:
        address, room, _, _ = self._machine.register(STACK_POINTER)
        return _signed(address), _signed(room)

    def _moved(self, instruction: Instruction, before: tuple[int, int]) -> None:
        address, room = self._pointer()
        if steps_stack(instruction):
            if address < before[0]:
                self._reach(instruction, address, room)
        elif not self._marks[Mark.LOWEST] <= address <= LOCAL_STORE_SIZE:
            if address - room == before[0] - before[1] != 0:
                self._reach(instruction, address, room)
            else:
                self._follow(False)

    def _reach(self, instruction: Instruction, address: int, room: int) -> None:
        if address >= self._end and room >= 0:
            self._marks[Mark.LOWEST] = min(self._marks[Mark.LOWEST], address)
        elif address % 16:
            self._follow(False)
        else:
            raise self._overflow(instruction, address, room)

    def _overflow(self, instruction: Instruction, address: int, room: int) -> SpuError:
        program, at = self._program, instruction.address
        what, limit = ("the program", self._end) if address < self._end else ("the heap", address - room)
        line = program.lines.get(at)
        return SpuError(
            f"the stack grew into {what}, at {program.describe(at)}",
            line and line.location,
            (f"note: it needs {self.top - address:,} bytes, and there is room for {self.top - limit:,}",),
        )


def _signed(word: int) -> int:
    return word - (1 << 32) if word >> 31 else word
