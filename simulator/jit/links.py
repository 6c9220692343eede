"""One machine's table of nodes and edges: the timing model's answers, where translated code reads them."""

from __future__ import annotations

import mmap
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from spulab.simulator.blocks import Block
from spulab.simulator.jit import protocol
from spulab.simulator.jit.protocol import EDGE_COUNT, EDGE_CYCLES, EDGE_WORDS, NODE_EDGES, NODE_WORDS
from spulab.simulator.timing.step import longest_memory
from spulab.simulator.timing.traversals import EXITS, State, Traversal, traversal

if TYPE_CHECKING:
    from spulab.simulator.jit.compiler import Code

_SLOTS = 1 << protocol.SLOT_BITS
MOST_NODES = _SLOTS // 2


class Node:
    __slots__ = ("block", "code", "index", "pc", "pointer", "state")

    def __init__(self, index: int, pointer: int, pc: int, state: State) -> None:
        self.index, self.pointer, self.pc, self.state = index, pointer, pc, state
        self.block: Block | None = None
        self.code: Code | None = None

    @property
    def edges(self) -> range:
        return range(self.index + NODE_EDGES, self.index + NODE_EDGES + EXITS * EDGE_WORDS, EDGE_WORDS)


class Links:
    """Nodes and edges go by the index of their first word."""

    def __init__(
        self, untranslated: Code, hint_targets: int, count: Callable[[Traversal, int], None]
    ) -> None:
        """`hint_targets` is the address of the machine's table of them."""
        self._hint_targets = hint_targets
        self._untranslated = untranslated
        self._count = count
        # Pages of a private mapping cost nothing until they are touched.
        memory = mmap.mmap(-1, 8 * (MOST_NODES * NODE_WORDS + _SLOTS), access=mmap.ACCESS_COPY)
        self._array = np.frombuffer(memory, np.int64)
        self._words = memoryview(memory).cast("q")
        self._base: int = self._array.ctypes.data
        self.slots_pointer = self._base + 8 * MOST_NODES * NODE_WORDS
        self.longest = 0
        """The most cycles that any of its blocks takes."""
        self._nodes: list[Node] = []
        self._by_key: dict[tuple[int, State], Node] = {}
        self._running: dict[int, list[Node]] = {}
        """The nodes that have code, by address."""
        self._traversals: dict[int, Traversal] = {}
        """By edge."""
        self._edges: tuple[list[Traversal], NDArray[np.intp]] | None = None

    @property
    def full(self) -> bool:
        """One entry into translated code makes at most three nodes."""
        return len(self._nodes) > MOST_NODES - 4

    def node(self, pc: int, state: State) -> Node:
        return self._by_key.get((pc, state)) or self._add(pc, state)

    def _add(self, pc: int, state: State) -> Node:
        words, index = self._words, len(self._nodes) * NODE_WORDS
        node = Node(index, self._base + 8 * index, pc, state)
        self._nodes.append(node)
        key = words[index + protocol.NODE_KEY] = state.number << protocol.STATE_SHIFT | pc
        self._clear(node)
        slot = key * protocol.HASH_FACTOR % (1 << 64) >> 64 - protocol.SLOT_BITS
        while words[MOST_NODES * NODE_WORDS + slot]:
            slot = (slot + 1) % _SLOTS
        words[MOST_NODES * NODE_WORDS + slot] = node.pointer
        self._by_key[pc, state] = node
        return node

    def _clear(self, node: Node) -> None:
        words = self._words
        words[node.index + protocol.NODE_CODE] = self._untranslated.address
        for edge in node.edges:
            words[edge + EDGE_CYCLES] = protocol.UNKNOWN_CYCLES
            count, words[edge + EDGE_COUNT] = words[edge + EDGE_COUNT], 0
            if known := self._traversals.pop(edge, None):
                self._edges = None
                if count:
                    self._count(known, count)
        node.block = node.code = None

    def attach(self, node: Node, block: Block, code: Code) -> None:
        if node.code is None:
            self._running.setdefault(node.pc, []).append(node)
        self._clear(node)
        node.block, node.code = block, code
        words, timed = self._words, traversal(block, node.state)
        self.longest = max(self.longest, timed.cycles)
        hint, hinted = timed.hint, node.pointer + 8 * protocol.NODE_TARGET
        if hint and hint.target is None:
            hinted = self._hint_targets + 8 * hint.slot
        target = hint.target if hint else None
        words[node.index + protocol.NODE_TARGET] = protocol.NO_TARGET if target is None else target
        words[node.index + protocol.NODE_HINTED] = hinted
        words[node.index + protocol.NODE_READY] = timed.first_delay - 1
        for word, slot in enumerate(timed.target_slots, node.index + protocol.NODE_SLOTS):
            words[word] = self._hint_targets + 8 * slot
        words[node.index + protocol.NODE_CODE] = code.address

    def detach(self, pc: int) -> None:
        """Sends translated code that comes to this address back to Python."""
        for node in self._running.get(pc, ()):
            self._clear(node)
        self._running.pop(pc, None)

    def node_at(self, pointer: int) -> Node:
        """The node that a pointer to it, or to one of its edges, points into."""
        return self._nodes[(pointer - self._base) // (8 * NODE_WORDS)]

    def followed(self, pointer: int, pc: int) -> tuple[Traversal, int]:
        """For an edge that translated code took to `pc`: its traversal, and what it was charged too much."""
        words, edge = self._words, (pointer - self._base) // 8
        charged = words[edge + EDGE_CYCLES]
        known = self._traversals.get(edge)
        if known is None:
            node = self.node_at(pointer)
            assert node.block is not None
            way = node.edges.index(edge)
            if node.block.alone and way == protocol.AFTER_A_WAIT:
                known = traversal(node.block, node.state, 0, longest_memory(node.state.cpu))
            else:
                known = traversal(node.block, node.state, way)
            self._traversals[edge], self._edges = known, None
        words[edge + protocol.EDGE_NEXT] = self.node(pc, known.after).pointer
        words[edge + protocol.EDGE_STATE] = known.after.number << protocol.STATE_SHIFT
        words[edge + EDGE_CYCLES] = known.cycles
        return known, charged - known.cycles

    def take_counts(self) -> tuple[list[Traversal], NDArray[np.int64]]:
        """How often each traversal was taken since the last call."""
        if self._edges is None:
            self._edges = list(self._traversals.values()), np.fromiter(self._traversals, np.intp) + EDGE_COUNT
        traversals, places = self._edges
        counts = self._array[places]
        self._array[places] = 0
        return traversals, counts
