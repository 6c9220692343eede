"""Where in a line of code a function should start: a mispredict into a line's second half
costs a cycle more."""

from __future__ import annotations

from collections import Counter

from spulab.isa.instruction_set import Flow
from spulab.isa.linking.objects import align_up
from spulab.scheduler.ir.operations import target_of
from spulab.scheduler.layout.code import Layout
from spulab.simulator.timing.step import LINE, in_second_half

_PAIR = 8
_IN_LOOP = 16
"""What a mispredict in a loop weighs, against one outside it."""
_PRICE_OF_A_BYTE = 1 / LINE
"""So a whole line of padding is never worth one cycle that is saved once."""


def best_origin(layout: Layout, address: int, *, fixed: bool) -> int:
    """`layout` starts at 0, and `address` is where it would come with no padding."""
    first = align_up(address, _PAIR)
    targets = Counter[int]() if fixed else _mispredicted_targets(layout)

    def cost(start: int) -> float:
        dear = sum(weight for target, weight in targets.items() if in_second_half(start + target))
        return dear + (start - first) * _PRICE_OF_A_BYTE

    return min(range(first, first + LINE, _PAIR), key=cost) % LINE


def _mispredicted_targets(layout: Layout) -> Counter[int]:
    """The addresses that unhinted branches lead to, and that hinted ones fall through to."""
    hinted = {op.immediates[0] for f in layout.fragments for op in f.code if op.definition.flow is Flow.HINT}
    loops = layout.fragments[0].block.function.loops
    depths = Counter(block for loop in loops for block in loop.blocks)
    targets: Counter[int] = Counter()
    for index, fragment in enumerate(layout.fragments):
        if fragment.flow not in (Flow.JUMP, Flow.CONDITIONAL):
            continue
        depth = depths[fragment.block]
        if hinted.isdisjoint(fragment.branch_labels):
            target = layout.index_of.get(target_of(fragment.code[-1]) or "")
            # Each test of a pipelined loop but the last leads out of it, and only one of them is taken.
            if target is not None and not layout.fragments[target].is_new:
                targets[layout.addresses[target]] += _IN_LOOP**depth
        elif fragment.flow is Flow.CONDITIONAL:
            targets[layout.addresses[index + 1]] += _IN_LOOP ** max(depth - 1, 0)
    return targets
