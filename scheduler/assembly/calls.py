"""Who enters each function, and how."""

from __future__ import annotations

from collections import defaultdict

from spulab.isa.abi import LINK, STACK_POINTER, VOLATILE
from spulab.isa.instruction_set import Flow
from spulab.scheduler.analysis.loops import reachable
from spulab.scheduler.assembly.source import Source
from spulab.scheduler.ir.function import BasicBlock, Function
from spulab.scheduler.ir.operations import FIRST_SYMBOLIC, target_of


class CallGraph:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.calls: defaultdict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        """The blocks that call each block."""
        self.arrivals: defaultdict[Function, list[BasicBlock]] = defaultdict(list)
        """The blocks of other functions that go on in this one without a call."""
        self._needs: defaultdict[Function, list[Function]] = defaultdict(list)
        ops = (op for block in source.all_blocks() for op in block.code)
        self.hint_targets = {target_of(op) or "" for op in ops if op.definition.flow is Flow.HINT}
        self._calls_indirectly = any(
            block.flow is Flow.CALL and block.code[-1].definition.indirect for block in source.all_blocks()
        )
        self._writes: dict[Function, frozenset[int]] = {}
        for block in source.all_blocks():
            target, following = block.target, block.following
            if target:
                if block.flow is Flow.CALL:
                    self.calls[target].append(block)
                self._needs[block.function].append(target.function)
            # What follows a last call or `stop` is another function only because that one never comes back.
            onward = [] if block.flow in (Flow.CALL, Flow.STOP) else [target, following]
            for other in onward:
                if other and other.function is not block.function:
                    self.arrivals[other.function].append(block)

    def is_exported(self, block: BasicBlock) -> bool:
        return not self.source.exported.isdisjoint(block.names)

    def may_be_called(self, block: BasicBlock) -> bool:
        """Through a pointer. A label that starts with `.L` within a function is taken to be for jumps."""
        named = any(not name.startswith(".L") for name in self.source.address_taken.intersection(block.names))
        return block.address_taken and (self.is_entry(block) or (named and self._calls_indirectly))

    def is_entry(self, block: BasicBlock) -> bool:
        """Whether a function begins at it."""
        return block.index == 0 or self.is_exported(block) or bool(self.calls[block])

    def is_reached_from_outside(self, block: BasicBlock) -> bool:
        foreign = any(other.function is not block.function for other in block.jumps_in)
        return foreign or self.is_entry(block) or block.address_taken

    def callers_of(self, function: Function) -> list[BasicBlock]:
        return [caller for block in function.blocks for caller in self.calls[block]]

    def contexts(self, function: Function) -> list[Function]:
        """The functions on whose behalf it may return: itself, and those that jump into it."""
        return reachable(function, lambda f: (block.function for block in self.arrivals[f]))

    def link(self, function: Function) -> int | None:
        """The register that holds its return address, if all who enter it agree."""
        links: set[int | None] = set()
        for context in self.contexts(function):
            links |= {caller.code[-1].result for caller in self.callers_of(context)}
            links |= {LINK for block in context.blocks if self.is_exported(block)}
        return None if len(links) > 1 else next(iter(links), LINK)

    def clobbered_by(self, call: BasicBlock) -> frozenset[int]:
        """The registers that may have changed when a call returns."""
        target = call.target
        by_abi = frozenset((LINK, *VOLATILE))
        if target is None or self.is_exported(target):
            return by_abi
        if target.function not in self._writes:
            blocks = [b for f in reachable(target.function, self._needs.__getitem__) for b in f.blocks]
            written = {op.result for block in blocks for op in block.code if op.result is not None}
            branches = [(block.code[-1], block.target) for block in blocks if block.branch]
            leaves = any(
                not known and (op.definition.flow is Flow.CALL or not op.definition.indirect)
                for op, known in branches
            )
            self._writes[target.function] = frozenset(
                {r for r in written if r != STACK_POINTER and r < FIRST_SYMBOLIC}
                | (by_abi if leaves else set())
            )
        return self._writes[target.function]
