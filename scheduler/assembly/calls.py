"""Who enters each function, and how."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

from spulab.isa.instruction_set import Flow
from spulab.scheduler.assembly.source import FIRST_SYMBOLIC, BasicBlock, Function, Source, target_of
from spulab.scheduler.ir.operations import LINK, STACK, VOLATILE

T = TypeVar("T")


def reachable(start: T, neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    found, seen = [start], {start}
    for item in found:
        for other in neighbours(item):
            if other not in seen:
                seen.add(other)
                found.append(other)
    return found


def flow_of(block: BasicBlock) -> Flow:
    return block.branch.definition.flow if block.branch else Flow.NONE


class CallGraph:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.calls: defaultdict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        """The blocks that call each block."""
        self.jumps: defaultdict[BasicBlock, list[BasicBlock]] = defaultdict(list)
        """The blocks that jump or branch to each block."""
        self.arrivals: defaultdict[Function, list[BasicBlock]] = defaultdict(list)
        """The blocks of other functions that go on in this one without a call."""
        self._needs: defaultdict[Function, list[Function]] = defaultdict(list)
        ops = (op for block in source.all_blocks() for op in block.code)
        self.hint_targets = {target_of(op) or "" for op in ops if op.definition.flow is Flow.HINT}
        self._calls_indirectly = any(
            flow_of(block) is Flow.CALL and block.code[-1].definition.indirect
            for block in source.all_blocks()
        )
        self._writes: dict[Function, frozenset[int]] = {}
        for block in source.all_blocks():
            target, following = source.target(block), source.following(block)
            if target:
                (self.calls if flow_of(block) is Flow.CALL else self.jumps)[target].append(block)
                self._needs[block.function].append(target.function)
            # What follows a last call or `stop` is another function only because that one never comes back.
            onward = [] if flow_of(block) in (Flow.CALL, Flow.STOP) else [target, following]
            for other in onward:
                if other and other.function is not block.function:
                    self.arrivals[other.function].append(block)

    def is_exported(self, block: BasicBlock) -> bool:
        return not self.source.exported.isdisjoint(block.names)

    def is_address_taken(self, block: BasicBlock) -> bool:
        return not self.source.address_taken.isdisjoint(block.names)

    def may_be_called(self, block: BasicBlock) -> bool:
        """Through a pointer. A label that starts with `.L` within a function is taken to be for jumps."""
        named = any(not name.startswith(".L") for name in self.source.address_taken.intersection(block.names))
        return self.is_address_taken(block) and (self.is_entry(block) or (named and self._calls_indirectly))

    def is_entry(self, block: BasicBlock) -> bool:
        """Whether a function begins at it."""
        return block.index == 0 or self.is_exported(block) or bool(self.calls[block])

    def is_reached_from_outside(self, block: BasicBlock) -> bool:
        foreign = any(other.function is not block.function for other in self.jumps[block])
        return foreign or self.is_entry(block) or self.is_address_taken(block)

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
        target = self.source.target(call)
        by_abi = frozenset((LINK, *VOLATILE))
        if target is None or self.is_exported(target):
            return by_abi
        if target.function not in self._writes:
            blocks = [b for f in reachable(target.function, self._needs.__getitem__) for b in f.blocks]
            written = {op.result for block in blocks for op in block.code if op.result is not None}
            branches = [(block.code[-1], self.source.target(block)) for block in blocks if block.branch]
            leaves = any(
                not known and (op.definition.flow is Flow.CALL or not op.definition.indirect)
                for op, known in branches
            )
            self._writes[target.function] = frozenset(
                {r for r in written if r != STACK and r < FIRST_SYMBOLIC} | (by_abi if leaves else set())
            )
        return self._writes[target.function]
