"""Where the address in each register may have come from: an argument, a symbol, or memory.

That tells returns from other indirect branches, finds code whose address is computed with, and gives each
load and store its region.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from spulab.isa.abi import STACK_POINTER
from spulab.isa.instruction_set import Flow, Memory, Unit
from spulab.isa.traits import address_carriers, linear_form, only_chooses, word_shift
from spulab.scheduler.analysis.sums import address_sources
from spulab.scheduler.assembly.calls import CallGraph
from spulab.scheduler.assembly.distances import size_when_linked
from spulab.scheduler.assembly.source import Source
from spulab.scheduler.ir.function import BasicBlock, Function
from spulab.scheduler.ir.operations import ANYWHERE, FIRST_SYMBOLIC, READ_ONLY, Op, symbol_and_offset

Origins = frozenset[str]
State = list[Origins]

_NUMBER: Origins = frozenset()
_UNKNOWN, _LOADED, _SHIFTED = "?", "(loaded)", ">>"
_COMPUTED = "(computed)"
"""Beside the others, once arithmetic has been done on them."""


def _entry(register: int) -> Origins:
    return frozenset({f"${register}"})


def _named(op: Op) -> Origins:
    symbols = (
        symbol_and_offset(text.removesuffix("@h").removesuffix("@l"))[0]
        for text in op.immediates
        if isinstance(text, str)
    )
    return frozenset(
        symbol if symbol and symbol.replace(".", "_").replace("$", "_").isidentifier() else _UNKNOWN
        for symbol in symbols
    )


def _address(op: Op, state: State) -> Origins:
    return _named(op).union(*(state[register] for register in address_sources(op))) - {_COMPUTED}


def _result(op: Op, state: State, link: int | None, tables: Mapping[str, Origins]) -> Origins:
    definition = op.definition
    if definition.memory is Memory.LOAD:
        address = _address(op, state)
        if len(address) == 1 and min(address) in tables:
            return tables[min(address)]
        restores_link = op.result == link and op.sources == (STACK_POINTER,)
        return _entry(op.result or 0) if restores_link else frozenset({_LOADED})
    if definition.unit in (Unit.SPR, Unit.BR):
        return frozenset({_UNKNOWN})
    # A pointer that is shifted down and up again, to align it, is still that pointer.
    if bits := word_shift(definition, op.immediates):
        shifted = state[op.sources[0]] - {_COMPUTED}
        prefix = f"{_SHIFTED}{abs(bits)}:"
        if bits < 0:
            origins = frozenset(prefix + origin for origin in shifted if not origin.startswith(_SHIFTED))
        else:
            origins = frozenset(
                origin.removeprefix(prefix) for origin in shifted if origin.startswith(prefix)
            )
    else:
        carriers = address_carriers(definition, op.immediates)
        pairs = zip(definition.reads, op.sources, strict=True)
        origins = _named(op).union(*(state[register] for name, register in pairs if name in carriers))
    return origins | {_COMPUTED} if origins and not _hands_on(op) else origins


def _hands_on(op: Op) -> bool:
    """Whether an address that goes in can only come out whole."""
    is_half = any(isinstance(text, str) and text.endswith(("@h", "@l")) for text in op.immediates)
    return not op.sources or is_half or only_chooses(op.definition, op.immediates)


class Tracker:
    """The origins throughout one function."""

    def __init__(self, function: Function, graph: CallGraph) -> None:
        self.function, self.graph, self.link = function, graph, graph.link(function)
        self.holds_link: set[BasicBlock] = set()
        """The blocks at whose end the link register still has the return address."""
        self.returns: set[BasicBlock] = set()
        self.local_jumps: set[BasicBlock] = set()
        """The blocks whose indirect branch can only lead to a label of this function."""
        self.computed_with: set[str] = set()
        """The origins that take part in arithmetic, or are loaded from or stored to."""
        self.addresses: dict[tuple[int, int], Origins] = {}
        """By a block's index and a position in its code."""
        self.stored_to: set[str] = set()
        self.escaped: set[str] = set()
        self.branch_targets: dict[BasicBlock, Origins] = {}
        """Of each branch through a register."""
        self.stack_slots: dict[int | str, Origins] = {}
        """What is stored at each displacement from `$1`."""
        for block, state in self._solve().items():
            self._observe(block, list(state))

    def _solve(self) -> dict[BasicBlock, State]:
        graph, blocks = self.graph, self.function.blocks
        symbolic = [_NUMBER] * len(self.function.symbolic)
        unknown = [frozenset({_UNKNOWN})] * FIRST_SYMBOLIC + symbolic
        arguments = [_entry(register) for register in range(FIRST_SYMBOLIC)] + symbolic
        continued = [
            arguments[r] if r in (self.link, STACK_POINTER) else unknown[r] for r in range(len(unknown))
        ]
        labels = [block for block in blocks if block.address_taken and not graph.is_entry(block)]
        computes_jumps = any(
            op.definition.indirect and op.definition.flow is not Flow.CALL and op.sources[-1:] != (self.link,)
            for block in blocks
            for op in block.code
        )
        states: dict[BasicBlock, State] = {}
        waiting: dict[BasicBlock, None] = {}

        def merge(block: BasicBlock, state: State) -> None:
            old = states.get(block)
            new = (
                list(state)
                if old is None
                else [a if b <= a else a | b for a, b in zip(old, state, strict=True)]
            )
            if new != old:
                states[block], waiting[block] = new, None

        for block in blocks:
            if any(other.function is not self.function for other in block.jumps_in):
                merge(block, arguments if graph.is_exported(block) else continued)
            if graph.is_entry(block):
                merge(block, arguments)
            elif block in labels and (graph.may_be_called(block) or not computes_jumps):
                merge(block, unknown)
        while waiting:
            block = min(waiting, key=lambda b: b.index)
            del waiting[block]
            state = list(states[block])
            for op in block.code:
                if op.result is not None:
                    state[op.result] = _result(op, state, self.link, self.graph.source.tables)
            onward = [block.following]
            if block.flow is Flow.CALL:
                for register in graph.clobbered_by(block):
                    state[register] = unknown[register]
            elif block.branch and block.branch.definition.indirect:
                onward += [] if self._is_return(block.branch, state) else labels
            else:
                onward.append(block.target)
            for other in onward:
                if other and other.function is self.function:
                    merge(other, state)
        return {block: states.get(block, unknown) for block in blocks}

    def _is_return(self, branch: Op, state: State) -> bool:
        if (
            not branch.definition.jumps_to_register
            or branch.definition.flow is Flow.CALL
            or self.link is None
        ):
            return False
        return state[branch.sources[-1]] - {_COMPUTED} == _entry(self.link)

    def _observe(self, block: BasicBlock, state: State) -> None:
        for position, op in enumerate(block.code):
            definition = op.definition
            if definition.memory is not Memory.NONE:
                address = self.addresses[block.index, position] = _address(op, state)
                self.computed_with |= address
                if definition.memory is Memory.STORE:
                    self.stored_to |= address
                    self.escaped |= state[op.sources[0]] - {_COMPUTED}
                    if address_sources(op) == (STACK_POINTER,):
                        earlier = self.stack_slots.get(op.immediates[0], _NUMBER)
                        self.stack_slots[op.immediates[0]] = earlier | state[op.sources[0]]
            elif definition.flow.is_branch:
                if definition.jumps_to_register:
                    self.branch_targets[block] = state[op.sources[-1]]
                if definition.indirect and self._is_return(op, state):
                    self.returns.add(block)
                elif definition.flow is not Flow.CALL and definition.jumps_to_register:
                    names = {name for other in self.function.blocks for name in other.names}
                    if _NUMBER < state[op.sources[-1]] <= names:
                        self.local_jumps.add(block)
            elif op.result is not None and not _hands_on(op):
                self.computed_with.update(*(state[register] for register in op.sources))
            if op.result is not None:
                state[op.result] = _result(op, state, self.link, self.graph.source.tables)
        if self.link is not None and state[self.link] == _entry(self.link):
            self.holds_link.add(block)


