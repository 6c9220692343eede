"""Which issue slots an instruction takes on a given processor."""

from __future__ import annotations

from collections.abc import Iterable

from spulab.isa.instruction_set import Definition, Unit
from spulab.isa.processor import EVEN, ODD, Processor


def pipe_of(definition: Definition, cpu: Processor) -> int:
    """Without dual issue all instructions compete for one slot, which counts as the odd pipe's."""
    return cpu.pipe[definition.unit] if cpu.dual_issue else ODD


def blocks_issue(definition: Definition, cpu: Processor) -> bool:
    """Whether it holds both pipes for `double_issue_gap` cycles."""
    return definition.unit is Unit.FPD and cpu.double_issue_gap > 1


def pipe_loads(definitions: Iterable[Definition], cpu: Processor) -> tuple[int, int]:
    """The cycles that the even and the odd pipe are busy."""
    loads = [0, 0]
    for definition in definitions:
        if blocks_issue(definition, cpu):
            loads[EVEN] += cpu.double_issue_gap
            loads[ODD] += cpu.double_issue_gap
        else:
            loads[pipe_of(definition, cpu)] += 1
    return loads[EVEN], loads[ODD]
