"""Schedules one block, and lets nothing out that the checker has not passed."""

from __future__ import annotations

from concurrent.futures import Executor

from spulab.isa.processor import Processor
from spulab.scheduler.analysis.bound import block_bound
from spulab.scheduler.block.allocate import allocate
from spulab.scheduler.block.place import measure, with_prefetches
from spulab.scheduler.block.prepare import explicit_ops
from spulab.scheduler.block.search import Effort, Schedule, search
from spulab.scheduler.check.block import check_block
from spulab.scheduler.ir.operations import EVEN, Block, Op
from spulab.scheduler.optimise.balance import balance

__all__ = ["Effort", "Schedule", "keep_order", "schedule_block"]


def schedule_block(
    block: Block,
    cpu: Processor,
    *,
    effort: Effort = Effort.DEFAULT,
    hint: Op | None = None,
    prefetch: bool = False,
    rewrite: bool = False,
    executor: Executor | None = None,
) -> Schedule:
    """Raises `OutOfRegisters` if no order that was tried fits the block's registers.

    `hint` is for the block's branch, over machine registers. `prefetch` says that a hinted branch may lead
    here, and asks for the erratum's workaround. With `rewrite` the result may load `rewrites.pooled`
    constants.
    """
    best = search(block, cpu, effort, hint, prefetch, executor)
    if rewrite and (balanced := balance(block, reserved=2 * prefetch + (hint is not None))) is not block:
        best = search(balanced, cpu, effort, hint, prefetch, executor, to_beat=best)
    check_block(block, best.ops)
    return best


def keep_order(block: Block, cpu: Processor, *, prefetch: bool = False) -> Schedule:
    """The block as it was written, with registers allocated and the hazards worked around."""
    ops = explicit_ops(block)
    allocation = allocate(block, ops, range(len(ops)), EVEN)
    code = with_prefetches(allocation.ops, cpu, at_target=prefetch)
    check_block(block, code)
    return Schedule(
        code, measure(code, cpu, loops=False), block_bound(block, ops, cpu), allocation.spill_bytes
    )
