"""Two hazards of real chips, found by a pure step that runs beside the timing model's."""

from __future__ import annotations

import enum
from typing import NamedTuple

from spulab.isa.instruction_set import Unit
from spulab.isa.processor import Processor
from spulab.simulator.timing.step import Issue, Op

ERRATUM_RUN = 48
FIRST_HBRP_WITHIN = 6
SECOND_HBRP_WITHIN = 22


class Hazard(enum.StrEnum):
    STARVATION = "fetch-starvation"
    ERRATUM = "hint-erratum"


class Exposure(NamedTuple):
    """How near the code is to each hazard."""

    memory_cycles: int = 0
    """Cycles in a row with a load or store, up to the last cycle or the one before it."""
    memory_now: bool = False
    """Whether the last cycle is one of them."""
    inline: int | None = None
    """Instructions since a hinted branch's target, or None if the erratum cannot strike."""
    prefetched: bool = False
    """Whether the first `hbrp` came in time."""


AT_HINTED_TARGET = Exposure(inline=0)


def watch(
    cpu: Processor, state: Exposure, op: Op, issue: Issue, *, taken: bool = False
) -> tuple[Exposure, tuple[Hazard, ...]]:
    """The next state, and the hazards that this instruction completes. `issue` is what `step` gave for it."""
    memory_cycles, memory_now, inline, prefetched = state
    definition = op.definition
    found: tuple[Hazard, ...] = ()

    if issue.delay:
        if issue.delay > 1 or not memory_now:
            memory_cycles = 0
        memory_now = False
    if definition.unit is Unit.LS:
        memory_now = True
        if memory_cycles < cpu.starvation_run:
            memory_cycles += 1
            if memory_cycles == cpu.starvation_run:
                found = (Hazard.STARVATION,)

    if inline is not None:
        inline += 1
        if definition.mnemonic == "hbrp" and inline <= SECOND_HBRP_WITHIN:
            if prefetched:
                inline = None
            prefetched = not prefetched and inline is not None and inline <= FIRST_HBRP_WITHIN
        elif inline == ERRATUM_RUN:
            found += (Hazard.ERRATUM,) * cpu.hint_erratum
            inline, prefetched = None, False
    if taken:
        inline, prefetched = 0 if cpu.hint_erratum and not issue.miss else None, False
    return Exposure(memory_cycles, memory_now, inline, prefetched), found


def explain(hazard: Hazard, cpu: Processor) -> str:
    if hazard is Hazard.STARVATION:
        return (
            f"loads and stores in {cpu.starvation_run} cycles in a row may starve instruction fetch; "
            "put an hbrp among them"
        )
    return (
        f"the SPU may hang after {ERRATUM_RUN} inline instructions from a hinted branch's target; put one "
        f"hbrp among the first {FIRST_HBRP_WITHIN} and another among the first {SECOND_HBRP_WITHIN}"
    )
