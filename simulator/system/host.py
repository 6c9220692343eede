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
        self._inbound: deque[int] = deque()
        self._signals: list[int | None] = [None, None]
        self._arrivals = 0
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
        """ORs bits into signal notification register 1 or 2."""
        if number not in (1, 2):
            raise SpuError(f"the signal registers are 1 and 2, not {number!r}")
        before = self._signals[number - 1]
        self._signals[number - 1] = (before or 0) | _word(bits)
        if before is None:
            self._arrivals |= Event.SIGNAL_1 if number == 1 else Event.SIGNAL_2

    def mem_map(self, address: int, memory: Any) -> None:
        """Adds main memory at an effective address: a buffer, or a size."""
        self._memory.map(address, memory)

    def mem_read(self, address: int, size: int) -> bytes:
        return self._memory.read(address, size)

    def mem_write(self, address: int, data: bytes) -> None:
        self._memory.write(address, memoryview(data).tobytes())

    def _queues(self) -> Any:
        queues: list[Iterable[object]] = [self.mailbox, self.interrupt_mailbox, self._inbound, self._signals]
        return *map(tuple, queues), self._arrivals

    def _restore_queues(self, queues: Any) -> None:
        self.mailbox[:], self.interrupt_mailbox[:], inbound, self._signals[:], self._arrivals = queues
        self._inbound = deque(inbound)

    def _snapshot(self) -> Any:
        return self._queues(), self._memory.snapshot(), self._files.snapshot()

    def _restore(self, snapshot: Any) -> None:
        queues, memory, files = snapshot
        self._restore_queues(queues)
        self._memory.restore(memory)
        self._files.restore(files)


def _word(value: int) -> int:
    if not hasattr(value, "__index__") or not -(1 << 31) <= value < 1 << 32:
        raise SpuError(f"a mailbox or signal takes a 32-bit integer, not {value!r}")
    return operator.index(value) & 0xFFFFFFFF
