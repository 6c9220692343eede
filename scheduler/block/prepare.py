"""Shows the ordering pass what allocation would otherwise add behind its back."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

from spulab.isa.processor import EVEN
from spulab.scheduler.analysis.graph import Graph
from spulab.scheduler.ir.operations import Block, Op, is_tied, move


def explicit_ops(block: Block) -> list[Op]:
    """The block's instructions, with the rematerialisable and copies that any allocation of them needs."""
    last_use = {source: position for position, op in enumerate(block.ops) for source in op.sources}
    last_use.update(dict.fromkeys(block.kept, len(block.ops)))
    made = set(block.entry.values())
    fresh = itertools.count(block.first_unused_value)
    ops: list[Op] = []

    def make_ready(values: Iterable[int]) -> None:
        for value in values:
            if value in block.rematerialisable and value not in made:
                made.add(value)
                ops.append(block.rematerialisable[value])

    for position, op in enumerate(block.ops):
        if is_tied(op) and last_use[op.sources[0]] > position:
            copy, maker = next(fresh), block.rematerialisable.get(op.sources[0])
            ops.append(maker.renamed(copy, maker.sources) if maker else move(copy, op.sources[0], EVEN))
            op = op.renamed(op.result, (copy, *op.sources[1:]))
        make_ready(op.sources)
        ops.append(op)
    make_ready(sorted(block.kept))
    return ops


def with_reuse_edges(block: Block, graph: Graph) -> Graph:
    """Lets a value be made only once the register that it belongs in is free, which saves a move."""
    graph = graph.copy()
    readers: dict[int | None, list[int]] = {}
    replaces: dict[int | None, int | None] = {value: block.entry.get(r) for r, value in block.exit.items()}
    for node, op in enumerate(graph.ops):
        for reader in readers.get(op.sources[0] if is_tied(op) else replaces.get(op.result), ()):
            graph.keep_order(reader, node)
        for source in set(op.sources):
            readers.setdefault(source, []).append(node)
    return graph
