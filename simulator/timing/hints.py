"""Rules 7 and 8 of the timing model: which branch hint is in force, and what has to wait for it."""

from __future__ import annotations

import enum
from typing import NamedTuple

from spulab.isa.processor import Processor

HELD_PAIRS = 4
"""The hinted branch's pair and those before it, which wait until the hint has fetched its target."""


class Miss(enum.StrEnum):
    """Why a branch was mispredicted."""

    NO_HINT = "no hint"
    LATE = "late hint"
    OTHER_TARGET = "hint to another target"
    REPLACED = "replaced hint"
    """The step says `NO_HINT` for this too. Whoever knows that a hint for the branch ran tells them apart."""


class Hint(NamedTuple):
    branch: int | None
    target: int | None
    """None if a register gave it. An engine then keeps it in its table of targets, under `slot`."""
    slot: int = 0
    short_by: int = 0
    """Instructions still to execute before it counts."""


def hint_latency(cpu: Processor) -> int:
    """Cycles from a hint until the pairs that it holds back may issue."""
    return max(cpu.hint_delay - HELD_PAIRS, 0)


class Hints(NamedTuple):
    """The hints that are in force, or may yet be."""

    queue: tuple[Hint, ...] = ()
    """The newest, and ahead of it the one that stays in force until that counts."""
    wait: int = 0
    """Cycles until the newest has fetched its target."""

    @property
    def settled(self) -> bool:
        """Whether time and other instructions change nothing any more."""
        return not self.wait and not (self.queue and self.queue[-1].short_by)

    def in_force_for(self, branch: int) -> Hint | None:
        for hint in reversed(self.queue):
            if not hint.short_by:
                return hint if hint.branch == branch else None
        return None

    def holds_back(self, address: int) -> bool:
        """Whether the instruction here waits for the newest hint."""
        if not self.queue or (branch := self.queue[-1].branch) is None:
            return False
        first_held = branch - branch % 8 - 8 * (HELD_PAIRS - 1)
        counts_by_then = (branch - address) // 4 >= self.queue[-1].short_by
        return first_held <= address <= branch and counts_by_then

    def miss(self, branch: int, taken: bool, as_hinted: bool) -> Miss | None:
        in_force = self.in_force_for(branch)
        if as_hinted if in_force else not taken:
            return None
        own = [hint for hint in self.queue if hint.branch == branch]
        if taken and own and own[-1].short_by:
            return Miss.LATE
        return Miss.OTHER_TARGET if in_force else Miss.NO_HINT

    def after(self, cycles: int) -> Hints:
        """One instruction and some cycles later."""
        if self.settled:
            return self
        wait = max(self.wait - cycles, 0)
        *older, newest = self.queue
        newest = newest._replace(short_by=max(newest.short_by - 1, 0))
        # While the newest is young another may still cancel it, and the one before it then stays.
        return Hints((*older, newest) if wait or newest.short_by else (newest,), wait)

    def with_new(self, cpu: Processor, branch: int | None, target: int | None) -> Hints:
        staying = self.queue[:-1] if self.wait else self.queue[-1:]
        slot_is_taken = any(hint.target is None and hint.slot == 0 for hint in staying)
        new = Hint(branch, target, int(target is None and slot_is_taken), cpu.hint_distance)
        return Hints((*(hint._replace(short_by=0) for hint in staying), new), hint_latency(cpu))
