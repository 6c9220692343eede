"""Times a function before and after the passes, for the report."""

from __future__ import annotations

import dataclasses
from fractions import Fraction

from spulab.isa.instruction_set import Flow, Unit
from spulab.scheduler.analysis.bound import pipe_bound
from spulab.scheduler.analysis.iterations import few_iterations
from spulab.scheduler.analysis.limits import (
    CHAIN,
    EVEN_PIPE,
    ODD_PIPE,
    limits_of,
    places_of,
    true_dependences,
)
from spulab.scheduler.analysis.paths import Limit
from spulab.scheduler.assembly.liveness import members
from spulab.scheduler.assembly.report import FunctionReport, LoopReport
from spulab.scheduler.compilation import Compilation, LoopPlan
from spulab.scheduler.ir.function import Loop
from spulab.scheduler.layout import costs
from spulab.scheduler.layout.arrange import source_hazards
from spulab.scheduler.layout.estimate import loop_route_cycles
from spulab.simulator.timing.step import call_cycles


def report_on(compilation: Compilation, results: int | None) -> FunctionReport:
    """`results` is the mask of registers that were kept as results, or None if all were kept."""
    return _Reporter(compilation).report(results)


class _Reporter:
    def __init__(self, compilation: Compilation) -> None:
        self.compilation, self.cpu = compilation, compilation.settings.cpu
        self.function = compilation.function.original or compilation.function
        self.is_restructured = self.function is not compilation.function
        self.baseline = costs.Baseline(self.function, self.cpu)
        self.old = self.baseline.layout
        self.new = compilation.unrepaired or self.old
        self.final = compilation.layout or self.old

    def report(self, results: int | None) -> FunctionReport:
        function = self.function
        before = after = repair_cost = bound = None
        if self.baseline.paths and not self.is_restructured:
            before, after, repaired = (
                self.baseline.likeliest_call(layout).call_cycles
                for layout in (self.old, self.new, self.final)
            )
            repair_cost, bound = repaired - after, self._bound()
        source = dataclasses.replace(self.compilation, function=function)
        schedules = [block.schedule for block in function.blocks if block.schedule]
        ops = (op for schedule in schedules for op in schedule.ops)
        limits = None if bound is None else limits_of(true_dependences(ops, self.cpu), self.cpu)
        kept = "all" if results is None else _spell_registers(results)
        timed_loops = (loop for loop in function.loops if loop.innermost and self.baseline.iterations(loop))
        return FunctionReport(
            name=function.name,
            line=function.location.line,
            left_alone=function.pinned or self.compilation.left_alone,
            size_before=self.old.size,
            size_after=self.final.size,
            before=None if function.loops else before,
            after=None if function.loops else after,
            bound=bound,
            optimal=bound is not None and after is not None and after <= bound,
            limit=limits.limit if limits else "",
            limits=_named(limits.even, limits.odd, limits.chain, CHAIN) if limits else {},
            chain=limits.places if limits and limits.limit == CHAIN else (),
            results="" if function.pinned else kept,
            loops=tuple(map(self._loop_report, timed_loops)),
            hazards=tuple(f"{hazard.value} at {block.location}" for hazard, block in source_hazards(source)),
            repaired=self.final is not self.new,
            repair_cost=repair_cost or 0,
        )

    def _bound(self) -> int | None:
        """Of a function that has no branch but its last."""
        blocks = [block for block in self.function.blocks if block.ops or block.branch]
        schedules = [block.schedule for block in blocks if block.schedule]
        is_straight = [block.flow for block in blocks] == [*[Flow.NONE] * (len(blocks) - 1), Flow.JUMP]
        if self.function.loops or not is_straight or len(schedules) < len(blocks):
            return None
        hints = [
            op for fragment in self.new.fragments for op in fragment.code if op.definition.unit is Unit.HINT
        ]
        is_hinted = any(op.definition.flow is Flow.HINT for op in hints)
        ops = [op for schedule in schedules for op in schedule.ops if not op.definition.is_filler]
        cycles = max(
            *(schedule.bound for schedule in schedules),
            pipe_bound([*ops, *hints], self.cpu),
            self.cpu.hint_delay if is_hinted else 0,
        )
        return call_cycles(self.cpu, cycles, return_mispredicted=not is_hinted)

    def _loop_report(self, loop: Loop) -> LoopReport:
        new = costs.counterpart(loop, self.compilation.function)
        plan, factor = self.compilation.plans.get(new, LoopPlan()), new.head.covers
        analysis, copies = costs.analysed(self.new, new, self.cpu)
        unrolling = copies * factor
        after, bound, limit = analysis.cycles / unrolling, analysis.bound / unrolling, analysis.bound_by
        outcome, stages, proved = plan.outcome, 1, bound
        recurrence, chain = analysis.recurrence / unrolling, list(map(self.new.op_at, analysis.chain))
        if outcome and outcome.limits.recurrence / factor >= recurrence:
            recurrence, chain = outcome.limits.recurrence / factor, list(outcome.limits.chain)
        if outcome and outcome.limits.recurrence / factor > bound:
            bound = outcome.limits.recurrence / factor
            limit = Limit.MEMORY if outcome.limits.through_memory else Limit.RECURRENCE
        if outcome:
            proved = max(bound, Fraction(outcome.least_interval, factor))
        is_pipelined = new.head in self.new.kernel_of
        if is_pipelined and outcome and outcome.expansion:
            stages = outcome.expansion.timetable.stages
        even, odd = (Fraction(load, unrolling) for load in analysis.pipes)
        report = LoopReport(
            label=loop.head.label if loop.head.names else "",
            line=loop.head.location.line,
            before=float(self.baseline.iterations(loop)[0]),
            after=float(after),
            bound=float(min(bound, after)),
            limit=limit.value,
            optimal=after <= proved,
            limits=_named(even, odd, recurrence, Limit.RECURRENCE),
            chain=places_of(chain) if limit in (Limit.RECURRENCE, Limit.MEMORY) else (),
            stages=stages,
            unrolling=unrolling,
            note="" if is_pipelined or few_iterations(loop) == factor > 1 else plan.note,
            repair_cost=float(costs.steady_iterations(self.final, new, self.cpu)[0] / factor - after),
        )
        if self.new is self.old or not new.is_chain or not new.paths[0].outcomes:
            return report
        period = range(stages * factor + 1, stages * factor + 1 + unrolling)
        counts = range(1, period.stop)
        if self.is_restructured:
            times = [loop_route_cycles(each, loop, counts, self.cpu) for each in (self.new, self.old)]
        else:
            times = [costs.loop_cycles(each, loop, counts, self.cpu) for each in (self.new, self.old)]
        losses = {count: late - early for count, late, early in zip(counts, *times, strict=True)}
        setup, break_even = _setup_cost(losses, self.baseline.iterations(loop)[0] - after, period)
        return dataclasses.replace(report, setup=setup, break_even=break_even)


def _named(even: Fraction | int, odd: Fraction | int, chain: Fraction | int, name: str) -> dict[str, float]:
    return {EVEN_PIPE: float(even), ODD_PIPE: float(odd), str(name): float(chain)}


def _setup_cost(losses: dict[int, int], gain: Fraction, period: range) -> tuple[int, int | None]:
    """The set-up beyond the source's, and the count that breaks even. The losses repeat with `period`."""
    setup = max(0, *(round(losses[count] + gain * count) for count in period))
    last_loss = max((count for count, loss in losses.items() if loss > 0), default=0)
    for count in period:
        if losses[count] > 0:
            if gain <= 0:
                return setup, None
            laps = -(-losses[count] // (gain * len(period))) - 1
            last_loss = max(last_loss, count + laps * len(period))
    return setup, last_loss + 1


def _spell_registers(mask: int) -> str:
    runs: list[list[int]] = []
    for register in members(mask):
        if runs and runs[-1][-1] == register - 1:
            runs[-1][1:] = [register]
        else:
            runs.append([register])
    return ", ".join("-".join(f"${register}" for register in run) for run in runs) or "none"
