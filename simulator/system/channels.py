"""The channels: what each holds, when it blocks, and for how long."""

from __future__ import annotations

import enum
from dataclasses import dataclass

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.system.events import Decrementer, Event, Events
from spulab.simulator.system.host import Host
from spulab.simulator.system.mfc import QUEUE_DEPTH, Mfc
from spulab.simulator.system.seam import Machine, Pause, Reply
from spulab.support.errors import SpuError


class Channel(enum.IntEnum):
    SPU_RdEventStat = 0
    SPU_WrEventMask = 1
    SPU_WrEventAck = 2
    SPU_RdSigNotify1 = 3
    SPU_RdSigNotify2 = 4
    SPU_WrDec = 7
    SPU_RdDec = 8
    MFC_WrMSSyncReq = 9
    SPU_RdEventMask = 11
    MFC_RdTagMask = 12
    SPU_RdMachStat = 13
    SPU_WrSRR0 = 14
    SPU_RdSRR0 = 15
    MFC_LSA = 16
    MFC_EAH = 17
    MFC_EAL = 18
    MFC_Size = 19
    MFC_TagID = 20
    MFC_Cmd = 21
    MFC_WrTagMask = 22
    MFC_WrTagUpdate = 23
    MFC_RdTagStat = 24
    MFC_RdListStallStat = 25
    MFC_WrListStallAck = 26
    MFC_RdAtomicStat = 27
    SPU_WrOutMbox = 28
    SPU_RdInMbox = 29
    SPU_WrOutIntrMbox = 30
    SPU_WrBookmark = 69
    SPU_WrPerfStart = 70
    SPU_WrPerfStop = 71


_READABLE = frozenset(channel for channel in Channel if "_Rd" in channel.name)
_WRITABLE = frozenset(Channel) - _READABLE
_FED_BY_HOST = frozenset({Channel.SPU_RdInMbox, Channel.SPU_RdSigNotify1, Channel.SPU_RdSigNotify2})
_INBOUND_DEPTH = 4

_WHY_BLOCKED: dict[int, str] = {
    Channel.SPU_RdEventStat: "no event that its mask enables is due",
    Channel.SPU_RdSigNotify1: "signal 1 was not sent",
    Channel.SPU_RdSigNotify2: "signal 2 was not sent",
    Channel.SPU_RdInMbox: "the inbound mailbox is empty",
    Channel.MFC_Cmd: "the queue is full, behind a list that is stalled",
    Channel.MFC_RdTagStat: "no update was requested, its mask is empty, or a list with its tag is stalled",
    Channel.MFC_RdListStallStat: "no list is due to stall",
    Channel.MFC_RdAtomicStat: "no atomic command was issued",
}

# A loop that polls is given this many passes, and then a few in which to repeat the machine's state.
_POLLS_UNCHECKED = 256
_POLLS_CHECKED = 8


@dataclass
class ChannelState:
    events: Events
    decrementer: Decrementer
    return_address: int = 0
    idle_polls: int = 0
    polled_state: tuple[int, bytes, bytes] | None = None