def pin_measured_code(trackers: Sequence[Tracker], graph: CallGraph) -> None:
    """Code must keep its layout if an address within it is counted on from, or used for data."""
    for tracker in trackers:
        function = tracker.function
        for name in sorted(tracker.computed_with & graph.source.blocks.keys()):
            graph.source.pin_from(name, f"{function.name} computes with the address of {name}")
        if f"${tracker.link}" in tracker.computed_with or _may_alter_link_in_memory(tracker):
            for context in graph.contexts(function):
                for caller in graph.callers_of(context):
                    caller.function.pin(f"{function.name} computes with its return address", caller.location)
        for block, origins in tracker.branch_targets.items():
            _pin_possible_targets(block, origins, tracker, graph.source)
        _pin_for_fixed_addresses(tracker, graph.source)


def _pin_for_fixed_addresses(tracker: Tracker, source: Source) -> None:
    """A load or a store at a plain number that lies within the file sees what the layout put there."""
    function = tracker.function
    size = size_when_linked(source)
    for (index, position), origins in tracker.addresses.items():
        access = function.blocks[index].code[position]
        base = None if origins else _largest_number(function, address_sources(access))
        if base is not None and 0 <= base + sum(n for n in access.immediates if isinstance(n, int)) < size:
            reason = f"{function.name} loads or stores at a number that may be an address within this file"
            source.pin_all(reason, access.source and access.source.location)


