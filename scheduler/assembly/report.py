"""What `schedule` gives back: the new assembly, what was gained and what is left. Cycles are the model's."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any

from spulab.simulator.timing.step import TIMING_MODEL_VERSION

REPORT_FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class LoopReport:
    """An innermost loop. If it has branches within it, the figures are for the likeliest path."""

    label: str
    line: int
    before: float
    """Cycles of an iteration in the steady state."""
    after: float
    bound: float
    """No order of these instructions is faster. Hints and `hbrp` count."""
    limit: str
    """What sets the bound."""
    optimal: bool
    stages: int = 1
    """How many iterations are under way at once."""
    unrolling: int = 1
    setup: int = 0
    """Cycles that getting in and out of the loop costs more than before, at worst."""
    break_even: int | None = 1
    """From this many iterations on it is no slower than before. None if it never makes up for its set-up."""
    note: str = ""
    """Why it was not pipelined."""
    limits: dict[str, float] = field(default_factory=dict)
    """The cycles that each pipe and the slowest recurrence need."""
    chain: tuple[str, ...] = ()
    """The source lines of that recurrence, if it sets the bound."""
    repair_cost: float = 0
    """Cycles an iteration that repairing hazards adds to `after`."""


@dataclass(frozen=True, kw_only=True)
class FunctionReport:
    name: str
    line: int
    left_alone: str | None = None
    """Why it passes through as it was written."""
    size_before: int
    """In bytes."""
    size_after: int
    before: int | None = None
    """If it has no loop: `call_cycles` along the likeliest path, without what it calls."""
    after: int | None = None
    bound: int | None = None
    """If it has no branch but its return: the same, for any order of these instructions."""
    optimal: bool = False
    limit: str = ""
    """What sets that bound."""
    limits: dict[str, float] = field(default_factory=dict)
    """The cycles that each pipe and the longest chain need, without the call."""
    chain: tuple[str, ...] = ()
    """The source lines of that chain, if it sets the bound."""
    results: str = ""
    """The registers that were taken to carry results."""
    loops: tuple[LoopReport, ...] = ()
    hazards: tuple[str, ...] = ()
    """Those of the source."""
    repaired: bool = False
    repair_cost: int = 0
    """Cycles that repairing them adds to a call, with each loop run once."""


@dataclass(frozen=True)
class Measured:
    """The `call_cycles` of one run, or its `cycles` if it is no call."""

    call: str | None
    before: int
    after: int


@dataclass(frozen=True, kw_only=True)
class Scheduled:
    text: str = field(repr=False)
    """GNU assembly that builds in place of the source."""
    cpu: str
    functions: tuple[FunctionReport, ...]
    measured: Measured | None = None
    dump: str = field(default="", repr=False)
    """The IR after the pass that was asked for."""

    def to_dict(self) -> dict[str, Any]:
        """The report, in a form that `json` can write."""
        return {
            "format": "spulab-schedule",
            "version": REPORT_FORMAT_VERSION,
            "cpu": self.cpu,
            "timing_model": TIMING_MODEL_VERSION,
            "functions": [dataclasses.asdict(function) for function in self.functions],
            "measured": self.measured and dataclasses.asdict(self.measured),
        }
