"""The channels: what each holds, when it blocks, and for how long."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.system.chip import Chip, NotYet
from spulab.simulator.system.commands import OPCODES, Action
from spulab.simulator.system.events import Decrementer, Event, Events
from spulab.simulator.system.host import Host
from spulab.simulator.system.mfc import QUEUE_DEPTH, Mfc
from spulab.simulator.system.polling import Polling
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
DMA_PARAMETERS = range(Channel.MFC_LSA, Channel.MFC_TagID + 1)
"""To write one of these is only to store a word, which the engines do by themselves."""
_OUTBOUND = Channel.SPU_WrOutMbox, Channel.SPU_WrOutIntrMbox
_FED_BY_HOST = frozenset(
    {Channel.SPU_RdInMbox, Channel.SPU_RdSigNotify1, Channel.SPU_RdSigNotify2, *_OUTBOUND}
)
_INBOUND_DEPTH = 4

_WHY_BLOCKED: dict[int, str] = {
    Channel.SPU_RdEventStat: "no event that its mask enables is due",
    Channel.SPU_RdSigNotify1: "signal 1 was not sent",
    Channel.SPU_RdSigNotify2: "signal 2 was not sent",
    Channel.SPU_RdInMbox: "the inbound mailbox is empty",
    Channel.SPU_WrOutMbox: "the PPE has not read the outbound mailbox",
    Channel.SPU_WrOutIntrMbox: "the PPE has not read the interrupt mailbox",
    Channel.MFC_Cmd: "the queue is full, behind a list that is stalled",
    Channel.MFC_RdTagStat: "no update was requested, its mask is empty, or a list with its tag is stalled",
    Channel.MFC_RdListStallStat: "no list is due to stall",
    Channel.MFC_RdAtomicStat: "no atomic command was issued",
}


class Interrupted(Exception):
    """Unwinds a channel instruction whose wait an interrupt ends."""

    def __init__(self, cycle: int) -> None:
        self.cycle = cycle


@dataclass
class ChannelState:
    events: Events
    decrementer: Decrementer
    return_address: int = 0
    interrupts_on: bool = False
    settled_at: int = -1
    reservation_lost_at: int = 0
    unread_outbound: int = 0
    """The events of the outbound mailboxes that the PPE's next reads will raise."""
    waits_for: Pause | None = None
    """In a `Cell`, while the current instruction is blocked."""
    polling: Polling = field(default_factory=Polling)

    @property
    def is_waiting(self) -> bool:
        return self.waits_for is not None


