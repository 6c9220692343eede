"""What a PS3's kernel does for an SPU thread: its exits, and events to and from the PPE."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from spulab.simulator.system.seam import Pause, Reply

if TYPE_CHECKING:
    from spulab.simulator.system.channels import Channels

YIELD, GROUP_EXIT, THREAD_EXIT, RECEIVE, TRY_TO_RECEIVE = STOPS = 0x100, 0x101, 0x102, 0x110, 0x111
PORTS = range(64)
_NO_ANSWER_WANTED = 0x4000_0000
_DONE, _NO_SUCH_QUEUE, _NO_EVENT, _NOT_CONNECTED = 0, 0x8001_0002, 0x8001_000A, 0x8001_0016


class ThreadEvent(NamedTuple):
    port: int
    data0: int
    """24 bits, from the interrupt mailbox."""
    data1: int
    """The word in the outbound mailbox."""


def exit_with(status: int) -> Reply:
    return Reply(pause=Pause("exit", status, f"exit with status {status}"))


def answer(channels: Channels, *words: int) -> None:
    """The kernel's words come before any that the PPE has yet to send."""
    channels.host._inbound.extendleft(word & 0xFFFFFFFF for word in reversed(words))
    channels.chip.changed()


def serve_stop(channels: Channels, code: int) -> Reply:
    host = channels.host
    if code == YIELD:
        return Reply()
    if code in (GROUP_EXIT, THREAD_EXIT):
        if not host.mailbox:
            channels.machine.warn("a PS3 thread must put its exit status in the outbound mailbox first")
        status = (host.mailbox.pop() ^ 1 << 31) - (1 << 31) if host.mailbox else 0
        return Reply(pause=Pause("exit", status, f"exit with status {status}", ends_group=code == GROUP_EXIT))
    number = host.mailbox[-1] if host.mailbox else None
    queue = None if number is None else host._queues_of_events.get(number)
    if queue is not None and not queue and code == RECEIVE:
        return channels.blocked(
            Pause("blocked", code, f"blocked on the event queue {number}, which is empty")
        )
    del host.mailbox[-1:]
    if queue:
        answer(channels, _DONE, *queue.pop(0))
    else:
        answer(channels, _NO_SUCH_QUEUE if queue is None else _NO_EVENT)
    return Reply()


def takes_as_event(channels: Channels, word: int) -> bool:
    """For a word for the interrupt mailbox. A Linux program, whose PPE connects no port, means it
    as it is."""
    host = channels.host
    if not host._ports or not host.mailbox or word >> 31:
        return False
    event = ThreadEvent(word >> 24 & PORTS[-1], word & 0xFFFFFF, host.mailbox.pop())
    if event.port in host._ports:
        host.events.append(event)
    if not word & _NO_ANSWER_WANTED:
        answer(channels, _DONE if event.port in host._ports else _NOT_CONNECTED)
    channels.chip.changed()
    return True
