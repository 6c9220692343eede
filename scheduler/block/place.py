"""From cycles to addresses: pairs, padding and hints, and what the timing model makes of the result."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from spulab.isa.instruction_set import Flow, Unit
from spulab.isa.processor import Processor
from spulab.scheduler.analysis.graph import Graph
from spulab.scheduler.ir.operations import EVEN, ODD, Op, make
from spulab.simulator.timing import step as timing

NOP, LNOP, HBRP = make("nop"), make("lnop"), make("hbrp")
HINT_REACH = 255
"""Instructions from a hint forwards to its branch."""

Row = list[Op | None]
"""What each pipe issues in one cycle."""


def place(graph: Graph, times: Sequence[int], cpu: Processor, longest_memory_run: int | None) -> list[Op]:
    """Code that issues no later than `times` say if it starts on an 8-byte boundary. It ends on one too."""
    rows: list[Row] = [[None, None] for _ in range(max(times, default=-1) + 1)]
    for op, pipe, time in zip(graph.ops, graph.pipes, times, strict=True):
        rows[time][pipe] = op
    if longest_memory_run is not None:
        _feed_fetch(rows, longest_memory_run)
    _distance_hint(rows, cpu)
    return pack(rows)


def _feed_fetch(rows: list[Row], longest_run: int) -> None:
    """Gives the gap after a long run of loads and stores to instruction fetch."""
    run = 0
    for row in rows:
        odd = row[ODD]
        if run == longest_run and odd is None:
            row[ODD] = HBRP
        if any(row):
            run = run + 1 if odd and odd.definition.unit is Unit.LS else 0


def _distance_hint(rows: list[Row], cpu: Processor) -> None:
    """Fills idle slots after a hint until enough instructions lie between it and its branch."""
    hints = [time for time, (_, odd) in enumerate(rows) if odd and odd.definition.flow is Flow.HINT]
    between = rows[hints[-1] + 1 : -1] if hints else []
    count = sum(op is not None for row in between for op in row)
    blocked_until = 0
    for time, row in enumerate(between):
        even = row[EVEN]
        if even and even.definition.unit is Unit.FPD:
            blocked_until = time + cpu.double_issue_gap
        if count < cpu.hint_distance and time >= blocked_until:
            count += row.count(None)
            row[:] = even or NOP, row[ODD] or LNOP


def pack(rows: Iterable[Row]) -> list[Op]:
    """Instructions that issue alone need no padding, but for one no-op where a pair must be aligned."""
    code: list[Op] = []

    def align() -> None:
        if len(code) % 2:
            code.insert(*((len(code), LNOP) if code[-1].definition.unit.pipe == EVEN else (-1, NOP)))

    for even, odd in rows:
        # A load that paired with the even instruction before it could join two runs of them into one.
        closes_gap = odd and odd.definition.unit is Unit.LS and code and code[-1].definition.unit.pipe == EVEN
        if (even and odd) or closes_gap:
            align()
        code += filter(None, (even, odd))
    align()
    return code


def with_prefetches(ops: Sequence[Op], cpu: Processor, *, at_target: bool) -> list[Op]:
    """The two hazards' workarounds for code that is left in its order."""
    code = [HBRP, HBRP] if at_target else []
    run = 0
    for op in ops:
        run += op.definition.unit is Unit.LS
        if run == cpu.starvation_run - 1:
            code.append(HBRP)
            run = 1
        code.append(op)
    return code


def measure(code: Sequence[Op], cpu: Processor, *, loops: bool) -> int:
    """The cycles of aligned code on an empty pipeline, or of a steady pass if it is a hinted loop."""
    steps = [timing.Op(op.definition, op.sources, op.result, i % 2 == 0) for i, op in enumerate(code)]
    hinted = loops or any(op.definition.flow is Flow.HINT for op in code)
    outcome = timing.Hinted.RIGHTLY if hinted else timing.Hinted.NO
    state, cycles = timing.Pipeline(), 0
    for _ in range(1 + loops):
        cycles = 0
        for step in steps:
            issue = timing.step(cpu, state, step, taken=hinted, hinted=outcome)
            state, cycles = issue.state, cycles + issue.delay
    return cycles
