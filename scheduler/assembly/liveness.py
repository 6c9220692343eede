"""Which registers matter where, over a whole file. Sets of registers are bit masks.

The ABI holds at global symbols, and nowhere else: a local function must keep whatever its callers go on to
read, and where control may go to code that cannot be seen, every register matters.

Assembly does not say how many of `$3` to `$74` carry a global function's results, and even one that it never
names may be an argument that it hands back. So all of them do, unless the user or a C
prototype says otherwise.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from spulab.isa.abi import FIRST_ARGUMENT, LINK, MOST_ARGUMENTS, PRESERVED, STACK_POINTER, VOLATILE
from spulab.isa.instruction_set import Flow
from spulab.scheduler.assembly.calls import CallGraph
from spulab.scheduler.assembly.origins import Tracker
from spulab.scheduler.ir.function import BasicBlock, Function
from spulab.scheduler.ir.operations import FIRST_SYMBOLIC, target_of
from spulab.scheduler.optimise.rewrites import rearranged

MOST_RESULTS = MOST_ARGUMENTS
_RESULTS_BESIDE_SYMBOLIC = 8
"""A function with symbolic registers asks for room, so of those that it never names it
keeps only `$3` to `$10`."""
EVERY = (1 << FIRST_SYMBOLIC) - 1


def mask_of(registers: Iterable[int]) -> int:
    return sum(1 << register for register in set(registers))


def members(mask: int) -> Iterator[int]:
    return (register for register in range(mask.bit_length()) if mask >> register & 1)


def _first(count: int) -> int:
    return ((1 << count) - 1) << FIRST_ARGUMENT


_PASSED = _first(MOST_RESULTS)
_KEPT = mask_of((STACK_POINTER, *PRESERVED))
_CALL_NEEDS = _KEPT | _PASSED | 1 << 2

Live = dict[BasicBlock, int]


class _Watched(Live):
    """Notes whose answer depends on each block's, so that only those are worked out again."""

    def __init__(self, blocks: Iterable[BasicBlock]) -> None:
        super().__init__(dict.fromkeys(blocks, 0))
        self.askers: dict[BasicBlock, dict[BasicBlock, None]] = {block: {} for block in self}
        self.asker: BasicBlock | None = None

    def __getitem__(self, block: BasicBlock) -> int:
        if self.asker:
            self.askers[block][self.asker] = None
        return super().__getitem__(block)


