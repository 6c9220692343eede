"""The dependences within each block of some code, in Graphviz's language."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence

from spulab.isa.processor import Processor
from spulab.scheduler.analysis.graph import Graph
from spulab.scheduler.analysis.limits import critical_path

_CRITICAL = 'color="#d7191c", penwidth=3'


def graphviz(blocks: Mapping[str, tuple[Graph, Sequence[str]]], cpu: Processor) -> str:
    """Each block comes with a text for each of its instructions."""
    lines = ["digraph dependences {", '  node [fontname="monospace"];']
    for number, (title, (graph, texts)) in enumerate(blocks.items()):
        lines += [f"  subgraph cluster_{number} {{", f"    label={_quoted(title)};"]
        lines += (f"    {line}" for line in _block(f"b{number}_", graph, texts, cpu))
        lines.append("  }")
    return "\n".join([*lines, "}", ""])


def _block(prefix: str, graph: Graph, texts: Sequence[str], cpu: Processor) -> Iterator[str]:
    path = critical_path(graph)
    on_path, steps = set(path), set(itertools.pairwise(path))
    for node, (op, text) in enumerate(zip(graph.ops, texts, strict=True)):
        shape = "ellipse" if cpu.pipe_of(op.definition) else "box"
        yield f"{prefix}{node} [label={_quoted(text)}, shape={shape}{f', {_CRITICAL}' * (node in on_path)}];"
    for node, edges in enumerate(graph.predecessors):
        for earlier, cycles in dict(sorted(edges)).items():
            is_critical = (earlier, node) in steps
            if graph.ops[earlier].result in graph.ops[node].sources:
                style = f"label={cycles}"
            elif is_critical or not graph.ops[node].definition.flow.is_branch:
                style = "style=dashed"
            else:
                continue
            yield f"{prefix}{earlier} -> {prefix}{node} [{style}{f', {_CRITICAL}' * is_critical}];"


def _quoted(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;").replace("\n", "\\n")
    return f'"{escaped}"'
