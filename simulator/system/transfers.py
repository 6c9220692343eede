"""One MFC's transfers, which take the bus in the order in which they were handed on.

A get from main memory moves its data as soon as its ordering lets it, and only the news that it is done takes
time. A put reads each line of its source when that line lands. Between local stores, all moves at the end.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from spulab.simulator.system.bus import PUT_PACE, Port, lines_touched
from spulab.simulator.system.chip import SIGNAL_REGISTERS, WINDOW_STEP, Chip
from spulab.simulator.system.commands import Action, Command
from spulab.simulator.system.memory import LINE
from spulab.simulator.system.seam import Topic
from spulab.simulator.system.traffic import Traffic, Transferred


@dataclass(eq=False, slots=True)
class Transfer:
    """A command, or an element of a list. One of no size only waits for the commands that it follows."""

    command: Command
    follows: Sequence[Command]
    local: int = 0
    effective: int = 0
    size: int = 0
    peer: int | None = None
    delay: int = 0
    """After its command could start."""
    is_last: bool = True
    start: int = 0
    requested: int = 0
    """Bytes."""
    done_at: int | None = None


@dataclass
class TransferState:
    port: Port = field(default_factory=Port)
    waiting: deque[Transfer] = field(default_factory=deque)
    """The first of them is requesting its lines. A lone SPU has none: all its times are known at once."""
    under_way: list[Transfer] = field(default_factory=list)
    """In a `Cell`, those of main memory that have started, and perhaps some that are done."""


class Transfers:
    def __init__(self, chip: Chip, spu: int) -> None:
        self.chip, self.spu = chip, spu
        self.state = TransferState()
        self.traffic = Traffic()

    def add(self, transfer: Transfer) -> None:
        waiting = self.state.waiting
        if not self.chip.is_shared or not (
            transfer.size or transfer.follows or transfer.command.opcode.is_list
        ):
            self._start(transfer)
            self._finish(transfer, self._all_at_once(transfer) if transfer.size else transfer.start)
        else:
            waiting.append(transfer)
            if len(waiting) == 1:
                self._start_next()

    def request_line(self, cycle: int) -> None:
        """In a `Cell`, where the others' requests decide when this one has its turn."""
        chip, port, transfer = self.chip, self.state.port, self.state.waiting[0]
        action, offset = transfer.command.opcode.action, transfer.requested
        is_get, is_memory = action is Action.GET, transfer.peer is None
        if not offset and (is_memory or transfer.effective % WINDOW_STEP not in SIGNAL_REGISTERS):
            self._look_for_races(transfer, cycle)
        done_at = port.request(is_get, cycle, chip.bus_turn(cycle) if is_memory else cycle)
        size = min(LINE - (transfer.effective + offset) % LINE, transfer.size - offset)
        transfer.requested += size
        if is_memory and not is_get:
            chip.plan(done_at, self.spu, action, transfer.local + offset, transfer.effective + offset, size)
        if transfer.requested < transfer.size:
            chip.plan(port.next_request(is_get, cycle), self.spu, None)
        else:
            self._finish(self.state.waiting.popleft(), done_at)
            self._start_next()

    def _start_next(self) -> None:
        waiting = self.state.waiting
        while waiting:
            self._start(first := waiting[0])
            if first.size:
                is_get = first.command.opcode.action is Action.GET
                self.chip.plan(self.state.port.next_request(is_get, first.start), self.spu, None)
                return
            self._finish(waiting.popleft(), first.start)

    def _start(self, transfer: Transfer) -> None:
        command, chip = transfer.command, self.chip
        start = command.ready_at
        for earlier in transfer.follows:
            start = max(start, earlier.done_at)
        transfer.start = start = start + transfer.delay
        if transfer.size and command.opcode.action is Action.GET and transfer.peer is None:
            cycle = max(start, chip.state.now) if chip.is_shared else start
            chip.plan(cycle, self.spu, Action.GET, transfer.local, transfer.effective, transfer.size)

    def _all_at_once(self, transfer: Transfer) -> int:
        action, lines = transfer.command.opcode.action, lines_touched(transfer.effective, transfer.size)
        if action is Action.GET:
            return self.state.port.get_alone(lines, transfer.start)
        landings = self.state.port.put_alone(lines, transfer.start)
        if transfer.peer is None:
            pace = PUT_PACE if lines > 1 else 0
            self.chip.plan(
                landings[0], self.spu, action, transfer.local, transfer.effective, transfer.size, pace
            )
        return landings[-1]

    def _finish(self, transfer: Transfer, done_at: int) -> None:
        """Its time is known, though it has not come yet."""
        command, chip = transfer.command, self.chip
        transfer.done_at, command.done_at = done_at, max(command.done_at, done_at)
        if transfer.peer is not None:
            chip.plan(
                done_at, self.spu, command.opcode.action, transfer.local, transfer.effective, transfer.size
            )
        if transfer.size:
            self._count(transfer, done_at)
        if transfer.is_last:
            if command.will_stall:
                command.stall_at = command.done_at
            else:
                command.finish_at = command.done_at
            if chip.is_shared:
                chip.alert(self.spu, max(command.done_at, chip.state.now))

    def _count(self, transfer: Transfer, done_at: int) -> None:
        traffic, command = self.traffic, transfer.command
        lines = lines_touched(transfer.effective, transfer.size) if transfer.peer is None else 0
        traffic.add(transfer.size, lines, done_at, is_get=command.opcode.action is Action.GET)
        if traffic.transfers is not None:
            place = transfer.local, transfer.effective, transfer.size
            times = transfer.start - traffic.start, done_at - traffic.start
            traffic.transfers.append(Transferred(command.opcode.name, command.tag, *place, *times))

    def _look_for_races(self, new: Transfer, cycle: int) -> None:
        """One line moves as a whole, so to get a flag while another SPU puts it is no race."""
        for number, member in enumerate(self.chip.members):
            state = member.mfc.transfers.state
            state.under_way = [old for old in state.under_way if old.done_at is None or old.done_at > cycle]
            for old in state.under_way if number != self.spu else ():
                first = max(old.effective, new.effective)
                size = min(old.effective + old.size, new.effective + new.size) - first
                gets = [each for each in (old, new) if each.command.opcode.action is Action.GET]
                if size > 0 and (not gets or (len(gets) == 1 and lines_touched(first, size) > 1)):
                    memory = "main memory" if new.peer is None else f"SPU {new.peer}'s local store"
                    message = (
                        f"this {new.command.opcode.name} and a {old.command.opcode.name} of SPU {number} use "
                        f"the same {size} bytes of {memory}, at {first:#x}, at the same time"
                    )
                    self.chip.members[self.spu].machine.warn(message, Topic.DMA_RACE, new.command.issued_by)
        self.state.under_way.append(new)
