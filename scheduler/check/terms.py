"""Symbolic execution for the checkers: equal numbers stand for values that are equal for all inputs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence

from spulab.isa.instruction_set import Memory
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.scheduler.ir.operations import ANYWHERE, READ_ONLY, Op, is_effect, is_move, symbol_and_offset
from spulab.scheduler.optimise.rewrites import TABLE, Bytes, as_constant, bytes_of, pooled, rearranged


class Terms:
    """Numbers each distinct expression."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._sums: dict[int, tuple[tuple[Hashable, ...], int]] = {}
        self._store_bits: dict[int, int] = {}
        self._bytes: dict[int, Bytes] = {}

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
        term = self.named(op.definition.mnemonic, op.immediates, *sources)
        if op.definition.mnemonic in ("ai", "il", "ila"):
            self._sums[term] = self.address(sources, op.immediates)
        return term

    def constant(self, term: int) -> bytes | None:
        return as_constant(self._bytes.get(term, ()))

    def _of_bytes(self, form: Bytes) -> int:
        """Whatever instructions rearranged them, the same bytes are the same value."""
        if not isinstance(form[0], int) and form == bytes_of(form[0][0]):
            return form[0][0]
        term = self.named("bytes", form)
        self._bytes[term] = form
        if content := as_constant(form):
            self._sums[term] = (), int.from_bytes(content[:4], "big")
        return term

    def address(
        self, sources: Sequence[int], immediates: Sequence[int | str]
    ) -> tuple[tuple[Hashable, ...], int]:
        """A sum of preferred words and immediates, as its unknown parts and a constant."""
        unknowns: list[Hashable] = []
        offset = 0
        for source in sources:
            parts, constant = self._sums.get(source, ((source,), 0))
            unknowns += parts
            offset += constant
        for symbol, constant in map(symbol_and_offset, immediates):
            unknowns += [symbol] if symbol is not None else []
            offset += constant
        return tuple(sorted(unknowns, key=repr)), offset % LOCAL_STORE_SIZE

    def store_bit(self, store: int) -> int:
        """Sets of stores are bit masks."""
        return 1 << self._store_bits.setdefault(store, len(self._store_bits))


class World:
    """Memory and all else outside the registers, along one path through the code.

    A load or a store is named by its operands and by the earlier stores that may overlap it. So two paths
    agree exactly if they do the same things, with those that may overlap in the same order.
    """

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.done: dict[int, Op] = {}
        """Every store and effect so far."""
        self._last_effect = self._last_status_access = -1
        self._forget_stores()

    def _forget_stores(self) -> None:
        self._stores = 0
        self._in_region: defaultdict[str, int] = defaultdict(int)
        self._from_base: defaultdict[Hashable, int] = defaultdict(int)
        self._at: defaultdict[Hashable, dict[int, int]] = defaultdict(dict)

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
            if definition.mnemonic.startswith("fscr"):
                self._last_status_access = term
        elif definition.opaque and self._last_status_access >= 0:
            term = self.terms.named("under", term, self._last_status_access)
        return term

    def _access(self, op: Op, sources: Sequence[int]) -> int:
        is_store = op.definition.memory is Memory.STORE
        base, offset = self.terms.address(sources[is_store:], op.immediates)
        if op.region == READ_ONLY and not is_store:
            return self.terms.named("constant", base, offset)
        overlapping = self._stores
        if op.region != ANYWHERE:
            overlapping = self._in_region[op.region] | self._in_region[ANYWHERE]
        same_base, near = self._at[base], 0
        for distance in range(-15, 16) if same_base else ():
            near |= same_base.get((offset + distance) % LOCAL_STORE_SIZE, 0)
        overlapping &= ~self._from_base[base] | near
        term = self.terms.named(
            "access", op.region, base, offset, self._last_effect, overlapping, *sources[:is_store]
        )
        if is_store:
            self.done[term] = op
            bit = self.terms.store_bit(term)
            self._stores |= bit
            self._in_region[op.region] |= bit
            self._from_base[base] |= bit
            same_base[offset] = same_base.get(offset, 0) | bit
        return term
