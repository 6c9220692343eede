"""A loop as a graph: what each instruction reads, from how many passes ago, and what must come first."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spulab.isa.instruction_set import Memory
from spulab.isa.processor import EVEN, ODD, Processor
from spulab.isa.traits import sets_float_flags
from spulab.scheduler.analysis.paths import Edge
from spulab.scheduler.analysis.pipes import pipe_of
from spulab.scheduler.ir.function import SharedPointer
from spulab.scheduler.ir.operations import Op, is_move, is_tied
from spulab.scheduler.pipelining.overlap import memory_dependences


@dataclass(frozen=True)
class Exit:
    """A way out of the loop."""

    branch: Op
    """Conditional, and taken when the loop ends."""
    target: str
    live: frozenset[int]


Step = Op | Exit


def instruction_of(step: Step) -> Op:
    return step.branch if isinstance(step, Exit) else step


def reads_of(step: Step) -> tuple[int, ...]:
    return (*step.branch.sources, *step.live) if isinstance(step, Exit) else step.sources


@dataclass(frozen=True)
class LoopSteps:
    """An iteration runs the steps in order and starts again. Their registers may be symbolic."""

    steps: tuple[Step, ...]
    register_of: Mapping[int, int]
    """The machine register of each register that is live at the head or at an exit."""
    free: frozenset[int]
    """Machine registers that may hold anything, unless a value that the loop leaves alone is in them."""
    ahead: tuple[Op, ...] = ()
    """What runs before the first iteration. Each result has a name of its own, and a machine register if the
    steps read it."""
    known: Mapping[int, bytes] = field(default_factory=dict)
    """The registers that hold a constant at its head."""
    spilled: Mapping[int, int] = field(default_factory=dict)
    """The slots of the borrowed registers whose values the steps reload."""
    borrowed: frozenset[int] = frozenset()
    """Those of `free` that cost a save and a restore, and so are used last."""
    shared_pointers: Mapping[int, SharedPointer] = field(default_factory=dict)
    early_loads: bool = True

    def unused_registers(self) -> list[int]:
        """The free ones that hold nothing at the loop's head, the cheapest first."""
        written: set[int | None] = set()
        heads = {register for op in self.ahead for register in op.sources}
        for step in self.steps:
            heads.update(register for register in reads_of(step) if register not in written)
            written.add(instruction_of(step).result)
        busy = {self.register_of[head] for head in heads if head in self.register_of} | self.spilled.keys()
        return sorted(self.free - busy, key=lambda register: (register in self.borrowed, -register))


class Use(NamedTuple):
    """The result of a node, `age` passes ago."""

    node: int
    age: int


class Invariant(NamedTuple):
    register: int


Source = Use | Invariant


@dataclass(frozen=True)
class Node:
    op: Op
    sources: tuple[Source, ...]
    pipe: int
    exit: Exit | None = None
    live_out: Mapping[int, Source] = field(default_factory=dict)
    """For an exit, what each machine register must hold afterwards."""

    @property
    def tied(self) -> Use | None:
        """The value whose register the result takes over."""
        source = self.sources[0] if is_tied(self.op) else None
        return source if isinstance(source, Use) else None


@dataclass(frozen=True)
class Body:
    nodes: tuple[Node, ...]
    initial: Mapping[Use, int]
    """The machine registers that stand in for the results of passes before the first."""
    free: tuple[int, ...]
    """The machine registers that the loop's own values may take, in order of preference."""
    memory: tuple[tuple[int, int, int], ...]
    """(earlier, later, age) for accesses that may overlap."""

    @property
    def exits(self) -> list[int]:
        return [index for index, node in enumerate(self.nodes) if node.exit]


def build_body(loop: LoopSteps, cpu: Processor) -> Body:
    """Copies vanish where they can: their readers take the copied value, however old it is by then."""
    copies = {i for i, step in enumerate(loop.steps) if isinstance(step, Op) and is_move(step)}
    while True:
        tracer = _Tracer(loop, copies, cpu)
        if not tracer.needed:
            break
        copies -= tracer.needed
    nodes = tuple(tracer.nodes)
    held = {
        source.register
        for node in nodes
        for source in (*node.sources, *node.live_out.values())
        if isinstance(source, Invariant)
    }
    ops = [instruction_of(step) for step in loop.steps]
    memory = tuple(
        (tracer.node_of[earlier], tracer.node_of[later], age)
        for earlier, later, age in memory_dependences(ops, loop.shared_pointers)
    )
    free = sorted(loop.free - held, key=lambda register: (register in loop.borrowed, -register))
    return Body(nodes, tracer.initial, tuple(free), memory)


class _Held(NamedTuple):
    """What a register holds within an iteration: a node's result, or else what `head` held at the start."""

    node: int | None
    head: int = 0
    copies: tuple[int, ...] = ()
    """The steps that copied it on the way."""


