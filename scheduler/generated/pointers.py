"""Which pointers of a loop keep a fixed distance, given that two buffers are either the same or apart."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from spulab.isa.contract import Pointer
from spulab.isa.traits import added_constant
from spulab.scheduler.generated.routine import Loop, Routine, Step
from spulab.scheduler.generated.usage import walk
from spulab.scheduler.ir.function import SharedPointer
from spulab.scheduler.ir.operations import Op


def offsets_from_arguments(routine: Routine) -> dict[int, int]:
    """For each value that is a pointer argument plus a constant, the constant.

    Unaligned buffers are left out: two that are apart may still share a quadword.
    """
    pairs = zip(routine.parameters, routine.arguments, strict=True)
    starts = {value: 0 for value, argument in pairs if isinstance(argument, Pointer) and argument.aligned}
    return _offsets(list(walk(routine.body)), starts)


def shared_pointers(loop: Loop, offsets: Mapping[int, int]) -> dict[int, SharedPointer]:
    """By value, at the loop's head. Pointers that take the same step make a group."""
    shared = {value: SharedPointer(0, offset) for value, offset in offsets.items()}
    for variable in loop.carried:
        if variable.initial in offsets:
            step = _offsets(loop.body, {variable.head: 0}).get(variable.next)
            if step is not None:
                shared[variable.head] = SharedPointer(step, offsets[variable.initial])
    return shared


def _offsets(steps: Sequence[Step], starts: Mapping[int, int]) -> dict[int, int]:
    offsets = dict(starts)
    for step in steps:
        if isinstance(step, Op) and step.result is not None and step.sources and step.sources[0] in offsets:
            added = added_constant(step.definition, step.immediates)
            if added is not None:
                offsets[step.result] = offsets[step.sources[0]] + added
    return offsets
