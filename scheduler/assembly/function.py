"""Schedules one function: tries what can be done with each loop, keeps what is no slower, and checks it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from spulab.isa.instruction_set import Flow, Unit
from spulab.scheduler.analysis.bound import pipe_bound
from spulab.scheduler.analysis.paths import Limit
from spulab.scheduler.assembly import costs
from spulab.scheduler.assembly.blocks import BlockScheduler, Settings
from spulab.scheduler.assembly.calls import CallGraph, flow_of
from spulab.scheduler.assembly.expectations import Expectations
from spulab.scheduler.assembly.liveness import Liveness, members
from spulab.scheduler.assembly.loops import SourceLoop, routes
from spulab.scheduler.assembly.report import FunctionReport, LoopReport
from spulab.scheduler.assembly.source import BasicBlock, Function, is_filler
from spulab.scheduler.block.place import HINT_REACH
from spulab.scheduler.check.function import Claims, Cut, Item, KernelHead, check_function
from spulab.scheduler.layout.arrange import Arranger, Treatment
from spulab.scheduler.layout.code import Layout, Piece, as_written
from spulab.scheduler.layout.hazards import find_hazards
from spulab.scheduler.pipelining.search import Outcome
from spulab.support.errors import SpuError

_WORTH_PIPELINING = Fraction(99, 100)


class FunctionScheduler:
    def __init__(
        self,
        function: Function,
        loops: Sequence[SourceLoop],
        graph: CallGraph,
        liveness: Liveness,
        expected: Expectations,
        settings: Settings,
    ) -> None:
        self.function, self.graph, self.source = function, graph, graph.source
        self.loops = [loop for loop in loops if loop.innermost]
        self.outer_loops = [loop for loop in loops if not loop.innermost]
        self.liveness, self.expected, self.settings, self.cpu = liveness, expected, settings, settings.cpu
        self.blocks = BlockScheduler(function, graph, liveness, settings)
        self.arranger = Arranger(function, graph, self.blocks, expected)
        self.old = Layout(as_written(function))
        self.has_loops = bool(loops)
        self.routes = list(
            routes(self.source, function.blocks[0], None, expected.likely, set(function.blocks))
        )
        self.routes = [route for route in self.routes if route.complete]
        self.old_passes = {loop: costs.steady_passes(self.old, loop, self.cpu) for loop in loops}
        self._timed: dict[Layout, list[costs.CallCost]] = {}
        self.notes: dict[SourceLoop, str] = {}
        self.outcomes: dict[SourceLoop, Outcome] = {}

    def run(self) -> tuple[Layout | None, FunctionReport]:
        """No layout means that the function stays as it was written."""
        if self.function.pinned:
            return None, self._report(self.old, self.old, self.function.pinned)
        layout, reason = self._best()
        final = layout
        if self.settings.repair_hazards and self.arranger.source_hazards:
            final = self.arranger.repaired(layout)
            if not _hints_reach(final):
                raise SpuError("repairing its hazards would put a hint out of reach", self.function.location)
        if final is not self.old:
            self._check(final)
        return None if final is self.old else final, self._report(layout, final, reason)

    def _best(self) -> tuple[Layout, str | None]:
        treatments = self._treatments()
        layout = self.arranger.arrange(treatments)
        # A loop's neighbours can cost it a hint or an `hbrp`, so the choices are tried once more together.
        while not self.function.symbolic and (
            slower := [loop for loop in self.loops if self._is_slower(layout, loop)]
        ):
            if all(treatments[loop] is Treatment.FROZEN for loop in slower):
                return self.old, "a loop would have become slower"
            treatments |= dict.fromkeys(slower, Treatment.FROZEN)
            layout = self.arranger.arrange(treatments)
        if frozen := self._slowed_outer_blocks(layout):
            layout = self.arranger.arrange(treatments, frozen=frozen)
            if self._slowed_outer_blocks(layout) or any(self._is_slower(layout, loop) for loop in self.loops):
                return self.old, "a loop would have become slower"
        if not self.has_loops and self._is_worse(layout):
            other = self.arranger.arrange(treatments, hint_returns=False)
            layout = layout if self._is_worse(other) else other
        if self.function.symbolic:
            return layout, None
        if not _hints_reach(layout):
            return self.old, "one of its hints would be out of reach"
        if set(find_hazards(layout.pieces, self.cpu, self.arranger.entries)) - set(
            self.arranger.source_hazards
        ):
            return self.old, "it would have gained a hazard"
        gains = any(self._gains(layout, loop) for loop in self.old_passes)
        # No route runs through a computed jump, so what lies behind one gains unseen.
        has_cases = any(map(self.graph.is_address_taken, self.function.blocks[1:]))
        is_same = not has_cases and self._call_costs(layout) == self._call_costs(self.old)
        if not gains and (is_same or self._is_worse(layout)):
            return self.old, "no faster order was found"
        return layout, None

    def _gains(self, layout: Layout, loop: SourceLoop) -> bool:
        return costs.steady_passes(layout, loop, self.cpu)[:1] < self.old_passes[loop][:1]

    def _slowed_outer_blocks(self, layout: Layout) -> set[BasicBlock]:
        """Of the outer loops that are slower, with no gain in an inner one that more passes would add up."""
        blocks: set[BasicBlock] = set()
        for outer in self.outer_loops if not self.function.symbolic else ():
            inner = [loop for loop in self.loops if loop.head in outer.blocks]
            if not any(self._gains(layout, loop) for loop in inner) and self._is_slower(layout, outer):
                blocks.update(outer.blocks)
        return blocks.difference(*(loop.blocks for loop in self.loops))

    def _call_costs(self, layout: Layout) -> list[costs.CallCost]:
        if layout not in self._timed:
            self._timed[layout] = [costs.call_cost(layout, route.outcomes, self.cpu) for route in self.routes]
        return self._timed[layout]

    def _is_worse(self, layout: Layout) -> bool:
        """On the likeliest way through, by either count; or without a profile, on all ways together."""
        old, new = self._call_costs(self.old), self._call_costs(layout)
        if not old:
            return True
        if new[0].call_cycles > old[0].call_cycles or (len(old) == 1 and new[0].cycles > old[0].cycles):
            return True
        return not self.expected.is_profiled and sum(c.call_cycles for c in new) > sum(
            c.call_cycles for c in old
        )

    def _is_slower(self, layout: Layout, loop: SourceLoop) -> bool:
        pairs = list(zip(costs.steady_passes(layout, loop, self.cpu), self.old_passes[loop], strict=True))
        return any(
            new > old for new, old in (pairs[:1] if loop.blocks[-1] in self.expected.tallies else pairs)
        )

    def _treatments(self) -> dict[SourceLoop, Treatment]:
        best: dict[SourceLoop, tuple[Fraction, Treatment, Layout]] = {}
        free = [
            loop
            for loop in self.loops
            if all(route.complete for route in loop.passes) or self.function.symbolic
        ]
        self.notes |= {loop: "it has too many ways round to time" for loop in self.loops if loop not in free}
        chosen = dict.fromkeys(self.loops, Treatment.FROZEN)
        for treatment in (Treatment.SCHEDULED, Treatment.ONE_HINT):
            loops = [loop for loop in free if treatment is Treatment.SCHEDULED or len(loop.blocks) > 1]
            layout = self.arranger.arrange(chosen | dict.fromkeys(free, treatment)) if loops else self.old
            for loop in loops:
                cycles = next(iter(costs.steady_passes(layout, loop, self.cpu)), Fraction(0))
                allowed = self.function.symbolic or not self._is_slower(layout, loop)
                if allowed and (loop not in best or cycles < best[loop][0]):
                    best[loop] = cycles, treatment, layout
        for loop in free:
            best.setdefault(loop, (self.old_passes[loop][0], Treatment.FROZEN, self.old))
            chosen[loop] = best[loop][1]
            self._try_to_pipeline(loop, best[loop][0])
        if self.arranger.pipelined:
            layout = self.arranger.arrange(
                chosen | dict.fromkeys(self.arranger.pipelined, Treatment.PIPELINED)
            )
            for loop in self.arranger.pipelined:
                cycles, _, plain = best[loop]
                count = self.expected.passes(loop)
                times = [
                    costs.loop_cycles(each, loop, self.source, [count], self.cpu)
                    for each in (layout, plain)
                    if count
                ]
                if costs.steady_passes(layout, loop, self.cpu)[0] > cycles * _WORTH_PIPELINING:
                    self.notes[loop] = "overlapping its passes gains nothing"
                elif times and times[0] >= times[1]:
                    self.notes[loop] = f"it makes only {count} {'pass' if count == 1 else 'passes'}"
                else:
                    chosen[loop] = Treatment.PIPELINED
        return chosen

    def _try_to_pipeline(self, loop: SourceLoop, cycles: Fraction) -> None:
        if not all(block.selected for block in loop.blocks):
            self.notes[loop] = "it is not within the marked region"
        elif obstacle := self.blocks.obstacle(loop):
            self.notes[loop] = obstacle
        elif not self.settings.pipeline:
            self.notes[loop] = "pipelining is off"
        else:
            outcome = self.outcomes[loop] = self.blocks.pipelined(loop, math.ceil(cycles))
            if pieces := outcome.expansion and self.blocks.pieces(loop, outcome.expansion):
                self.arranger.pipelined[loop] = pieces
            elif outcome.least_interval + 1 >= cycles * _WORTH_PIPELINING:
                self.notes[loop] = "overlapping its passes gains nothing"
            else:
                self.notes[loop] = f"no faster overlap was found, with {outcome.registers} registers to use"

    def _check(self, layout: Layout) -> None:
        blocks, liveness = self.function.blocks, self.liveness
        claims = Claims(
            {block.index: frozenset(members(liveness.before[block])) for block in blocks},
            {block.index: frozenset(members(liveness.outside(block))) for block in blocks},
            self.blocks.homes,
            self.arranger.entries,
            self.blocks.spill_area,
        )
        check_function(list(items_of(self.old.pieces)), list(items_of(layout.pieces)), claims)

    def _report(self, layout: Layout, final: Layout, reason: str | None) -> FunctionReport:
        function = self.function
        before, after, repaired = (
            [cost.call_cycles for cost in self._call_costs(each)[:1]] for each in (self.old, layout, final)
        )
        timed = bool(before) and not self.has_loops
        bound = None if function.pinned else self._bound(layout)
        results = self.liveness.results(function)
        return FunctionReport(
            name=function.name,
            line=function.location.line,
            left_alone=reason,
            size_before=self.old.size,
            size_after=final.size,
            before=before[0] if timed else None,
            after=after[0] if timed else None,
            bound=bound,
            optimal=bound is not None and after[0] <= bound,
            results="" if function.pinned else "all" if results is None else _spell_registers(results),
            loops=tuple(
                self._loop_report(loop, layout, final) for loop in self.loops if self.old_passes[loop]
            ),
            hazards=tuple(
                f"{hazard.value} at {block.location}" for hazard, block in self.arranger.source_hazards
            ),
            repaired=final is not layout,
            repair_cost=sum(repaired) - sum(after),
        )

    def _bound(self, layout: Layout) -> int | None:
        """Of a function that has no branch but its last."""
        blocks = [block for block in self.function.blocks if block.ops or block.branch]
        flows = [flow_of(block) for block in blocks]
        if self.has_loops or flows != [*[Flow.NONE] * (len(flows) - 1), Flow.JUMP]:
            return None
        if not all(block.selected for block in blocks):
            return None
        hints = [op for piece in layout.pieces for op in piece.code if op.definition.unit is Unit.HINT]
        hinted = any(op.definition.flow is Flow.HINT for op in hints)
        schedules = [self.blocks.plain(block) for block in blocks]
        ops = [op for schedule in schedules for op in schedule.ops if not is_filler(op)]
        cycles = max(
            *(schedule.bound for schedule in schedules),
            pipe_bound([*ops, *hints], self.cpu),
            (self.cpu.hint_delay + 1) * hinted,
        )
        return cycles + 1 + self.cpu.mispredict_penalty * (2 - hinted)

    def _loop_report(self, loop: SourceLoop, layout: Layout, final: Layout) -> LoopReport:
        analysis, unrolling = costs.analysed(layout, loop, self.cpu)
        after, bound, limit = analysis.cycles / unrolling, analysis.bound / unrolling, analysis.bound_by
        outcome, stages, proved = self.outcomes.get(loop), 1, bound
        if outcome and outcome.limits.recurrence > bound:
            bound = outcome.limits.recurrence
            limit = Limit.MEMORY if outcome.limits.through_memory else Limit.RECURRENCE
        if outcome:
            proved = max(bound, Fraction(outcome.least_interval))
        is_pipelined = loop.head in layout.kernel_of
        if is_pipelined and outcome and outcome.expansion:
            stages = outcome.expansion.timetable.stages
        report = LoopReport(
            label=loop.head.label if loop.head.names else "",
            line=loop.head.location.line,
            before=float(self.old_passes[loop][0]),
            after=float(after),
            bound=float(min(bound, after)),
            limit=limit.value,
            optimal=after <= proved,
            stages=stages,
            unrolling=unrolling,
            note="" if is_pipelined else self.notes.get(loop, ""),
            repair_cost=float(costs.steady_passes(final, loop, self.cpu)[0] - after),
        )
        if layout is self.old or not loop.is_chain or not loop.passes[0].outcomes:
            return report
        period = range(stages + 1, stages + 1 + unrolling)
        setup, break_even = costs.setup_cost(self.old, layout, loop, self.source, period, self.cpu)
        return dataclasses.replace(report, setup=setup, break_even=break_even)


def items_of(pieces: Sequence[Piece]) -> Iterator[Item]:
    for piece in pieces:
        yield from piece.names
        if piece.starts_block:
            yield Cut(piece.block.index)
        if piece.starts_kernel:
            yield KernelHead()
        yield from piece.code


def _hints_reach(layout: Layout) -> bool:
    hints = (line for lines in layout.lines for line in lines if line.definition.flow is Flow.HINT)
    return all(
        line.branch is not None and abs(line.branch - line.address) <= 4 * HINT_REACH for line in hints
    )


def _spell_registers(mask: int) -> str:
    runs: list[list[int]] = []
    for register in members(mask):
        if runs and runs[-1][-1] == register - 1:
            runs[-1][1:] = [register]
        else:
            runs.append([register])
    return ", ".join("-".join(f"${register}" for register in run) for run in runs) or "none"
