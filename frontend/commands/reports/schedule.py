"""The report of `spulab schedule`, as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from spulab.scheduler.analysis.limits import CHAIN, summary
from spulab.scheduler.analysis.paths import Limit
from spulab.scheduler.assembly.report import FunctionReport, LoopReport, Scheduled


def lines(scheduled: Scheduled, *, no_alias: bool) -> Iterator[str]:
    for function in scheduled.functions:
        yield from _function(function, no_alias)
    if not scheduled.functions:
        yield "There is no code to schedule."
    elif any(function.hazards and not function.repaired for function in scheduled.functions):
        yield "--repair-hazards adds the hbrp that the source lacks."
    if measured := scheduled.measured:
        what = f"The call of {measured.call}" if measured.call else "The run"
        yield f"{what}, measured: {_change(measured.before, measured.after)}, with the same results."
    elif any(function.loops and not function.left_alone for function in scheduled.functions):
        yield "What a call gains depends on its loops' counts; --call measures it."


def _cycles(number: float) -> str:
    return f"{number:,.2f}".rstrip("0").rstrip(".")


def _change(before: float, after: float) -> str:
    if before == after:
        return f"{_cycles(after)} cycles"
    return f"{_cycles(before)} -> {_cycles(after)} cycles ({before / after:.2f}x)"


def _limits(limit: str, limits: Mapping[str, float], chain: Sequence[str]) -> Iterator[str]:
    yield "    limits: " + ", ".join(f"{name} {_cycles(cycles)}" for name, cycles in limits.items())
    if chain:
        kind = "dependence chain" if limit == CHAIN else "recurrence"
        yield f"    the {kind} runs through {summary(chain)}"


def _function(function: FunctionReport, no_alias: bool) -> Iterator[str]:
    title = f"{function.name} (line {function.line})".encode(errors="replace").decode()
    if function.left_alone:
        yield f"{title}: left alone: {function.left_alone}".encode(errors="replace").decode()
    else:
        yield f"{title}: {function.size_before} -> {function.size_after} bytes"
    if function.before is not None and function.after is not None:
        bound = "" if function.bound is None else f", bound {function.bound}"
        yield f"  a call: {_change(function.before, function.after)}{bound}{', optimal' * function.optimal}"
    if function.limits:
        yield from _limits(function.limit, function.limits, function.chain)
    for loop in function.loops:
        yield from _loop(loop, no_alias)
    if function.results == "all":
        yield "  keeps every register, since code that cannot be seen may come to it"
    elif function.results and not function.left_alone:
        yield f"  keeps as results: {function.results}"
    for hazard in function.hazards:
        yield f"  {'repaired' if function.repaired else 'hazard in the source'}: {hazard}"
    if function.repaired:
        once = ", with each loop run once" if function.loops else ""
        yield f"  repairs add {function.repair_cost} cycles to a call{once}"


def _loop(loop: LoopReport, no_alias: bool) -> Iterator[str]:
    title = f"loop {loop.label} (line {loop.line})" if loop.label else f"loop at line {loop.line}"
    bound = f"bound {_cycles(loop.bound)} ({loop.limit}){', optimal' * loop.optimal}"
    yield f"  {title}: {_cycles(loop.before)} -> {_cycles(loop.after)} cycles an iteration, {bound}"
    yield from _limits(loop.limit, loop.limits, loop.chain)
    unrolled = f", unrolled {loop.unrolling}x" * (loop.unrolling > 1)
    if loop.note:
        yield f"    not pipelined: {loop.note}{unrolled}"
    elif loop.stages > 1 or loop.unrolling > 1:
        yield f"    pipelined in {loop.stages} stage{'s' * (loop.stages > 1)}{unrolled}"
    if loop.setup > 0 or loop.stages > 1:
        count = "1 iteration" if loop.break_even == 1 else f"{loop.break_even} iterations"
        yield f"    set-up {loop.setup} cycles, " + (
            f"breaks even at {count}" if loop.break_even else "never made up"
        )
    if loop.limit == Limit.MEMORY and not no_alias:
        yield "    if its pointers lead to separate memory, say --no-alias"
    if loop.repair_cost:
        yield f"    repairs add {_cycles(loop.repair_cost)} cycles to an iteration"