class Channels:
    def __init__(self, machine: Machine, host: Host, cycles_per_tick: int) -> None:
        self.machine = machine
        self.host = host
        self.mfc = Mfc(machine, host._memory)
        self.state = ChannelState(Events(), Decrementer(cycles_per_tick))

    def read(self, number: int, cycle: int) -> Reply:
        if number not in _READABLE:
            raise SpuError(f"{_describe(number)} cannot be read")
        ready = self._wait_for(number, cycle)
        return _blocked(number) if ready is None else Reply(self._take(number, ready), ready - cycle)

    def write(self, number: int, value: int, cycle: int) -> Reply:
        if number not in _WRITABLE:
            raise SpuError(f"{_describe(number)} cannot be written")
        ready = self._wait_for(number, cycle)
        if ready is None:
            return _blocked(number)
        self._give(number, value, ready)
        return Reply(wait=ready - cycle)

    def count(self, number: int, cycle: int) -> Reply:
        self.settle(cycle)
        count = self._count(number, cycle)
        if count or number not in _FED_BY_HOST:
            self.state.idle_polls = 0
        elif self._polls_for_ever(number):
            return _blocked(number)
        return Reply(count)

    def settle(self, cycle: int) -> None:
        events = self.mfc.settle(cycle) | self.host._arrivals
        self.host._arrivals = 0
        if self.state.decrementer.expired(cycle):
            events |= Event.DECREMENTER
        self.state.events.report(events)

    def _wait_for(self, number: int, cycle: int) -> int | None:
        """The first cycle in which the channel is ready, or None if time alone will not make it so."""
        state = self.state
        state.idle_polls = 0
        while True:
            self.settle(cycle)
            if self._count(number, cycle):
                return cycle
            deadlines = [] if number in _FED_BY_HOST else self.mfc.deadlines()
            alarm = state.decrementer.next_event
            if number == Channel.SPU_RdEventStat and state.events.mask & Event.DECREMENTER and alarm:
                deadlines.append(alarm)
            due = min((deadline for deadline in deadlines if deadline > cycle), default=None)
            if due is None:
                return None
            cycle = due

    def _polls_for_ever(self, number: int) -> bool:
        state = self.state
        state.idle_polls += 1
        if state.idle_polls < _POLLS_UNCHECKED:
            return False
        now = number, self.machine.regs.tobytes(), self.machine.read(0, LOCAL_STORE_SIZE)
        repeats = state.idle_polls > _POLLS_UNCHECKED and now == state.polled_state
        if state.idle_polls == _POLLS_UNCHECKED:
            state.polled_state = now
        elif repeats or state.idle_polls == _POLLS_UNCHECKED + _POLLS_CHECKED:
            state.idle_polls, state.polled_state = 0, None
        return repeats

    def _count(self, number: int, cycle: int) -> int:
        mfc = self.mfc.state
        match number:
            case Channel.MFC_Cmd:
                return QUEUE_DEPTH - len(mfc.queue)
            case Channel.MFC_RdTagStat:
                return int(mfc.tag_status is not None)
            case Channel.MFC_RdListStallStat:
                return int(mfc.stalled_tags != 0)
            case Channel.MFC_RdAtomicStat:
                return int(mfc.atomic_status is not None and cycle >= mfc.atomic_done_at)
            case Channel.SPU_RdEventStat:
                return int(self.state.events.unread)
            case Channel.SPU_RdSigNotify1 | Channel.SPU_RdSigNotify2:
                return int(self.host._signals[number - Channel.SPU_RdSigNotify1] is not None)
            case Channel.SPU_RdInMbox:
                return min(len(self.host._inbound), _INBOUND_DEPTH)
        return int(number in _READABLE or number in _WRITABLE)

    def _take(self, number: int, cycle: int) -> int:
        state, mfc = self.state, self.mfc.state
        value: int | None
        match number:
            case Channel.SPU_RdDec:
                value = state.decrementer.read(cycle)
            case Channel.MFC_RdTagStat:
                value = self.mfc.read_tag_status()
            case Channel.MFC_RdTagMask:
                value = mfc.tag_mask
            case Channel.MFC_RdListStallStat:
                value, mfc.stalled_tags = mfc.stalled_tags, 0
            case Channel.MFC_RdAtomicStat:
                value, mfc.atomic_status = mfc.atomic_status, None
            case Channel.SPU_RdInMbox:
                value = self.host._inbound.popleft()
            case Channel.SPU_RdSigNotify1 | Channel.SPU_RdSigNotify2:
                index = number - Channel.SPU_RdSigNotify1
                value, self.host._signals[index] = self.host._signals[index], None
            case Channel.SPU_RdEventStat:
                value = state.events.read()
            case Channel.SPU_RdEventMask:
                value = state.events.mask
            case Channel.SPU_RdSRR0:
                value = state.return_address
            case _:
                value = 0  # The machine's status: interrupts are off, and it is not isolated.
        return value or 0

    def _give(self, number: int, value: int, cycle: int) -> None:
        state = self.state
        match number:
            case Channel.MFC_LSA | Channel.MFC_EAH | Channel.MFC_EAL | Channel.MFC_Size | Channel.MFC_TagID:
                self.mfc.state.parameters[number - Channel.MFC_LSA] = value
            case Channel.MFC_Cmd:
                self.mfc.issue(value, cycle)
            case Channel.MFC_WrTagMask:
                self.mfc.state.tag_mask = value
            case Channel.MFC_WrTagUpdate:
                self.mfc.request_tag_status(value)
                self.settle(cycle)
            case Channel.MFC_WrListStallAck:
                self.mfc.acknowledge_stall(value, cycle)
            case Channel.MFC_WrMSSyncReq:
                state.events.report(Event.MULTISOURCE_SYNC)
            case Channel.SPU_WrOutMbox:
                self.host.mailbox.append(value)
                state.events.report(Event.OUTBOUND_MAILBOX)
            case Channel.SPU_WrOutIntrMbox:
                self.host.interrupt_mailbox.append(value)
                state.events.report(Event.INTERRUPT_MAILBOX)
            case Channel.SPU_WrDec:
                state.decrementer.write(value, cycle)
            case Channel.SPU_WrEventMask:
                state.events.set_mask(value)
            case Channel.SPU_WrEventAck:
                # This is how the architecture lets a program stop the decrementer.
                if value & ~state.events.mask & Event.DECREMENTER:
                    state.decrementer.freeze(cycle)
                state.events.acknowledge(value)
            case Channel.SPU_WrSRR0:
                state.return_address = value % LOCAL_STORE_SIZE & -4


def _describe(number: int) -> str:
    known = number in _READABLE or number in _WRITABLE
    return f"channel {number} ({Channel(number).name if known else 'reserved'})"


def _blocked(number: int) -> Reply:
    return Reply(pause=Pause("blocked", number, f"blocked on {_describe(number)}: {_WHY_BLOCKED[number]}"))
