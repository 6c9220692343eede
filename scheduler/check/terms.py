"""Symbolic execution for the checker: equal numbers stand for values that are equal for all inputs."""

from __future__ import annotations

import copy
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from spulab.isa.instruction_set import Memory
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.isa.traits import linear_form, sets_float_flags
from spulab.scheduler.ir.operations import ANYWHERE, READ_ONLY, Op, is_effect, is_move, symbol_and_offset
from spulab.scheduler.optimise.rewrites import TABLE, Bytes, as_constant, bytes_of, pooled, rearranged

_WORD = 1 << 32
_LONGEST_SUM = 2400
_Parts = Sequence[tuple[int, int]]
"""Terms, each with its factor."""


class Address(NamedTuple):
    unknowns: frozenset[tuple[int, int]]
    offset: int


class Terms:
    """Numbers each distinct expression."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._store_bits: dict[int, int] = {}
        self._bytes: dict[int, Bytes] = {}
        self.summands: dict[int, tuple[int, _Parts]] = {}
        self._xored: dict[int, int] = {}
        self._xor_of: dict[int, int] = {}
        """Between a term and the mask of the terms whose exclusive or it is."""
        self._expanded: dict[int, tuple[Counter[int], int]] = {}
        self.stand_ins: Mapping[int, tuple[int, int]] = {}
        """As far as overlaps go, each of these pointers may be taken for another term plus an offset."""

    def named(self, *key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def apply(self, op: Op, sources: Sequence[int]) -> int:
        """The result of an instruction that only computes."""
        if is_move(op):
            return sources[0]
        if op.definition.mnemonic in TABLE or pooled(op):
            form = rearranged(op, [self._bytes.get(source) or bytes_of(source) for source in sources])
            if form:
                return self._of_bytes(form)
        if op.definition.mnemonic == "xor":
            return self._exclusive_or(sources)
        linear = linear_form(op.definition, op.immediates)
        if linear is None:
            return self.named(op.definition.mnemonic, op.immediates, *sources)
        constant, parts = self._with_symbols(linear.constant, linear.unknowns)
        for source, factor in zip(sources, linear.factors, strict=True):
            content = self.constant(source)
            if content and content == content[:4] * 4:
                constant += factor * int.from_bytes(content[:4])
            else:
                parts.append((source, factor))
        return self._sum(constant, parts)

    def _exclusive_or(self, sources: Sequence[int]) -> int:
        """Named by the terms that it has an odd number of times, in whatever order."""
        parts = 0
        for source in sources:
            if source not in self._xored:
                self._xored[source] = 1 << len(self._xor_of)
                self._xor_of[self._xored[source]] = source
            parts ^= self._xored[source]
        if parts not in self._xor_of:
            self._xor_of[parts] = term = self.named("xor", parts) if parts else self._of_bytes((0,) * 16)
            self._xored.setdefault(term, parts)
        return self._xor_of[parts]

    def _sum(self, constant: int, parts: _Parts) -> int:
        """In a normal form, so that a frame's push and pop cancel, and so do equal steps of two pointers."""
        flat: Counter[int] = Counter()
        total = constant
        for term, factor in parts:
            offset, inner = self.summands.get(term, (0, [(term, 1)]))
            total += factor * offset
            for part, own in inner:
                flat[part] += factor * own
        if len(flat) <= _LONGEST_SUM:
            constant, parts = total, list(flat.items())
        parts = sorted((term, factor % _WORD) for term, factor in parts if factor % _WORD)
        constant %= _WORD
        if not parts:
            return self._of_bytes(tuple(constant.to_bytes(4)) * 4)
        if not constant and len(parts) == 1 and parts[0][1] == 1:
            return parts[0][0]
        term = self.named("sum", constant, *parts)
        self.summands[term] = constant, parts
        return term

    def constant(self, term: int) -> bytes | None:
        return as_constant(self._bytes[term]) if term in self._bytes else None

    def of_constant(self, content: bytes) -> int:
        return self._of_bytes(tuple(content))

    def _of_bytes(self, form: Bytes) -> int:
        """Whatever instructions rearranged them, the same bytes are the same value."""
        if not isinstance(form[0], int) and form == bytes_of(form[0][0]):
            return form[0][0]
        term = self.named("bytes", form)
        self._bytes[term] = form
        return term

    def _with_symbols(
        self, constant: int, immediates: Sequence[int | str]
    ) -> tuple[int, list[tuple[int, int]]]:
        parts = []
        for symbol, offset in map(symbol_and_offset, immediates):
            constant += offset
            if symbol is not None:
                parts.append((self.named("symbol", symbol), 1))
        return constant, parts

    def _expand(self, constant: int, parts: _Parts) -> tuple[Counter[int], int]:
        factors: Counter[int] = Counter()
        for term, factor in parts:
            if content := self.constant(term):
                constant += factor * int.from_bytes(content[:4])
                continue
            inner, offset = self._expanded.get(term) or (Counter([term]), 0)
            constant += factor * offset
            factors.update({unknown: factor * own % LOCAL_STORE_SIZE for unknown, own in inner.items()})
        return factors, constant

    def address(self, sources: Sequence[int], immediates: Sequence[int | str]) -> Address:
        """The sum of the sources' preferred words and the immediates."""
        # A term's number is higher than those of its parts, so rising order works from the inside out.
        needed, waiting = set(), list(sources)
        for term in waiting:
            if term in self.summands and term not in self._expanded and term not in needed:
                needed.add(term)
                waiting += (part for part, _ in self.summands[term][1])
        for term in sorted(needed):
            self._expanded[term] = self._expand(*self.summands[term])
        constant, symbols = self._with_symbols(0, immediates)
        return _reduced(*self._expand(constant, [*symbols, *((source, 1) for source in sources)]))

    def for_overlaps(self, address: Address) -> Address:
        if not self.stand_ins:
            return address
        factors: Counter[int] = Counter()
        constant = address.offset
        for term, factor in address.unknowns:
            stand_in, offset = self.stand_ins.get(term, (term, 0))
            factors[stand_in] += factor
            constant += factor * offset
        return _reduced(factors, constant)

    def store_bit(self, store: int) -> int:
        """Sets of stores are bit masks."""
        return 1 << self._store_bits.setdefault(store, len(self._store_bits))


