"""What the passes that offer the pipeliner another form of a loop share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from spulab.scheduler.compilation import Compilation
from spulab.scheduler.ir.operations import Op
from spulab.scheduler.optimise.simplify import leaves_a_trace
from spulab.scheduler.pipelining.body import Exit, LoopSteps, Step, instruction_of, reads_of
from spulab.scheduler.pipelining.loops import obstacle, steps_of

_LEFT_FOR_THE_LOOP = 12
"""Registers that are not given to what is made ahead of it."""


def offer(compilation: Compilation, rewrite: Callable[[LoopSteps], LoopSteps | None]) -> None:
    """Rewrites the most promising form of each loop."""
    for loop in compilation.function.loops:
        if loop.innermost and compilation.settings.pipeline and obstacle(loop) is None:
            if loop not in compilation.forms:
                compilation.forms[loop] = [steps_of(loop, compilation.settings)]
            if better := rewrite(compilation.forms[loop][0]):
                compilation.forms[loop].insert(0, better)


def spare_registers(loop: LoopSteps) -> list[int]:
    spare = loop.unused_registers()
    return spare[: max(len(spare) - _LEFT_FOR_THE_LOOP, 0)]


def rewritten(loop: LoopSteps, steps: Sequence[Step], ahead: Sequence[Op] = ()) -> LoopSteps | None:
    """Less the steps that are now dead. None if there are too few registers for what is made ahead."""
    kept, spare = _without_dead_steps(steps), spare_registers(loop)
    read = {register for step in kept for register in reads_of(step)}
    results = [op.result for op in ahead if op.result is not None and op.result in read]
    if len(results) > len(spare):
        return None
    register_of = {**loop.register_of, **dict(zip(results, spare, strict=False))}
    return replace(loop, steps=kept, register_of=register_of, ahead=(*loop.ahead, *ahead))


def _without_dead_steps(steps: Sequence[Step]) -> tuple[Step, ...]:
    """A counter that only feeds itself is dead too."""
    needed: set[int] = set()
    at_head: set[int] = set()
    while True:
        live, count = set(at_head), len(needed)
        for index, step in reversed(list(enumerate(steps))):
            if isinstance(step, Exit) or step.result in live or leaves_a_trace(step):
                needed.add(index)
                live.discard(instruction_of(step).result)
                live.update(reads_of(step))
        if len(needed) == count and live == at_head:
            return tuple(steps[index] for index in sorted(needed))
        at_head = live
