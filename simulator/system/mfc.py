"""The memory flow controller: its queue, tag groups, lists and atomic commands.

A get moves its data as soon as its ordering lets it, and only the news that it is done takes time. A put
reads each line of its source when that line lands. Data that is due moves when somebody could next see it.
"""

from __future__ import annotations

import heapq
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.system.bus import LIST_PACE, Bus, lines_touched
from spulab.simulator.system.commands import OPCODES, Action, Command, Opcode, check_list, check_transfer
from spulab.simulator.system.events import Event
from spulab.simulator.system.memory import LINE, MainMemory
from spulab.simulator.system.races import Races
from spulab.simulator.system.seam import Machine
from spulab.support.errors import SpuError

QUEUE_DEPTH = 16
RESERVING_LATENCY = 203
"""Of `getllar` and `putllc`, in cycles. Like the next, it was fitted to CellGov's measurements."""
PUTLLUC_LATENCY = 179
_SIGNAL_BYTES = 4

IMMEDIATE, ANY, ALL = range(3)
_PUTLLC_DONE, _PUTLLC_FAILED, _PUTLLUC_DONE, _GETLLAR_DONE = 0, 1, 2, 4
_ATOMIC = (Action.GET_AND_RESERVE, Action.PUT_IF_RESERVED, Action.PUT_LINE)


class Move(NamedTuple):
    """Data that is still to move. They sort in the order in which they do."""

    cycle: int
    number: int
    action: Action
    local: int
    effective: int
    size: int
    pace: int = 0
    """Cycles from one line to the next; 0 if all move at once."""


@dataclass
class MfcState:
    parameters: list[int] = field(default_factory=lambda: [0] * 5)
    """As their channels are numbered: local address, high and low effective address, size, tag."""
    queue: list[Command] = field(default_factory=list)
    serial: int = 0
    barrier: int = 0
    tag_barriers: list[int] = field(default_factory=lambda: [0] * 32)
    barriers_passed: list[int] = field(default_factory=lambda: [0] * 32)
    """For each tag group, the serial number below which its latest command follows all others."""
    bus: Bus = field(default_factory=Bus)
    moves: list[Move] = field(default_factory=list)
    """A heap."""
    moves_planned: int = 0
    tag_mask: int = 0
    tag_request: int | None = None
    tag_status: int | None = None
    tag_status_covers: tuple[int, int] = (0, 0)
    stalled_tags: int = 0
    atomic_status: int | None = None
    atomic_done_at: int = 0


