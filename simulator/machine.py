"""The registers and the local store, in one piece of memory that translated code can address."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.system import WATCH_LOADS, WATCH_STORES

QUADWORDS = LOCAL_STORE_SIZE // 16
LONGEST_BLOCK = 4096
"""In instructions."""

# A quadword's flags say which accesses translated code must leave to the reference engine.
HOLDS_CODE = 4
HOOKED_LOADS = 8
HOOKED_STORES = 16
STOPS_LOADS = WATCH_LOADS | HOOKED_LOADS
STOPS_STORES = WATCH_STORES | HOOKED_STORES | HOLDS_CODE

# Offsets in the arena.
REGISTERS = 0
FPSCR = REGISTERS + 128 * 16
DMA_PARAMETERS = FPSCR + 16
"""Five more quadwords, of which only the first words count."""
MAILBOX = FPSCR + 128
"""Eight 64-bit words, through which the driver and translated code talk."""
STACK_MARKS = MAILBOX + 64
"""The 64-bit words of `stack.Mark`."""
HINT_TARGETS = STACK_MARKS + 64
"""For each slot of `hints.Hint`, its target as a 64-bit word."""
UNDO_LOG = HINT_TARGETS + 64
"""For each store of the current block: its address, and 16 bytes on, what it overwrote."""
FLAGS = UNDO_LOG + LONGEST_BLOCK * 32
STORE = FLAGS + QUADWORDS + 64  # Flags are read eight at a time, so a gap follows them.
_ARENA_SIZE = STORE + LOCAL_STORE_SIZE
_CACHE_LINE = 64
_FLAGS_WITHOUT_CODE = bytes(flags for flags in range(32) if not flags & HOLDS_CODE)
_WORDS = struct.Struct("=4I")


class Machine:
    def __init__(self, warn: Callable[..., None], code_written: Callable[[int, int], None]) -> None:
        """`code_written(start, end)` hears of each write to a range in which there is decoded code."""
        self.warn: Callable[..., None] = warn
        self._code_written = code_written
        self._write_log: list[tuple[int, bytes]] | None = None
        memory = np.zeros(_ARENA_SIZE + _CACHE_LINE, np.uint8)
        self.arena = memory[-memory.ctypes.data % _CACHE_LINE :][:_ARENA_SIZE]
        self.regs: NDArray[np.uint32] = self.arena[REGISTERS:FPSCR].view(np.uint32).reshape(128, 4)
        self.fpscr: NDArray[np.uint32] = self.arena[FPSCR : FPSCR + 16].view(np.uint32)
        self.flags = self.arena[FLAGS : FLAGS + QUADWORDS]
        self.store = self.arena[STORE:]
        """In the SPU's byte order. Write through `write`, so that changed code is noticed."""
        # For small accesses, views without NumPy are several times quicker.
        self.bytes = self.store.data
        self.hint_targets = self.arena[HINT_TARGETS:UNDO_LOG].data.cast("q")
        self.stack_marks = self.arena[STACK_MARKS:HINT_TARGETS].data.cast("q")
        self.synced = bytearray(LOCAL_STORE_SIZE)
        """The local store without what the program has stored since its last `sync`."""
        self.synced_end, self._synced_bytes = LOCAL_STORE_SIZE, memoryview(self.synced)
        self.on_write: Callable[[int, int], None] | None = None
        """Hears of each range that something other than a store writes."""
        self.saved: bytearray | None = None
        """A copy of the local store to go back to. What comes from outside the SPU reaches it too."""
        self.flag_bytes = self.flags.data
        self.dma_parameters = self.arena[DMA_PARAMETERS : DMA_PARAMETERS + 5 * 16].data.cast("I")[::4]
        self.register_bytes = self.arena[REGISTERS:FPSCR].data

    @property
    def is_observed(self) -> bool:
        """Whether anything has to hear of each `write`."""
        return self.on_write is not None or self.saved is not None or self._write_log is not None

    def register(self, number: int) -> tuple[int, ...]:
        return _WORDS.unpack_from(self.register_bytes, 16 * number)

    def set_registers(self, first: int, values: Iterable[tuple[int, ...]]) -> None:
        for number, words in enumerate(values, first):
            _WORDS.pack_into(self.register_bytes, 16 * number, *words)

    def save_registers(self) -> NDArray[np.uint8]:
        """With the FPSCR, the parameters of DMA, the stack's marks and the hints' targets."""
        return self.arena[:UNDO_LOG].copy()

    def restore_registers(self, saved: NDArray[np.uint8]) -> None:
        for part in (slice(MAILBOX), slice(STACK_MARKS, UNDO_LOG)):
            self.arena[part] = saved[part]

    @contextlib.contextmanager
    def logging_writes(self) -> Iterator[list[tuple[int, bytes]]]:
        log: list[tuple[int, bytes]] = []
        self._write_log = log
        try:
            yield log
        finally:
            self._write_log = None

    def sync(self, end: int = LOCAL_STORE_SIZE) -> None:
        """From here on, instruction fetch is sure to see every store so far. Of what lies from `end` up,
        nothing is known then."""
        self._synced_bytes[:end], self.synced_end = self.bytes[:end], end

    def read(self, address: int, size: int) -> bytes:
        """Reads the local store, wrapping at its end."""
        address %= LOCAL_STORE_SIZE
        data = self.bytes[address : address + size].tobytes()
        return data if len(data) == size else data + self.read(0, size - len(data))

    def write(self, address: int, data: bytes) -> None:
        """Writes the local store, wrapping at its end, and forgets the code that was there."""
        address %= LOCAL_STORE_SIZE
        if self._write_log is not None:
            self._write_log.append((address, data))
        end = min(address + len(data), LOCAL_STORE_SIZE)
        self.bytes[address:end] = self.synced[address:end] = data[: end - address]
        if self.on_write:
            self.on_write(address, end)
        if self.saved is not None:
            self.saved[address:end] = data[: end - address]
        if self.flag_bytes[address >> 4 : end + 15 >> 4].tobytes().strip(_FLAGS_WITHOUT_CODE):
            self._code_written(address, end)
        if end - address < len(data):
            self.write(0, data[end - address :])