class Liveness:
    def __init__(
        self, graph: CallGraph, trackers: Mapping[Function, Tracker], results: Mapping[Function, int]
    ) -> None:
        """`results` has the number of result registers of those functions for which it is known."""
        self.graph, self.source, self.trackers = graph, graph.source, trackers
        self._given_results = results
        self._blocks = list(self.source.all_blocks())
        self._effects = {block: _reads_and_writes(block) for block in self._blocks}
        self._contexts = {function: graph.contexts(function) for function in self.source.functions}
        self._labels = {f: [b for b in f.blocks if b.address_taken] for f in self.source.functions}
        self._hidden = {function: self._has_hidden_callers(function) for function in self.source.functions}
        self._calls_private_code = any(
            graph.may_be_called(block) and not graph.is_exported(block)
            for labels in self._labels.values()
            for block in labels
        )
        mentioned = mask_of(r for b in self._blocks for op in b.code for r in (*op.sources, op.result or 0))
        self._unmentioned = mask_of(VOLATILE) & ~mentioned
        self._read = self._solve(self._read_outside)
        self._results = {function: self._result_registers(function) for function in self.source.functions}
        self.before = self._solve(self.outside)
        """What matters at the start of each block."""

    def after(self, block: BasicBlock) -> int:
        """What matters once a block has ended. A call has written its link by then."""
        return self._after(block, self.before, self.outside)

    def results(self, function: Function) -> int | None:
        """The registers that carry results, or None if the ABI has no say in what the function keeps."""
        if self._hidden[function] or not self._keeps_abi(function):
            return None
        return self._results[function] & ~self._spare(function)

    def _spare(self, function: Function) -> int:
        if not function.symbolic:
            return 0
        return self._unmentioned & ~_first(self._given_results.get(function, _RESULTS_BESIDE_SYMBOLIC))

    def _result_registers(self, function: Function) -> int:
        """It may return on behalf of the functions that jump into it."""
        if wipes_registers(function):
            return mask_of(VOLATILE)
        count = max(self._given_results.get(other, MOST_RESULTS) for other in self._contexts[function])
        return _first(count) | mask_of(_wiped(function))

    def _within(self, block: BasicBlock) -> list[BasicBlock]:
        onward = () if block.flow is Flow.CALL else (block.following, block.target)
        return [other for other in onward if other and other.function is block.function]

    def _after(self, block: BasicBlock, live: Live, outside: Callable[[BasicBlock, Live], int]) -> int:
        mask = outside(block, live)
        for other in self._within(block):
            mask |= live[other]
        return mask

    def _solve(self, outside: Callable[[BasicBlock, Live], int]) -> Live:
        live = _Watched(self._blocks)
        waiting = dict.fromkeys(self._blocks)
        while waiting:
            live.asker = block = waiting.popitem()[0]
            reads, writes = self._effects[block]
            mask = reads | self._after(block, live, outside) & ~writes
            if mask != live.get(block):
                live[block] = mask
                waiting |= live.askers[block]
        return dict(live)

    def _after_calls(self, function: Function, live: Live, *, exported: bool | None = None) -> int:
        """What matters where the calls that the function may return from lead on."""
        mask = 0
        for context in self._contexts[function]:
            for entry in context.blocks:
                if self.graph.calls[entry] and exported in (None, self.graph.is_exported(entry)):
                    for call in self.graph.calls[entry]:
                        following = call.following
                        mask |= live[following] if following else EVERY * (exported is False)
        return mask & EVERY

    def _read_outside(self, block: BasicBlock, live: Live) -> int:
        """Only what instructions of this file go on to read."""
        mask = (
            self._after_calls(block.function, live) if block in self.trackers[block.function].returns else 0
        )
        for other in (block.following, block.target):
            if other:
                mask |= live[other] & (-1 if other.function is block.function else EVERY)
        return mask

    def outside(self, block: BasicBlock, live: Live | None = None) -> int:
        """What matters after a block, besides what its function's own blocks need straight away."""
        live = self.before if live is None else live
        function, flow = block.function, block.flow
        target, following = block.target, block.following
        mask = 0
        if flow is Flow.CALL:
            mask = self._call_needs(block, live)
        elif flow is Flow.STOP:
            mask = self._return_needs(block, live) | self._results[function] | _first(1) | 1 << LINK
        elif block in self.trackers[function].returns:
            mask = self._return_needs(block, live)
        elif block.branch and block.branch.definition.indirect:
            mask = 0 if block in self.trackers[function].local_jumps else EVERY
            for label in self._labels[function]:
                mask |= live[label]
        elif block.branch and (target is None or target.function is not function):
            mask = live[target] & EVERY if target else 0
            if target is None or self.graph.is_exported(target):
                mask |= self._foreign_needs(block) | 1 << LINK | self._return_needs(block, live)
        if flow not in (Flow.JUMP, Flow.CALL) and (following is None or following.function is not function):
            mask |= (
                live[following] & EVERY
                if following
                else EVERY * (flow is not Flow.STOP or bool(function.pinned))
            )
        return mask & ~self._spare(function)

    def _foreign_needs(self, block: BasicBlock) -> int:
        branch = block.code[-1]
        name = target_of(branch)
        if name is None:
            by_abi = not self._calls_private_code and not branch.definition.depends_on_machine
        else:
            by_abi = name in self.source.exported or (name.isidentifier() and name not in self.source.labels)
        return _CALL_NEEDS if by_abi and branch.result in (None, LINK) else EVERY

    def _call_needs(self, block: BasicBlock, live: Live) -> int:
        target, following = block.target, block.following
        mask = live[target] & EVERY if target else 0
        later = live[following] if following else 0
        if target is None or self.graph.is_exported(target):
            mask |= self._foreign_needs(block) | later & EVERY
        return mask | (later & ~EVERY if following and following.function is block.function else 0)

    def _return_needs(self, block: BasicBlock, live: Live) -> int:
        function = block.function
        if self._hidden[function]:
            return EVERY
        mask = 1 << STACK_POINTER | self._after_calls(function, live, exported=False)
        if self._keeps_abi(function):
            mask |= _KEPT | self._results[function] | self._after_calls(function, self._read, exported=True)
        return mask

    def _is_unused(self, function: Function) -> bool:
        """Nothing in the file enters it, and nothing outside can."""
        head = function.blocks[0]
        used = self.graph.calls[head] or self.graph.arrivals[function] or head.address_taken
        return not used and not self.graph.is_exported(head)

    def _keeps_abi(self, function: Function) -> bool:
        return any(
            self._is_unused(context) or any(map(self.graph.is_exported, context.blocks))
            for context in self._contexts[function]
        )

    def _has_hidden_callers(self, function: Function) -> bool:
        graph = self.graph
        for context in self._contexts[function]:
            if self._is_unused(context) and context not in self._given_results and not context.symbolic:
                return True
            if any(graph.is_entry(block) and not graph.is_exported(block) for block in self._labels[context]):
                return True
            if any(
                block not in self.trackers[block.function].holds_link for block in graph.arrivals[context]
            ):
                return True
        return False


def wipes_registers(function: Function) -> bool:
    """Whether it seems to clear secrets, and so wants no copy of any register left."""
    return bool(_wiped(function) - {FIRST_ARGUMENT})


def _wiped(function: Function) -> set[int]:
    """The registers that it returns with zeros in, which nothing has read."""
    wiped: set[int] = set()
    for block in function.blocks:
        zeroed: set[int] = set()
        for op in block.code:
            zeroed.difference_update(op.sources, [op.result])
            if op.result is not None and not op.sources and rearranged(op, ()) == (0,) * 16:
                zeroed.add(op.result)
        if block.flow is Flow.JUMP and block.code[-1].definition.indirect:
            wiped |= zeroed.intersection(VOLATILE)
    return wiped


def _reads_and_writes(block: BasicBlock) -> tuple[int, int]:
    reads: set[int] = set()
    writes: set[int] = set()
    for op in block.code:
        reads.update(register for register in op.sources if register not in writes)
        if op.result is not None:
            writes.add(op.result)
    return mask_of(reads), mask_of(writes)
