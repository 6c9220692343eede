"""Checks that scheduled code does what its block did. It shares nothing with the passes but the IR.

Both are run on symbols instead of numbers: the block in its natural order over values, and the result over
machine registers. A move passes its symbol on, and so does a spill slot. At the end, the two must have made
the same stores and effects, must hold the same symbol in every register that matters, and must give the
branch the same operands. Hints and no-ops change no result and are skipped.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from spulab.isa.instruction_set import Memory, Unit
from spulab.scheduler.check.terms import Terms, World
from spulab.scheduler.ir.listing import spell
from spulab.scheduler.ir.operations import SPILLS, STACK, Block, Op, is_tied

_NO_EFFECT = (Unit.NOP, Unit.LNOP, Unit.HINT)


class WrongSchedule(Exception):
    """The scheduled code differs from its source. This is a fault of the scheduler, never of the user."""


def check_block(block: Block, code: Sequence[Op]) -> None:
    terms = Terms()
    initial = {register: terms.named("register", register) for register in range(128)}
    for register, value in block.entry.items():
        initial[register] = terms.named("value", value)
    entry_values = {value: initial[register] for register, value in block.entry.items()}
    for register, value in block.entry.items():
        if recipe := block.recipes.get(value):
            initial[register] = World(terms).run(recipe, [entry_values[source] for source in recipe.sources])

    expected_world, expected = World(terms), dict(initial)
    _run(block.prologue, expected, expected_world)
    frame = expected[STACK]
    values = {value: expected[register] for register, value in block.entry.items()}
    _run((recipe for value, recipe in block.recipes.items() if value not in values), values, World(terms))
    _run(block.ops, values, expected_world)
    expected.update({register: values[value] for register, value in block.exit.items()})
    _run(block.epilogue, expected, expected_world)

    world, registers = World(terms), dict(initial)
    slots: dict[int | str, int] = {}
    body = code[:-1] if block.branch else code
    for op in body:
        if is_tied(op) and op.result != op.sources[0]:
            raise WrongSchedule(f"'{op.definition.mnemonic}' must read and write one register")
        if op.region == SPILLS:
            if registers[op.sources[-1]] != frame or op.immediates[0] not in block.spill_area:
                raise WrongSchedule(f"'{spell(op)}' is outside the area for spills")
            if op.definition.memory is Memory.STORE:
                slots[op.immediates[0]] = registers[op.sources[0]]
            elif op.result is not None:
                registers[op.result] = slots.get(op.immediates[0], -1)
        else:
            _run((op,), registers, world)

    for term, op in world.done.items():
        if term not in expected_world.done:
            raise WrongSchedule(f"'{spell(op)}' has other operands than in the source, or is out of order")
    for term, op in expected_world.done.items():
        if term not in world.done:
            raise WrongSchedule(f"a '{op.definition.mnemonic}' of the source is missing")
    for register, term in expected.items():
        if (register in block.exit or register not in block.registers) and registers[register] != term:
            raise WrongSchedule(f"${register} ends with the wrong value")
    if block.branch:
        same_operands = code and [registers[r] for r in code[-1].sources] == [
            values[v] for v in block.branch.sources
        ]
        if not same_operands or code[-1] != block.branch.renamed(block.branch.result, code[-1].sources):
            raise WrongSchedule("the code does not end with the source's branch")


def _run(ops: Iterable[Op], held: dict[int, int], world: World) -> None:
    for op in ops:
        if op.definition.flow.is_branch:
            raise WrongSchedule(f"'{spell(op)}' is not at the end of its block")
        if op.definition.unit not in _NO_EFFECT:
            term = world.run(op, [held[source] for source in op.sources])
            if op.result is not None:
                held[op.result] = term
