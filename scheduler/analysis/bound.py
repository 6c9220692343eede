"""Lower bounds: no order of the same instructions, with any number of registers, takes fewer cycles."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from heapq import heappop, heappush

import numpy as np

from spulab.isa.processor import Processor
from spulab.scheduler.analysis.graph import Graph, build_graph
from spulab.scheduler.analysis.pipes import pipe_loads
from spulab.scheduler.ir.operations import EVEN, ODD, Block, Op

_LONGEST_CIRCLE = 8
"""In passes. Leaving longer ones out only weakens the bound."""


def block_bound(block: Block, ops: Sequence[Op], cpu: Processor) -> int:
    """`ops` are the block's with its recipes, which a loop could keep in registers and so does not count."""
    branch = [block.branch.renamed(None, block.branch.sources)] if block.branch else []
    if not block.loops:
        return straight_bound(build_graph([*ops, *branch], cpu))
    carried = {block.entry[r]: value for r, value in block.exit.items() if block.entry.get(r, value) != value}
    return max(pipe_bound([*block.ops, *branch], cpu), recurrence_bound(block.ops, carried, cpu))


def pipe_bound(ops: Iterable[Op], cpu: Processor) -> int:
    return max(pipe_loads((op.definition for op in ops), cpu))


def straight_bound(graph: Graph) -> int:
    """From the first issue to the last, both included: the critical path and the pipes together.

    Each pipe is solved exactly on its own, with every instruction free from its head on and followed by
    its tail: always issuing the one with the longest tail is optimal there (Jackson's rule).
    """
    heads, tails = graph.heads(), graph.tails()
    bound = 0
    for pipe in (EVEN, ODD):
        later = sorted(
            ((heads[n], -tails[n]) for n in range(len(graph)) if graph.pipes[n] == pipe), reverse=True
        )
        ready: list[int] = []
        cycle = 0
        while later or ready:
            cycle = cycle if ready else max(cycle, later[-1][0])
            while later and later[-1][0] <= cycle:
                heappush(ready, later.pop()[1])
            bound = max(bound, cycle - heappop(ready) + 1)
            cycle += 1
    return bound


def recurrence_bound(ops: Sequence[Op], carried: Mapping[int, int], cpu: Processor) -> int:
    """The whole cycles that a steady pass needs for its slowest circle of dependencies.

    `carried` gives, for each value at the loop's head, the value that replaces it for the next pass.
    """
    count = len(carried)
    unreached = np.full(count, -np.inf)
    # For each value, how long after each head value it can be ready.
    delays = dict(zip(carried, np.where(np.eye(count), 0, -np.inf), strict=True))
    for op in ops:
        reached = [delays[source] for source in op.sources if source in delays]
        if reached and op.result is not None:
            delays[op.result] = np.maximum.reduce(reached) + cpu.latency_of(op.definition)
    one_pass = np.array([delays.get(value, unreached) for value in carried.values()]).reshape(count, count)
    slowest, passes = 0.0, one_pass
    for circle in range(1, min(count, _LONGEST_CIRCLE) + 1):
        slowest = max(slowest, passes.diagonal().max() / circle)
        passes = (passes[:, :, None] + one_pass[None, :, :]).max(axis=1)
    return math.floor(slowest)
