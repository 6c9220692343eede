"""How long DMA takes: lines of 128 bytes on their way between the MFC and main memory.

The figures are in cycles, and were fitted to CellGov's measurements of a PS3; docs/timing-model.md has more.
"""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, field

from spulab.simulator.system.memory import LINE

GET_LATENCY = 470
"""From the request for a line until it is in the local store."""
GET_PACE = 16
"""Between two requests."""
GETS_IN_FLIGHT = 16
"""A further line is requested only when one of these has come."""
PUT_LATENCY = 262
"""From a line's turn until it has been read and has landed."""
PUT_PACE = 18
LIST_PACE = 57
"""Between the starts of two elements of a list."""


def lines_touched(address: int, size: int) -> int:
    return (address % LINE + size + LINE - 1) // LINE if size else 0


@dataclass
class Bus:
    """Gets and puts share the MFC, which starts one line at a time."""

    free_at: int = 0
    arrivals: deque[int] = field(default_factory=lambda: deque(maxlen=GETS_IN_FLIGHT))
    """Of the latest lines that were requested."""

    def get(self, lines: int, cycle: int) -> int:
        """Requests lines from `cycle` on, and gives the cycle in which the last has come."""
        for _ in range(lines):
            request = max(cycle, self.free_at)
            if len(self.arrivals) == GETS_IN_FLIGHT:
                request = max(request, self.arrivals[0])
            self.free_at = request + GET_PACE
            self.arrivals.append(request + GET_LATENCY)
        return self.arrivals[-1] if lines else cycle

    def put(self, lines: int, cycle: int) -> range:
        """Sends lines from `cycle` on, and gives the cycle in which each lands."""
        start = max(cycle, self.free_at)
        self.free_at = start + lines * PUT_PACE
        return range(start + PUT_LATENCY, self.free_at + PUT_LATENCY, PUT_PACE)
