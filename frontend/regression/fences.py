"""Stopping a call at its first load or store outside the memory that it was given."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from spulab.isa.abi import LINK_SLOT, RED_ZONE
from spulab.isa.program import LOCAL_STORE_SIZE, Program
from spulab.simulator.hooks import Hook
from spulab.simulator.spu import Spu

Mask = NDArray[np.bool_]
"""One entry for each byte of the local store."""

GAP = 256
"""Bytes around each buffer. A load may stray into them, as unaligned loads and pipelined loops do."""


def mask_of(*spans: range) -> Mask:
    mask = np.zeros(LOCAL_STORE_SIZE, np.bool_)
    for span in spans:
        mask[max(span.start, 0) : span.stop] = True
    return mask


def heap(program: Program) -> range:
    """What counts as `malloc`'s, if the program has one: the lower half of the free memory."""
    return range(program.end, (program.end + LOCAL_STORE_SIZE) // 2 & -16 if "sbrk" in program.symbols else 0)


def loaded(program: Program) -> Mask:
    return mask_of(heap(program), *(range(s.address, s.address + len(s.data)) for s in program.segments))


def variables(program: Program) -> Mask:
    """The program's own memory, but for its instructions. Assembly may keep data among them."""
    mask = loaded(program)
    for segment in program.segments:
        if segment.executable:
            words = range(segment.address & -4, segment.address + len(segment.data), 4)
            for address in [word for word in words if word in program.lines] or words:
                mask[address : address + 4] = False
    return mask


@dataclass(frozen=True)
class Breach:
    instruction: int | None
    quadword: int
    cause: str = field(compare=False)


class Fences:
    """Hooks on all the memory that is out of bounds, so that a call which stays inside runs at full speed."""

    def __init__(self, spu: Spu, own: Mask, buffers: Mapping[int, range], outputs: Mask, stack: int) -> None:
        """`own` and `outputs` may be written. `buffers` are all those passed, by their argument's number."""
        self.breach: Breach | None = None
        self._spu, self._buffers, self._stack = spu, buffers, stack
        surroundings = (range(span.start - GAP, span.stop + GAP) for span in buffers.values())
        self._readable = loaded(spu.program) | own | mask_of(range(stack, stack + 32), *surroundings)
        self._writable = own | outputs | mask_of(range(stack + LINK_SLOT, stack + 32))
        if heap(spu.program):  # sbrk corrects the free stack size in every back chain.
            self._writable |= mask_of(range(stack, stack + LINK_SLOT))
        self._handles: list[int] = []
        self._open_stack(stack)

    def remove(self) -> None:
        while self._handles:
            self._spu.hook_del(self._handles.pop())

    def look_for_other_writers(self, before: NDArray[np.uint8], after: NDArray[np.uint8]) -> None:
        """The host's calls and DMA write past the hooks, so they show only in what they leave behind."""
        if len(strays := np.flatnonzero((before != after) & ~self._writable)) and not self.breach:
            address = int(strays[0])
            self.breach = Breach(None, address, f"a host call or DMA writes to {self._describe(address)}")

    def _open_stack(self, pointer: int) -> None:
        """The stack may grow down to the end of the program."""
        frames = mask_of(range(max(pointer - RED_ZONE, self._spu.program.end) & -16, self._stack))
        self._readable |= frames
        self._writable |= frames
        self._deepest = pointer
        self.remove()
        closed = {
            Hook.MEM_READ: ~self._readable.reshape(-1, 16).any(axis=1),
            Hook.MEM_WRITE: ~self._writable.reshape(-1, 16).all(axis=1),
        }
        for kind, quadwords in closed.items():
            edges = np.flatnonzero(np.diff(quadwords, prepend=False, append=False)) * 16
            for begin, end in edges.reshape(-1, 2).tolist():
                self._handles.append(self._spu.hook_add(kind, self._touched, begin=begin, end=end - 1))

    def _touched(self, spu: Spu, access: Hook, address: int, size: int, value: int, _: object) -> None:
        # A prologue stores the back chain at the foot of its frame before it moves $1 there.
        pointer = int(spu.regs[1, 0])
        if access is Hook.MEM_WRITE and value >> 96 == pointer and spu.program.end <= address < pointer:
            pointer = address
        if pointer < self._deepest:
            self._open_stack(pointer)
        quadword = slice(address, address + size)
        if access is Hook.MEM_READ:
            if not self._readable[quadword].any():
                self._stop(address, f"this loads from {self._describe(address)}, which nothing wrote")
            return
        # To store a few bytes is to store their neighbours back unchanged, and memcpy does a quadword more.
        changed = np.frombuffer(spu.mem_read(address, size), np.uint8) != list(value.to_bytes(size))
        allowed = self._writable[quadword]
        if (changed & ~allowed).any():
            first = int(np.argmax(changed & ~allowed)) if allowed.any() else 0
            self._stop(address, f"this writes to {self._describe(address + first)}")

    def _stop(self, address: int, cause: str) -> None:
        self.breach = self.breach or Breach(self._spu.pc, address, cause)
        self._spu.emu_stop()

    def _describe(self, address: int) -> str:
        def distance(item: tuple[int, range]) -> int:
            return max(item[1].start - address, address - item[1].stop + 1, 0)

        nearest = min(self._buffers.items(), key=distance, default=None)
        if nearest and distance(nearest) <= GAP:
            number, span = nearest
            if address in span:
                return f"argument {number}, which is read-only (pass a bytearray for an output)"
            return f"offset {address - span.start} of argument {number}, a buffer of {len(span)} bytes"
        if self._stack <= address < self._stack + GAP:
            return f"the caller's frame, {address - self._stack} bytes above its $1"
        return f"{self._spu.program.describe(address)}, outside the buffers, the stack and the program's data"
