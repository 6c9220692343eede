"""What sets the bound of straight code: a pipe, or a chain of results."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spulab.isa.processor import Processor
from spulab.scheduler.analysis.graph import Graph, build_graph
from spulab.scheduler.analysis.pipes import pipe_loads
from spulab.scheduler.ir.operations import FIRST_SYMBOLIC, Op

EVEN_PIPE, ODD_PIPE, CHAIN = "even pipe", "odd pipe", "dependence chain"
_MOST_PLACES = 6


class Limits(NamedTuple):
    """Each is in cycles, and no order is faster than any of them."""

    even: int
    odd: int
    chain: int
    places: tuple[str, ...] = ()
    """The source line of each instruction of the chain."""

    @property
    def limit(self) -> str:
        if self.chain > max(self.even, self.odd):
            return CHAIN
        return EVEN_PIPE if self.even >= self.odd else ODD_PIPE

    def describe(self, scale: int = 1) -> str:
        even, odd, chain = (f"{cycles / scale:,.2f}".rstrip("0").rstrip(".") for cycles in self[:3])
        where = f" through {summary(self.places)}" if self.limit == CHAIN and self.places else ""
        return f"set by the {self.limit}{where}: even pipe {even}, odd pipe {odd}, chain {chain}"


def summary(places: Iterable[str]) -> str:
    """The first few distinct places, each with its share of the instructions."""
    listed = list(places)
    distinct = list(dict.fromkeys(listed))
    counts = ((place, listed.count(place)) for place in distinct[:_MOST_PLACES])
    shown = ", ".join(place if count == 1 else f"{place} ({count} times)" for place, count in counts)
    return shown + (f" and {len(distinct) - _MOST_PLACES} more" if len(distinct) > _MOST_PLACES else "")


def true_dependences(ops: Iterable[Op], cpu: Processor) -> Graph:
    """As if every result had a register of its own. No-ops and hints are left out."""
    fresh, held, renamed = itertools.count(FIRST_SYMBOLIC << 20), dict[int, int](), []
    for op in ops:
        if not op.definition.is_filler:
            sources = tuple(held.get(register, register) for register in op.sources)
            if op.result is not None:
                held[op.result] = next(fresh)
            renamed.append(op.renamed(None if op.result is None else held[op.result], sources))
    return build_graph(renamed, cpu)


def critical_path(graph: Graph) -> list[int]:
    heads = graph.heads()
    path = [max(range(len(graph)), key=lambda node: (heads[node], node))] if heads else []
    while path and graph.predecessors[path[-1]]:
        path.append(max(graph.predecessors[path[-1]], key=lambda edge: heads[edge[0]] + edge[1])[0])
    return path[::-1]


def limits_of(graph: Graph, cpu: Processor) -> Limits:
    even, odd = pipe_loads((op.definition for op in graph.ops), cpu)
    chain = [graph.ops[node] for node in critical_path(graph)]
    return Limits(even, odd, max(graph.heads(), default=-1) + 1, places_of(chain))


def places_of(ops: Sequence[Op]) -> tuple[str, ...]:
    return tuple(str(op.source.location) for op in ops if op.source)
