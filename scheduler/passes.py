"""The one list of passes. Both front ends run it on each function, print the result, and check its bytes."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from spulab.scheduler.analysis.loops import find_loops
from spulab.scheduler.block.driver import balance_blocks, make_values, schedule_blocks
from spulab.scheduler.compilation import Compilation
from spulab.scheduler.ir import dump
from spulab.scheduler.layout.choose import lay_out
from spulab.scheduler.layout.frame import settle_frame
from spulab.scheduler.layout.wipe import wipe
from spulab.scheduler.optimise.hoist import hoist_invariants
from spulab.scheduler.optimise.merge import merge_counters
from spulab.scheduler.optimise.reassociate import reassociate
from spulab.scheduler.optimise.select import select_instead_of_branching
from spulab.scheduler.optimise.simplify import simplify_blocks
from spulab.scheduler.optimise.unroll import unroll_loops
from spulab.scheduler.pipelining.driver import pipeline_loops
from spulab.support.errors import SpuError, did_you_mean, shorten


class Pass(NamedTuple):
    name: str
    run: Callable[[Compilation], None]
    show: Callable[[Compilation], str]
    only_for_speed: bool = False


def _build_loop_tree(compilation: Compilation) -> None:
    compilation.function.loops = find_loops(compilation.function)


PASSES = (
    Pass("loops", _build_loop_tree, dump.as_given),
    Pass("select", select_instead_of_branching, dump.as_given, only_for_speed=True),
    Pass("unroll", unroll_loops, dump.as_given, only_for_speed=True),
    Pass("simplify", simplify_blocks, dump.as_given, only_for_speed=True),
    Pass("values", make_values, dump.over_values),
    Pass("balance", balance_blocks, dump.over_values, only_for_speed=True),
    Pass("schedule", schedule_blocks, dump.scheduled, only_for_speed=True),
    Pass("frame", settle_frame, dump.scheduled),
    Pass("wipe", wipe, dump.scheduled),
    Pass("hoist", hoist_invariants, dump.loop_forms, only_for_speed=True),
    Pass("merge", merge_counters, dump.loop_forms, only_for_speed=True),
    Pass("reassociate", reassociate, dump.loop_forms, only_for_speed=True),
    Pass("pipeline", pipeline_loops, dump.scheduled, only_for_speed=True),
    Pass("layout", lay_out, dump.laid_out),
)


class Dump:
    """Gathers the IR of each function after one pass."""

    def __init__(self, after: str) -> None:
        names = [each.name for each in PASSES]
        if after not in names:
            hint = did_you_mean(after, names) or f"; the passes are {', '.join(names)}"
            raise SpuError(f"there is no pass '{shorten(after)}'{hint}")
        self.after = after
        self.texts: list[str] = []

    def __str__(self) -> str:
        return "\n\n".join(self.texts)


def run_passes(compilation: Compilation, dumped: Dump | None = None) -> None:
    """A pinned function gets only its loop tree, for the report."""
    for each in PASSES:
        is_needed = compilation.settings.reorder or not each.only_for_speed
        if is_needed and (each is PASSES[0] or not compilation.function.pinned):
            each.run(compilation)
        if dumped and dumped.after == each.name:
            dumped.texts.append(each.show(compilation))
