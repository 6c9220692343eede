"""What the SPUs of a chip share: main memory, the bus, and one queue of what is due, in order of time.

A lone `Spu` is a chip of one. It always has the turn, and data that is due moves when it could next see it.
In a `Cell` each SPU runs ahead by itself, but touches the rest of the chip only in its turn: when nothing
else is due earlier.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.system.bus import BUS_PACE
from spulab.simulator.system.commands import SIGNAL_BYTES, Action
from spulab.simulator.system.memory import LINE, MainMemory
from spulab.support.errors import SpuError

if TYPE_CHECKING:
    from spulab.simulator.system.channels import Channels

WINDOW, WINDOW_STEP = 0xF000_0000, 0x10_0000
"""On a PS3, thread i of a group has its local store and its signal registers at WINDOW + i * WINDOW_STEP."""
SIGNAL_REGISTERS = {0x5400C: 1, 0x5C00C: 2}


class NotYet(Exception):
    """Unwinds an SPU whose turn has not come. It stands before its instruction, and tries that again."""


class Move(NamedTuple):
    """What is due. They sort in the order in which they happen."""

    cycle: int
    spu: int
    serial: int
    action: Action | None
    """None is the MFC's request for its next line."""
    local: int
    effective: int
    size: int
    pace: int
    """Cycles from one line to the next; 0 if all move at once."""


@dataclass
class ChipState:
    due: list[Move] = field(default_factory=list)
    """A heap."""
    serial: int = 0
    now: int = 0
    """Of a `Cell`: the cycle of the latest turn or move."""
    bus_free_at: int = 0
    changes: int = 0
    """Counts all that could end an SPU's polling."""
    ready: list[float] = field(default_factory=list)
    """For each SPU of a `Cell`, the cycle before which it does nothing further."""


class Chip:
    def __init__(self, memory: MainMemory, *, is_shared: bool = False) -> None:
        self.memory, self.is_shared = memory, is_shared
        self.members: list[Channels] = []
        self.state = ChipState()
        self.until: float = math.inf
        """No SPU has a turn from this cycle on."""
        self.on_change: Callable[[], None] | None = None
        self.bring_to: Callable[[int, int], None] = lambda spu, cycle: None
        """Takes an SPU that has run ahead back to the start of a cycle."""

    def join(self, member: Channels) -> int:
        self.members.append(member)
        self.state.ready.append(math.inf)
        return len(self.members) - 1

    def take_turn(self, spu: int, cycle: int) -> int:
        """For an SPU of a `Cell`. Gives the cycle in which it acts, which is later if it has been waiting."""
        state = self.state
        cycle = state.ready[spu] = max(cycle, int(state.ready[spu]))
        is_first = state.ready.index(min(state.ready)) == spu
        if not is_first or cycle >= self.until or (state.due and state.due[0].cycle <= cycle):
            raise NotYet
        state.now = cycle
        return cycle

    def next_turn(self) -> int | None:
        """Does all that is due first, and gives the SPU to run. None if nothing happens before `until`."""
        state = self.state
        while state.due and state.due[0].cycle <= min(state.ready) and state.due[0].cycle < self.until:
            self._do_next(state.due[0].cycle)
        first = min(state.ready)
        return state.ready.index(first) if first < self.until else None

    def alert(self, spu: int, cycle: int) -> None:
        """Something happens in this cycle that may end the SPU's wait, or interrupt it."""
        member, ready = self.members[spu], self.state.ready
        if self.is_shared and member.state.is_waiting:
            ready[spu] = min(ready[spu], cycle)
        elif member.state.interrupts_on:
            self.bring_to(spu, cycle)

    def changed(self) -> None:
        self.state.changes += 1
        if self.on_change:
            self.on_change()

    def plan(
        self,
        cycle: int,
        spu: int,
        action: Action | None,
        local: int = 0,
        effective: int = 0,
        size: int = 0,
        pace: int = 0,
    ) -> None:
        state = self.state
        state.serial += 1
        heapq.heappush(state.due, Move(cycle, spu, state.serial, action, local, effective, size, pace))

    def bus_turn(self, cycle: int) -> int:
        turn = max(cycle, self.state.bus_free_at)
        self.state.bus_free_at = turn + BUS_PACE
        return turn

    def catch_up(self, cycle: float) -> None:
        """Of a lone SPU: moves the data that is due by this cycle."""
        due = self.state.due
        while due and due[0].cycle <= cycle and not self.is_shared:
            self._do_next(cycle)

    def peer_at(self, effective: int, size: int) -> int | None:
        """The SPU whose window this is, or None for main memory. Refuses a range that is neither."""
        spu, offset = divmod(effective - WINDOW, WINDOW_STEP)
        if not 0 <= spu < len(self.members) or self.memory.holds(effective):
            self.memory.check(effective, size)
            return None
        if offset + size > LOCAL_STORE_SIZE and not (offset in SIGNAL_REGISTERS and size == SIGNAL_BYTES):
            raise SpuError(f"{size} bytes at {effective:#x} are not in SPU {spu}'s local store or signals")
        return spu

    def write_memory(self, effective: int, data: bytes, cycle: int) -> None:
        for spu in self.memory.write(effective, data):
            self.members[spu].state.reservation_lost_at = cycle
            self.alert(spu, cycle)

    def _do_next(self, up_to: float) -> None:
        state = self.state
        move = heapq.heappop(state.due)
        cycle, spu, _, action, local, effective, size, pace = move
        state.now, member = cycle, self.members[spu]
        if action is None:
            member.mfc.transfers.request_line(cycle)
            return
        if pace:
            size = self._lines_that_land(move, up_to)
        peer = self.peer_at(effective, size) if effective >= WINDOW else None
        if action is Action.GET:
            member.machine.write(local, self._read(peer, effective, size, cycle))
            member.mfc.after_get(cycle)
            return
        data = member.machine.read(local, size) if action is Action.PUT else bytes(size)
        if peer is None:
            self.write_memory(effective, data, cycle)
        else:
            self._write_peer(peer, effective % WINDOW_STEP, data, cycle)
        self.changed()

    def _lines_that_land(self, move: Move, up_to: float) -> int:
        """The bytes of a put that land before anything else moves. The rest is planned anew."""
        due = self.state.due
        last_cycle = min(up_to, due[0].cycle if due else up_to, move.cycle + move.size * move.pace)
        lines = int(last_cycle - move.cycle) // move.pace + 1
        size = min(lines * LINE - move.effective % LINE, move.size)
        if size < move.size:
            rest = move._replace(
                cycle=move.cycle + lines * move.pace,
                local=move.local + size,
                effective=move.effective + size,
                size=move.size - size,
            )
            heapq.heappush(due, rest)
        return size

    def _read(self, peer: int | None, effective: int, size: int, cycle: int) -> bytes:
        if peer is None:
            return self.memory.read(effective, size)
        self.bring_to(peer, cycle)
        return self.members[peer].machine.read(effective % WINDOW_STEP, size)

    def _write_peer(self, peer: int, offset: int, data: bytes, cycle: int) -> None:
        if offset in SIGNAL_REGISTERS:
            self.members[peer].host.signal(SIGNAL_REGISTERS[offset], int.from_bytes(data))
            self.alert(peer, cycle)
        else:
            self.bring_to(peer, cycle)
            self.members[peer].machine.write(offset, data)
