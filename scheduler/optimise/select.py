"""The select pass: within a loop, does both sides of a short branch and chooses between their results."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spulab.isa.abi import STACK_POINTER
from spulab.isa.instruction_set import Flow
from spulab.isa.processor import EVEN
from spulab.isa.traits import branch_test
from spulab.scheduler.compilation import Compilation
from spulab.scheduler.ir.function import BasicBlock, Decision, Function, Loop
from spulab.scheduler.ir.operations import Op, is_tied, make, move
from spulab.scheduler.optimise.restructure import (
    editable,
    has_plain_hints,
    may_restructure,
    rebuild,
    temporary,
)
from spulab.scheduler.optimise.simplify import leaves_a_trace

_MOST_INSTRUCTIONS = 16
"""On both sides together: about what one mispredict costs."""
MOST_SELECTS = 5
"""In one iteration, after unrolling too. Each doubles the cases that the checker follows."""


class Fork(NamedTuple):
    head: BasicBlock
    sides: Sequence[BasicBlock]
    """What runs if the branch is not taken, and then what runs if it is, if anything."""
    join: BasicBlock


@dataclass(frozen=True)
class Selected:
    branch: str

    def translate(self, decisions: Sequence[Decision]) -> list[Decision]:
        return [decision for decision in decisions if decision.branch != self.branch]


def select_instead_of_branching(compilation: Compilation) -> None:
    while may_restructure(compilation) and short_forks(compilation.function):
        function = editable(compilation)
        _convert(function, short_forks(function)[0])


def selects_in(loop: Loop) -> int:
    return sum(
        op.definition.mnemonic == "fsm" and not op.source for block in loop.blocks for op in block.code
    )


def short_forks(function: Function) -> list[Fork]:
    """Those within innermost loops."""
    loops = (loop for loop in function.loops if loop.innermost and selects_in(loop) < MOST_SELECTS)
    forks = ((loop, _fork_at(block)) for loop in loops for block in loop.blocks)
    return [fork for loop, fork in forks if fork and fork.join in loop.blocks]


def _fork_at(head: BasicBlock) -> Fork | None:
    blocks, target = head.function.blocks, head.target
    if head.flow is not Flow.CONDITIONAL or not target or target.function is not head.function:
        return None
    first = head.following
    if first is None or target.index != head.index + 2:
        return None
    if first.flow is Flow.NONE:
        fork = Fork(head, [first], target)
    elif (
        first.flow is Flow.JUMP and target.flow is Flow.NONE and first.target is target.following is not None
    ):
        fork = Fork(head, [first, target], blocks[target.index + 1])
    else:
        return None
    others = [*fork.sides, fork.join]
    is_closed = all(not b.entered_from_outside and set(b.jumps_in) <= {head, first} for b in others)
    ops = [op for side in fork.sides for op in side.ops]
    is_harmless = all(
        op.definition.only_computes and not leaves_a_trace(op) and (op.result or 0) > STACK_POINTER
        for op in ops
    )
    is_short = len(ops) <= _MOST_INSTRUCTIONS and has_plain_hints(head.function, [head, *others])
    return (
        fork if is_closed and is_harmless and is_short and all(b.selected for b in (head, *others)) else None
    )


def _convert(function: Function, fork: Fork) -> None:
    head, sides, join = fork
    branch = head.code[-1]
    bits, taken_if_zero = branch_test(branch.definition)
    is_zero, mask = temporary(function), temporary(function)
    code = [*head.ops, make("ceqi" if bits == 32 else "ceqhi", is_zero, *branch.sources, immediate=0)]
    code.append(make("fsm", mask, is_zero))
    not_taken = _speculated(function, sides[0].ops, code)
    taken = _speculated(function, sides[1].ops if sides[1:] else [], code)
    if_zero, otherwise = (taken, not_taken) if taken_if_zero else (not_taken, taken)
    for register in sorted((not_taken.keys() | taken.keys()) & join.live_in):
        code.append(
            make("selb", register, otherwise.get(register, register), if_zero.get(register, register), mask)
        )
    function.changes.append(Selected(head.branch_label))
    head.code = [*code, *join.ops, *filter(None, [join.branch])]
    head.prelude = [*head.prelude, *head.branch_prelude]
    for side in sides:
        head.prelude += [*side.prelude, *side.branch_prelude]
    head.prelude += join.prelude
    for name in ("branch_label", "branch_prelude", "target", "following", "live_out", "needed_outside"):
        setattr(head, name, getattr(join, name))
    head.likely, head.may_hint, head.tally = join.likely, join.may_hint, join.tally
    rebuild(function, [block for block in function.blocks if block not in (*sides, join)])


def _speculated(function: Function, ops: Sequence[Op], code: list[Op]) -> dict[int, int]:
    """Adds the instructions to `code` with results of their own, and gives the new name of each register."""
    names: dict[int, int] = {}
    for op in ops:
        assert op.result is not None
        result, sources = temporary(function), [names.get(register, register) for register in op.sources]
        if is_tied(op):
            code.append(move(result, sources[0], EVEN))
            sources[0] = result
        code.append(op.renamed(result, tuple(sources)))
        names[op.result] = result
    return names
