"""What the passes that change a function's blocks share. They work on a copy, which has to beat the
original."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from spulab.isa.instruction_set import Flow
from spulab.scheduler.analysis.loops import find_loops
from spulab.scheduler.block.place import LNOP
from spulab.scheduler.compilation import Compilation
from spulab.scheduler.ir.function import BasicBlock, Function
from spulab.scheduler.ir.operations import FIRST_SYMBOLIC


def may_restructure(compilation: Compilation) -> bool:
    function = compilation.function
    return compilation.settings.restructure and function.frame is None and function.blocks[-1].selected


def editable(compilation: Compilation) -> Function:
    """The compilation's function, which is first copied if it is still the author's."""
    old = compilation.function
    if old.original is None:
        new = replace(old, original=old, symbolic=dict(old.symbolic), changes=[])
        copies = {b: replace(b, function=new, code=list(b.code), stands_for=b.index) for b in old.blocks}
        for copy in copies.values():
            copy.target = copy.target and copies.get(copy.target, copy.target)
            copy.following = copy.following and copies.get(copy.following, copy.following)
            copy.jumps_in = [copies.get(other, other) for other in copy.jumps_in]
        new.blocks = list(copies.values())
        new.loops = find_loops(new)
        compilation.function = new
    return compilation.function


def temporary(function: Function) -> int:
    """A symbolic register that lives within one block."""
    number = FIRST_SYMBOLIC + len(function.symbolic)
    function.symbolic[f"(temporary {number})"] = number
    return number


def has_plain_hints(function: Function, blocks: Sequence[BasicBlock]) -> bool:
    """Whether the hints in these blocks and for their branches can simply be dropped, and placed anew."""
    labels = {block.branch_label for block in blocks}
    return not any(
        op.definition.flow is Flow.HINT and op.definition.indirect and op.immediates[0] in labels
        for block in function.blocks
        for op in block.code
    ) and not any(op.definition.flow is Flow.HINT and op.definition.indirect for b in blocks for op in b.code)


def rebuild(function: Function, blocks: Sequence[BasicBlock]) -> None:
    """Gives it these blocks, whose `target` and `following` are set."""
    function.blocks = list(blocks)
    branches = {block.branch_label for block in blocks}
    for index, block in enumerate(blocks):
        block.index = index
        outside = [other for other in block.jumps_in if other.function is not function]
        block.jumps_in = outside + [b for b in blocks if b.target is block and b.flow is not Flow.CALL]
        block.code = [
            replace(op, definition=LNOP.definition, sources=(), immediates=())
            if op.definition.flow is Flow.HINT and op.immediates[0] not in branches
            else op
            for op in block.code
        ]
    function.loops = find_loops(function)
