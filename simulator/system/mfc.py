"""The memory flow controller: its queue, tag groups, lists and atomic commands."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.system.bus import LIST_PACE
from spulab.simulator.system.chip import SIGNAL_REGISTERS, WINDOW_STEP, Chip
from spulab.simulator.system.commands import (
    OPCODES,
    SIGNAL_BYTES,
    Action,
    Command,
    Opcode,
    check_list,
    check_transfer,
)
from spulab.simulator.system.events import Event
from spulab.simulator.system.memory import LINE
from spulab.simulator.system.races import Races
from spulab.simulator.system.seam import Machine
from spulab.simulator.system.transfers import Transfer, Transfers
from spulab.support.errors import SpuError

QUEUE_DEPTH = 16
RESERVING_LATENCY = 203
"""Of `getllar` and `putllc`, in cycles. Like the next, it was fitted to CellGov's measurements."""
PUTLLUC_LATENCY = 179

IMMEDIATE, ANY, ALL = range(3)
_PUTLLC_DONE, _PUTLLC_FAILED, _PUTLLUC_DONE, _GETLLAR_DONE = 0, 1, 2, 4
_ATOMIC = (Action.GET_AND_RESERVE, Action.PUT_IF_RESERVED, Action.PUT_LINE)


@dataclass
class MfcState:
    queue: list[Command] = field(default_factory=list)
    serial: int = 0
    barrier: int = 0
    tag_barriers: list[int] = field(default_factory=lambda: [0] * 32)
    barriers_passed: list[int] = field(default_factory=lambda: [0] * 32)
    """For each tag group, the serial number below which its latest command follows all others."""
    tag_mask: int = 0
    tag_request: int | None = None
    tag_status: int | None = None
    tag_status_covers: tuple[int, int] = (0, 0)
    stalled_tags: int = 0
    atomic_status: int | None = None
    atomic_done_at: int = 0


