"""A traced run, and the means to get the values of any part of it."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spulab.debug.excerpt import Excerpt
from spulab.debug.rerun import Rerun
from spulab.explore.structure import Structure
from spulab.simulator.run import Run

LONGEST_VIEW = 4_000_000
"""Instructions. A longer run is shown up to here."""


@dataclass(frozen=True)
class Recording:
    title: str
    run: Run
    rerun: Rerun
    spu: int = 0
    error: str = ""

    @functools.cached_property
    def structure(self) -> Structure:
        return Structure(self.run)

    def excerpts(self, spans: Sequence[range]) -> Iterator[Excerpt]:
        """They cover these spans of instructions, which are in rising order."""
        cycles = self.run.trace.cycles
        # From the instruction before, since the first may have begun to wait straight after that.
        return self.rerun.excerpts(
            self.spu, [range(int(cycles[max(s.start - 1, 0)]), int(cycles[s.stop - 1]) + 1) for s in spans]
        )
