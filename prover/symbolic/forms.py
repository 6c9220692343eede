"""Exact integers as sums of multiples of unknowns, in which terms cancel."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from spulab.isa.lanes import Op, Tally

if TYPE_CHECKING:
    from spulab.prover.bounds.findings import Loss


class Atom:
    """An unknown integer from `low` to `high`.

    Through `sources`, atoms form the graph of what depends on what. Secrets and lost bits travel along it.
    """

    __slots__ = ("division", "factors", "high", "losses", "low", "operation", "region", "secret", "sources")

    def __init__(self, low: int, high: int, sources: Iterable[Form] = (), secret: str = "") -> None:
        self.low, self.high = low, high
        self.sources = [atom for form in sources for atom in form.terms]
        self.secret = secret
        """If it is a secret in itself, what it is called."""
        self.losses: tuple[Loss, ...] = ()
        self.factors: tuple[Form, Form] | None = None
        self.division: Division | None = None
        """If it is a quotient or a remainder, of what."""
        self.operation: Operation | None = None
        """If it is some other function of forms, which."""
        self.region = ""
        """If it is the address of a region of memory, that region's name."""

    @property
    def form(self) -> Form:
        return Form({self: 1})


class Derived(enum.Enum):
    """Functions that are no lane operation."""

    SAME = enum.auto()
    """Its one operand, of which a narrower range is assumed."""
    EITHER = enum.auto()
    """The first operand counts from 0, and picks among the others."""
    STEPS = enum.auto()
    """The first operand over the second, a constant that divides it."""


class Operation(NamedTuple):
    """A comparison has one operand, and compares it with 0."""

    name: Op | Tally | Derived
    operands: tuple[Form, ...]


class Division(NamedTuple):
    """`dividend` = `quotient` * 2 ** `bits` + `remainder`."""

    dividend: Form
    bits: int
    quotient: Atom
    remainder: Atom


class Form:
    """`offset` plus each atom times its coefficient. It is never changed."""

    __slots__ = ("_carries", "_key", "known_bounds", "offset", "terms")

    def __init__(self, terms: dict[Atom, int], offset: int = 0) -> None:
        self.terms, self.offset = terms, offset
        self.known_bounds: tuple[int, int] | None = None if terms else (offset, offset)
        self._key: Hashable = None
        self._carries: list[Division] | None = None

    @property
    def key(self) -> Hashable:
        """Equal for equal forms."""
        if self._key is None:
            self._key = (frozenset(self.terms.items()), self.offset)
        return self._key

    @property
    def trailing_zeros(self) -> int:
        """Every value is a multiple of 2 to this power."""
        return _trailing_zeros([self.offset, *self.terms.values()])

    @property
    def stride_bits(self) -> int:
        """Any two values differ by a multiple of 2 to this power."""
        return _trailing_zeros(self.terms.values())

    def __mul__(self, factor: int) -> Form:
        if factor in (0, 1):
            return self if factor else number(0)
        return Form({atom: times * factor for atom, times in self.terms.items()}, self.offset * factor)

    def __sub__(self, other: Form | int) -> Form:
        return self + other * -1

    def __add__(self, other: Form | int) -> Form:
        if isinstance(other, int) or not other.terms:
            return self._moved(other if isinstance(other, int) else other.offset)
        if len(other.terms) > len(self.terms):
            return other + self
        total = self._sum(other)
        carries = [d for d in (*self._shifted_back(), *other._shifted_back()) if d.quotient in total.terms]
        total._carries = carries
        for division in carries:
            if (simpler := total._without(division)) is not None:
                return simpler
        return total

    def modulo(self, bits: int) -> Form:
        """The same value modulo 2 ** `bits`, without the terms that lie wholly above."""
        size = 1 << bits
        if all(-size < times < size for times in self.terms.values()):
            return self
        return Form({atom: times for atom, times in self.terms.items() if times % size}, self.offset)

    def _moved(self, distance: int) -> Form:
        if not distance:
            return self
        moved = Form(self.terms, self.offset + distance)
        moved._carries = self._carries
        if self.known_bounds:
            moved.known_bounds = (self.known_bounds[0] + distance, self.known_bounds[1] + distance)
        return moved

    def _sum(self, other: Form) -> Form:
        terms = self.terms.copy()
        for atom, times in other.terms.items():
            if total := terms.get(atom, 0) + times:
                terms[atom] = total
            else:
                del terms[atom]
        return Form(terms, self.offset + other.offset)

    def _shifted_back(self) -> list[Division]:
        """The divisions whose quotient is here at the weight that it had in the dividend, or a multiple."""
        if self._carries is None:
            self._carries = [
                division
                for atom, times in self.terms.items()
                if (division := atom.division)
                and atom is division.quotient
                and not times % (1 << division.bits)
            ]
        return self._carries

    def _without(self, division: Division) -> Form | None:
        """Writes a quotient by its dividend and remainder if either cancels, as in `x - (x >> k << k)`."""
        dividend, bits, quotient, remainder = division
        times, rest = divmod(self.terms[quotient], 1 << bits)
        cancels = self.terms.get(remainder) == times or all(
            self.terms.get(atom) == -times * weight for atom, weight in dividend.terms.items()
        )
        if rest or not cancels:
            return None
        return self._sum(dividend * times)._sum(Form({quotient: -times << bits, remainder: -times}))


def number(value: int) -> Form:
    return Form({}, value)


def linear_sum(parts: Iterable[tuple[Form, int]]) -> Form:
    """Of forms, each with its factor. Unlike `+`, it rewrites no quotient."""
    terms: dict[Atom, int] = {}
    offset = 0
    for form, factor in parts:
        offset += factor * form.offset
        for atom, times in form.terms.items():
            terms[atom] = terms.get(atom, 0) + factor * times
    return Form({atom: times for atom, times in terms.items() if times}, offset)


def _trailing_zeros(numbers: Iterable[int]) -> int:
    merged = 1 << 64
    for value in numbers:
        merged |= value
    return (merged & -merged).bit_length() - 1
