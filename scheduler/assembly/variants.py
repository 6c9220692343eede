"""Runs the passes on one function in a few ways, and keeps the one whose calls are fastest."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction

from spulab.scheduler.analysis.iterations import few_iterations
from spulab.scheduler.analysis.loops import loop_spans
from spulab.scheduler.compilation import Compilation, Settings
from spulab.scheduler.ir.function import Function
from spulab.scheduler.layout import costs
from spulab.scheduler.layout.choose import adds_no_fault
from spulab.scheduler.layout.code import as_written
from spulab.scheduler.layout.estimate import likely_route, route_cycles
from spulab.scheduler.passes import Dump, run_passes
from spulab.support.errors import SpuError

_MOST_LOOPS_TO_RESTRUCTURE = 32
"""Each changed loop has its function analysed anew."""
_MOST_LOOPS_TO_PIPELINE = 100
"""So many would crowd the local store, and without a profile nothing says which of them matter."""
_SURE_GAIN = Fraction(99, 100)
"""A profile gives how often each branch was taken, but not in which order."""


def fastest(function: Function, settings: Settings, address: int, dumped: Dump | None) -> Compilation:
    dumps: dict[int, list[str]] = {}

    def compiled(settings: Settings) -> Compilation:
        for block in function.blocks:
            block.simplified = block.values = block.balanced = block.schedule = None
        compilation, dump = Compilation(function, settings, address), dumped and Dump(dumped.after)
        run_passes(compilation, dump)
        dumps[id(compilation)] = dump.texts if dump else []
        return compilation

    def cycles(compilation: Compilation) -> int:
        return route_cycles(compilation.unrepaired or as_written(function), route, settings.cpu)

    if settings.own_schedule:
        return compiled(settings)
    is_profiled = any(block.tally for block in function.blocks)
    loop_count = len(loop_spans(function))
    if loop_count > _MOST_LOOPS_TO_PIPELINE and not is_profiled:
        settings = replace(settings, pipeline=False)
    plain = replace(settings, restructure=False)
    if loop_count > _MOST_LOOPS_TO_RESTRUCTURE:
        settings = plain
    try:
        best = compiled(settings)
    except SpuError:
        best = compiled(plain)  # New code may need more registers than there are.
    counts_are_known = is_profiled or any(map(few_iterations, function.loops))
    if best.function is not function or (counts_are_known and best.unrepaired):
        route = likely_route(function)
    if best.function is not function:
        other = compiled(plain)
        if not (_is_acceptable(best, is_profiled) and cycles(best) < cycles(other)):
            best = other
    if counts_are_known and best.unrepaired and function.has_baseline:
        is_exact = all(tally.taken in (0, tally.executed) for b in function.blocks if (tally := b.tally))
        limit = route_cycles(as_written(function), route, settings.cpu) * (1 if is_exact else _SURE_GAIN)
        if cycles(best) > limit:
            best = compiled(replace(plain, pipeline=False))
        if cycles(best) > limit and best.layout is best.unrepaired:
            best.layout = best.unrepaired = None
            best.left_alone = "at these counts no faster code was found"
    if dumped:
        dumped.texts += dumps[id(best)]
    return best


def _is_acceptable(compilation: Compilation, is_profiled: bool) -> bool:
    """Without a profile, no iteration may be slower than the source's along any path."""
    layout, source, cpu = compilation.unrepaired, compilation.function.original, compilation.settings.cpu
    assert layout is not None and source is not None
    if not adds_no_fault(compilation, layout):
        return False
    if is_profiled or not source.has_baseline:
        return True
    baseline = costs.Baseline(source, cpu)
    for loop in (loop for loop in source.loops if loop.innermost and baseline.iterations(loop)):
        new = costs.counterpart(loop, compilation.function)
        pairs = zip(costs.steady_iterations(layout, new, cpu), baseline.iterations(loop), strict=False)
        is_merged = len(new.paths) != len(loop.paths)
        if any(
            after / new.head.covers > (min(baseline.iterations(loop)) if is_merged else before)
            for after, before in pairs
        ):
            return False
    return True
