"""Schedules a block by a ranking that comes from outside."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from spulab.isa.processor import EVEN, Processor
from spulab.scheduler.analysis.graph import Graph, build_graph
from spulab.scheduler.block import order
from spulab.scheduler.block.allocate import OutOfRegisters, allocate
from spulab.scheduler.block.place import measure, place
from spulab.scheduler.block.prepare import explicit_ops
from spulab.scheduler.block.search import register_limits, search
from spulab.scheduler.ir.function import BasicBlock
from spulab.scheduler.ir.operations import Block, Op, Schedule


def graph_of(values: Block, cpu: Processor) -> Graph:
    return build_graph(explicit_ops(values), cpu)


def scheduled(
    block: BasicBlock, values: Block, cpu: Processor, ranking: Sequence[int] | None, *, in_order: bool
) -> Schedule:
    """`in_order`, no instruction passes one that ranks before it."""
    values = replace(values, spill_area=block.function.spill_area)
    if ranking is None:
        return search(values, cpu)
    graph = graph_of(values, cpu)
    code, spill_bytes = _allocated(values, graph, _attempts(values, graph, ranking, cpu, in_order))
    machine = build_graph(code, cpu)
    placed = place(machine, _times(machine, range(len(code)), cpu, in_order), cpu, cpu.starvation_run - 1)
    return Schedule(placed, measure(placed, cpu, loops=values.loops), 0, spill_bytes)


def _attempts(
    values: Block, graph: Graph, ranking: Sequence[int], cpu: Processor, in_order: bool
) -> Iterator[list[int]]:
    """If the plain list schedule needs too many registers, nodes are held back while they are short. If that
    is not enough, the ranking holds only within ever smaller windows of the source's order."""
    yield _times(graph, ranking, cpu, in_order)
    place_of = {node: position for position, node in enumerate(ranking)}
    window = 0 if in_order else len(graph)
    while window:
        keys = [node // window * len(graph) + place_of[node] for node in range(len(graph))]
        for pressure in register_limits(values, graph):
            yield order.forwards(graph, cpu, order.ranked(graph, keys), order.Rules(pressure=pressure))
        window //= 4


def _allocated(values: Block, graph: Graph, attempts: Iterable[list[int]]) -> tuple[list[Op], int]:
    for times in attempts:
        nodes = order.by_time(graph, times)
        try:
            return allocate(values, [graph.ops[n] for n in nodes], [times[n] for n in nodes], EVEN)
        except OutOfRegisters as error:
            failure = error
    raise failure


def _times(graph: Graph, ranking: Sequence[int], cpu: Processor, in_order: bool) -> list[int]:
    if in_order:
        graph = graph.copy()
        for earlier, later in itertools.pairwise(ranking):
            graph.keep_order(earlier, later)
    return order.forwards(graph, cpu, ranking, order.Rules())
