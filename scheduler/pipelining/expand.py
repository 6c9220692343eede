"""Writes out a modulo schedule: the prologue, the unrolled kernel, and an epilogue for each copy of an exit.

The code is the endless sequence of all passes, cut where it starts to repeat. An *instance* is one node in
one pass. Those of passes before the first do not run: the registers at the loop's entry stand in for them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spulab.scheduler.ir.operations import FIRST_SYMBOLIC, Block, Op, move
from spulab.scheduler.pipelining.body import Exit, Invariant, LoopSteps, Source, Use, reads_of
from spulab.scheduler.pipelining.registers import Timetable


class Instance(NamedTuple):
    number: int
    """Of the iteration."""
    node: int


class Stretch(NamedTuple):
    """Machine code as far as an exit's branch, each instruction with its cycle."""

    code: tuple[tuple[int, Op], ...]
    exit: Exit | None = None
    epilogue: Block | None = None


@dataclass(frozen=True)
class Expansion:
    setup: Block
    """Copies the loop's variables to where the prologue expects them."""
    prologue: tuple[Stretch, ...]
    kernel: tuple[Stretch, ...]
    timetable: Timetable
    unrolling: int
    loop: LoopSteps


def expand(
    timetable: Timetable, registers: Mapping[int, Sequence[int]], unrolling: int, loop: LoopSteps
) -> Expansion | None:
    """None if a variable has no register to wait in until its turn comes."""
    writer = _Writer(timetable, registers, unrolling, loop.free)
    if not writer.park():
        return None
    filled = timetable.stages - 1
    return Expansion(
        writer.setup(loop),
        tuple(writer.stretches(range(filled))),
        tuple(writer.stretches(range(filled, filled + unrolling))),
        timetable,
        unrolling,
        loop,
    )


class _Writer:
    def __init__(
        self,
        timetable: Timetable,
        registers: Mapping[int, Sequence[int]],
        unrolling: int,
        free: frozenset[int],
    ) -> None:
        self.timetable, self.registers, self.unrolling, self.free = timetable, registers, unrolling, free
        self.body, self.nodes = timetable.body, timetable.body.nodes
        self.initial = {
            Instance(-age, node): own_register for (node, age), own_register in self.body.initial.items()
        }
        self.parked: dict[Instance, int] = {}

    def slot(self, instance: Instance) -> int:
        return self.timetable.slots[instance.node] + instance.number * self.timetable.period

    def register(self, instance: Instance) -> int:
        return self.registers[instance.node][instance.number % self.unrolling]

    def park(self) -> bool:
        """Finds each initial value a place until the slot in which an earlier pass would have made it."""
        early = (Instance(number, node) for number in range(self.timetable.stages) for node in self.registers)
        writes: dict[int, list[int]] = {register: [] for register in self.body.free}
        for instance in (*early, *self.initial):
            writes[self.register(instance)].append(self.slot(instance))
        for instance in sorted(self.initial, key=self.slot):
            due, own = self.slot(instance), self.register(instance)
            places = (place for place in (own, self.initial[instance], *writes) if place in writes)
            unused = (place for place in places if all(slot >= due for slot in writes[place]))
            place = own if due < 0 else next(unused, None)
            if place is None:
                return False
            self.parked[instance] = place
            writes[place].append(-1)
        return True

    def setup(self, loop: LoopSteps) -> Block:
        places = {place: self.initial[instance] for instance, place in self.parked.items()}
        made = {op.result for op in loop.ahead}
        ops = tuple(
            op.renamed(
                op.result, tuple(name if name in made else loop.register_of[name] for name in op.sources)
            )
            for op in loop.ahead
        )
        read = {name for step in loop.steps for name in reads_of(step)}
        inputs = {register for op in ops for register in op.sources} - made
        entry = {register: register for register in sorted({*places.values(), *inputs})}
        staying = {register: register for register in inputs.difference(self.body.free)}
        exit = staying | places | {loop.register_of[name]: name for name in sorted(read) if name in made}
        return Block(ops, entry, exit, frozenset(self.body.free))

    def stretches(self, intervals: range) -> Iterator[Stretch]:
        period = self.timetable.period
        instances = [
            Instance(interval - slot // period, node)
            for interval in intervals
            for node, slot in enumerate(self.timetable.slots)
        ]
        code: list[tuple[int, Op]] = []
        for instance in sorted(instances, key=self.slot):
            node, cycle = self.nodes[instance.node], self.slot(instance) // 2
            result = None if node.op.result is None else self.register(instance)
            if instance.number >= 0:
                sources = tuple(self._place(source, instance) for source in node.sources)
                code.append((cycle, node.op.renamed(result, sources)))
                if node.exit:
                    yield Stretch(tuple(code), node.exit, self._epilogue(instance))
                    code = []
            elif self.parked.get(instance, result) != result:
                code.append((cycle, move(self.register(instance), self.parked[instance], node.pipe)))
        if code:
            yield Stretch(tuple(code))

    def _place(self, source: Source, reader: Instance) -> int:
        """Where a value is when `reader` issues."""
        if isinstance(source, Invariant):
            return source.register
        instance = Instance(reader.number - source.age, source.node)
        return self.parked[instance] if self.slot(instance) > self.slot(reader) else self.register(instance)

    def _epilogue(self, leaving: Instance) -> Block:
        """What comes before an exit in the original and has not issued yet."""
        entry: dict[int, int] = {}
        values: dict[Instance, int] = {}

        def value(source: Source, number: int) -> int:
            if isinstance(source, Use):
                if Instance(number - source.age, source.node) in values:
                    return values[Instance(number - source.age, source.node)]
                source = Use(source.node, source.age + leaving.number - number)
            register = self._place(source, leaving)
            return entry.setdefault(register, register)

        ops = []
        for number in range(max(leaving.number - self.timetable.stages, 0), leaving.number + 1):
            for index, node in enumerate(self.nodes):
                instance = Instance(number, index)
                if instance < leaving and self.slot(instance) > self.slot(leaving):
                    sources = tuple(value(source, number) for source in node.sources)
                    values[instance] = FIRST_SYMBOLIC + len(values)
                    ops.append(node.op.renamed(None if node.op.result is None else values[instance], sources))
        live_out = self.nodes[leaving.node].live_out
        exit = {register: value(source, leaving.number) for register, source in live_out.items()}
        return Block(tuple(ops), entry, exit, self.free)
