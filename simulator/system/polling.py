"""Tells a loop that does nothing but poll from one that also works."""

from __future__ import annotations

from dataclasses import dataclass

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.system.seam import Machine

FIRST_REMEMBERED = 32


@dataclass
class Polling:
    """If the machine is at two polls as it was, and nothing has changed between, only others can end it."""

    changes: int = -1
    """The chip's count of them at the latest poll."""
    polls: int = 0
    remembered: tuple[int, bytes, bytes] | None = None
    subject: str | None = None
    """What it polls, once it is known to do nothing else."""

    def look(self, machine: Machine, address: int, changes: int, *, is_rare: bool = False) -> bool:
        """Whether it is known now. Looks that are not `rare` copy the local store only after many."""
        self.count(changes)
        if self.subject:
            return True
        earlier = self.remembered
        is_alike = earlier is not None and earlier[:2] == (address, machine.regs.tobytes())
        if earlier and is_alike and earlier[2] == machine.read(0, LOCAL_STORE_SIZE):
            return True
        # Brent's method: remembering the poll at each power of two finds a repeat of any length.
        if (is_rare or self.polls >= FIRST_REMEMBERED) and self.polls.bit_count() == 1:
            self.remembered = address, machine.regs.tobytes(), machine.read(0, LOCAL_STORE_SIZE)
        return False

    def count(self, changes: int) -> None:
        """A poll that needs no look."""
        if changes != self.changes:
            self.changes, self.polls, self.remembered, self.subject = changes, 0, None, None
        self.polls += 1

    def outlook(self, changes: int) -> tuple[int, bytes | None]:
        """How many more polls need no look, unless they have these registers."""
        if changes != self.changes:
            return FIRST_REMEMBERED - 1, None
        if self.subject:
            return 0, None
        next_remembered = max(FIRST_REMEMBERED, 1 << self.polls.bit_length())
        return next_remembered - self.polls - 1, self.remembered[1] if self.remembered else None
