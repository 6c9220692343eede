"""Cuts a routine into blocks, and decides where values live between them.

A loop's variables get registers, and so do as many of its invariants as leave the body room to be
scheduled. Any other value that outlives a block gets a home in the frame. The link register and the
preserved registers are values like the others, so they are saved only where they are in the way.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from spulab.isa.contract import FRAME, Fact, Memory, Register
from spulab.scheduler.generated import usage
from spulab.scheduler.generated.routine import FRAME_POINTER, Call, Carried, Loop, Routine, Step
from spulab.scheduler.ir.operations import FIRST_ARGUMENT, LINK, PRESERVED, STACK, VOLATILE, Block, Op, make

FRAME_SCRATCH = VOLATILE[0]
"""Left out of allocation: it holds the frame's size."""
_ELBOW_ROOM = 20
"""Registers beyond the natural order's need, for overlapping latencies."""
_WORTH_A_STORE = 200
"""Where registers are short, a loop variable that idles for this many instructions lives in memory."""


@dataclass(frozen=True)
class LoopHead:
    label: str
    passes: int | None
    facts: tuple[Fact, ...]


@dataclass(frozen=True)
class Piece:
    block: Block
    labels: tuple[str, ...]
    head: LoopHead | None
    """The loop that starts here."""
    closes: LoopHead | None
    """The loop whose branch ends this block."""


@dataclass(frozen=True)
class Lowered:
    pieces: list[Piece]
    homes_end: int
    """The frame offset from which blocks may spill."""


def lower(routine: Routine) -> Lowered:
    return _Lowering(routine).run()


