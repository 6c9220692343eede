"""Registers and memory as known, public and secret bits.

All memory has real addresses, and an access to a known one is exact. An address that is not known may reach
whatever its known bits allow of the memory that it was derived from: a stack frame, or else *shared* memory,
which is everything but the function's stack. Only with `no_alias` is an argument's buffer a thing apart.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from spulab.isa.abi import FRAME_HEADER, RED_ZONE, STACK_POINTER
from spulab.isa.program import LOCAL_STORE_SIZE, Program, sections, symbol_extent
from spulab.prover.secrecy.bits import FIXED, PUBLIC, SECRET, Bits, Domain, InStack, Quadword, known

STACK_TOP = LOCAL_STORE_SIZE - 48
_CALLERS_MEMORY = STACK_TOP + FRAME_HEADER
_NEAR = 256
"""A compiler may fold an offset into an array's address, which then lies a little outside."""
_DISPLACEMENT_REACH = 8192
_ANYTHING_READ = PUBLIC._replace(bases=frozenset([FIXED]))


class Frame(NamedTuple):
    returns_to: int
    top: int
    """The stack pointer on entry."""
    written: int = 0
    """A bit for each register that the function has written."""


class Span(NamedTuple):
    """Addresses, either of the stack or of shared memory."""

    in_stack: bool
    start: int
    stop: int


Region = Span | str
"""A string names the buffer of an argument that overlaps nothing."""


@dataclass
class State:
    registers: list[Quadword]
    cells: dict[int, Quadword]
    """What was stored at known addresses. It stays there when its frame has been left."""
    scattered: dict[Region, Bits]
    """Any word that was stored somewhere in a region."""
    saved: frozenset[int]
    """The cells that hold a register saved for the caller."""
    frames: tuple[Frame, ...]

    def copy(self) -> State:
        return replace(self, registers=[*self.registers], cells={**self.cells}, scattered={**self.scattered})


