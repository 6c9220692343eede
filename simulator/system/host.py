"""What the PPE's side of a Cell gives an SPU program."""

from __future__ import annotations

import operator
import os
from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

from spulab.simulator.system.events import Event
from spulab.simulator.system.files import Console, Files
from spulab.simulator.system.memory import MainMemory
from spulab.simulator.system.threads import PORTS, ThreadEvent
from spulab.support.errors import SpuError


class Host:
    """Main memory, mailboxes, signals, standard streams and files for one machine.

    `memory` maps effective addresses to buffers, or to sizes of zeroed memory; a lone buffer or size lies at
    address 0. A writable buffer, such as a `bytearray` or a NumPy array, is shared and not copied.
    Output is kept in `stdout` and `stderr`, unless a binary stream is given for it. The program can reach
    files only inside `folder`.
    """

    def __init__(
        self,
        *,
        memory: Any = None,
        stdin: bytes | BinaryIO = b"",
        stdout: BinaryIO | None = None,
        stderr: BinaryIO | None = None,
        folder: str | os.PathLike[str] | None = None,
    ) -> None:
        self.mailbox: list[int] = []
        """The words that the program has written to its outbound mailbox."""
        self.interrupt_mailbox: list[int] = []
        """The words that it has written to its outbound interrupt mailbox."""
        self.events: list[ThreadEvent] = []
        """Those that it has sent to a connected port."""
        self._inbound: deque[int] = deque()
        self._signals: list[int | None] = [None, None]
        self._overwriting: set[int] = set()
        self._ports: set[int] = set()
        self._queues_of_events: dict[int, list[tuple[int, ...]]] = {}
        self._arrivals = 0
        self._reads_at_once = True
        """Whether the outbound mailboxes never block."""
        self._memory = MainMemory()
        if memory is not None:
            for address, content in (memory if isinstance(memory, Mapping) else {0: memory}).items():
                self.mem_map(address, content)
        self._files = Files(Console(stdin, stdout, stderr), folder)

    @property
    def stdout(self) -> bytes:
        return self._files.console.captured(1)

    @property
    def stderr(self) -> bytes:
        return self._files.console.captured(2)

    def send(self, *words: int) -> None:
        """Queues words for the inbound mailbox. The program sees at most four at a time."""
        checked = [_word(word) for word in words]
        if checked and not self._inbound:
            self._arrivals |= Event.INBOUND_MAILBOX
        self._inbound.extend(checked)

    def signal(self, number: int, bits: int) -> None:
        """Writes signal notification register 1 or 2."""
        before = self._signals[_signal(number) - 1]
        self._signals[number - 1] = _word(bits) | (0 if number in self._overwriting else before or 0)
        if before is None:
            self._arrivals |= Event.SIGNAL_1 if number == 1 else Event.SIGNAL_2

    def signal_mode(self, number: int, mode: str) -> None:
        """Whether a signal is ORed into one that has not been read, as at first, or overwrites it."""
        if mode not in ("or", "overwrite"):
            raise SpuError(f'the mode of a signal register is "or" or "overwrite", not {mode!r}')
        (self._overwriting.discard if mode == "or" else self._overwriting.add)(_signal(number))

    def connect(self, port: int) -> None:
        """From now on a PS3 thread can send events, and those to this port arrive in `events`."""
        if port not in PORTS:
            raise SpuError(f"a port is a number from 0 to {PORTS[-1]}, not {port!r}")
        self._ports.add(port)

    def bind(self, queue: int) -> None:
        """Gives a PS3 thread a queue of this number to receive events from."""
        self._queues_of_events.setdefault(_word(queue), [])

    def send_event(self, queue: int, data1: int = 0, data2: int = 0, data3: int = 0) -> None:
        """Adds an event to a queue, which this binds."""
        words = _word(data1), _word(data2), _word(data3)
        self.bind(queue)
        self._queues_of_events[_word(queue)].append(words)

    def mem_map(self, address: int, memory: Any) -> None:
        """Adds main memory at an effective address: a buffer, or a size."""
        self._memory.map(address, memory)

    def mem_read(self, address: int, size: int) -> bytes:
        return self._memory.read(address, size)

    def mem_write(self, address: int, data: bytes) -> None:
        self._memory.write(address, memoryview(data).tobytes())

    def _for_one_spu(self) -> Host:
        """It shares main memory and the files, and starts with a copy of all else."""
        own = Host()
        own._memory, own._files = self._memory, self._files
        own._restore_queues(self._queues())
        return own

    def _queues(self) -> Any:
        lists: list[Iterable[object]] = [self.mailbox, self.interrupt_mailbox, self.events, self._signals]
        sets = frozenset(self._overwriting), frozenset(self._ports)
        events = {number: tuple(queue) for number, queue in self._queues_of_events.items()}
        return tuple(map(tuple, lists)), tuple(self._inbound), sets, events, self._arrivals

    def _restore_queues(self, queues: Any) -> None:
        lists, inbound, sets, events, self._arrivals = queues
        self.mailbox[:], self.interrupt_mailbox[:], self.events[:], self._signals[:] = lists
        self._inbound = deque(inbound)
        self._overwriting, self._ports = map(set, sets)
        self._queues_of_events = {number: list(queue) for number, queue in events.items()}


def _signal(number: int) -> int:
    if number not in (1, 2):
        raise SpuError(f"the signal registers are 1 and 2, not {number!r}")
    return number


def _word(value: int) -> int:
    if not hasattr(value, "__index__") or not -(1 << 31) <= value < 1 << 32:
        raise SpuError(f"a mailbox or signal takes a 32-bit integer, not {value!r}")
    return operator.index(value) & 0xFFFFFFFF
