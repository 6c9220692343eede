"""Symbolic registers and memory.

Memory is in regions: the stack, the program's own tables, and one for each pointer argument. Any two pointer
arguments may be equal, so a store through one may also change the others; they never overlap in part.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spulab.isa.contract import Claim, Pointer, Range
from spulab.isa.program import LOCAL_STORE_SIZE, Program
from spulab.prover.bounds.findings import Finding, Unprovable
from spulab.prover.symbolic.algebra import base_of, fitted
from spulab.prover.symbolic.forms import Atom, Form, number
from spulab.prover.symbolic.products import bounds
from spulab.prover.symbolic.quadwords import Bytes, Kind, choose, lay_out
from spulab.prover.symbolic.reading import Reader

STACK, TABLES = "the stack", "the program"
_LINK_AREA = 32
"""A function may read this much of its caller's frame, and write the second half."""

Cell = tuple[str, int | None]
"""A region and an offset in it. Where offsets cannot be told apart, None stands for all of them."""
Place = int | Cell


def unknown_lane(bounds: Range | None, size: int, sources: Iterable[Form] = (), secret: str = "") -> Bytes:
    if bounds is None:
        return lay_out(Atom(0, (1 << 8 * size) - 1, sources, secret).form, size, Kind.BITS)
    form = number(bounds.low) if bounds.low == bounds.high else Atom(*bounds, sources, secret).form
    return lay_out(form, size, Kind.NUMBER)