class _Lowering:
    def __init__(self, routine: Routine) -> None:
        self.routine = routine
        self.results = [] if routine.result is None else [routine.result]
        self.body = usage.without_dead_code(routine.body, set(self.results))
        self.fresh = itertools.count(routine.value_count)
        self.loop_numbers = itertools.count(1)
        self.link = next(self.fresh)
        self.callers = {register: next(self.fresh) for register in self._preserved_registers()}
        self.registers = [*VOLATILE[1:], *self.callers]
        self.homes_end = routine.near_locals_end
        self.pieces: list[Piece] = []
        # The block being gathered: what it starts with, and the values that can be loaded in it.
        self.entry = {LINK: self.link, **dict(enumerate(routine.parameters, FIRST_ARGUMENT)), **self.callers}
        self.ops: list[Op] = []
        self.labels: tuple[str, ...] = ()
        self.head: LoopHead | None = None
        self.recipes = dict(routine.constants)

    def _preserved_registers(self) -> range:
        """One block saves only those that it turns out to need. With several, all are chosen beforehand."""
        if all(isinstance(step, Op) for step in self.body):
            return PRESERVED
        need = usage.peak_pressure(self.body, self.results, self.routine.constants) + _ELBOW_ROOM
        return PRESERVED[: max(need - len(VOLATILE) + 1, 0)]

    def run(self) -> Lowered:
        exit = {LINK: self.link, **self.callers, **dict(enumerate(self.results, FIRST_ARGUMENT))}
        self._steps(self.body, set(exit.values()))
        self._close(exit, make("bi", None, self.link))
        return Lowered(self.pieces, self.homes_end)

    def _steps(self, steps: Sequence[Step], live_at_end: set[int]) -> None:
        live, live_after = set(live_at_end), {}
        for position in reversed(range(len(steps))):
            step = steps[position]
            live.difference_update(usage.defined_by(step))
            if not isinstance(step, Op):
                live_after[position] = live - {FRAME_POINTER}
            live.update(usage.used_by(step))
        for position, step in enumerate(steps):
            if isinstance(step, Loop):
                self._loop(step, live_after[position])
            elif isinstance(step, Call):
                arguments = dict(enumerate(step.arguments, FIRST_ARGUMENT))
                self._close(
                    arguments, make("brsl", LINK, immediate=step.function), housed=live_after[position]
                )
                self.entry = {FIRST_ARGUMENT: step.result}
            else:
                self.ops.append(step)

    def _loop(self, loop: Loop, live_after: set[int]) -> None:
        label = f".L{self.routine.name}_loop{next(self.loop_numbers)}"
        slots = {variable: self._new_home() for variable in self._carried_in_memory(loop)}
        variables = [variable for variable in loop.carried if variable not in slots]
        self.ops += [_store(variable.initial, offset) for variable, offset in slots.items()]
        loop = replace(loop, body=_through_memory(loop.body, slots), carried=tuple(variables))

        invariants = usage.invariants(loop)
        del invariants[FRAME_POINTER]
        outlasting = live_after | invariants.keys()
        kept: list[int] = []
        if not usage.has_call(loop.body):
            # A value with a recipe that the loop does not use is cheaper to load afterwards.
            passing = sorted(live_after - invariants.keys() - self.recipes.keys() - {self.link}, reverse=True)
            passing.sort(key=set(self.callers.values()).__contains__)
            room = len(self.registers) - max(usage.loop_pressure(loop), len(variables)) - _ELBOW_ROOM
            kept = [*(value for value, _ in invariants.most_common()), *passing][: max(room, 0)]
        places = self._choose_registers([*(variable.initial for variable in variables), *kept])
        carried = dict(zip(places, variables, strict=False))
        held = dict(zip(places[len(variables) :], kept, strict=True))
        if self.link in outlasting and self.link not in self.recipes and not usage.has_call(loop.body):
            held[LINK] = self.link

        counter = variables[0]
        skip = make("brz", None, counter.initial, immediate=f"{label}_end") if loop.passes is None else None
        self._close(
            held | {r: v.initial for r, v in carried.items()}, skip, housed=outlasting - {*held.values()}
        )
        facts = [Fact(Register(register), variable.claim) for register, variable in carried.items()]
        facts += [Fact(Memory(FRAME, offset), variable.claim) for variable, offset in slots.items()]
        self.head = head = LoopHead(label, loop.passes, (*facts, *loop.memory_facts))
        self.entry, self.labels = held | {r: v.head for r, v in carried.items()}, (label,)

        # Homes that the body fills are not there if the loop is skipped.
        outer_recipes = dict(self.recipes)
        back_edge = held | {r: v.next for r, v in carried.items()}
        self._steps(loop.body, set(back_edge.values()))
        self._close(back_edge, make("brnz", None, counter.next, immediate=label), closes=head)
        self.recipes = outer_recipes | {
            variable.final: _load(variable.final, at) for variable, at in slots.items()
        }
        self.entry = held | {r: v.final for r, v in carried.items()}
        self.labels = (f"{label}_end",) if skip else ()

    def _carried_in_memory(self, loop: Loop) -> list[Carried]:
        if usage.loop_pressure(loop) + _ELBOW_ROOM // 2 <= len(self.registers):
            return []
        first_use = {v: n for n, step in reversed(list(enumerate(loop.body))) for v in usage.used_by(step)}
        made_at = {v: n for n, step in enumerate(loop.body) for v in usage.defined_by(step)}
        size = len(loop.body)
        idle = {v: first_use.get(v.head, size) + size - made_at.get(v.next, size) for v in loop.carried[1:]}
        by_idleness = sorted(idle, key=idle.__getitem__, reverse=True)
        surplus = len(loop.carried) - (len(self.registers) - _ELBOW_ROOM)
        return [v for rank, v in enumerate(by_idleness) if rank < surplus or idle[v] > _WORTH_A_STORE]

    def _choose_registers(self, values: Sequence[int]) -> list[int]:
        """A register each: the one that the value is in, if that is known."""
        current = {value: register for register, value in self.entry.items() if register in self.registers}
        staying = [current.pop(value, None) for value in values]
        # Registers that are empty now come first, since a value can be made straight into one.
        spare = iter(sorted((r for r in self.registers if r not in staying), key=self.entry.__contains__))
        return [next(spare) if register is None else register for register in staying]

    def _new_home(self) -> int:
        self.homes_end += 16
        return self.homes_end - 16

    def _close(
        self,
        exit: dict[int, int],
        branch: Op | None,
        *,
        housed: Iterable[int] = (),
        closes: LoopHead | None = None,
    ) -> None:
        homes = {value: self._new_home() for value in sorted(housed) if value not in self.recipes}
        made = {op.result for op in self.ops}
        ops = [_store(value, offset) for value, offset in homes.items() if value not in made]
        for op in self.ops:
            ops.append(op)
            if op.result in homes:
                ops.append(_store(op.result, homes[op.result]))
        mentioned = {
            *(v for op in ops for v in op.sources),
            *exit.values(),
            *(branch.sources if branch else ()),
        }
        block = Block(
            tuple(ops),
            self.entry | {STACK: FRAME_POINTER},
            exit | {STACK: FRAME_POINTER},
            frozenset(self.registers),
            branch,
            {value: recipe for value, recipe in self.recipes.items() if value in mentioned},
            loops=closes is not None and closes is self.head,
        )
        self.pieces.append(Piece(block, self.labels, self.head, closes))
        self.recipes |= {value: _load(value, offset) for value, offset in homes.items()}
        self.ops, self.labels, self.head = [], (), None


def _load(value: int, offset: int) -> Op:
    return make("lqd", value, FRAME_POINTER, immediate=offset, region=f"home {offset}")


def _store(value: int, offset: int) -> Op:
    return make("stqd", None, value, FRAME_POINTER, immediate=offset, region=f"home {offset}")


def _through_memory(body: Sequence[Step], slots: dict[Carried, int]) -> tuple[Step, ...]:
    """The body with a load before each such variable's first use, and a store once its next value is made."""
    unloaded = {variable.head: _load(variable.head, offset) for variable, offset in slots.items()}
    unstored: dict[int, list[Carried]] = {}
    for variable in slots:
        unstored.setdefault(variable.next, []).append(variable)
    steps: list[Step] = []

    def load(values: Iterable[int]) -> None:
        steps.extend(unloaded.pop(value) for value in values if value in unloaded)

    def store(values: Iterable[int]) -> None:
        for variable in (variable for value in values for variable in unstored.pop(value, ())):
            load((variable.head, variable.next))
            steps.append(_store(variable.next, slots[variable]))

    for step in body:
        load(usage.used_by(step))
        steps.append(step)
        store(usage.defined_by(step))
    store(list(unstored))
    return tuple(steps)
