"""Everything outside the SPU's pipelines: channels, the MFC and calls to the host.

An engine calls `System` for each channel instruction and `stop`, with the cycle in which the instruction is
ready to issue, counted over the machine's whole life. Errors are raised without a place; the engine adds it.
"""

from __future__ import annotations

import copy
import itertools
import math
from typing import Any

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.system import libc, threads
from spulab.simulator.system.channels import Channel, Channels
from spulab.simulator.system.chip import Chip
from spulab.simulator.system.host import Host
from spulab.simulator.system.libc.call import Call, Clock
from spulab.simulator.system.libc.printing import format_text
from spulab.simulator.system.seam import WATCH_LOADS, WATCH_STORES, Machine, Pause, Reply
from spulab.simulator.system.traffic import Traffic

__all__ = ["WATCH_LOADS", "WATCH_STORES", "Host", "Machine", "Pause", "Reply", "System"]

_TICKS_PER_SECOND = 79_800_000

# Classes of `stop` codes under Linux, by their top byte.
_EXIT, _LIBRARY_CALL = 0x20, 0x21

_PRINTF_EVENT = 1 << 24
_INTERRUPT_MAILBOX, _TAG_STATUS = int(Channel.SPU_WrOutIntrMbox), int(Channel.MFC_RdTagStat)


class System:
    def __init__(self, machine: Machine, host: Host, chip: Chip, *, cycles_per_tick: int = 40) -> None:
        self.machine, self.host, self.chip = machine, host, chip
        self.channels = Channels(machine, host, chip, cycles_per_tick)
        self.races = self.channels.mfc.races
        self._clock = Clock(cycles_per_tick * _TICKS_PER_SECOND)

    @property
    def traffic(self) -> Traffic:
        return self.channels.mfc.transfers.traffic

    def begin(self, cycle: int, *, traced: bool) -> None:
        self.channels.mfc.transfers.traffic = Traffic(cycle, transfers=[] if traced else None)
        self.channels.state.interrupts_on, self.channels.state.waits_for = False, None

    def touch(self, address: int, cycle: int, *, store: bool) -> None:
        """The program is about to load or store a watched quadword."""
        self.chip.catch_up(cycle)
        self.races.touch(address, store=store)

    def finish_transfers(self) -> None:
        """A lone SPU has handed over to the host, which takes longer than any transfer."""
        self.chip.catch_up(math.inf)

    def write_channel(self, number: int, value: int, cycle: int, address: int) -> Reply:
        if number == _INTERRUPT_MAILBOX and self.host.mailbox:
            if value == _PRINTF_EVENT:
                self._spu_printf(self.host.mailbox.pop())
                return Reply()
            if threads.takes_as_event(self.channels, value):
                return Reply()
        return self.channels.write(number, value, cycle, address)

    def count_wait(self, channel: int, cycles: int) -> None:
        traffic = self.traffic
        traffic.channel_waits[channel] = traffic.channel_waits.get(channel, 0) + cycles
        if channel == _TAG_STATUS:
            mask = self.channels.mfc.state.tag_mask
            traffic.tag_waits[mask] = traffic.tag_waits.get(mask, 0) + cycles

    def event_pending(self, cycle: int) -> bool:
        """The condition of `bisled`."""
        self.channels.settle(cycle)
        return self.channels.state.events.unread

    def stop(self, code: int, pc: int, cycle: int) -> Reply:
        if code >> 8 == _EXIT:
            return threads.exit_with(code & 0xFF)
        if code in threads.STOPS:
            return threads.serve_stop(self.channels, code)
        pause = Pause("stop", code, f"stop {code:#x}")
        if code >> 8 != _LIBRARY_CALL:
            return Reply(pause=pause)
        after_operand = (pc + 8) % LOCAL_STORE_SIZE
        if code not in libc.CLASSES:
            return Reply(resume_at=after_operand, pause=pause)
        self._clock.cycle = cycle
        self.chip.catch_up(cycle)
        libc.serve(code, pc, self.machine, self.host._files, self._clock)
        self.chip.changed()
        return Reply(resume_at=after_operand)

    def snapshot(self) -> object:
        """Of this SPU's own part."""
        mfc = self.channels.mfc
        state = (
            self.channels.state,
            mfc.state,
            mfc.transfers.state,
            list(self.races.buffers.values()),
            self._clock,
        )
        return copy.deepcopy(state), self.traffic.copy(), self.host._queues()

    def restore(self, snapshot: Any) -> None:
        """Goes back to a snapshot, which stays usable."""
        mfc, (state, traffic, queues) = self.channels.mfc, snapshot
        self.channels.state, mfc.state, mfc.transfers.state, buffers, self._clock = copy.deepcopy(state)
        mfc.transfers.traffic = traffic.copy()
        self.races.keep(buffers)
        self.host._restore_queues(queues)

    def shared_snapshot(self) -> object:
        """Of what all the chip's SPUs have in common."""
        return copy.deepcopy(self.chip.state), self.chip.memory.snapshot(), self.host._files.snapshot()

    def restore_shared(self, snapshot: Any) -> None:
        state, memory, files = snapshot
        self.chip.state = copy.deepcopy(state)
        self.chip.memory.restore(memory)
        self.host._files.restore(files)

    def _spu_printf(self, block: int) -> None:
        """The block holds the format and the arguments. The kernel answers first, and then the PPE."""
        call = Call(self.machine, block, self.host._files, self._clock)
        arguments = (call.read(block + 16 * index, 16) for index in itertools.count(1))
        try:
            printed = libc.stdio.put(call, libc.stdio.STDOUT, format_text(call, call.text(0), arguments))
        except OSError:
            printed = -1
        threads.answer(self.channels, 0, printed)
