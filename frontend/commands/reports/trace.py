"""What `spulab run --trace` prints."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from spulab.debug.excerpt import Issued
from spulab.debug.rerun import Rerun
from spulab.simulator.run import Run
from spulab.support.errors import shorten

_CYCLES_AT_ONCE = 20_000


def trace_lines(
    rerun: Rerun, spu: int, run: Run, cycles: range | None, last: int | None, spell: Callable[[bytes], str]
) -> Iterator[str]:
    cycles = range(run.cycles) if cycles is None else range(cycles.start, min(cycles.stop, run.cycles))
    issued = _within(rerun, spu, cycles) if last is None else _last(rerun, spu, cycles, last)
    width = len(str(cycles.stop))
    for instruction, cycle, stall_cycles, cause, register, value in issued:
        line = run.program.lines.get(instruction.address)
        place = shorten(str(line.location), 200) if line else f"{instruction.address:#07x}"
        wrote = "" if instruction.write is None else f"${instruction.write} = {spell(value)}"
        awaited = cause if register is None else f"${register}"
        stall = f"  (waited {stall_cycles}: {awaited})" if stall_cycles else ""
        yield f"{cycle:>{width}}  {place}  {instruction!s:<24} {wrote}{stall}".rstrip()


def _within(rerun: Rerun, spu: int, cycles: range) -> Iterator[Issued]:
    # A channel's wait may begin long before its cycle, so the instruction that spans the start is sought.
    start = cycles.start
    while start and max(e.cycles_before for e in rerun.excerpts(spu, [range(start, start)])) > cycles.start:
        start = max(2 * start - cycles.start - _CYCLES_AT_ONCE, 0)
    spans = (
        range(at, min(at + _CYCLES_AT_ONCE, cycles.stop)) for at in range(start, cycles.stop, _CYCLES_AT_ONCE)
    )
    return (issued for excerpt in rerun.excerpts(spu, spans) for issued in excerpt if issued.cycle in cycles)


def _last(rerun: Rerun, spu: int, cycles: range, count: int) -> Iterator[Issued]:
    reach = 4 * count
    while len(found := list(_within(rerun, spu, cycles[-reach:]))) < count and reach < len(cycles):
        reach *= 8
    return iter(found[-count:])
