"""Lower bounds: no order of the same instructions, with any number of registers, takes fewer cycles."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from heapq import heappop, heappush

import numpy as np

from spulab.isa.processor import EVEN, ODD, Processor
from spulab.isa.traits import linear_form
from spulab.scheduler.analysis.graph import Graph, build_graph
from spulab.scheduler.analysis.limits import Limits, limits_of, places_of
from spulab.scheduler.analysis.paths import Edge, slowest_dependence_cycle
from spulab.scheduler.analysis.pipes import pipe_loads
from spulab.scheduler.ir.operations import READ_ONLY, Block, Op, is_move, is_spill
from spulab.scheduler.optimise.rewrites import Bytes, bytes_of, rearranged

ASSOCIATIVE = ("a", "xor")
"""Those whose order the checker sees through. Floating point is not associative."""
_LONGEST_RECURRENCE = 8
"""In passes. Leaving longer ones out only weakens the bound."""


def block_bound(block: Block, ops: Sequence[Op], cpu: Processor) -> int:
    """`ops` are the block's with its constants, which a loop could keep in registers and so
    does not count."""
    branch = [block.branch.renamed(None, block.branch.sources)] if block.branch else []
    if not block.loops:
        return straight_bound(build_graph([*ops, *branch], cpu))
    carried = {block.entry[r]: value for r, value in block.exit.items() if block.entry.get(r, value) != value}
    return max(pipe_bound([*block.ops, *branch], cpu), recurrence_bound(block.ops, carried, cpu))


def bound_for_any_schedule(block: Block, cpu: Processor, *, alone: bool) -> tuple[int, Limits]:
    """Holds whatever is promised of pointers, whichever rearrangements of bytes change pipes or merge, and
    however far a loop is unrolled.

    One block's latencies may hide behind the next one's work, so only one that is `alone` has a critical
    path.
    """
    rewritable, merging = _rewritable(block.ops)
    carried = {block.entry[r]: value for r, value in block.exit.items() if block.entry.get(r, value) != value}
    overhead = _loop_overhead(block, carried) if block.loops else set()
    ops = [op for op in block.ops if op.result not in overhead]
    fixed = [op for op in ops if op.result not in rewritable and not is_spill(op)]
    movable = len(rewritable - merging - overhead)
    even, odd = pipe_loads((op.definition for op in fixed), cpu)
    bound = max(even, odd, math.ceil((len(fixed) + movable) / 2))
    chain = _bypassed(ops, rewritable)
    if block.loops:
        # Sums can be reassociated, so they need not lie on the recurrence.
        sums = {op.result for op in chain if op.definition.mnemonic in ASSOCIATIVE} - set(carried.values())
        recurrence = recurrence_bound(_bypassed(chain, sums), carried, cpu)
        places = places_of(_recurrence(chain, carried, cpu)) if recurrence > bound else ()
        return max(bound, recurrence), Limits(even, odd, recurrence, places)
    if not alone:
        return bound, Limits(even, odd, 0)
    graph = build_graph([replace(op, region=READ_ONLY) for op in chain], cpu)
    return max(bound, straight_bound(graph)), limits_of(graph, cpu)._replace(even=even, odd=odd)


def _loop_overhead(block: Block, carried: Mapping[int, int]) -> set[int | None]:
    """What hoisting and unrolling can remove: invariants, counters, and sums of those."""
    stepped: dict[int | None, Sequence[int | None]] = {
        op.result: op.sources for op in block.ops if linear_form(op.definition, op.immediates)
    }
    fixed: set[int | None] = {*block.entry.values(), *block.rematerialisable}
    fixed.difference_update(carried)
    linear = fixed | {
        head for head, value in carried.items() if {*stepped.get(value, [None])} <= fixed | {head}
    }
    for op in block.ops:
        if op.definition.only_computes and fixed.issuperset(op.sources):
            fixed.add(op.result)
        if op.result in fixed or (op.result in stepped and linear.issuperset(op.sources)):
            linear.add(op.result)
    return linear


def _recurrence(ops: Sequence[Op], carried: Mapping[int, int], cpu: Processor) -> list[Op]:
    maker = {op.result: index for index, op in enumerate(ops)}
    edges = [
        Edge(maker[value], index, cpu.latency_of(ops[maker[value]].definition), int(source in carried))
        for index, op in enumerate(ops)
        for source in op.sources
        if (value := carried.get(source, source)) in maker
    ]
    return [ops[edge.later] for edge in slowest_dependence_cycle(len(ops), edges)[1]]


def _rewritable(ops: Sequence[Op]) -> tuple[set[int | None], set[int | None]]:
    """The results that only rearrange bytes, and those of them that may need no instruction of their own."""
    forms: dict[int | None, Bytes] = {}
    merging: set[int | None] = set()
    for op in ops:
        form = rearranged(op, [forms.get(source) or bytes_of(source) for source in op.sources])
        if is_move(op):
            form = forms.get(op.sources[0]) or bytes_of(op.sources[0])
        if form:
            forms[op.result] = form
            merging.update(op.sources, [op.result] if is_move(op) else [])
    return set(forms), merging


def _bypassed(ops: Sequence[Op], results: set[int | None]) -> list[Op]:
    """Without the instructions that give these results. Their readers wait for their sources instead."""
    roots: dict[int, tuple[int, ...]] = {}
    kept = []
    for op in ops:
        sources = tuple(root for source in op.sources for root in roots.get(source, (source,)))
        if op.result is not None and op.result in results:
            roots[op.result] = tuple(dict.fromkeys(sources))
        elif not is_spill(op):
            kept.append(op.renamed(op.result, sources))
    return kept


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
    """The whole cycles that a steady iteration needs for its slowest dependence cycle.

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
    for ring in range(1, min(count, _LONGEST_RECURRENCE) + 1):
        slowest = max(slowest, passes.diagonal().max() / ring)
        passes = (passes[:, :, None] + one_pass[None, :, :]).max(axis=1)
    return math.floor(slowest)
