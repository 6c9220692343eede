"""What passes between an engine and everything outside the SPU's pipelines."""

from __future__ import annotations

import enum
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

WATCH_LOADS = 1
WATCH_STORES = 2


class Topic(enum.StrEnum):
    """What a warning is about."""

    DMA_RACE = "dma-race"
    STORED_CODE = "stored-code"
    NEVER_AWAITED = "never-awaited"
    OVERRUN = "overrun"
    HOST = "host"


class Machine(Protocol):
    """The part of a machine that channels and host calls can reach."""

    @property
    def regs(self) -> NDArray[np.uint32]:
        """128 rows of 4 words; word 0 is the preferred slot. Host calls read and write it."""

    @property
    def flag_bytes(self) -> memoryview:
        """For each quadword of the local store; `WATCH_LOADS` and `WATCH_STORES` are among the bits."""

    @property
    def dma_parameters(self) -> memoryview:
        """As their channels are numbered: local address, high and low effective address, size, tag."""

    def read(self, address: int, size: int) -> bytes:
        """Reads the local store, wrapping at its end."""

    def write(self, address: int, data: bytes) -> None:
        """Writes the local store, wrapping at its end, and forgets the code that was there."""

    def logging_writes(self) -> AbstractContextManager[list[tuple[int, bytes]]]:
        """Gathers the address and the data of each call of `write` within it."""

    def warn(self, message: str, topic: Topic = Topic.HOST, address: int | None = None) -> None:
        """Adds a warning to the run, by default about the current instruction."""


class Pause(NamedTuple):
    """Why a program handed control back to Python."""

    reason: Literal["exit", "stop", "blocked"]
    code: int
    """The exit status, the code of `stop`, or the number of the channel that would block."""
    message: str
    ends_group: bool = False


class Reply(NamedTuple):
    """What came of a channel instruction or a `stop`.

    With a pause whose reason is "blocked" the instruction has not run: it costs nothing, and resuming tries
    it again. In every other case it has run, and the program goes on after it or at `resume_at`.
    """

    value: int = 0
    """For `rdch` and `rchcnt`: word 0 of the result. The other words are zero."""
    cycle: int | None = None
    """In which the instruction could issue, if it may have had to wait."""
    resume_at: int | None = None
    pause: Pause | None = None
