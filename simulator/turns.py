"""Runs the SPUs of a chip on one clock, each in its turn."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from spulab.simulator import watchdog
from spulab.simulator.driver import WORK_BETWEEN_LOOKS, Driver, Ending
from spulab.simulator.system.chip import Chip, NotYet
from spulab.support.errors import SpuError

_LEAST_WORK = 64
"""At first, and when it was taken back, an SPU runs ahead this little; then twice as far each time."""
_TURNS_BETWEEN_LOOKS = 16
_LOOKS_AT_A_LOOP = 3
_PAUSES = ("breakpoint", "step", "hook")


class Pause(NamedTuple):
    """An SPU that has handed back for the whole chip."""

    spu: int
    ending: Ending


class Turns:
    def __init__(self, chip: Chip, drivers: Sequence[Driver]) -> None:
        self.chip, self.drivers = chip, drivers
        self.now = 0
        """Between two calls of `advance`, every SPU has done just what comes before this cycle."""
        self.endings: list[Ending | None] = [None] * len(drivers)
        """Of those that have ended or stopped."""
        self.failed: int | None = None
        """The SPU of the latest error."""
        self._work = [_LEAST_WORK] * len(drivers)
        self._examined: dict[int, tuple[int, int]] = {}
        chip.bring_to = self._bring_to

    @property
    def live(self) -> list[Driver]:
        return [driver for driver in self.drivers if self.endings[driver.number] is None]

    def advance(
        self,
        until: float,
        has_happened: Callable[[], object] | None,
        latency: int,
        dog: watchdog.Watchdog | None,
    ) -> Pause | None:
        """Up to a cycle, or `latency` after something has happened, or until nothing can go on."""
        chip = self.chip

        def look() -> None:
            if has_happened and has_happened():
                chip.until, chip.on_change = (
                    min(chip.until, max(chip.state.now, self.now) + 1 + latency),
                    None,
                )

        chip.until, chip.on_change, self.failed = until, look, None
        for driver in self.live:
            chip.state.ready[driver.number], driver.stop_asked = self.now, False
        chip.changed()
        try:
            return self._take_turns(dog, stops_if_stuck=has_happened is not None)
        finally:
            chip.until, chip.on_change = math.inf, None
            for driver in self.drivers:
                driver.go_back_to(self.now)
                driver.checkpoint = None
                driver.settle()

    def waits(self, number: int) -> str | None:
        """What an SPU that has not ended waits for, if only the others can help it."""
        channels = self.drivers[number].system.channels
        state = channels.state
        # The end of a transfer is not known before its last line has had its turn on the bus.
        is_transferring = bool(channels.mfc.transfers.state.waiting)
        if state.waits_for and self.chip.state.ready[number] == math.inf and not is_transferring:
            return state.waits_for.message
        return state.polling.subject if state.polling.changes == self.chip.state.changes else None

    @property
    def is_stuck(self) -> bool:
        are_waiting = all(self.waits(driver.number) for driver in self.live)
        return are_waiting and not any(member.mfc.has_puts_to_make for member in self.chip.members)

    def _take_turns(self, dog: watchdog.Watchdog | None, *, stops_if_stuck: bool) -> Pause | None:
        chip, turns = self.chip, 0
        while (number := chip.next_turn()) is not None:
            self.now = max(self.now, int(chip.state.ready[number]))
            if ending := self._run(number):
                self.now = chip.state.now
                if ending.reason in _PAUSES:
                    return Pause(number, ending)
                self._end(number, ending)
            turns += 1
            if turns % _TURNS_BETWEEN_LOOKS == 0:
                if stops_if_stuck and chip.on_change:
                    self._examine_those_ahead()
                    if self.is_stuck:
                        return None
                if complaint := dog and dog.complaint(lambda: None):
                    self.failed, driver = number, self.drivers[number]
                    raise driver.error(complaint, driver.pc, watchdog.HOW_TO_GO_ON)
        if stops_if_stuck and chip.on_change and self.is_stuck:
            self.now = max(
                self.now, chip.state.now, *(driver.now for driver in self.drivers if not driver.checkpoint)
            )
        else:
            self.now = max(self.now, int(chip.until))
        return None

    def _examine_those_ahead(self) -> None:
        """Sees at once whether they only spin. An SPU that polls would be slow to catch up with them."""
        state = self.chip.state
        first = min(state.ready)
        if first == math.inf or not self.waits(state.ready.index(first)):
            return
        for driver in self.live:
            number = driver.number
            is_new = self._examined.get(number) != (state.changes, driver.now)
            if is_new and driver.checkpoint and state.ready[number] > first and not self.waits(number):
                with contextlib.suppress(NotYet):
                    for _ in range(_LOOKS_AT_A_LOOP):
                        driver.run_further(_LEAST_WORK)
                self._examined[number] = state.changes, driver.now

    def _run(self, number: int) -> Ending | None:
        try:
            ending = self.drivers[number].run_ahead(self._work[number])
        except NotYet:
            return None
        except SpuError:
            self.failed, self.now = number, max(self.now, self.chip.state.now)
            raise
        self._work[number] = min(2 * self._work[number], WORK_BETWEEN_LOOKS)
        return ending

    def _end(self, number: int, ending: Ending) -> None:
        others = Ending("exit", ending.code, f"{ending.message}, which SPU {number} gave for the group")
        for driver in self.live if ending.ends_group else [self.drivers[number]]:
            driver.go_back_to(self.now + 1)
            driver.checkpoint = None
            self.endings[driver.number] = ending if driver.number == number else others
            self.chip.state.ready[driver.number] = math.inf
        self.chip.changed()

    def _bring_to(self, number: int, cycle: int) -> None:
        if self.drivers[number].go_back_to(cycle):
            self._work[number] = _LEAST_WORK