def _reduced(factors: Mapping[int, int], constant: int) -> Address:
    pairs = ((term, factor % LOCAL_STORE_SIZE) for term, factor in factors.items())
    return Address(frozenset(pair for pair in pairs if pair[1]), constant % LOCAL_STORE_SIZE)


class World:
    """Memory and all else outside the registers, along one path through the code.

    A load or a store is named by its operands and by the earlier stores that may overlap it. So two paths
    agree exactly if they do the same things, with those that may overlap in the same order.
    """

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.done: dict[int, Op] = {}
        """Every store and effect so far."""
        self.floats: set[int] = set()
        """Every operation that may have set a flag."""
        self._last_effect = self._last_status_access = -1
        self._forget_stores()

    def _forget_stores(self) -> None:
        self._stores = 0
        self._in_region: defaultdict[str, int] = defaultdict(int)
        self._from_base: defaultdict[Hashable, int] = defaultdict(int)
        self._at: dict[Address, int] = {}

    def fork(self) -> World:
        other = copy.copy(self)
        other.done, other.floats, other._at = dict(self.done), set(self.floats), dict(self._at)
        other._in_region, other._from_base = self._in_region.copy(), self._from_base.copy()
        return other

    def run(self, op: Op, sources: Sequence[int]) -> int:
        """Executes any instruction but a branch or a hint, and gives its result."""
        definition = op.definition
        if definition.memory is not Memory.NONE and not pooled(op):
            return self._access(op, sources)
        term = self.terms.apply(op, sources)
        if is_effect(definition):
            term = self._last_effect = self.terms.named("effect", term, self._last_effect, self._stores)
            self.done[term] = op
            self._forget_stores()
            if definition.uses_status:
                self._last_status_access = term
        elif sets_float_flags(definition):
            term = self.terms.named("under", term, self._last_status_access)
            self.floats.add(term)
        return term

    def _access(self, op: Op, sources: Sequence[int]) -> int:
        is_store = op.definition.memory is Memory.STORE
        stored, parts = (sources[:1], sources[1:]) if is_store else ((), sources)
        address = self.terms.address(parts, op.immediates)
        if op.region == READ_ONLY and not is_store:
            return self.terms.named("constant", address)
        place = self.terms.for_overlaps(address)
        overlapping = self._stores
        if op.region != ANYWHERE:
            overlapping = self._in_region[op.region] | self._in_region[ANYWHERE]
        if same_base := self._from_base[place.unknowns]:
            near = 0
            for distance in range(-15, 16):
                near |= self._at.get(Address(place.unknowns, (place.offset + distance) % LOCAL_STORE_SIZE), 0)
            overlapping &= ~same_base | near
        term = self.terms.named("access", op.region, address, self._last_effect, overlapping, *stored)
        if is_store:
            self.done[term] = op
            bit = self.terms.store_bit(term)
            self._stores |= bit
            self._in_region[op.region] |= bit
            self._from_base[place.unknowns] |= bit
            self._at[place] = self._at.get(place, 0) | bit
        return term
