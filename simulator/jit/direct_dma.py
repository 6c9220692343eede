"""A get or a put that has a lone SPU's MFC to itself is issued and awaited within translated code.

Until it is awaited, such a command is only noted and its buffer flagged: nothing can see its data without
coming back to Python first. `DirectDma` then hands it to the real MFC, with the cycle of its issue.
"""

from __future__ import annotations

import enum
import math
from typing import TYPE_CHECKING

import numpy as np

from spulab.isa.abi import STACK_POINTER
from spulab.simulator.blocks import Block
from spulab.simulator.system.bus import Port, lines_touched
from spulab.simulator.system.channels import Channel
from spulab.simulator.system.commands import MAX_TRANSFER
from spulab.simulator.system.events import Event
from spulab.simulator.system.memory import LINE

if TYPE_CHECKING:
    from spulab.simulator.driver import Driver

GET, PUT = 0x40, 0x20
REGIONS = 4
"""Of main memory. Transfers to any others are left to Python."""
LOGGED = 4096
"""Finished transfers, before Python has to read them."""
MOST_LINES = MAX_TRANSFER // LINE + 1
_WRITTEN = Channel.MFC_Cmd, Channel.MFC_WrTagMask, Channel.MFC_WrTagUpdate


class Field(enum.IntEnum):
    """The 64-bit words of one transfer."""

    OPCODE = 0
    """0 if there is none."""
    LOCAL = 1
    EFFECTIVE = 2
    SIZE = 3
    TAG = 4
    ISSUED_AT = 5
    ISSUED_BY = 6
    DONE_AT = 7
    POINTER = 8
    """Into the host's memory."""
    REQUEST = 9
    """The condition of a tag update, or 0."""
    MASK = 10
    AWAITED_BY = 11
    WAITED = 12


FIELDS = len(Field)


class Word(enum.IntEnum):
    """What translated code and Python share. The current transfer's fields come first."""

    IS_OPEN = FIELDS
    CLOCK = FIELDS + 1
    """The current cycle, plus the budget."""
    LONGEST_MEMORY = FIELDS + 2
    SYNCED = FIELDS + 3
    """A pointer to the machine's copy of the local store."""
    GETS_LEFT = FIELDS + 4
    """Until `Polling` wants to remember the machine."""
    IS_REMEMBERED = FIELDS + 5
    FINISHED = FIELDS + 6
    """The transfers in the log."""
    REGION = FIELDS + 7
    """For each: its effective address, its size, and a pointer."""
    DURATIONS = REGION + 3 * REGIONS
    """By the lines that it touches: those of a put, and then those of a get."""
    REMEMBERED = DURATIONS + 2 * (MOST_LINES + 1)
    """The 128 registers at an earlier poll."""
    LOG = REMEMBERED + 2 * 128


def is_translatable(block: Block) -> bool:
    """Of a block that stands alone."""
    mnemonic, values = block.last.mnemonic, block.instructions[0].values
    if mnemonic == "rdch":
        return values["channel"] == Channel.MFC_RdTagStat and values["rt"] != STACK_POINTER
    return mnemonic == "wrch" and values["channel"] in _WRITTEN


class DirectDma:
    def __init__(self, driver: Driver) -> None:
        self._driver, self._channels = driver, driver.system.channels
        self._array = np.zeros(Word.LOG + LOGGED * FIELDS, np.int64)
        self._words = self._array.data.cast("B").cast("q")
        self.pointer: int = self._array.ctypes.data
        self._mappings = -1
        counts = range(1, MOST_LINES + 1)
        puts = [Port().put_alone(lines, 0)[-1] for lines in counts]
        gets = [Port().get_alone(lines, 0) for lines in counts]
        self._array[Word.DURATIONS : Word.REMEMBERED] = [0, *puts, 0, *gets]
        self._words[Word.LONGEST_MEMORY] = driver.longest_memory
        self._words[Word.SYNCED] = np.frombuffer(driver.machine.synced, np.uint8).ctypes.data

    def open(self, budget: int) -> bool:
        """Before translated code is entered. Gives whether it may make transfers."""
        driver, channels, words = self._driver, self._channels, self._words
        if not channels.is_idle or driver.hooks.kinds or driver.machine.is_observed:
            return False
        if driver.chip.until < math.inf:
            return False
        if self._mappings != driver.chip.memory.mappings:
            self._find_regions()
        looks_left, registers = channels.state.polling.outlook(driver.chip.state.changes)
        words[Word.GETS_LEFT], words[Word.IS_REMEMBERED] = looks_left, registers is not None
        if registers is not None:
            words[Word.REMEMBERED : Word.LOG] = memoryview(registers).cast("q")
        words[Field.MASK] = channels.mfc.state.tag_mask
        words[Word.CLOCK], words[Word.IS_OPEN] = driver.now + budget, True
        return True

    def close(self) -> None:
        """Tells the rest of the simulator what translated code has done."""
        words = self._words
        if finished := words[Word.FINISHED]:
            log = self._array[Word.LOG : Word.LOG + finished * FIELDS]
            for transfer in log.reshape(finished, FIELDS).tolist():
                self._count(*transfer)
            self._channels.state.events.report(Event.TAG_STATUS)
            self._driver.outside_calls += finished
        self._channels.mfc.state.tag_mask = words[Field.MASK]
        if words[Field.OPCODE]:
            self._hand_over(*words[: Field.DONE_AT])
        if words[Field.REQUEST]:
            self._channels.mfc.request_tag_status(words[Field.REQUEST])
        words[Word.IS_OPEN] = words[Word.FINISHED] = words[Field.OPCODE] = words[Field.REQUEST] = 0

    def _find_regions(self) -> None:
        memory = self._driver.chip.memory
        self._mappings = memory.mappings
        low = [(start, view) for start, view in memory.regions.items() if start < 1 << 32][:REGIONS]
        rows = [(start, len(view), np.frombuffer(view, np.uint8).ctypes.data) for start, view in low]
        self._array[Word.REGION : Word.DURATIONS] = np.ravel(rows + [(0, 0, 0)] * (REGIONS - len(rows)))

    def _count(self, *transfer: int) -> None:
        opcode, _, effective, size, _, _, _, done_at, _, _, mask, awaited_by, waited = transfer
        driver = self._driver
        lines = lines_touched(effective, size)
        driver.system.traffic.add(size, lines, done_at, is_get=opcode == GET)
        if opcode == GET:
            self._channels.state.polling.count(driver.chip.state.changes)
        else:
            driver.chip.changed()
        if waited:
            self._channels.mfc.state.tag_mask = mask
            driver.system.count_wait(int(Channel.MFC_RdTagStat), waited)
            driver.tally.add_long_wait(awaited_by, waited - driver.longest_memory)

    def _hand_over(
        self, opcode: int, local: int, effective: int, size: int, tag: int, cycle: int, address: int
    ) -> None:
        driver = self._driver
        if opcode == GET:
            self._channels.state.polling.count(driver.chip.state.changes)
        self._channels.mfc.enqueue(opcode, local, 0, effective, size, tag, cycle, address)
        driver.follow_watches()