def unknown_quadword(secret: str, claim: Claim | None = None, sources: Sequence[Form] = ()) -> Bytes:
    ranges = (claim and claim.lanes) or (None,) * 4
    return sum((unknown_lane(bounds, 16 // len(ranges), sources, secret) for bounds in ranges), ())


def pointer_to(region: str, *, aligned: bool) -> Form:
    unit = 16 if aligned else 1
    atom = Atom(0, LOCAL_STORE_SIZE // unit - 1)
    atom.region = region
    return atom.form * unit


@dataclass
class State:
    places: dict[Place, Bytes]
    """Registers by number, and the cells that have been written."""
    not_zero: frozenset[Hashable] = field(default_factory=frozenset)
    """The keys of forms that a branch has found not to be zero."""

    def copy(self) -> State:
        return State(self.places.copy(), self.not_zero)


class Reach(NamedTuple):
    """Where an address may point."""

    region: str
    offset: Form
    cells: list[Cell]
    selector: Atom | None
    """Picks among the cells, if there are several."""

    @property
    def is_exact(self) -> bool:
        return self.selector is None and self.cells[0][1] is not None


class Memory:
    def __init__(
        self, program: Program, pointers: Iterable[Pointer], stack_size: int, reader: Reader
    ) -> None:
        self._program, self._reader = program, reader
        self.pointers = {pointer.name: pointer for pointer in pointers}
        self.bases = {name: pointer_to(name, aligned=p.aligned) for name, p in self.pointers.items()}
        self.bases[STACK] = pointer_to(STACK, aligned=True)
        self._extents = {STACK: (-stack_size, _LINK_AREA), TABLES: (0, program.end)}
        self._extents |= {name: (0, p.size) for name, p in self.pointers.items() if p.size is not None}
        self._initial: dict[Place, Bytes] = {}
        self._loaded: dict[Hashable, Bytes] = {}
        self.uncertain_stores = 0
        """Counts the stores that may have hit any of several cells."""

    def get(self, state: State, place: Place) -> Bytes:
        if place in state.places:
            return state.places[place]
        if place not in self._initial:
            self._initial[place] = self._content_on_entry(place)
        return self._initial[place]

    def cell(self, region: str, offset: int) -> Cell:
        pointer = self.pointers.get(region)
        return region, offset if pointer is None or (pointer.aligned and pointer.size is not None) else None

    def reach(self, address: Form, size: int = 1) -> Reach:
        """Resolves an address, and checks that `size` bytes from it lie within its region."""
        base = base_of(address)
        region = next(iter(base.terms)).region if base.terms else TABLES
        if base.terms and base.terms != self.bases[region].terms:
            raise self._unprovable("the address is not a pointer plus an offset")
        offset = address - base
        offset = fitted(offset, 32, signed=True) or offset
        if region not in self._extents:
            return Reach(region, offset, [(region, None)], None)
        (low, high), (start, end) = bounds(offset), self._extents[region]
        aligned = self.cell(region, 0)[1] is not None
        # An access to any byte of the last quadword is one to all of it.
        if low < start or high + size > (-(-end // 16) * 16 if aligned else end):
            raise self._unprovable(f"it may reach offsets {low} to {high + size - 1}, outside {region}")
        if not aligned:
            return Reach(region, offset, [(region, None)], None)
        index = self._reader.algebra.split(offset, 4).quotient
        selector, rows = self._reader.algebra.enumerated(index, low >> 4, high >> 4)
        return Reach(region, offset, [(region, 16 * row) for row in rows], selector)

    def to_the_end(self, address: Form) -> list[Reach]:
        """For a buffer whose size is not stated: it has to be in one that is the caller's own."""
        reach = self.reach(address)
        if reach.cells != [(reach.region, None)]:
            raise self._unprovable(f"it passes part of {reach.region} as a buffer of no stated size")
        return [reach]

    def load(self, state: State, reach: Reach) -> Bytes:
        contents = tuple(self.get(state, cell) for cell in reach.cells)
        if reach.is_exact:
            return contents[0]
        key = (reach.region, reach.offset.key, contents)
        if key not in self._loaded:
            if reach.selector:
                self._loaded[key] = choose(reach.selector, contents)
            else:
                self._loaded[key] = self._anything_from(contents[0], [reach.offset])
        return self._loaded[key]

    def store(self, state: State, reach: Reach, value: Bytes) -> None:
        pointer = self.pointers.get(reach.region)
        if reach.region == TABLES or (STACK, 0) in reach.cells or (pointer and not pointer.writes):
            raise self._unprovable(f"it writes to {reach.region}, which the contract does not allow")
        self.uncertain_stores += reach.selector is not None
        for cell in dict.fromkeys(reach.cells):
            if reach.is_exact:
                state.places[cell] = value
            else:
                self._perhaps_store(state, cell, value, Atom(0, 1, [reach.offset]))
        for other in self.pointers.values() if pointer else ():
            if other is not pointer:
                for cell in self._cells_at(other, reach):
                    self._perhaps_store(state, cell, value, Atom(0, 1))

    def _cells_at(self, other: Pointer, reach: Reach) -> list[Cell]:
        """The cells of `other` that an access reaches, should its pointer be the one that is used."""
        if other.size is None or not other.aligned:
            return [(other.name, None)]
        low, high = bounds(reach.offset)
        return [(other.name, at) for at in range(max(low, 0) & -16, min(high + 1, other.size), 16)]

    def _perhaps_store(self, state: State, cell: Cell, value: Bytes, whether: Atom) -> None:
        old = self.get(state, cell)
        if cell[1] is None:
            state.places[cell] = self._anything_from(old + value, [])
        else:
            state.places[cell] = self._reader.shallow(choose(whether, [old, value]))

    def _anything_from(self, row: Bytes, others: list[Form]) -> Bytes:
        return unknown_quadword("", sources=self._reader.settled(row) + others)

    def _content_on_entry(self, place: Place) -> Bytes:
        if isinstance(place, int):
            return unknown_quadword(f"what was left in ${place}")
        region, offset = place
        if region == STACK:
            return unknown_quadword("what was left on the stack")
        if region == TABLES:
            assert offset is not None
            return self._table_row(offset)
        pointer = self.pointers[region]
        claim = None if offset is None else claim_at(pointer.before, offset // 16)
        public = pointer.reads and not is_secret(pointer, claim)
        return unknown_quadword("" if public else f"the content of {region}", claim)

    def _table_row(self, address: int) -> Bytes:
        row = bytearray(16)
        for start, data, _ in self._program.segments:
            for at in range(max(start, address), min(start + len(data), address + 16)):
                row[at - address] = data[at - start]
        return tuple(row)

    def _unprovable(self, cause: str) -> Unprovable:
        return Unprovable(Finding(self._reader.address, "bounds", cause))


def claim_at(claims: Sequence[Claim], index: int) -> Claim | None:
    return claims[index] if index < len(claims) else None


def is_secret(pointer: Pointer, claim: Claim | None) -> bool:
    return pointer.secret and (claim is None or claim.secret)
