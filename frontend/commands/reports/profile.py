"""A run's profile as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from spulab.simulator.profile import Cost
    from spulab.simulator.run import Run

_MOST_ROWS = 20


def profile_lines(run: Run) -> Iterator[str]:
    """The dearest functions, and the dearest source lines or, with no source, the dearest blocks."""
    profile, program = run.profile, run.program
    yield from _table(run, "function", {name or "(no function)": c for name, c in profile.functions.items()})
    lines = {
        f"{place}: {' '.join(program.lines[cost.address].text.split())}" if place else "(no source)": cost
        for place, cost in profile.lines.items()
    }
    if any(profile.lines):
        yield from _table(run, "line", lines)
    else:
        blocks = sorted(profile.blocks.values(), key=lambda cost: -cost.cycles)
        yield from _table(run, "block", {program.describe(cost.address): cost for cost in blocks})
    yield from _mispredicts(run)


def _mispredicts(run: Run) -> Iterator[str]:
    """The branches that were mispredicted most often, and why."""
    rows = [
        (count, cause, address)
        for address, cost in run.profile.instructions.items()
        for cause, count in cost.mispredict_causes.items()
    ]
    if rows:
        yield ""
        yield "mispredicts"
    for count, cause, address in sorted(rows, key=lambda row: -row[0])[:_MOST_ROWS]:
        line = run.program.lines.get(address)
        yield f"{count:>11,}  {line.location if line else run.program.describe(address)}: {cause}"


def _table(run: Run, subject: str, costs: Mapping[str, Cost]) -> Iterator[str]:
    causes = [cause for cause, cycles in run.stalls.items() if cycles]
    rows = [["cycles", "share", "instructions", *causes, subject]]
    for name, cost in list(costs.items())[:_MOST_ROWS]:
        counts = [f"{count:,}" for count in (cost.instructions, *(cost.stalls[cause] for cause in causes))]
        shown = "".join(character if character.isprintable() else "?" for character in name)
        rows.append([f"{cost.cycles:,}", f"{cost.cycles / max(run.cycles, 1):.1%}", *counts, shown])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    yield ""
    for *numbers, name in rows:
        yield "  ".join([*map(str.rjust, numbers, widths), name])
    if rest := list(costs.values())[_MOST_ROWS:]:
        yield f"and {sum(cost.cycles for cost in rest):,} cycles in {len(rest):,} more; --json lists them all"