class Channels:
    """Each access is told the cycle in which it is ready, and in a `Cell` it has the turn."""

    def __init__(self, machine: Machine, host: Host, chip: Chip, cycles_per_tick: int) -> None:
        self.machine, self.host, self.chip = machine, host, chip
        self.state = ChannelState(Events(), Decrementer(cycles_per_tick))
        self.spu = chip.join(self)
        self.mfc = Mfc(machine, chip, self.spu)
        self.has_code_hooks = False
        """A hook may change what a loop polls."""

    @property
    def is_idle(self) -> bool:
        """Whether no transfer, request, reservation or interrupt is pending."""
        mfc = self.mfc
        if mfc.state.queue or mfc.races.buffers or self.chip.state.due or self.chip.memory.reservations:
            return False
        has_status = mfc.state.tag_request is not None or mfc.state.tag_status is not None
        return not (has_status or self.state.interrupts_on) and self._alarm is None

    def read(self, number: int, cycle: int) -> Reply:
        if number not in _READERS:
            raise SpuError(f"{_describe(number)} cannot be read")
        ready = self._wait_for(number, cycle)
        return self.blocked(_pause(number)) if ready is None else Reply(_READERS[number](self, ready), ready)

    def write(self, number: int, value: int, cycle: int, address: int) -> Reply:
        if number not in _WRITABLE:
            raise SpuError(f"{_describe(number)} cannot be written")
        ready = self._wait_for(number, cycle)
        if ready is None:
            return self.blocked(_pause(number))
        if number == _COMMAND:
            return self._command(value, ready, address)
        if number in _WRITERS:
            _WRITERS[number](self, value, ready)
        return Reply(0, ready)

    def count(self, number: int, cycle: int, address: int) -> Reply:
        self.settle(cycle)
        count = self._count(number, cycle)
        if not count and number in _WHY_BLOCKED and self.only_polls(address):
            return self._polling(_pause(number)) or Reply()
        return Reply(count)

    def blocked(self, pause: Pause) -> Reply:
        """Only the rest of the chip can end this wait."""
        if not self.chip.is_shared:
            return Reply(pause=pause)
        self.state.waits_for, self.chip.state.ready[self.spu] = pause, math.inf
        raise NotYet

    def look_at_loop(self, address: int) -> None:
        """Now and then, for an SPU of a `Cell` that may be waiting with no channel."""
        polling = self.state.polling
        if not self.has_code_hooks and self.only_polls(address, is_rare=True) and not polling.subject:
            polling.subject = "in a loop that only an interrupt or a put to its local store can end"

    def only_polls(self, address: int, *, is_rare: bool = False) -> bool:
        if self.mfc.state.queue or self._alarm is not None:
            return False
        return self.state.polling.look(self.machine, address, self.chip.state.changes, is_rare=is_rare)

    def settle(self, cycle: int) -> None:
        state, host = self.state, self.host
        state.settled_at = cycle
        events = self.mfc.settle(cycle) | host._arrivals
        host._arrivals = 0
        if state.decrementer.next_event is not None and state.decrementer.expired(cycle):
            events |= Event.DECREMENTER
        if state.unread_outbound:
            events |= self._mailboxes_read
            state.unread_outbound &= ~events
        if events:
            state.events.report(events)

    def next_event(self) -> float:
        """No event is raised before this cycle, unless the chip alerts this SPU."""
        state, chip = self.state, self.chip
        if self.host._arrivals or self._mailboxes_read or (state.interrupts_on and state.events.unread):
            return 0
        times: list[float] = [time for time in self.mfc.deadlines() if time > state.settled_at]
        if chip.memory.reservation_broken(self.spu):
            times.append(state.reservation_lost_at)
        if self._alarm is not None:
            times.append(self._alarm)
        if chip.state.due and not chip.is_shared:
            times.append(chip.state.due[0].cycle)
        return min(times, default=math.inf)

    @property
    def _alarm(self) -> int | None:
        return self.state.decrementer.next_event if self.state.events.mask & Event.DECREMENTER else None

    @property
    def _mailboxes_read(self) -> int:
        read = Event.OUTBOUND_MAILBOX if self._count(Channel.SPU_WrOutMbox, 0) else 0
        read |= Event.INTERRUPT_MAILBOX if self._count(Channel.SPU_WrOutIntrMbox, 0) else 0
        return read & self.state.unread_outbound

    def _wait_for(self, number: int, cycle: int) -> int | None:
        """The first cycle in which the channel is ready, or None if time alone will not make it so."""
        state = self.state
        while True:
            self.settle(cycle)
            if self._count(number, cycle):
                return cycle
            if state.interrupts_on and state.events.unread:
                raise Interrupted(cycle)
            due = self._next_chance(number, cycle)
            if due is None:
                return None
            if self.chip.is_shared:
                state.waits_for, self.chip.state.ready[self.spu] = _pause(number), due
                raise NotYet
            cycle = due

    def _next_chance(self, number: int, cycle: int) -> int | None:
        is_own_signal = self.chip.state.due and number in _SIGNALS
        if self.state.interrupts_on or number == Channel.SPU_RdEventStat or is_own_signal:
            due = self.next_event()
            return None if due == math.inf else max(int(due), cycle + 1)
        times = [] if number in _FED_BY_HOST else self.mfc.deadlines()
        return min([time for time in times if time > cycle], default=None)

    def _polling(self, pause: Pause) -> Reply | None:
        """In a `Cell` the loop goes on, since it takes time and the bus, until all others wait too."""
        self.state.polling.subject = pause.message
        return None if self.chip.is_shared else Reply(pause=pause)

    def _command(self, word: int, cycle: int, address: int) -> Reply:
        if word & 0xFFFF in _READS_MEMORY and not self.has_code_hooks and self.only_polls(address):
            _, high, low, _, _ = self.machine.dma_parameters.tolist()
            message = f"blocked: nothing changes the address {high << 32 | low:#x} that it polls"
            if reply := self._polling(Pause("blocked", _COMMAND, message)):
                return reply
        self.mfc.issue(word, cycle, address)
        return Reply(0, cycle)

    def _count(self, number: int, cycle: int) -> int:
        counter = _COUNTERS.get(number)
        return int(counter(self, cycle) if counter else number in _READABLE or number in _WRITABLE)

    def _read_decrementer(self, cycle: int) -> int:
        self.state.polling.changes = -1  # A loop that watches the time may give up.
        return self.state.decrementer.read(cycle)

    def _read_stalled_tags(self, cycle: int) -> int:
        value, self.mfc.state.stalled_tags = self.mfc.state.stalled_tags, 0
        return value

    def _read_atomic_status(self, cycle: int) -> int:
        value, self.mfc.state.atomic_status = self.mfc.state.atomic_status, None
        return value or 0

    def _read_mailbox(self, cycle: int) -> int:
        word = self.host._inbound.popleft()
        self.chip.changed()
        return word

    def _read_signal(self, index: int) -> int:
        value, self.host._signals[index] = self.host._signals[index], None
        self.chip.changed()
        return value or 0

    def _write_mailbox(self, words: list[int], event: int, value: int) -> None:
        words.append(value)
        self.state.unread_outbound |= event
        self.chip.changed()

    def _write_tag_mask(self, value: int, cycle: int) -> None:
        self.mfc.state.tag_mask = value
        self.state.events.report(self.mfc.answer_tag_request())

    def _request_tag_status(self, value: int, cycle: int) -> None:
        self.mfc.request_tag_status(value)
        self.state.events.report(self.mfc.answer_tag_request())

    def _acknowledge_events(self, value: int, cycle: int) -> None:
        state = self.state
        # This is how the architecture lets a program stop the decrementer.
        if value & ~state.events.mask & Event.DECREMENTER:
            state.decrementer.freeze(cycle)
        state.events.acknowledge(value)

    def _write_return_address(self, value: int, cycle: int) -> None:
        self.state.return_address = value % LOCAL_STORE_SIZE & -4