class Mfc:
    def __init__(self, machine: Machine, memory: MainMemory) -> None:
        self.machine = machine
        self.memory = memory
        self.races = Races(machine)
        self.state = MfcState()

    def issue(self, word: int, cycle: int) -> None:
        state = self.state
        opcode = OPCODES.get(word & 0xFFFF)
        if opcode is None:
            raise SpuError(f"{word & 0xFFFF:#x} is not an MFC command that an SPU can issue")
        local, high, low, size, tag = state.parameters
        local, size, tag = local % LOCAL_STORE_SIZE, size & 0xFFFF, tag & 0xFFFF
        state.parameters[1] = 0  # The high word is optional, and 0 for a command that does not write it.
        if opcode.action in _ATOMIC:
            self._atomic(opcode, local & -LINE, high << 32 | low & -LINE, cycle)
            return
        if tag > 31:
            raise SpuError(f"DMA {opcode.name}: the tag is {tag}; it must be from 0 to 31")
        if opcode.name == "putqlluc":
            local, low, size = local & -LINE, low & -LINE, LINE
        if opcode.name.startswith("sndsig") and size != _SIGNAL_BYTES:
            raise SpuError(f"DMA {opcode.name}: the size is {size}; a signal has {_SIGNAL_BYTES} bytes")
        serial = state.serial
        state.serial += 1
        if opcode.action is Action.BARRIER:
            state.barrier = serial
        if opcode.order == "b":
            state.tag_barriers[tag] = serial
        after_tag = serial if opcode.order else state.tag_barriers[tag]
        state.barriers_passed[tag] = state.barrier
        state.queue.append(
            Command(opcode, local, high, low, size, tag, serial, after_tag, state.barrier, cycle)
        )
        self._start_commands()
        self.move_data(cycle)

    def acknowledge_stall(self, tag: int, cycle: int) -> None:
        for command in self.state.queue:
            if command.tag == tag & 31 and command.stall_reported:
                command.stall_at, command.stall_reported, command.ready_at = None, False, cycle
        self._start_commands()
        self.move_data(cycle)

    def request_tag_status(self, condition: int) -> None:
        if condition > ALL:
            raise SpuError(f"a tag status update is 0 (now), 1 (any) or 2 (all), not {condition}")
        # A status that has not been read stays until the new request is met.
        self.state.tag_request = condition

    def read_tag_status(self) -> int:
        state = self.state
        tags, state.tag_status = state.tag_status or 0, None
        self.races.awaited(tags, *state.tag_status_covers)
        return tags

    def settle(self, cycle: int) -> int:
        """Catches up with the clock, and gives the events that have happened."""
        state, events = self.state, 0
        self.move_data(cycle)
        if state.queue:
            was_full = len(state.queue) == QUEUE_DEPTH
            state.queue = [c for c in state.queue if c.finish_at is None or c.finish_at > cycle]
            if was_full and len(state.queue) < QUEUE_DEPTH:
                events |= Event.QUEUE_AVAILABLE
            for command in state.queue:
                if command.stall_at is not None and command.stall_at <= cycle and not command.stall_reported:
                    command.stall_reported = True
                    events |= 0 if state.stalled_tags else Event.LIST_STALL
                    state.stalled_tags |= 1 << command.tag
        if state.tag_request is not None and self._answer_tag_request():
            events |= Event.TAG_STATUS
        if self.memory.reservation_broken():
            self.memory.release()
            events |= Event.RESERVATION_LOST
        return events

    def move_data(self, cycle: float) -> None:
        moves = self.state.moves
        while moves and moves[0].cycle <= cycle:
            move = heapq.heappop(moves)
            size = move.size
            if move.pace:
                # As many lines as land before anything else moves.
                last_cycle = min(cycle, moves[0].cycle if moves else cycle, move.cycle + size * move.pace)
                lines = int(last_cycle - move.cycle) // move.pace + 1
                size = min(lines * LINE - move.effective % LINE, size)
                if size < move.size:
                    rest = move._replace(
                        cycle=move.cycle + lines * move.pace,
                        local=move.local + size,
                        effective=move.effective + size,
                        size=move.size - size,
                    )
                    heapq.heappush(moves, rest)
            if move.action is Action.GET:
                self.machine.write(move.local, self.memory.read(move.effective, size))
                self._start_commands()
            elif move.action is Action.PUT:
                self.memory.write(move.effective, self.machine.read(move.local, size))
            else:
                self.memory.write(move.effective, bytes(size))

    def deadlines(self) -> list[int]:
        """The cycles in which something is due to happen."""
        state = self.state
        times = [time for c in state.queue for time in (c.stall_at, c.finish_at) if time is not None]
        return [*times, state.atomic_done_at]

    def _answer_tag_request(self) -> bool:
        state = self.state
        done = state.tag_mask
        for command in state.queue:
            done &= ~(1 << command.tag)
        if (state.tag_request == ANY and not done) or (state.tag_request == ALL and done != state.tag_mask):
            return False
        barrier = max((state.barriers_passed[tag] for tag in range(32) if done >> tag & 1), default=0)
        state.tag_request, state.tag_status, state.tag_status_covers = None, done, (state.serial, barrier)
        return True

    def _start_commands(self) -> None:
        queue = self.state.queue
        for index, command in enumerate(queue):
            if command.finish_at is not None or command.stall_at is not None:
                continue
            earlier = [other.finish_at for other in queue[:index] if command.follows(other)]
            if None in earlier:
                continue
            if earlier and command.opcode.is_list and any(m.action is Action.GET for m in self.state.moves):
                continue  # That get may bring the list.
            try:
                self._carry_out(command, max([command.ready_at, *filter(None, earlier)]))
            except SpuError as error:
                del queue[index]
                raise SpuError(f"DMA {command.opcode.name}: {error.cause}") from None

    def _carry_out(self, command: Command, cycle: int) -> None:
        action = command.opcode.action
        if action in (Action.BARRIER, Action.CACHE_HINT):
            command.finish_at = cycle
        elif not command.opcode.is_list:
            command.finish_at = self._transfer(command, command.local, command.low, command.size, cycle)
        else:
            self._walk_list(command, cycle)

    def _walk_list(self, command: Command, cycle: int) -> None:
        check_list(command.low, command.size)
        done_at = cycle
        while command.size:
            flags, size, low = struct.unpack(">HHI", self.machine.read(command.low % LOCAL_STORE_SIZE, 8))
            size &= 0x7FFF
            # Each element starts a new quadword; a short one lies in it as it does in main memory.
            done_at = max(done_at, self._transfer(command, command.local & -16 | low & 15, low, size, cycle))
            cycle += LIST_PACE
            command.local = (command.local + size + 15 & -16) % LOCAL_STORE_SIZE
            command.low += 8
            command.size -= 8
            if flags & 0x8000 and command.size:
                command.stall_at = done_at
                return
        command.finish_at = done_at

    def _transfer(self, command: Command, local: int, low: int, size: int, cycle: int) -> int:
        """Plans when the data moves, and gives the cycle in which the transfer is done."""
        state, effective, action = self.state, command.high << 32 | low, command.opcode.action
        check_transfer(effective if action is Action.ZERO else local, effective, size)
        self.memory.check(effective, size)
        if not size:
            return cycle
        if action is not Action.ZERO:
            self.races.begin(command, local, size)
        lines = lines_touched(effective, size)
        state.moves_planned += 1
        if action is Action.GET:
            move = Move(cycle, state.moves_planned, action, local, effective, size)
            done_at = state.bus.get(lines, cycle)
        else:
            landings = state.bus.put(lines, cycle)
            move = Move(landings[0], state.moves_planned, action, local, effective, size, landings.step)
            done_at = landings[-1]
        heapq.heappush(state.moves, move)
        return done_at

    def _atomic(self, opcode: Opcode, local: int, line: int, cycle: int) -> None:
        try:
            if opcode.action is Action.GET_AND_RESERVE:
                self.machine.write(local, self.memory.reserve(line))
                status = _GETLLAR_DONE
            elif opcode.action is Action.PUT_LINE:
                self.memory.write(line, self.machine.read(local, LINE))
                if self.memory.reserved_line == line:
                    self.memory.release()  # It ends the reservation, but raises no event.
                status = _PUTLLUC_DONE
            elif self.memory.release() == line:
                self.memory.write(line, self.machine.read(local, LINE))
                status = _PUTLLC_DONE
            else:
                status = _PUTLLC_FAILED
        except SpuError as error:
            raise SpuError(f"DMA {opcode.name}: {error.cause}") from None
        # Atomic commands bypass the queue.
        latency = PUTLLUC_LATENCY if opcode.action is Action.PUT_LINE else RESERVING_LATENCY
        self.state.atomic_status, self.state.atomic_done_at = status, cycle + latency
