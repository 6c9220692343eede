"""The pipeline pass: tries what can be done with each innermost loop, and plans the fastest."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

from spulab.scheduler.analysis.iterations import few_iterations
from spulab.scheduler.block.allocate import OutOfRegisters
from spulab.scheduler.compilation import Compilation, LoopPlan, Treatment
from spulab.scheduler.ir.function import Loop
from spulab.scheduler.layout import costs
from spulab.scheduler.layout.arrange import Arranger
from spulab.scheduler.layout.code import Layout
from spulab.scheduler.layout.costs import Baseline
from spulab.scheduler.pipelining.loops import FragmentWriter, obstacle
from spulab.scheduler.pipelining.search import pipeline

_WORTH_PIPELINING = Fraction(99, 100)
_NO_GAIN = "overlapping its iterations gains nothing"


class _Plain(NamedTuple):
    """The best that can be done without overlapping iterations."""

    cycles: Fraction
    layout: Layout


def pipeline_loops(compilation: Compilation) -> None:
    function = compilation.function
    plans = compilation.plans = {loop: LoopPlan() for loop in function.loops if loop.innermost}
    candidates = []
    for loop, plan in plans.items():
        if function.has_baseline and not all(path.complete for path in loop.paths):
            plan.note = "it has too many paths to time"
        else:
            plan.treatment = Treatment.SCHEDULED
            plan.note = obstacle(loop) or ("" if compilation.settings.pipeline else "pipelining is off")
            # A generated loop that cannot be pipelined leaves no choice, so it need not be timed.
            if (not function.frame or not plan.note) and compilation.settings.own_schedule is None:
                candidates.append(loop)
    if not candidates:
        return
    arranger = Arranger(compilation)
    plain = _choose_plain(compilation, arranger, candidates)
    for loop in candidates:
        if not plans[loop].note:
            _try_to_pipeline(compilation, loop, plain[loop].cycles)
    if pipelined := [loop for loop in candidates if plans[loop].pipelined]:
        treatments = {loop: plan.treatment for loop, plan in plans.items()}
        layout = arranger.arrange(treatments | dict.fromkeys(pipelined, Treatment.PIPELINED))
        for loop in pipelined:
            if reason := _why_not(compilation, loop, layout, plain[loop]):
                plans[loop].note, plans[loop].pipelined = reason, None
            else:
                plans[loop].treatment = Treatment.PIPELINED


def _choose_plain(compilation: Compilation, arranger: Arranger, loops: list[Loop]) -> dict[Loop, _Plain]:
    cpu, plans = compilation.settings.cpu, compilation.plans
    baseline = Baseline(compilation.function, cpu) if compilation.function.has_baseline else None
    others = {loop: plan.treatment for loop, plan in plans.items()}
    best: dict[Loop, _Plain] = {}
    for treatment in (Treatment.SCHEDULED, Treatment.ONE_HINT):
        tried = [loop for loop in loops if treatment is Treatment.SCHEDULED or len(loop.blocks) > 1]
        if not tried:
            continue
        layout = arranger.arrange(others | dict.fromkeys(loops, treatment))
        for loop in tried:
            cycles = next(iter(costs.steady_iterations(layout, loop, cpu)), Fraction(0))
            allowed = baseline is None or not baseline.is_slower(layout, loop)
            if allowed and (loop not in best or cycles < best[loop].cycles):
                best[loop], plans[loop].treatment = _Plain(cycles, layout), treatment
    for loop in loops:
        if baseline and loop not in best:
            best[loop] = _Plain(baseline.iterations(loop)[0], baseline.layout)
            plans[loop].treatment = Treatment.FROZEN
    return best


def _try_to_pipeline(compilation: Compilation, loop: Loop, cycles: Fraction) -> None:
    settings, plan = compilation.settings, compilation.plans[loop]
    function = compilation.function
    spill_area = function.spill_area if function.may_borrow else range(0)
    outcome = pipeline(compilation.forms[loop], settings, spill_area, to_beat=math.ceil(cycles))
    plan.outcome = outcome
    if outcome.expansion:
        try:
            plan.pipelined = FragmentWriter(loop, outcome.expansion, settings).write()
            return
        except OutOfRegisters:
            pass
    if outcome.least_interval + 1 >= cycles * _WORTH_PIPELINING:
        plan.note = _NO_GAIN
    else:
        plan.note = f"no faster overlap was found, with {outcome.registers} registers to use"


def _why_not(compilation: Compilation, loop: Loop, layout: Layout, plain: _Plain) -> str | None:
    cpu = compilation.settings.cpu
    if costs.steady_iterations(layout, loop, cpu)[0] > plain.cycles * _WORTH_PIPELINING:
        return _NO_GAIN
    count = few_iterations(loop)
    if count and costs.loop_cycles(layout, loop, [count], cpu) >= costs.loop_cycles(
        plain.layout, loop, [count], cpu
    ):
        return f"it makes only {count} {'iteration' if count == 1 else 'iterations'}"
    return None