def _largest_number(function: Function, registers: Sequence[int]) -> int | None:
    """Of the constants that these registers are computed from: a base, where the others are indices."""
    ops = [op for block in function.blocks for op in block.ops]
    feeding, waiting, numbers = set(registers), list(registers), [] if registers else [0]
    for register in waiting:
        for op in (op for op in ops if op.result == register):
            form = linear_form(op.definition, op.immediates)
            if form is None:
                return None
            numbers.append(form.constant)
            waiting += set(op.sources) - feeding
            feeding.update(op.sources)
    return max(numbers, default=None)


def _may_alter_link_in_memory(tracker: Tracker) -> bool:
    """By arithmetic on something loaded, which is then jumped to, or stored where the link
    is restored from."""
    altered = {_COMPUTED, _LOADED}
    restores = (op for block in tracker.function.blocks for op in block.code if op.result == tracker.link)
    slots = (op.immediates[0] for op in restores if op.definition.memory is Memory.LOAD and op.immediates)
    sinks = (*tracker.branch_targets.values(), *(tracker.stack_slots.get(slot, _NUMBER) for slot in slots))
    return f"${tracker.link}" in tracker.escaped and any(altered <= origins for origins in sinks)


def _pin_possible_targets(block: BasicBlock, origins: Origins, tracker: Tracker, source: Source) -> None:
    """An address that went through memory or another function may have been any label's, plus an offset.

    Compilers count on from no label that `.type` calls a function, so those stay free
    unless the arithmetic is in sight.
    """
    place = block.code[-1].source and block.code[-1].source.location
    if not origins:
        source.pin_all(f"{tracker.function.name} branches to an address that comes from a number", place)
    elif _COMPUTED in origins or not (block in tracker.returns or origins <= source.blocks.keys()):
        suspects = source.address_taken & source.blocks.keys()
        for name in sorted(suspects if _COMPUTED in origins else suspects - source.typed):
            source.pin_from(name, f"{tracker.function.name} may branch to an offset from {name}", place)


def assign_regions(
    tracker: Tracker, groups: Iterable[Sequence[BasicBlock]], read_only: set[str], *, no_alias: bool
) -> None:
    """Gives each load and store its region. Regions are compared only within a group of blocks."""
    calls = any(block.flow is Flow.CALL for block in tracker.function.blocks)
    escaped = {_UNKNOWN} if calls else tracker.escaped
    for blocks in groups:
        accesses = [
            (
                block,
                position,
                {
                    origin
                    for origin in tracker.addresses[block.index, position]
                    if not origin.startswith(_SHIFTED)
                },
            )
            for block in blocks
            for position, op in enumerate(block.code)
            if op.definition.memory is not Memory.NONE
        ]
        # Origins that one pointer may have all belong to the same region.
        regions: dict[str, str] = {}
        for _, _, origins in accesses:
            origins |= escaped if _LOADED in origins else set()
            if no_alias and origins and _UNKNOWN not in origins:
                joined = {regions.setdefault(origin, origin) for origin in origins}
                if len(joined) > 1:
                    regions = {
                        origin: min(joined) if name in joined else name for origin, name in regions.items()
                    }
        for block, position, origins in accesses:
            if origins and origins <= read_only:
                region = READ_ONLY
            else:
                region = (
                    regions[min(origins)] if no_alias and origins and _UNKNOWN not in origins else ANYWHERE
                )
            block.code[position] = dataclasses.replace(block.code[position], region=region)
