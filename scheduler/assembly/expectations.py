"""Which way branches go and how long loops run: from a profile, or else guessed. Only speed depends on it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from spulab.isa.instruction_set import Flow
from spulab.scheduler.assembly.calls import CallGraph, flow_of
from spulab.scheduler.assembly.loops import SourceLoop
from spulab.scheduler.assembly.source import BasicBlock, Function, Source, target_of
from spulab.scheduler.ir.operations import Op
from spulab.scheduler.pipelining.overlap import Sum, sum_of
from spulab.simulator.profile import PROFILE_FORMAT_VERSION
from spulab.support.errors import SpuError

_MOST_COUNTED = 64


class Tally(NamedTuple):
    executed: int
    taken: int


def read_profile(profile: Mapping[str, Any], source: Source) -> dict[BasicBlock, Tally]:
    """`profile` is a run's `profile.to_dict()`, or a report that has one under "profile"."""
    try:
        profile = profile.get("profile", profile)
        if profile["format"] != "spulab-profile":
            raise ValueError
        if profile["version"] != PROFILE_FORMAT_VERSION:
            raise SpuError(
                f"the profile has version {profile['version']}, and only {PROFILE_FORMAT_VERSION} is known"
            )
        rows = [
            (
                source.blocks[row["function"]],
                int(row["offset"]),
                Tally(int(row["entries"]), int(row["taken"])),
            )
            for row in profile["branches"]
            if row["function"] in source.blocks
        ]
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError):
        raise SpuError("this is not a profile from `spulab run --profile --json`") from None
    ends = {(b.function.section, b.offset + 4 * len(b.code) - 4): b for b in source.branches.values()}
    tallies = {}
    for start, offset, tally in rows:
        block = ends.get((start.function.section, start.offset + offset))
        if block is None:
            raise SpuError(
                f"the profile is of other code: {start.function.name} has no branch at {offset:#x}"
            )
        tallies[block] = tally
    if not tallies:
        raise SpuError("the profile has no branch of this file's functions")
    return tallies


class Expectations:
    def __init__(self, function: Function, graph: CallGraph, tallies: Mapping[BasicBlock, Tally]) -> None:
        self.function, self.graph, self.tallies = function, graph, tallies
        self._hinted = {
            (op.immediates[0], target_of(op))
            for block in function.blocks
            for op in block.code
            if op.definition.flow is Flow.HINT
        }
        self.is_profiled = any(block in tallies for block in function.blocks)

    def was_hinted(self, block: BasicBlock) -> bool:
        return any(
            (block.branch_label, target) in self._hinted for target in (target_of(block.code[-1]), None)
        )

    def likely(self, block: BasicBlock) -> bool:
        """Whether its branch is expected to be taken."""
        if flow_of(block) is not Flow.CONDITIONAL:
            return flow_of(block) in (Flow.JUMP, Flow.CALL)
        if tally := self.tallies.get(block):
            return 2 * tally.taken > tally.executed
        target = self.graph.source.target(block)
        backwards = target is not None and target.function is self.function and target.index <= block.index
        return backwards or self.was_hinted(block)

    def passes(self, loop: SourceLoop) -> int | None:
        """How many a loop makes each time, if that is known to be few."""
        if (tally := self.tallies.get(loop.blocks[-1])) and tally.executed > tally.taken:
            count = round(tally.executed / (tally.executed - tally.taken))
            return count if count <= _MOST_COUNTED else None
        return self._count(loop) if loop.is_chain else None

    def _count(self, loop: SourceLoop) -> int | None:
        held: dict[int, Sum] = {}
        blocks = self.function.blocks
        for block in blocks[: loop.head.index + 1]:
            # Where ways join, what either may have written is no longer known.
            for other in self.graph.jumps[block]:
                if other.function is self.function and other not in loop.blocks:
                    span = blocks[other.index + 1 : block.index] or blocks[block.index : other.index + 1]
                    held |= {
                        op.result: Sum.of((block.index, op.result))
                        for b in span
                        for op in b.code
                        if op.result
                    }
            if block is not loop.head:
                _run(block, held, 0)
        for number in range(1, _MOST_COUNTED + 1):
            outcomes = iter(loop.passes[0].outcomes)
            for block in loop.blocks:
                _run(block, held, number)
                if flow_of(block) is Flow.CONDITIONAL:
                    tested = held.get(block.code[-1].sources[0])
                    if tested is None or tested.unknowns:
                        return None
                    if (tested.constant == 0) != next(outcomes):
                        return number
        return None


def _run(block: BasicBlock, held: dict[int, Sum], number: int) -> None:
    for position, op in enumerate(block.code):
        if op.result is not None:
            sources = [held.get(register) or Sum.of((register,)) for register in op.sources]
            known = sum_of(op, sources) or _compared(op, sources)
            held[op.result] = known or Sum.of((number, block.index, position))


def _compared(op: Op, sources: list[Sum]) -> Sum | None:
    mnemonic = op.definition.mnemonic.removesuffix("i")
    if mnemonic not in ("ceq", "cgt", "clgt"):
        return None
    difference = sources[0].plus(sources[1] if sources[1:] else Sum.of(op.immediates[0]), -1)
    holds = difference.constant == 0 if mnemonic == "ceq" else difference.constant > 0
    return None if difference.unknowns else Sum.of(-int(holds))
