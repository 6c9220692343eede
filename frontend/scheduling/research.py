"""`spulab.BlockGraph`: one block's dependences, to be ordered by a heuristic of your own."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from spulab.isa.assembler.driver import SourceOptions
from spulab.isa.processor import ProcessorLike, processor
from spulab.scheduler.analysis.bound import straight_bound
from spulab.scheduler.analysis.graph import Graph
from spulab.scheduler.assembly.driver import Request, schedule_file
from spulab.scheduler.block import given
from spulab.scheduler.block.allocate import OutOfRegisters
from spulab.scheduler.compilation import Settings
from spulab.scheduler.ir.function import BasicBlock
from spulab.scheduler.ir.operations import Block, Schedule
from spulab.support.errors import Location, SpuError


@dataclass(frozen=True)
class Node:
    """One instruction. Copies, no-ops, hints and the block's branch are no nodes."""

    index: int
    mnemonic: str
    location: Location | None
    pipe: int
    latency: int
    predecessors: dict[int, int] = field(repr=False)
    """By index: the fewest cycles from that node's issue to this one's."""
    successors: dict[int, int] = field(repr=False)
    depth: int
    """The earliest cycle in which it could issue, were the pipes no limit."""
    height: int
    """The longest path from its issue to that of a later node."""

    def __str__(self) -> str:
        return f"node {self.index} ({self.mnemonic}{f' at {self.location}' if self.location else ''})"


@dataclass(frozen=True)
class BlockSchedule:
    cycles: int
    """Of the block on an empty pipeline; if it is a loop, of an iteration in the steady state."""
    text: str = field(repr=False)
    """The whole file, as the checker has passed it."""


class _Found(Exception):
    """Ends the run of the passes that only looks for the block."""


class BlockGraph:
    """The longest block of a function, or the one at the label `block`.

    `reserved` are registers to leave alone. The other keywords are those of `spulab.schedule`.
    """

    def __init__(
        self,
        text: str,
        function: str,
        *,
        block: str | None = None,
        reserved: Iterable[int] = (),
        no_alias: bool = False,
        results: int | None = None,
        cpu: ProcessorLike = "cbe",
        name: str = "<source>",
    ) -> None:
        self._cpu, self._text, self._label = processor(cpu), text, block
        options = SourceOptions(instructions=self._cpu.instructions)
        self._request = Request(name, options, no_alias, [function], results, reserved=frozenset(reserved))
        graphs: list[Graph] = []

        def look(block: BasicBlock, values: Block) -> Schedule:
            graphs.append(given.graph_of(values, self._cpu))
            raise _Found

        try:
            self._run(look)
        except _Found:
            (self._graph,) = graphs
        self.nodes: list[Node] = _nodes(self._graph)
        self.bound: int = straight_bound(self._graph)
        """No order of these nodes is faster."""

    def schedule(
        self, priority: Callable[[Node], Any] | None = None, *, order: Sequence[Node | int] | None = None
    ) -> BlockSchedule:
        """By list scheduling, with the ready node of the highest `priority` first; or in just this `order`.
        With neither, by spulab's own search."""
        if priority is not None and order is not None:
            raise SpuError("give a priority or an order, not both")
        ranking = None if order is None else self._checked(order)
        if priority is not None:
            ranking = [node.index for node in sorted(self.nodes, key=priority, reverse=True)]
        schedules = []

        def arrange(block: BasicBlock, values: Block) -> Schedule:
            try:
                schedules.append(
                    given.scheduled(block, values, self._cpu, ranking, in_order=order is not None)
                )
            except OutOfRegisters:
                raise SpuError("this order needs more registers than are free", block.location) from None
            return schedules[-1]

        text = self._run(arrange)
        return BlockSchedule(schedules[-1].cycles, text)

    def _run(self, arrange: Callable[[BasicBlock, Block], Schedule]) -> str:
        arranged = []

        def own_schedule(block: BasicBlock) -> Schedule | None:
            longest = max(block.function.blocks, key=lambda other: len(other.ops))
            if block.values is None or not (self._label in block.names if self._label else block is longest):
                return None
            arranged.append(block)
            return arrange(block, block.values)

        settings = Settings(self._cpu, pipeline=False, restructure=False, own_schedule=own_schedule)
        scheduled = schedule_file(self._text, self._request, settings)
        if not arranged:
            reason = scheduled.functions[0].left_alone if scheduled.functions else None
            raise SpuError(
                f"it cannot be scheduled: {reason}" if reason else f"no block starts at '{self._label}'"
            )
        return scheduled.text

    def _checked(self, order: Sequence[Node | int]) -> list[int]:
        indices = [node.index if isinstance(node, Node) else node for node in order]
        if len(indices) != len(self.nodes) or set(indices) != set(range(len(self.nodes))):
            raise SpuError(f"an order must have each of the {len(self.nodes)} nodes once")
        done: set[int] = set()
        for node in map(self.nodes.__getitem__, indices):
            for earlier in sorted(node.predecessors.keys() - done):
                raise SpuError(f"the order breaks a dependence: {node} must follow {self.nodes[earlier]}")
            done.add(node.index)
        return indices


def _nodes(graph: Graph) -> list[Node]:
    rows = zip(graph.ops, graph.pipes, graph.latencies, graph.heads(), graph.tails(), strict=True)
    return [
        Node(
            index,
            op.definition.mnemonic,
            op.source and op.source.location,
            pipe,
            latency,
            dict(sorted(graph.predecessors[index])),
            dict(sorted(graph.successors[index])),
            depth,
            height,
        )
        for index, (op, pipe, latency, depth, height) in enumerate(rows)
    ]
