"""How long DMA takes: lines of 128 bytes on their way between the MFCs and main memory.

The figures are in cycles, and were fitted to CellGov's measurements of a PS3; docs/timing-model.md has more.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from spulab.simulator.system.memory import LINE

GET_LATENCY = 470
"""From a line's turn until it is in the local store."""
GET_PACE = 16
"""Between two requests."""
PUT_LATENCY = 262
"""From a line's turn until it has been read and has landed."""
PUT_PACE = 18
IN_FLIGHT = 16
"""Of one MFC's gets, and of its puts. A further line is requested only when one of these is done."""
LIST_PACE = 57
"""Between the starts of two elements of a list."""
BUS_PACE = 16
"""Main memory serves one line in this time, in the order of the requests. One MFC never asks faster."""


def lines_touched(address: int, size: int) -> int:
    return (address % LINE + size + LINE - 1) // LINE if size else 0


def _window() -> deque[int]:
    return deque([0] * IN_FLIGHT, IN_FLIGHT)


@dataclass
class Port:
    """One MFC's end of the bus. It requests one line at a time, for gets and puts alike."""

    free_at: int = 0
    gets: deque[int] = field(default_factory=_window)
    puts: deque[int] = field(default_factory=_window)
    """When the latest lines are done."""

    def next_request(self, is_get: bool, ready: int) -> int:
        return max(ready, self.free_at, self.gets[0] if is_get else self.puts[0])

    def request(self, is_get: bool, cycle: int, turn: int) -> int:
        """A line is requested in `cycle`, and has its `turn` on the bus. Gives when it is done."""
        self.free_at = cycle + (GET_PACE if is_get else PUT_PACE)
        done_at = turn + (GET_LATENCY if is_get else PUT_LATENCY)
        (self.gets if is_get else self.puts).append(done_at)
        return done_at

    def get_alone(self, lines: int, ready: int) -> int:
        """With the bus to itself. Gives the cycle in which the last line has come."""
        for _ in range(lines):
            cycle = self.next_request(True, ready)
            self.request(True, cycle, cycle)
        return self.gets[-1]

    def put_alone(self, lines: int, ready: int) -> range:
        """The same, with the cycle in which each line lands. They land before the window is full."""
        start = max(ready, self.free_at)
        self.free_at = start + lines * PUT_PACE
        return range(start + PUT_LATENCY, self.free_at + PUT_LATENCY, PUT_PACE)