class _Tracer:
    """Follows each operand to its origin, and notes in `needed` the copies that cannot vanish after all."""

    def __init__(self, loop: LoopSteps, copies: set[int], cpu: Processor) -> None:
        self.loop = loop
        self.needed: set[int] = set()
        self.initial: dict[Use, int] = {}
        self.node_of: dict[int, int] = {}
        self._end: dict[int, _Held] = {}
        self._copies_of: dict[int, set[int]] = {}
        self._initial_copies: dict[Use, tuple[int, ...]] = {}
        found: list[tuple[Step, list[_Held], dict[int, _Held]]] = []
        for index, step in enumerate(loop.steps):
            op = instruction_of(step)
            sources = [self._held(register) for register in op.sources]
            if index in copies:
                assert op.result is not None
                self._end[op.result] = sources[0]._replace(copies=(*sources[0].copies, index))
                continue
            self.node_of[index] = len(found)
            live = sorted(step.live) if isinstance(step, Exit) else []
            found.append(
                (step, sources, {loop.register_of[register]: self._held(register) for register in live})
            )
            if op.result is not None:
                self._end[op.result] = _Held(self.node_of[index])
        self.nodes = [
            Node(
                instruction_of(step),
                tuple(map(self._resolve, sources)),
                pipe_of(instruction_of(step).definition, cpu),
                step if isinstance(step, Exit) else None,
                {register: self._resolve(held) for register, held in live_out.items()},
            )
            for step, sources, live_out in found
        ]
        for node, (_, sources, _) in zip(self.nodes, found, strict=True):
            if is_tied(node.op):
                self.needed.update(
                    sources[0].copies, self._copies_of.get(node.tied.node, ()) if node.tied else ()
                )

    def _held(self, register: int) -> _Held:
        return self._end.get(register, _Held(None, register))

    def _resolve(self, held: _Held) -> Source:
        heads: list[int] = []
        copies, earlier_copies = held.copies, []
        while held.node is None:
            if held.head not in self._end and not heads:
                return Invariant(self.loop.register_of[held.head])
            if held.head not in self._end or held.head in heads:
                # Copies that go round in a ring, or that bring in an invariant after the first pass.
                self.needed.add(self._end[heads[-1]].copies[-1])
                return Invariant(0)
            heads.append(held.head)
            held = self._end[held.head]
            earlier_copies.append(held.copies)
            copies += held.copies
        self._copies_of.setdefault(held.node, set()).update(copies)
        for age, (head, via) in enumerate(zip(reversed(heads), reversed(earlier_copies), strict=True), 1):
            use, own_register = Use(held.node, age), self.loop.register_of[head]
            if self.initial.setdefault(use, own_register) != own_register:
                # Two registers that are equal after an iteration need not be equal before the first.
                self.needed.add((via or self._initial_copies[use])[-1])
            self._initial_copies.setdefault(use, via)
        return Use(held.node, len(heads))


def dependences(body: Body, cpu: Processor, *, early_loads: bool) -> list[Edge]:
    """With `early_loads`, a load may run before it is certain that the original would have made it."""
    nodes = body.nodes
    edges = [
        Edge(source.node, index, cpu.latency_of(nodes[source.node].op.definition), source.age)
        for index, node in enumerate(nodes)
        for source in node.sources
        if isinstance(source, Use)
    ]
    for earlier, later, age in (*body.memory, *_overwrites(body), *_guards(body, early_loads)):
        if earlier != later:
            edges.append(
                Edge(earlier, later, int((nodes[earlier].pipe, nodes[later].pipe) != (EVEN, ODD)), age)
            )
    return edges


def _overwrites(body: Body) -> Iterator[tuple[int, int, int]]:
    """Whatever else needs a value comes before the instruction that overwrites it."""
    takers = {node.tied.node: (index, node.tied.age) for index, node in enumerate(body.nodes) if node.tied}
    for index, node in enumerate(body.nodes):
        for source in (*node.sources, *node.live_out.values()):
            if isinstance(source, Use) and source.node in takers:
                taker, age = takers[source.node]
                yield index, taker, age - source.age


def _guards(body: Body, early_loads: bool) -> Iterator[tuple[int, int, int]]:
    """What leaves a trace waits for the exit before it. Floating point does: it sets sticky flags."""
    guard, age = body.exits[-1], 1
    for index, node in enumerate(body.nodes):
        definition = node.op.definition
        waits = definition.memory is Memory.STORE or (definition.memory is Memory.LOAD and not early_loads)
        if waits or sets_float_flags(definition) or node.exit:
            yield guard, index, age
        if node.exit:
            guard, age = index, 0


def readers(nodes: Sequence[Node]) -> list[list[Use]]:
    """For each node, those that read its result, each with the result's age by then."""
    found: list[list[Use]] = [[] for _ in nodes]
    for index, node in enumerate(nodes):
        for source in dict.fromkeys(node.sources):
            if isinstance(source, Use):
                found[source.node].append(Use(index, source.age))
    return found
