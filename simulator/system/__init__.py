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
from spulab.simulator.system import libc
from spulab.simulator.system.channels import Channel, Channels
from spulab.simulator.system.host import Host
from spulab.simulator.system.libc.call import Call, Clock
from spulab.simulator.system.libc.printing import format_text
from spulab.simulator.system.seam import WATCH_LOADS, WATCH_STORES, Machine, Pause, Reply
from spulab.support.errors import SpuError

__all__ = ["WATCH_LOADS", "WATCH_STORES", "Host", "Machine", "Pause", "Reply", "System"]

_TICKS_PER_SECOND = 79_800_000

# Classes of `stop` codes under Linux, by their top byte.
_EXIT, _LIBRARY_CALL = 0x20, 0x21

# What a PS3's kernel understands.
_THREAD_EXITS = (0x101, 0x102)
_PRINTF_EVENT = 1 << 24


class System:
    def __init__(self, machine: Machine, host: Host, *, cycles_per_tick: int = 40) -> None:
        self.machine = machine
        self.host = host
        self._channels = Channels(machine, host, cycles_per_tick)
        self._races = self._channels.mfc.races
        self._clock = Clock(cycles_per_tick * _TICKS_PER_SECOND)
        self.watched = self._races.watched
        """For each quadword, which accesses to report to `touch`. Always the same array."""

    @property
    def watching(self) -> bool:
        """Whether any of `watched` is set. It changes only in a call to this object."""
        return bool(self._races.buffers)

    def touch(self, address: int, cycle: int, *, store: bool) -> None:
        """The program is about to load or store a watched quadword."""
        self.catch_up(cycle)
        self._races.touch(address, store=store)

    def catch_up(self, cycle: int) -> None:
        """Moves the data that DMA has reached by this cycle."""
        self._channels.mfc.move_data(cycle)

    def finish_transfers(self) -> None:
        """The program has handed over to the host, which takes longer than any transfer."""
        self._channels.mfc.move_data(math.inf)

    def read_channel(self, number: int, cycle: int) -> Reply:
        return self._channels.read(number, cycle)

    def write_channel(self, number: int, value: int, cycle: int) -> Reply:
        if number == Channel.SPU_WrOutIntrMbox and value == _PRINTF_EVENT and self.host.mailbox:
            self._spu_printf(self.host.mailbox.pop())
            return Reply()
        return self._channels.write(number, value, cycle)

    def channel_count(self, number: int, cycle: int) -> Reply:
        return self._channels.count(number, cycle)

    def event_pending(self, cycle: int) -> bool:
        """The condition of `bisled`."""
        self._channels.settle(cycle)
        return self._channels.state.events.unread

    @property
    def interrupt_return_address(self) -> int:
        """SRR0, where `iret` goes."""
        return self._channels.state.return_address

    def enable_interrupts(self) -> None:
        """For a taken branch with the `e` suffix."""
        raise SpuError("the program enables interrupts, which the simulator does not model")

    def stop(self, code: int, pc: int, cycle: int) -> Reply:
        if code >> 8 == _EXIT:
            return _exit(code & 0xFF)
        if code in _THREAD_EXITS:
            if not self.host.mailbox:
                self.machine.warn("a PS3 thread must put its exit status in the outbound mailbox first")
                return _exit(0)
            return _exit((self.host.mailbox.pop() ^ 1 << 31) - (1 << 31))
        pause = Pause("stop", code, f"stop {code:#x}")
        if code >> 8 != _LIBRARY_CALL:
            return Reply(pause=pause)
        after_operand = (pc + 8) % LOCAL_STORE_SIZE
        if code not in libc.CLASSES:
            return Reply(resume_at=after_operand, pause=pause)
        self._clock.cycle = cycle
        self.catch_up(cycle)
        libc.serve(code, pc, self.machine, self.host._files, self._clock)
        return Reply(resume_at=after_operand)

    def snapshot(self) -> object:
        state = (
            self._channels.state,
            self._channels.mfc.state,
            list(self._races.buffers.values()),
            self._clock,
        )
        return copy.deepcopy(state), self.host._snapshot()

    def restore(self, snapshot: Any) -> None:
        """Goes back to a snapshot, which stays usable."""
        self._channels.state, self._channels.mfc.state, buffers, self._clock = copy.deepcopy(snapshot[0])
        self._races.keep(buffers)
        self.host._restore(snapshot[1])

    def _spu_printf(self, block: int) -> None:
        """The block holds the format and the arguments. The kernel answers first, and then the PPE."""
        call = Call(self.machine, block, self.host._files, self._clock)
        arguments = (call.read(block + 16 * index, 16) for index in itertools.count(1))
        try:
            printed = libc.stdio.put(call, libc.stdio.STDOUT, format_text(call, call.text(0), arguments))
        except OSError:
            printed = -1
        self.host._inbound.extendleft((printed & 0xFFFFFFFF, 0))


def _exit(status: int) -> Reply:
    return Reply(pause=Pause("exit", status, f"exit with status {status}"))
