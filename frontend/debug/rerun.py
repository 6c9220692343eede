"""Makes a run again to see its values, with no effect outside the machine."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterable, Iterator, Sequence

from spulab.debug.excerpt import Excerpt
from spulab.regression.replay import Replay
from spulab.simulator.cell import Cell
from spulab.simulator.spu import Spu
from spulab.support.errors import SpuError

_NO_LIMIT = 1 << 61


def spus_of(machine: Spu | Cell) -> Sequence[Spu]:
    return machine.spus if isinstance(machine, Cell) else [machine]


class Rerun:
    """Is made while the machine stands before its first instruction. The first run goes within
    `recording`."""

    def __init__(self, machine: Spu | Cell) -> None:
        self._machine, self._spus = machine, spus_of(machine)
        self._start = machine.snapshot()
        self._replay = Replay(self._spus[0])
        self._last_cycles: list[int] = []

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        with self._replay:
            try:
                yield
            finally:
                self._last_cycles = [spu.cycles for spu in self._spus]

    def excerpts(self, spu: int, spans: Iterable[range]) -> Iterator[Excerpt]:
        """For spans of cycles in rising order. Each may start late, after a wait that began before
        its span."""
        machine, driver = self._machine, self._spus[spu]._driver
        end = machine.snapshot()
        with self._replay:
            self._replay.rewind()
            try:
                machine.restore(self._start)  # type: ignore[arg-type]
                for each in self._spus:
                    each._driver.log = None
                for span in spans:
                    self._run_until(spu, span.start)
                    yield Excerpt.of(driver, functools.partial(self._run_until, spu, span.stop))
            finally:
                machine.restore(end)  # type: ignore[arg-type]

    def _run_until(self, spu: int, cycle: int) -> None:
        machine, driver = self._machine, self._spus[spu]._driver
        until = driver.epoch + min(cycle, self._last_cycles[spu])
        with contextlib.suppress(SpuError):  # The first run has told of it.
            if isinstance(machine, Cell):
                machine._advance(None, until=until, reads_at_once=True)
                return
            driver.chip.until = until
            try:
                while driver.resumable and driver.next_issue() < until:
                    driver.resumable = driver.advance(_NO_LIMIT, None).reason in (
                        "step",
                        "breakpoint",
                        "hook",
                    )
            finally:
                driver.chip.until = math.inf
