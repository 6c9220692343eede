"""A run that can go forwards and backwards. To go back is to restore a snapshot and run on from there."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spulab.debug.excerpt import Excerpt
from spulab.debug.points import Hit, Moment, Point, Points
from spulab.simulator import watchdog
from spulab.simulator.cell import Cell, CellSnapshot
from spulab.simulator.driver import Driver
from spulab.simulator.hooks import Greeting
from spulab.simulator.system.journal import Journal
from spulab.support.errors import SpuError

_FIRST_INTERVAL = 250_000
"""Cycles between snapshots. It doubles whenever there are too many."""
_MOST_SNAPSHOTS = 32


class Stop(NamedTuple):
    hits: Sequence[Hit] = ()
    error: SpuError | None = None
    has_ended: bool = False
    """No SPU can go on, or going backwards, there is no earlier cycle."""


class _Saved(NamedTuple):
    snapshot: CellSnapshot
    journal_position: int


class Timeline:
    def __init__(self, cell: Cell, max_cycles: int | None) -> None:
        """The chip stands before its first instructions."""
        self.cell, self.points = cell, Points(cell)
        self.spu = 0
        """The one that steps, and that the moment is reckoned by."""
        self._turns, self._max_cycles = cell._turns, max_cycles
        self._limit = max_cycles or watchdog.DEFAULT_CYCLES
        cell.latency = 0
        self.begin_here()

    @property
    def driver(self) -> Driver:
        return self.cell.spus[self.spu]._driver

    def begin_here(self) -> None:
        """After a change by hand, which no run from an earlier snapshot would repeat."""
        self._journal = self.cell.host._files.journal = Journal()
        self._interval, self._saved = _FIRST_INTERVAL, list[_Saved]()
        self._save()
        self._start = self._moment = self.points.moment(self.spu)
        if not any(driver.executed for driver in self._turns.drivers):
            self._origin = self._saved[0], self._journal, self._start

    def restart(self) -> None:
        """Also undoes the changes that were made by hand after the first instruction."""
        saved, journal, start = self._origin
        if journal is not self._journal:
            self._journal = self.cell.host._files.journal = journal
            self._interval, self._saved, self._start = _FIRST_INTERVAL, [saved], start
        self._go_to(self._start)
        self._limit = self._max_cycles or watchdog.DEFAULT_CYCLES

    def breakpoints_here(self) -> list[Hit]:
        """Those of the instruction that is next, which going on would not stop at."""
        return [Hit(point, self._moment) for point in self.points.all if self.driver.pc in point.addresses]

    def forward(self, extra: Sequence[Point] = (), *, step: bool = False) -> Stop:
        """To the next point, or by one instruction."""
        self.points.arm([*self.points.all, *extra])
        self.driver.greeted = max(self.driver.greeted, Greeting.BREAKPOINT)
        self.points.before(self.spu)
        dog = watchdog.Watchdog(timed=self._max_cycles is None)
        stop = next(self._stops(self._limit, self.spu if step else None, dog), None)
        if stop is None:
            self.spu = self._turns.live[0].number if self._turns.endings[self.spu] else self.spu
            allowed = self._max_cycles or watchdog.DEFAULT_CYCLES
            self._limit += allowed
            stop = Stop(error=self.driver.error(watchdog.past_limit(allowed), self.driver.pc))
        self._moment = self.points.moment(self.spu)
        return stop

    def go_to_cycle(self, cycle: int) -> Stop:
        self._restore(self._latest_before(cycle))
        stop = next(self._stops(cycle, None, None), Stop())
        self._moment = self.points.moment(self.spu)
        return stop

    def step_back(self) -> Stop:
        executed = self.driver.executed
        if self.driver.now <= self._start.cycle or not executed:
            return Stop(has_ended=True)
        # A channel instruction that is tried again issues a mispredict's time after its turn.
        margin = 2 * self.driver.cpu.mispredict_penalty + 2
        self._go_to(Moment(max(self.driver.now - margin, self._start.cycle), self.spu, executed - 1))
        self._moment = self.points.moment(self.spu)
        return Stop(self.breakpoints_here())

    def backward(self) -> Stop:
        """To just before the latest point."""
        here, spu = self._moment, self.spu
        until = here.cycle + 1
        for saved in reversed([saved for saved in self._saved if saved.snapshot.now <= here.cycle]):
            self._restore(saved)
            self.points.arm(self.points.all)
            for driver in self._turns.live:
                driver.greeted = Greeting.NOTHING
            hits = [
                hit
                for stop in self._stops(until, None, None)
                for hit in stop.hits
                if _is_before(hit.moment, here)
            ]
            if hits:
                latest = max(hit.moment for hit in hits)
                self._go_to(latest)
                return Stop([hit for hit in hits if hit.moment == latest])
            until = saved.snapshot.now + 1
        self._go_to(self._start)
        self.spu = spu
        return Stop(has_ended=True)

    def recent(self) -> Excerpt:
        """The current SPU's last instructions, at least one if it has run any."""
        here, executed = self._moment, self.driver.executed
        spu, now = self.spu, self._turns.now
        first = max(self.driver.now - 8 * self.driver.cpu.mispredict_penalty - 2, self._start.cycle)
        self._go_to(Moment(first, spu, 0))
        excerpt = Excerpt.of(self.driver, lambda: self._step(executed - self.driver.executed))
        self._go_to(Moment(now, spu, executed))
        self._moment = here
        return excerpt

    def _stops(self, until: int, stepping: int | None, dog: watchdog.Watchdog | None) -> Iterator[Stop]:
        cell, turns = self.cell, self._turns
        if stepping is not None:
            turns.drivers[stepping].last_step = turns.drivers[stepping].traced_instructions + 1
        try:
            while turns.now < until:
                next_save = self._saved[-1].snapshot.now + self._interval
                try:
                    cell._advance(
                        lambda: stepping is not None and turns.endings[stepping],
                        until=min(until, max(next_save, turns.now + 1)),
                        reads_at_once=True,
                    )
                except SpuError as error:
                    self.spu = turns.failed or 0
                    yield Stop(error=error)
                    return
                if stop := self._reason_to_stop(stepping):
                    yield stop
                    if stop.has_ended:
                        return
                elif not cell._pause and turns.now >= next_save:
                    self._save()
                if complaint := dog and dog.complaint(lambda: None):
                    yield Stop(error=self.driver.error(complaint, self.driver.pc, watchdog.HOW_TO_GO_ON))
        finally:
            for driver in turns.drivers:
                driver.last_step = None

    def _reason_to_stop(self, stepping: int | None) -> Stop | None:
        pause, turns = self.cell._pause, self._turns
        hits = self.points.written()
        if pause:
            has_stepped = pause.ending.reason != "breakpoint"
            if has_stepped:
                turns.drivers[pause.spu].last_step = None
                turns.drivers[pause.spu].greeted = max(turns.drivers[pause.spu].greeted, Greeting.BREAKPOINT)
                hits += self.points.after(pause.spu)
            hits += self.points.before(pause.spu)
            if hits or (has_stepped and pause.spu == stepping):
                self.spu = pause.spu
                return Stop(hits)
            return None
        if hits:
            self.spu = hits[0].moment.spu
            return Stop(hits)
        if turns.is_stuck:
            return Stop(error=self.cell._stuck("") if turns.live else None, has_ended=True)
        return Stop() if stepping is not None and turns.endings[stepping] else None

    def _go_to(self, moment: Moment) -> None:
        self._restore(self._latest_before(moment.cycle))
        self.spu = moment.spu
        if moment.cycle > self._turns.now:
            self.cell._advance(None, until=moment.cycle, reads_at_once=True)
        self._step(moment.executed - self.driver.executed)
        self._moment = moment

    def _step(self, count: int) -> None:
        if count > 0:
            self.driver.last_step = self.driver.traced_instructions + count
            self.cell._advance(lambda: self._turns.endings[self.spu], reads_at_once=True)
            self.driver.last_step = None

    def _latest_before(self, cycle: int) -> _Saved:
        return next((saved for saved in reversed(self._saved) if saved.snapshot.now <= cycle), self._saved[0])

    def _restore(self, saved: _Saved) -> None:
        self.points.arm([])
        self.cell.restore(saved.snapshot)
        self._journal.seek(saved.journal_position)

    def _save(self) -> None:
        self._saved.append(_Saved(self.cell.snapshot(), self._journal.position))
        if len(self._saved) > _MOST_SNAPSHOTS:
            self._saved, self._interval = self._saved[::2], 2 * self._interval


def _is_before(one: Moment, another: Moment) -> bool:
    """One SPU's instructions are in order even where a wait blurs their cycles."""
    if one.spu == another.spu and min(one.executed, another.executed) >= 0:
        return one.executed < another.executed
    return one < another
