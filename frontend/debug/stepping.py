"""Steps by instruction, by line and by call."""

from __future__ import annotations

from spulab.debug.points import Point
from spulab.debug.timeline import Stop, Timeline
from spulab.isa.abi import STACK_POINTER
from spulab.isa.instruction_set import Flow
from spulab.simulator.backtrace import Frame, frames
from spulab.support.errors import Location


class Stepper:
    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline

    def frames(self) -> list[Frame]:
        driver = self._timeline.driver
        return frames(driver.program, driver.cpu.instructions, driver.machine, driver.pc)

    def instruction(self) -> Stop:
        return Stop(has_ended=True) if self._has_ended else self._timeline.forward(step=True)

    def over_instruction(self) -> Stop:
        return (
            self.run_to(self._timeline.driver.pc + 4, self._stack) if self._is_at_call else self.instruction()
        )

    def line(self, *, into_calls: bool) -> Stop:
        """Code with no line of the user's is run through, unless the step starts in such code."""
        first = self._line
        while True:
            is_call, back, stack = self._is_at_call, self._timeline.driver.pc + 4, self._stack
            stop = self.instruction()
            if is_call and self._is_quiet(stop) and not (into_calls and self.frames()[0].is_the_users):
                stop = self.run_to(back, stack)
            if not self._is_quiet(stop) or first is None or self._line not in (first, None):
                return stop

    def line_back(self) -> Stop:
        first, stop = self._line, self._timeline.step_back()
        while self._is_quiet(stop) and first is not None and self._line in (first, None):
            stop = self._timeline.step_back()
        previous = self._line
        while self._is_quiet(stop) and previous is not None:
            stop = self._timeline.step_back()
            if self._line != previous:
                return self.instruction()
        return stop

    def out_of_function(self) -> Stop:
        _, *callers = self.frames()
        return self.run_to(callers[0].address + 4, self._stack) if callers else self._timeline.forward()

    def run_to(self, address: int, least_stack: int = 0) -> Stop:
        """A recursive call that comes there has a lower stack pointer, and does not count."""
        timeline, goal = self._timeline, Point(0, "", frozenset([address]))
        spu = timeline.spu
        while True:
            stop = timeline.forward([goal])
            others = [hit for hit in stop.hits if hit.point is not goal]
            if others or not stop.hits or (timeline.spu == spu and self._stack >= least_stack):
                return stop._replace(hits=others)

    def _is_quiet(self, stop: Stop) -> bool:
        return not (stop.hits or stop.error or stop.has_ended or self._has_ended)

    @property
    def _has_ended(self) -> bool:
        return self._timeline.cell._turns.endings[self._timeline.spu] is not None

    @property
    def _stack(self) -> int:
        return self._timeline.driver.machine.register(STACK_POINTER)[0]

    @property
    def _line(self) -> Location | None:
        source = self._timeline.driver.program.lines.get(self._timeline.driver.pc)
        return source.location if source else None

    @property
    def _is_at_call(self) -> bool:
        driver = self._timeline.driver
        found = driver.cpu.instructions.decode(int.from_bytes(driver.machine.read(driver.pc, 4)), driver.pc)
        # A call to the next word only fetches the program counter.
        return bool(
            found and found.definition.flow is Flow.CALL and found.values.get("target") != driver.pc + 4
        )