_COMMAND = int(Channel.MFC_Cmd)
_SIGNALS = Channel.SPU_RdSigNotify1, Channel.SPU_RdSigNotify2
_READS_MEMORY = {
    code for code, opcode in OPCODES.items() if opcode.action in (Action.GET, Action.GET_AND_RESERVE)
}

# Each takes the channels and the cycle. A channel that is not among the counters is always ready.
_COUNTERS: dict[int, Callable[[Channels, int], int]] = {
    Channel.MFC_Cmd: lambda c, _: QUEUE_DEPTH - len(c.mfc.state.queue),
    Channel.MFC_RdTagStat: lambda c, _: c.mfc.state.tag_status is not None,
    Channel.MFC_RdListStallStat: lambda c, _: c.mfc.state.stalled_tags != 0,
    Channel.MFC_RdAtomicStat: lambda c, cycle: c.mfc.has_atomic_status(cycle),
    Channel.SPU_RdEventStat: lambda c, _: c.state.events.unread,
    Channel.SPU_RdSigNotify1: lambda c, _: c.host._signals[0] is not None,
    Channel.SPU_RdSigNotify2: lambda c, _: c.host._signals[1] is not None,
    Channel.SPU_RdInMbox: lambda c, _: min(len(c.host._inbound), _INBOUND_DEPTH),
    Channel.SPU_WrOutMbox: lambda c, _: c.host._reads_at_once or not c.host.mailbox,
    Channel.SPU_WrOutIntrMbox: lambda c, _: c.host._reads_at_once or not c.host.interrupt_mailbox,
}
_READERS: dict[int, Callable[[Channels, int], int]] = {
    Channel.SPU_RdDec: Channels._read_decrementer,
    Channel.MFC_RdTagStat: lambda c, _: c.mfc.read_tag_status(),
    Channel.MFC_RdTagMask: lambda c, _: c.mfc.state.tag_mask,
    Channel.MFC_RdListStallStat: Channels._read_stalled_tags,
    Channel.MFC_RdAtomicStat: Channels._read_atomic_status,
    Channel.SPU_RdInMbox: Channels._read_mailbox,
    Channel.SPU_RdSigNotify1: lambda c, _: c._read_signal(0),
    Channel.SPU_RdSigNotify2: lambda c, _: c._read_signal(1),
    Channel.SPU_RdEventStat: lambda c, _: c.state.events.read(),
    Channel.SPU_RdEventMask: lambda c, _: c.state.events.mask,
    Channel.SPU_RdSRR0: lambda c, _: c.state.return_address,
    Channel.SPU_RdMachStat: lambda c, _: int(c.state.interrupts_on),
}
# These also take the word. The channels for performance counters ignore it.
_WRITERS: dict[int, Callable[[Channels, int, int], None]] = {
    Channel.MFC_WrTagMask: Channels._write_tag_mask,
    Channel.MFC_WrTagUpdate: Channels._request_tag_status,
    Channel.MFC_WrListStallAck: lambda c, word, cycle: c.mfc.acknowledge_stall(word, cycle),
    Channel.MFC_WrMSSyncReq: lambda c, word, _: c.state.events.report(Event.MULTISOURCE_SYNC),
    Channel.SPU_WrOutMbox: lambda c, word, _: c._write_mailbox(c.host.mailbox, Event.OUTBOUND_MAILBOX, word),
    Channel.SPU_WrOutIntrMbox: lambda c, word, _: c._write_mailbox(
        c.host.interrupt_mailbox, Event.INTERRUPT_MAILBOX, word
    ),
    Channel.SPU_WrDec: lambda c, word, cycle: c.state.decrementer.write(word, cycle),
    Channel.SPU_WrEventMask: lambda c, word, _: c.state.events.set_mask(word),
    Channel.SPU_WrEventAck: Channels._acknowledge_events,
    Channel.SPU_WrSRR0: Channels._write_return_address,
}


def _describe(number: int) -> str:
    known = number in _READABLE or number in _WRITABLE
    return f"channel {number} ({Channel(number).name if known else 'reserved'})"


@functools.cache
def _pause(number: int) -> Pause:
    return Pause("blocked", number, f"blocked on {_describe(number)}: {_WHY_BLOCKED[number]}")