class Mfc:
    def __init__(self, machine: Machine, chip: Chip, spu: int) -> None:
        self.machine, self.chip, self.spu = machine, chip, spu
        self.memory = chip.memory
        self.races = Races(machine)
        self.transfers = Transfers(chip, spu)
        self.state = MfcState()

    def issue(self, word: int, cycle: int, address: int) -> None:
        code = word & 0xFFFF
        if code not in OPCODES:
            raise SpuError(f"{code:#x} is not an MFC command that an SPU can issue")
        local, high, low, size, tag = self.machine.dma_parameters.tolist()
        self.machine.dma_parameters[1] = 0  # The high word is optional, and 0 for a command without it.
        self.enqueue(code, local % LOCAL_STORE_SIZE, high, low, size & 0xFFFF, tag & 0xFFFF, cycle, address)

    def enqueue(
        self, code: int, local: int, high: int, low: int, size: int, tag: int, cycle: int, address: int
    ) -> None:
        state, opcode = self.state, OPCODES[code]
        if opcode.action in _ATOMIC:
            self._atomic(opcode, local & -LINE, high << 32 | low & -LINE, cycle)
            return
        if tag > 31:
            raise SpuError(f"DMA {opcode.name}: the tag is {tag}; it must be from 0 to 31")
        if opcode.name == "putqlluc":
            local, low, size = local & -LINE, low & -LINE, LINE
        if opcode.name.startswith("sndsig") and size != SIGNAL_BYTES:
            raise SpuError(f"DMA {opcode.name}: the size is {size}; a signal has {SIGNAL_BYTES} bytes")
        serial = state.serial
        state.serial += 1
        if opcode.action is Action.BARRIER:
            state.barrier = serial
        if opcode.order == "b":
            state.tag_barriers[tag] = serial
        after_tag = serial if opcode.order else state.tag_barriers[tag]
        state.barriers_passed[tag] = state.barrier
        state.queue.append(
            Command(opcode, local, high, low, size, tag, serial, after_tag, state.barrier, cycle, address)
        )
        self._start_commands()
        self.chip.catch_up(cycle)

    def acknowledge_stall(self, tag: int, cycle: int) -> None:
        for command in self.state.queue:
            if command.tag == tag & 31 and command.stall_reported:
                command.stall_at, command.stall_reported, command.ready_at = None, False, cycle
                command.is_planned = command.will_stall = False
        self._start_commands()
        self.chip.catch_up(cycle)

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
        self.chip.catch_up(cycle)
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
        if state.tag_request is not None:
            events |= self.answer_tag_request()
        if self.memory.reservations and self.memory.reservation_broken(self.spu):
            self.memory.release(self.spu)
            events |= Event.RESERVATION_LOST
        return events

    def after_get(self, cycle: int) -> None:
        """Its data has come, which may be a list that waits."""
        if any(command.opcode.is_list and not command.is_planned for command in self.state.queue):
            self.chip.bring_to(self.spu, cycle)
            self._start_commands()

    @property
    def has_puts_to_make(self) -> bool:
        unrequested = (each.command.opcode.action for each in self.transfers.state.waiting)
        planned = (move.action for move in self.chip.state.due if move.spu == self.spu)
        return not {Action.PUT, Action.ZERO}.isdisjoint([*unrequested, *planned])

    def deadlines(self) -> list[int]:
        """The cycles in which something is due to happen."""
        state = self.state
        times = [time for c in state.queue for time in (c.stall_at, c.finish_at) if time is not None]
        return [*times, state.atomic_done_at]

    def has_atomic_status(self, cycle: int) -> bool:
        return self.state.atomic_status is not None and cycle >= self.state.atomic_done_at

    def answer_tag_request(self) -> int:
        """Gives the event, if there is a request and it is met."""
        state = self.state
        if state.tag_request is None:
            return 0
        done = state.tag_mask
        for command in state.queue:
            done &= ~(1 << command.tag)
        if (state.tag_request == ANY and not done) or (state.tag_request == ALL and done != state.tag_mask):
            return 0
        barrier = 0
        if state.barrier:
            barrier = max((state.barriers_passed[tag] for tag in range(32) if done >> tag & 1), default=0)
        state.tag_request, state.tag_status, state.tag_status_covers = None, done, (state.serial, barrier)
        return Event.TAG_STATUS

    def _start_commands(self) -> None:
        queue = self.state.queue
        for index, command in enumerate(queue):
            if command.is_planned:
                continue
            earlier = [other for other in queue[:index] if command.follows(other)] if index else []
            if earlier and any(other.will_stall or not other.is_planned for other in earlier):
                continue
            if earlier and command.opcode.is_list and self._has_gets_to_make():
                continue  # One of them may bring the list.
            try:
                transfers = self._transfers_of(command, earlier)
            except SpuError as error:
                del queue[index]
                raise SpuError(f"DMA {command.opcode.name}: {error.cause}") from None
            command.is_planned = True
            for transfer in transfers:
                self.transfers.add(transfer)

    def _has_gets_to_make(self) -> bool:
        unstarted = list(self.transfers.state.waiting)
        unstarted = [each for each in unstarted if each is not unstarted[0] or each.peer is not None]
        return any(each.size and each.command.opcode.action is Action.GET for each in unstarted) or any(
            move.spu == self.spu and move.action is Action.GET for move in self.chip.state.due
        )

    def _transfers_of(self, command: Command, earlier: Sequence[Command]) -> list[Transfer]:
        if command.opcode.action in (Action.BARRIER, Action.CACHE_HINT):
            return [Transfer(command, earlier)]
        if not command.opcode.is_list:
            return [self._transfer(command, earlier, command.local, command.low, command.size)]
        check_list(command.low, command.size)
        elements: list[Transfer] = []
        try:
            while command.size and not command.will_stall:
                elements.append(self._element(command, earlier))
                elements[-1].delay, elements[-1].is_last = LIST_PACE * (len(elements) - 1), False
        except SpuError:
            for element in elements:  # As on the chip, those before a bad one still land.
                self.transfers.add(element)
            raise
        return [*elements, Transfer(command, earlier)]

    def _element(self, command: Command, earlier: Sequence[Command]) -> Transfer:
        flags, size, low = struct.unpack(">HHI", self.machine.read(command.low % LOCAL_STORE_SIZE, 8))
        size &= 0x7FFF
        # Each element starts a new quadword; a short one lies in it as it does in main memory.
        element = self._transfer(command, earlier, command.local & -16 | low & 15, low, size)
        command.local = (command.local + size + 15 & -16) % LOCAL_STORE_SIZE
        command.low += 8
        command.size -= 8
        command.will_stall = bool(flags & 0x8000 and command.size)
        return element

    def _transfer(
        self, command: Command, earlier: Sequence[Command], local: int, low: int, size: int
    ) -> Transfer:
        effective, action = command.high << 32 | low, command.opcode.action
        check_transfer(effective if action is Action.ZERO else local, effective, size)
        peer = self.chip.peer_at(effective, size) if size else None
        if peer is not None and effective % WINDOW_STEP in SIGNAL_REGISTERS and action is not Action.PUT:
            raise SpuError(f"{effective:#x} is a signal register of SPU {peer}, which can only be put to")
        if size and action is not Action.ZERO:
            self.races.begin(command, local, size)
        return Transfer(command, earlier, local, effective, size, peer)

    def _atomic(self, opcode: Opcode, local: int, line: int, cycle: int) -> None:
        memory = self.memory
        try:
            if opcode.action is Action.GET_AND_RESERVE:
                self.machine.write(local, memory.reserve(self.spu, line))
                status = _GETLLAR_DONE
            elif opcode.action is Action.PUT_LINE:
                if memory.reserved_line(self.spu) == line:
                    memory.release(self.spu)  # It ends the reservation, but raises no event.
                self._put_line(local, line, cycle)
                status = _PUTLLUC_DONE
            elif memory.release(self.spu) == line:
                self._put_line(local, line, cycle)
                status = _PUTLLC_DONE
            else:
                status = _PUTLLC_FAILED
        except SpuError as error:
            raise SpuError(f"DMA {opcode.name}: {error.cause}") from None
        # Atomic commands bypass the queue.
        latency = PUTLLUC_LATENCY if opcode.action is Action.PUT_LINE else RESERVING_LATENCY
        self.state.atomic_status, self.state.atomic_done_at = status, cycle + latency

    def _put_line(self, local: int, line: int, cycle: int) -> None:
        data = self.machine.read(local, LINE)
        is_new = data != self.memory.read(line, LINE)
        self.chip.write_memory(line, data, cycle + 1)
        if is_new:  # A loop that waits for a lock may keep putting back what it got.
            self.chip.changed()
