"""What an SPU moved by DMA in one run, and what it waited for."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple


class Transferred(NamedTuple):
    """A command, or an element of a list. Its cycles count from the run's start."""

    command: str
    tag: int
    local: int
    effective: int
    size: int
    issued: int
    """When its ordering let it start."""
    done: int


@dataclass
class Traffic:
    start: int = 0
    got: int = 0
    put: int = 0
    """Both in bytes."""
    lines: int = 0
    """Those that crossed the bus to or from main memory."""
    last_done: int = 0
    channel_waits: dict[int, int] = field(default_factory=dict)
    tag_waits: dict[int, int] = field(default_factory=dict)
    """Cycles by channel, and those for tag status again by the mask."""
    transfers: list[Transferred] | None = None
    """Only in a traced run."""

    def add(self, size: int, lines: int, done_at: int, *, is_get: bool) -> None:
        if is_get:
            self.got += size
        else:
            self.put += size
        self.lines += lines
        self.last_done = max(self.last_done, done_at - self.start)

    def copy(self) -> Traffic:
        return Traffic(
            self.start,
            self.got,
            self.put,
            self.lines,
            self.last_done,
            self.channel_waits.copy(),
            self.tag_waits.copy(),
            None if self.transfers is None else self.transfers.copy(),
        )
