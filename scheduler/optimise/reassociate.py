"""The reassociate pass: in (x + a) + b, where x comes last, adds a and b while x is awaited."""

from __future__ import annotations

import functools
import itertools
from dataclasses import replace

from spulab.isa.processor import EVEN, Processor
from spulab.scheduler.analysis.bound import ASSOCIATIVE
from spulab.scheduler.analysis.pipes import pipe_loads
from spulab.scheduler.compilation import Compilation
from spulab.scheduler.ir.operations import Op, is_move, move
from spulab.scheduler.optimise.forms import offer, rewritten
from spulab.scheduler.pipelining.body import LoopSteps, Step, instruction_of

_FIRST_NAME = 1 << 23
_ITERATIONS_TIMED = 4


def reassociate(compilation: Compilation) -> None:
    offer(compilation, functools.partial(_reassociated, cpu=compilation.settings.cpu))


def _reassociated(loop: LoopSteps, cpu: Processor) -> LoopSteps | None:
    ops = list(map(instruction_of, loop.steps))
    ready: dict[int, int] = {}
    ends = []
    for _ in range(_ITERATIONS_TIMED):
        for op in ops:
            _time(op, ready, cpu)
        ends.append(max(ready.values(), default=0))
    if ends[-1] - ends[-2] <= max(pipe_loads((op.definition for op in ops if not is_move(op)), cpu)):
        return None
    fresh = itertools.count(_FIRST_NAME)
    steps: list[Step] = []
    made_by: dict[int, Op] = {}
    """Over copies of its operands, which nothing overwrites."""
    changed = False

    def add(op: Op) -> None:
        steps.append(op)
        _time(op, ready, cpu)

    def latest_first(names: tuple[int, ...]) -> list[int]:
        return sorted(names, key=lambda name: -ready.get(name, 0))

    for step in loop.steps:
        if not isinstance(step, Op) or step.result is None:
            steps.append(step)
            continue
        result = step.result
        if step.definition.mnemonic not in ASSOCIATIVE:
            add(step)
            made_by.pop(result, None)
            continue
        late, early = latest_first(step.sources)
        if (inner := made_by.get(late)) and inner.definition is step.definition:
            latest, other = latest_first(inner.sources)
            if ready.get(latest, 0) >= max(ready.get(other, 0), ready.get(early, 0)) + cpu.latency_of(
                step.definition
            ):
                add(step.renamed(both := next(fresh), (other, early)))
                late, early, changed = latest, both, True
        copies = next(fresh), next(fresh)
        add(move(copies[0], late, EVEN))
        add(move(copies[1], early, EVEN))
        made_by[result] = replace(step, sources=copies)
        add(made_by[result])
    return rewritten(loop, steps) if changed else None


def _time(op: Op, ready: dict[int, int], cpu: Processor) -> None:
    """Notes when its result would be ready, were the pipes no limit."""
    if op.result is not None:
        latency = 0 if is_move(op) else cpu.latency_of(op.definition)
        ready[op.result] = max((ready.get(name, 0) for name in op.sources), default=0) + latency
