"""Three classic priorities for list scheduling, beside spulab's search and the bound, on the ladder step."""

from __future__ import annotations

from collections.abc import Callable

import spulab
from spulab.kernels import build_kernel

assembly = build_kernel("x25519-paper", scheduled=False).assembly()
graph = spulab.BlockGraph(assembly, "ladder_step", results=0)

PRIORITIES: dict[str, Callable[[spulab.Node], int] | None] = {
    "source order": lambda node: -node.index,
    "critical path": lambda node: node.height,
    "most successors": lambda node: len(node.successors),
    "spulab's search": None,
}

print(f"{len(graph.nodes):,} instructions")
for name, priority in PRIORITIES.items():
    print(f"{name:<16} {graph.schedule(priority).cycles:>6,}")
print(f"{'bound':<16} {graph.bound:>6,}")
