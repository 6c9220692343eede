"""What a run reports."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from spulab.isa.processor import Processor
from spulab.simulator.arguments import Placed, returned_as
from spulab.simulator.dma_report import DmaReport
from spulab.simulator.driver import Driver, Ending, Reason
from spulab.simulator.timing import hazards
from spulab.simulator.timing import step as timing
from spulab.simulator.timing.hints import Miss
from spulab.simulator.timing.step import TIMING_MODEL_VERSION, Stall
from spulab.simulator.timing.traversals import STALLS, Count
from spulab.simulator.trace import Trace
from spulab.support.errors import Location, SpuError

if TYPE_CHECKING:
    from spulab.isa.program import Program
    from spulab.simulator.profile import Profile

RUN_FORMAT_VERSION = 1
_SHOWN_OF_A_TOPIC = 3


class RunWarning(str):
    """A warning as it is printed, which also knows its parts."""

    kind: str
    """"fetch-starvation", "hint-erratum", or "system" for DMA and host calls."""
    topic: str
    """The kind, but for "system": "dma-race", "stored-code", "never-awaited", "overrun" or "host"."""
    address: int
    location: Location | None
    message: str
    times: int


class Run:
    """A run from its start until it handed back. After `Spu.resume`, the new one counts from the same start.

    `cycles` = `instructions` - `dual_issues` + `stall_cycles`.
    """

    def __init__(self, driver: Driver, ending: Ending, buffers: Mapping[int, Placed]) -> None:
        self.program: Program = driver.program
        self.cpu: Processor = driver.cpu
        self.reason: Reason = ending.reason
        """"return", "exit", "stop", "blocked", "breakpoint", "step" or "hook"."""
        self.code: int | None = ending.code
        """The exit status, the code of `stop`, or the channel that would block."""
        self.message: str = ending.message
        self.pc: int = driver.pc
        """Where the program would go on."""
        self.cycles: int = driver.cycles
        """From the first instruction's issue to the last one's, both included."""
        self._result = driver.machine.register(3)
        self._result_fault: SpuError | None = None
        """Set by a checked call that found garbage beside the preferred word."""
        self._prototype = driver.prototype
        self.stack_peak: int = driver.stack.peak
        """The most bytes of the stack that were in use."""
        self._buffers = buffers
        self._traffic = driver.system.traffic.copy()
        self._bus_busy: float | None = None
        """Set by a `Cell`: the share of the time in which any SPU used the bus."""
        self._pipeline = driver.state.pipeline
        self._tally = driver.tally.copy()
        self._trace = None if driver.log is None else Trace(driver.log, len(driver.log))

    @property
    def buffers(self) -> Mapping[int, range]:
        """Where each buffer was placed, by its position among the arguments."""
        return {position: placed.span for position, placed in self._buffers.items()}

    @property
    def value(self) -> int:
        """The preferred word of `$3`, unsigned."""
        return self._result[0]

    @property
    def result(self) -> tuple[int, ...]:
        """The four words of `$3`."""
        if self._result_fault:
            raise self._result_fault
        return self._result

    @property
    def returned(self) -> int | float:
        """The result in the type of the function's C prototype; with none, the preferred word, signed."""
        declared = returned_as(self._prototype.result, self._result) if self._prototype else None
        return (self.value ^ 1 << 31) - (1 << 31) if declared is None else declared

    @property
    def call_cycles(self) -> int | None:
        """The cycles that a caller sees, with the call and the return. None unless the function returned."""
        if self.reason != "return":
            return None
        missed = self._pipeline.gap_cause is Stall.MISPREDICT
        return timing.call_cycles(self.cpu, self.cycles, return_mispredicted=missed)

    @functools.cached_property
    def _totals(self) -> list[int]:
        return self._tally.totals()

    @property
    def instructions(self) -> int:
        return self._totals[Count.EXECUTED]

    @property
    def dual_issues(self) -> int:
        """Cycles in which two instructions issued."""
        return self._totals[Count.PAIRED]

    @property
    def pipes(self) -> tuple[int, int]:
        """The instructions of the even pipe and of the odd pipe, no-ops included."""
        return self.instructions - self._totals[Count.ODD_PIPE], self._totals[Count.ODD_PIPE]

    @property
    def branches(self) -> int:
        return self._totals[Count.BRANCHES]

    @property
    def mispredicts(self) -> int:
        return self._totals[Count.MISPREDICTED]

    @property
    def mispredict_causes(self) -> dict[str, int]:
        """The mispredicts by why they happened: "no hint", "late hint", "hint to another target" or
        "replaced hint"."""
        misses = self._tally.misses().values()
        return {miss.value: sum(counts.get(miss, 0) for counts in misses) for miss in Miss}

    @property
    def stalls(self) -> dict[str, int]:
        """Cycles in which nothing issued, by cause."""
        return {
            cause.value: cycles for cause, cycles in zip(STALLS, self._totals[Count.STALL :], strict=True)
        }

    @property
    def stall_cycles(self) -> int:
        return sum(self._totals[Count.STALL :])

    @property
    def dma(self) -> DmaReport:
        """What it moved and waited for, and what limits it."""
        return DmaReport.of(self._traffic, self.cycles, self.cpu, self._bus_busy)

    @functools.cached_property
    def warnings(self) -> list[RunWarning]:
        """In order of address, each once."""
        found = [
            (address, "system", topic.value, message, times)
            for (address, topic), said in self._tally.notes.items()
            for message, times in said.items()
        ]
        for (hazard, address), times in self._tally.hazards().items():
            found.append((address, hazard.value, hazard.value, hazards.explain(hazard, self.cpu), times))
        return [self._warning(*parts) for parts in sorted(found)]

    def _warning(self, address: int, kind: str, topic: str, message: str, times: int) -> RunWarning:
        line = self.program.lines.get(address)
        place = f"{line.location}: " if line else ""
        warning = RunWarning(f"{place}warning: at {self.program.describe(address)}: {message}")
        warning.kind, warning.address, warning.message, warning.times = kind, address, message, times
        warning.topic = topic
        warning.location = line.location if line else None
        return warning

    @property
    def trace(self) -> Trace:
        if self._trace is None:
            raise SpuError("the run was not traced: pass trace=True")
        return self._trace

    @functools.cached_property
    def issue_cycles(self) -> list[int]:
        """One for each executed instruction. Needs `trace=True`."""
        cycles: list[int] = self.trace.cycles.tolist()
        return cycles

    @functools.cached_property
    def profile(self) -> Profile:
        """The counters by function, source line, block and instruction. Every run has one."""
        from spulab.simulator.profile import Profile

        return Profile(self.program, self.cpu, self._tally.by_address(), self._tally.misses())

    def to_dict(self) -> dict[str, Any]:
        """The report, in a form that `json` can write."""
        return {
            "version": RUN_FORMAT_VERSION,
            "cpu": self.cpu.name,
            "timing_model": TIMING_MODEL_VERSION,
            "reason": self.reason,
            "code": self.code,
            "message": self.message,
            "pc": self.pc,
            "result": list(self._result),
            "cycles": self.cycles,
            "call_cycles": self.call_cycles,
            "instructions": self.instructions,
            "dual_issues": self.dual_issues,
            "pipes": dict(zip(("even", "odd"), self.pipes, strict=True)),
            "branches": self.branches,
            "mispredicts": self.mispredicts,
            "mispredict_causes": self.mispredict_causes,
            "stack_peak": self.stack_peak,
            "stall_cycles": self.stall_cycles,
            "stalls": self.stalls,
            "dma": dataclasses.asdict(self.dma),
            "warnings": [
                {
                    "kind": warning.kind,
                    "address": warning.address,
                    "location": str(warning.location) if warning.location else None,
                    "message": warning.message,
                    "times": warning.times,
                }
                for warning in self.warnings
            ],
        }

    def __repr__(self) -> str:
        return f"<Run: {self.message}; {self.cycles:,} cycles, {self.instructions:,} instructions>"


def grouped(warnings: Sequence[RunWarning]) -> Iterator[str]:
    """Lines to show: the first few warnings of each topic, and how many more there are."""
    by_topic: dict[str, list[RunWarning]] = {}
    for warning in warnings:
        by_topic.setdefault(warning.topic, []).append(warning)
    for topic, alike in by_topic.items():
        shown = alike if len(alike) <= _SHOWN_OF_A_TOPIC + 1 else alike[:_SHOWN_OF_A_TOPIC]
        yield from shown
        if more := len(alike) - len(shown):
            yield f"warning: and {more} more of this kind ({topic}); --json lists them all"
