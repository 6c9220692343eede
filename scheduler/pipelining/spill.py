"""For a loop that is short of registers: reloads values that it never changes, in idle odd-pipe slots."""

from __future__ import annotations

import itertools
from collections import Counter
from dataclasses import replace

from spulab.isa.abi import STACK_POINTER
from spulab.isa.processor import Processor
from spulab.scheduler.analysis.pipes import pipe_loads
from spulab.scheduler.ir.operations import FIRST_SYMBOLIC, SPILLS, is_move, make
from spulab.scheduler.pipelining.body import Exit, LoopSteps, Step, instruction_of

_FIRST_RELOADED = 1 << 21
_KEPT_FOR_HINTS = 2


def with_reloads(loop: LoopSteps, cpu: Processor, spill_area: range) -> LoopSteps | None:
    """The values that are read least often are loaded for each use."""
    ops = list(map(instruction_of, loop.steps))
    even, odd = pipe_loads((op.definition for op in ops if not is_move(op)), cpu)
    busy = {op.result for op in ops} | {s.branch.sources[0] for s in loop.steps if isinstance(s, Exit)}
    uses = Counter(r for op in ops for r in set(op.sources) - busy if STACK_POINTER < r < FIRST_SYMBOLIC)
    by_uses = sorted(uses, key=lambda register: (uses[register], register))
    loads = itertools.accumulate(uses[register] for register in by_uses)
    chosen = [r for r, total in zip(by_uses, loads, strict=True) if odd + total + _KEPT_FOR_HINTS <= even]
    slots = dict(zip(chosen, spill_area, strict=False))
    if not slots:
        return None
    fresh = itertools.count(_FIRST_RELOADED)
    steps: list[Step] = []
    for step in loop.steps:
        if isinstance(step, Exit):
            steps.append(replace(step, live=step.live - slots.keys()))
            continue
        names = {register: next(fresh) for register in step.sources if register in slots}
        steps += (
            make("lqd", new, STACK_POINTER, immediate=slots[r], region=SPILLS) for r, new in names.items()
        )
        steps.append(step.renamed(step.result, tuple(names.get(r, r) for r in step.sources)))
    others = sorted(loop.borrowed)[: len(spill_area) - len(slots)]
    free = loop.free - loop.borrowed.difference(others)
    return replace(loop, steps=tuple(steps), free=free, borrowed=frozenset((*others, *slots)), spilled=slots)
