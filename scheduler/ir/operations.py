"""What the scheduler works on: instructions over numbered values, in blocks.

Before allocation each number names a value that is written once. After it, the same `Op` holds machine
registers instead.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from spulab.isa import traits
from spulab.isa.contract import Mark
from spulab.isa.instruction_set import INSTRUCTIONS, Definition, Flow, Unit
from spulab.isa.processor import ODD
from spulab.isa.program import SourceLine

REGISTER_OPERANDS = ("rt", "ra", "rb", "rc")
FIRST_SYMBOLIC = 128
"""From here up a register's number stands for a symbolic register."""

# Regions of memory. Two accesses in different regions never overlap, unless one is ANYWHERE.
ANYWHERE = ""
READ_ONLY = "read-only"
SPILLS = "spills"
"""Begins the region of each access to a spill slot: a quadword at `$1` that only the compiler uses."""
LOCALS = "local"
"""Begins the name of each buffer in the frame, which code may reach through any register."""


@dataclass(frozen=True, slots=True)
class Op:
    definition: Definition
    result: int | None = None
    sources: tuple[int, ...] = ()
    """In the order of `definition.reads`."""
    immediates: tuple[int | str, ...] = ()
    """The operands that are not registers, in assembly order. A string is an assembler expression."""
    region: str = ANYWHERE
    source: SourceLine | None = field(default=None, compare=False)
    mark: Mark | None = None

    def renamed(self, result: int | None, sources: tuple[int, ...]) -> Op:
        return Op(self.definition, result, sources, self.immediates, self.region, self.source, self.mark)


def make(
    mnemonic: str,
    result: int | None = None,
    *sources: int,
    immediate: int | str | None = None,
    region: str = ANYWHERE,
) -> Op:
    return Op(INSTRUCTIONS[mnemonic], result, sources, () if immediate is None else (immediate,), region)


def is_effect(definition: Definition) -> bool:
    """Whether the world outside may see it or memory change at it, so that no access may pass it."""
    return definition.unit in (Unit.SPR, Unit.BR) or definition.flow is Flow.HALT or definition.uses_status


def is_move(op: Op) -> bool:
    return traits.is_copy(op.definition, op.immediates)


def is_spill(op: Op) -> bool:
    """Whether it stores to a spill slot, or loads from one."""
    return op.region.startswith(SPILLS)


def ends_block(op: Op) -> bool:
    return op.definition.flow.is_branch or op.definition.flow is Flow.STOP


def target_of(op: Op) -> str | None:
    """Of a direct branch or hint."""
    direct = (op.definition.flow.is_branch or op.definition.flow is Flow.HINT) and not op.definition.indirect
    return str(op.immediates[-1]) if direct else None


def jump(label: str) -> Op:
    return make("br", immediate=label)


def inverted(branch: Op) -> Op:
    return replace(branch, definition=traits.opposite_branch(branch.definition))


def retargeted(branch: Op, label: str) -> Op:
    return replace(branch, immediates=(label,))


def is_zero_test(branch: Op) -> bool:
    return traits.branch_test(branch.definition).taken_if_zero


def hint_for(branch: Op, label: str) -> Op | None:
    """The hint that this branch, at `label`, will be taken. None if no operand says where it leads."""
    definition = branch.definition
    if not definition.flow.is_branch or definition.depends_on_machine:
        return None
    if definition.indirect:
        return Op(INSTRUCTIONS["hbr"], None, branch.sources[-1:], (label,))
    return Op(
        INSTRUCTIONS["hbra" if definition.is_absolute else "hbrr"], None, (), (label, *branch.immediates)
    )


def move(result: int, source: int, pipe: int) -> Op:
    return make("shlqbyi" if pipe == ODD else "ori", result, source, immediate=0)


def is_tied(op: Op) -> bool:
    """Whether the result overwrites the first source, as that of `addx` does."""
    return op.result is not None and op.definition.reads[:1] == ("rt",)


def symbol_and_offset(immediate: int | str) -> tuple[str | None, int]:
    """`table+32` as ("table", 32). An expression of another shape is a symbol of its own."""
    if isinstance(immediate, int):
        return None, immediate
    match = re.fullmatch(r"([\w.$]+)([+-](?:0|[1-9]\d*))?", immediate)
    return (match[1], int(match[2] or 0)) if match else (immediate, 0)


@dataclass(frozen=True)
class Block:
    """Straight-line code to schedule, and the registers at its two ends."""

    ops: tuple[Op, ...]
    """In their natural order."""
    entry: Mapping[int, int]
    """The value in each register at the start."""
    exit: Mapping[int, int]
    """The value that each register must hold at the end. One that is not named may be lost, if it is in
    `registers`."""
    registers: frozenset[int]
    """Free for any value. Another register is written only to give it its value in `exit`."""
    branch: Op | None = None
    """Ends the block. It may read any value; its `result`, if it links, is a machine register."""
    rematerialisable: Mapping[int, Op] = field(default_factory=dict)
    """How to make a value again at any time, such as a constant. Their sources are never overwritten."""
    spill_area: range = range(0)
    """Offsets from `$1`, in steps of 16, that the block may use for itself."""
    prologue: tuple[Op, ...] = ()
    """Machine code that runs before `entry` holds."""
    epilogue: tuple[Op, ...] = ()
    """Machine code that runs after `exit` holds, and before the branch."""
    loops: bool = False
    """The branch goes back to the block's start, so what counts is the time of a steady iteration."""
    mostly_moves: bool = False
    """Both pipes have time for the moves at its end, so they take turns."""
    hint: Op | None = None
    """For its branch, over machine registers. The search finds it a slot."""
    prefetch: bool = False
    """Whether a hinted branch may lead here, so that the search must find slots for the erratum's `hbrp`."""

    @property
    def kept(self) -> frozenset[int]:
        """The values that are needed after the last of `ops`."""
        return frozenset((*self.exit.values(), *(self.branch.sources if self.branch else ())))

    @property
    def first_unused_value(self) -> int:
        results = (op.result or 0 for op in self.ops)
        return max([0, *self.entry.values(), *self.rematerialisable, *results]) + 1


class Schedule(NamedTuple):
    """What was made of a block."""

    ops: list[Op]
    """Machine code to start on an 8-byte boundary, with the prologue, the epilogue and the branch."""
    cycles: int
    """On an empty pipeline; for a loop, of an iteration in the steady state."""
    bound: int
    spill_bytes: int

    @property
    def optimal(self) -> bool:
        return self.cycles <= self.bound
