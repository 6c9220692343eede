"""Times the same routes through a function's source and through what was made of it."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from spulab.isa.instruction_set import Flow
from spulab.isa.processor import Processor
from spulab.scheduler.analysis.paths import Clock, LoopAnalysis, Visit, analyse_loop, steady_cycles
from spulab.scheduler.assembly.loops import Route, SourceLoop
from spulab.scheduler.assembly.source import Source
from spulab.scheduler.layout.code import Layout, Outcomes


class CallCost(NamedTuple):
    call_cycles: int
    cycles: int


def call_cost(layout: Layout, outcomes: Outcomes, cpu: Processor) -> CallCost:
    clock = Clock(cpu)
    clock.run(layout.walk(0, outcomes))
    return CallCost(clock.next_cycle + cpu.mispredict_penalty + 1, clock.cycle + 1)


def _lap(layout: Layout, loop: SourceLoop, route: Route) -> tuple[list[Visit], int]:
    """Once round the loop's code, and how many passes that is."""
    start = layout.start_of[loop.head]
    head = layout.kernel_of.get(loop.head)
    if head is None:
        return layout.walk(start, route.outcomes, until=start), 1
    end = next(index for index in range(head, len(layout.pieces)) if not layout.pieces[index].hot)
    lines = [line for index in range(head, end) for line in layout.lines[index]]
    tests = sum(line.definition.flow is Flow.CONDITIONAL for line in lines)
    return [Visit(line, line is lines[-1]) for line in lines], tests // len(route.outcomes)


def steady_passes(layout: Layout, loop: SourceLoop, cpu: Processor) -> list[Fraction]:
    """For each way round the loop."""
    laps = (_lap(layout, loop, route) for route in loop.passes if route.complete)
    return [steady_cycles(lap, cpu, layout.hint_for(lap)) / passes for lap, passes in laps]


def analysed(layout: Layout, loop: SourceLoop, cpu: Processor) -> tuple[LoopAnalysis, int]:
    """The likeliest way round, and how many passes the analysis covers."""
    lap, passes = _lap(layout, loop, loop.passes[0])
    return analyse_loop(lap, cpu, layout.hint_for(lap)), passes


def loop_cycles(
    layout: Layout, loop: SourceLoop, source: Source, counts: Sequence[int], cpu: Processor
) -> list[int]:
    """From the head of a chain past its last exit, and a return that follows, for some pass counts."""
    outcomes = loop.passes[0].outcomes
    last = [
        block for block in loop.blocks if block.branch and block.branch.definition.flow is Flow.CONDITIONAL
    ][-1]
    onward = source.following(last) if last is loop.blocks[-1] else source.target(last)
    until = layout.start_of.get(onward) if onward and not source.short_return(onward) else None
    hint = layout.hint_for(_lap(layout, loop, loop.passes[0])[0])
    cycles = []
    for count in counts:
        clock = Clock(cpu, hint)
        leaving = (*outcomes * (count - 1), *outcomes[:-1], not outcomes[-1])
        clock.run(layout.walk(layout.start_of[loop.head], leaving, until))
        cycles.append(clock.next_cycle)
    return cycles


def setup_cost(
    old: Layout, new: Layout, loop: SourceLoop, source: Source, period: range, cpu: Processor
) -> tuple[int, int | None]:
    """The set-up beyond the source's, and the pass count that breaks even. Costs repeat with `period`."""
    counts = range(1, period.stop)
    gain = steady_passes(old, loop, cpu)[0] - steady_passes(new, loop, cpu)[0]
    times = (loop_cycles(layout, loop, source, counts, cpu) for layout in (new, old))
    losses = {count: after - before for count, after, before in zip(counts, *times, strict=True)}
    setup = max(round(losses[count] + gain * count) for count in period)
    last_loss = max((count for count, loss in losses.items() if loss > 0), default=0)
    for count in period:
        if losses[count] > 0:
            if gain <= 0:
                return setup, None
            laps = -(-losses[count] // (gain * len(period))) - 1
            last_loss = max(last_loss, count + laps * len(period))
    return setup, last_loss + 1