class Memory:
    def __init__(self, program: Program, secret_buffers: Iterable[str], *, no_alias: bool) -> None:
        """`secret_buffers` are the bases of the arguments that point to secrets."""
        self._program, self._no_alias = program, no_alias
        self._secret_buffers = frozenset(secret_buffers)
        self._sections = [
            (range(s.address, s.address + len(s.data)), s, name.startswith(".rodata"))
            for name, s in sections(program)
        ]
        self._labels = {at for name, at in program.symbols.items() if at and name not in program.constants}
        self._data_start = min((s.address for s in program.segments if not s.executable), default=program.end)
        self._variables: dict[str, range] = {}
        self.stack = range(STACK_TOP - RED_ZONE, _CALLERS_MEMORY)
        """As far down as any path has taken it."""
        self.secrets_read: set[str] = set()
        """The secret buffers and variables that a load may have reached."""
        self.domain = Domain(self._may_be_address)

    def conceal(self, state: State, symbol: str) -> None:
        """Makes a global variable secret."""
        extent = self._variables[symbol] = symbol_extent(self._program, symbol)
        self._labels.update(extent)
        for cell in range(extent.start & -16, extent.stop, 16):
            words = list(self._cell(state, cell))
            for at in range(max(cell, extent.start), min(cell + 16, extent.stop)):
                value, unknown, secret, bases = words[at % 16 // 4]
                byte = 0xFF << 24 - at % 4 * 8
                words[at % 16 // 4] = Bits(value & ~byte, unknown | byte, secret | byte, bases)
            state.cells[cell] = tuple(words)

    def load(self, state: State, address: Bits) -> Quadword:
        if not address.unknown:
            self._note_stack_access(state, address)
            self._note_read(Span(False, address.value, address.value + 16))
            return self._cell(state, address.value)
        regions = self._regions(state, address)
        words = {_ANYTHING_READ}
        if buffers := {name for name in self._secret_buffers if name in address.bases or not address.bases}:
            self.secrets_read |= buffers
            words.add(SECRET)
        for region in regions:
            self._note_read(region)
            words.update(word for other, word in state.scattered.items() if _meet(region, other))
        words.update(word for cell in self._cells_in(state, regions) for word in state.cells[cell])
        return (self.domain.picked(address, words),) * 4

    def store(self, state: State, address: Bits, value: Quadword, *, saves_register: bool) -> None:
        if not address.unknown:
            self._note_stack_access(state, address)
            state.cells[address.value] = value
            if saves_register != (address.value in state.saved):
                state.saved ^= {address.value}
            return
        regions = self._regions(state, address)
        word = self.domain.picked(address, [PUBLIC, *value])
        for cell in list(self._cells_in(state, regions)):
            state.cells[cell] = self.domain.join_quadwords(state.cells[cell], (word,) * 4)
        for region in regions:
            state.scattered[region] = self.domain.join(state.scattered.get(region, PUBLIC), word)

    def enter_frame(self, state: State, returns_to: int) -> None:
        state.frames += (Frame(returns_to, state.registers[STACK_POINTER][0].value),)
        self._point_at_own_frame(state)

    def leave_frame(self, state: State) -> None:
        top, state.frames = state.frames[-1].top, state.frames[:-1]
        state.saved = frozenset(at for at in state.saved if at >= top or at not in self.stack)
        if state.frames:
            self._point_at_own_frame(state)

    def note_stack_pointer(self, pointer: Bits) -> None:
        if pointer.bases and not pointer.unknown:
            self._grow_stack(pointer.value - RED_ZONE)

    def join(self, one: State, other: State) -> State:
        """Two states in the same chain of calls."""
        domain = self.domain
        return State(
            list(map(domain.join_quadwords, one.registers, other.registers)),
            {
                at: domain.join_quadwords(self._cell(one, at), self._cell(other, at))
                for at in one.cells.keys() | other.cells.keys()
            },
            {
                region: domain.join(one.scattered.get(region, PUBLIC), other.scattered.get(region, PUBLIC))
                for region in one.scattered.keys() | other.scattered.keys()
            },
            one.saved & other.saved,
            tuple(
                a._replace(written=a.written | b.written)
                for a, b in zip(one.frames, other.frames, strict=True)
            ),
        )

    def _point_at_own_frame(self, state: State) -> None:
        pointer, *others = state.registers[STACK_POINTER]
        if pointer.bases and not pointer.unknown:
            own = frozenset([InStack(state.frames[-1].top - 1)])
            state.registers[STACK_POINTER] = (pointer._replace(bases=own), *others)

    def _note_stack_access(self, state: State, address: Bits) -> None:
        if address.bases and address.value >= state.registers[STACK_POINTER][0].value - _DISPLACEMENT_REACH:
            self._grow_stack(address.value)

    def _grow_stack(self, address: int) -> None:
        if self._program.end <= address < self.stack.start:
            self.stack = range(address & -16, self.stack.stop)

    def _note_read(self, region: Region) -> None:
        for name, extent in self._variables.items():
            if _meet(region, Span(False, extent.start, extent.stop)):
                self.secrets_read.add(name)

    def _may_be_address(self, number: int, is_immediate: bool) -> bool:
        """An immediate is most often a displacement, so it has to look more like an address."""
        if is_immediate:
            return self._data_start <= number < self._program.end or self._is_scratch(number)
        return number in self._labels or max(self._data_start - _NEAR, 1) <= number < LOCAL_STORE_SIZE

    def _is_scratch(self, number: int) -> bool:
        """Whether it is a label among the code that no instruction of the source follows."""
        lines = self._program.lines
        return bool(lines) and number in self._labels and number not in lines

    def _cell(self, state: State, address: int) -> Quadword:
        if address in state.cells:
            return state.cells[address]
        content = bytearray(16)
        missing, is_read_only = 16, True
        for span, segment, read_only in self._sections:
            low, high = max(span.start, address), min(span.stop, address + 16)
            # A variable may have been changed since the program was loaded.
            if low < high and (read_only or segment.executable):
                content[low - address : high - address] = segment.data[low - span.start : high - span.start]
                missing -= high - low
                is_read_only &= read_only
        here = Span(address in self.stack, address, address + 16)
        stored = [word for region, word in state.scattered.items() if _meet(here, region)]
        if not missing and (is_read_only or not stored):
            return known(bytes(content))
        return (self.domain.picked(Bits(0), [_ANYTHING_READ, *stored]),) * 4

    def _regions(self, state: State, address: Bits) -> set[Region]:
        start, stop = address.value, (address.value | address.unknown) + 16
        shared = Span(False, start, stop)
        if not address.bases:
            buffers = (region for region in state.scattered if isinstance(region, str))
            return {shared, Span(True, start, stop), *buffers}
        regions: set[Region] = set()
        for base in address.bases:
            if not isinstance(base, InStack):
                regions.add(base if self._no_alias and base != FIXED else shared)
            elif base.address not in self.stack:
                regions.add(shared)
        frames = [base.address for base in address.bases if isinstance(base, InStack)]
        for extent in self._extents(state, frames):
            regions.add(Span(True, max(start, extent.start), min(stop, extent.stop)))
        return regions

    def _extents(self, state: State, anchors: list[int]) -> Iterator[range]:
        """The frames that hold these addresses, and what lies below `$1` if one is near it."""
        pointer = state.registers[STACK_POINTER][0]
        bottom = state.frames[-1].top if pointer.unknown else min(pointer.value, state.frames[-1].top)
        edges = [_CALLERS_MEMORY, *(frame.top for frame in state.frames), bottom]
        for top, low in itertools.pairwise(edges):
            if any(low <= anchor < top for anchor in anchors):
                yield range(low, top)
        if any(anchor < bottom + FRAME_HEADER for anchor in anchors):
            yield range(bottom)

    def _cells_in(self, state: State, regions: Iterable[Region]) -> Iterator[int]:
        spans = [region for region in regions if isinstance(region, Span)]
        for at in state.cells if spans else ():
            in_stack = at in self.stack
            if at not in state.saved and any(
                s.in_stack == in_stack and s.start <= at < s.stop for s in spans
            ):
                yield at


def _meet(one: Region, other: Region) -> bool:
    if isinstance(one, str) or isinstance(other, str):
        return one == other
    return one.in_stack == other.in_stack and max(one.start, other.start) < min(one.stop, other.stop)


def buffer_of(register: int) -> str:
    return f"${register}"


def entry_state(secret: Iterable[int], returns_to: int) -> State:
    """The secret arguments are given by their registers. Any other register may point to a buffer."""
    registers: list[Quadword] = [(PUBLIC._replace(bases=frozenset([buffer_of(n)])),) * 4 for n in range(128)]
    registers[0] = (Bits(returns_to), PUBLIC, PUBLIC, PUBLIC)
    registers[1] = (Bits(STACK_TOP, bases=frozenset([InStack(STACK_TOP - 1)])), PUBLIC, PUBLIC, PUBLIC)
    for number in secret:
        registers[number] = (SECRET._replace(bases=frozenset([buffer_of(number)])),) * 4
    return State(registers, {}, {}, frozenset(), (Frame(returns_to, STACK_TOP),))
