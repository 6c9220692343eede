"""Ends runs that would never end by themselves."""

from __future__ import annotations

import time
from collections.abc import Callable

DEFAULT_CYCLES = 10_000_000_000
DEFAULT_SECONDS = 30
"""Of the host's processor time. Engines differ in speed a thousandfold, so no count of cycles suits all."""
OUT_OF_TIME = "still running after"
"""Begins the one complaint that depends on the host's speed."""
ENDLESS = "endless loop: the registers and memory are the same in each iteration"
HOW_TO_GO_ON = ("note: set max_cycles (--max-cycles) to choose the limit",)


def past_limit(allowed: int) -> str:
    return f"the run passed its limit of {allowed:,} cycles, perhaps in an endless loop"


class Watchdog:
    """Is shown the machine now and then, in a run that was given no limit.

    Where it ends a run depends on the engine, so a run with a limit of its own is left to reach that.
    """

    def __init__(self, *, timed: bool) -> None:
        """A traced run is not `timed`: recording slows it down, and the trace has a limit of its own."""
        self._timed = timed
        self._started: float | None = None
        self._remembered: object = None
        self._looks = 0

    def complaint(self, fingerprint: Callable[[], object]) -> str | None:
        """Why the run must end, if it must. Two equal fingerprints mean that the program repeats itself."""
        seen = fingerprint()
        if seen is not None and seen == self._remembered:
            return ENDLESS
        # Brent's method: remembering the look at each power of two finds a cycle of any length.
        self._looks += 1
        if self._looks.bit_count() == 1:
            self._remembered = seen
        if self._started is None:
            self._started = time.thread_time()
        if self._timed and time.thread_time() - self._started > DEFAULT_SECONDS:
            return f"{OUT_OF_TIME} {DEFAULT_SECONDS} seconds, perhaps in an endless loop"
        return None
