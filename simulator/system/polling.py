"""Tells a loop that does nothing but poll from one that also works."""

from __future__ import annotations

from dataclasses import dataclass

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.system.seam import Machine

_FIRST_REMEMBERED = 32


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
        """Whether it is known now. Looks that are not `rare` start to copy the local store only
        after many."""
        if changes != self.changes:
            self.changes, self.polls, self.remembered, self.subject = changes, 0, None, None
        if self.subject:
            return True
        self.polls += 1
        earlier = self.remembered
        is_alike = earlier is not None and earlier[:2] == (address, machine.regs.tobytes())
        if earlier and is_alike and earlier[2] == machine.read(0, LOCAL_STORE_SIZE):
            return True
        # Brent's method: remembering the poll at each power of two finds a repeat of any length.
        if (is_rare or self.polls >= _FIRST_REMEMBERED) and self.polls.bit_count() == 1:
            self.remembered = address, machine.regs.tobytes(), machine.read(0, LOCAL_STORE_SIZE)
        return False
