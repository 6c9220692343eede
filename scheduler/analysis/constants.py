"""Which registers hold a known constant at the start of each block."""

from __future__ import annotations

from spulab.isa.instruction_set import Flow
from spulab.scheduler.ir.function import BasicBlock, Function
from spulab.scheduler.optimise.rewrites import as_constant, rearranged

Constants = dict[int, bytes]


def known_constants(function: Function) -> dict[BasicBlock, Constants]:
    """Nothing is known where other code may come in, or has run."""
    resumed = {block.following for block in function.blocks if block.flow in (Flow.CALL, Flow.STOP)}
    open_blocks = [b for b in function.blocks if b.entered_from_outside or b in resumed or not b.index]
    known: dict[BasicBlock, Constants] = {block: {} for block in open_blocks}
    _propagate(function, known, list(known))
    # The checker follows code that nothing reaches, too. Padding keeps what is known of the block after it.
    unreached = [block for block in function.blocks if block not in known]
    padding = [block for block in unreached if all(op.definition.is_no_op for op in block.code)]
    known |= {block: {} for block in unreached if block not in padding}
    _propagate(function, known, [block for block in unreached if block in known])
    for block in reversed(padding):
        if block not in known:
            known[block] = known.get(block.following or block, {})
    return {block: known[block] for block in function.blocks}


def _propagate(function: Function, known: dict[BasicBlock, Constants], waiting: list[BasicBlock]) -> None:
    while waiting:
        block = waiting.pop()
        after = _after(block, dict(known[block]))
        for other in (block.following, block.target):
            if other and other.function is function:
                agreed = {
                    r: c
                    for r, c in known.get(other, after).items()
                    if after.get(r) == c and r in other.live_in
                }
                if agreed != known.get(other):
                    known[other] = agreed
                    waiting.append(other)


def _after(block: BasicBlock, held: Constants) -> Constants:
    for op in block.code:
        if op.result is not None:
            form = None
            if all(register in held for register in op.sources):
                form = rearranged(op, [tuple(held[register]) for register in op.sources])
            held.pop(op.result, None)
            if content := form and as_constant(form):
                held[op.result] = content
    return held
