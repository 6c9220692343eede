"""Checks a whole scheduled function against its source, pipelined loops included.

Both run on symbols, from each *cut* to the next ones. A cut is the start of a block of the source, marked in
the result too. There the two hold equal symbols in the registers that are said to matter and unrelated ones
in all others, so a wrong claim about what matters is caught like any other fault. They must test the same
symbols, and for each outcome reach the same cut or leave the function in the same way, with the same
stores, effects and floating-point operations done and equal symbols in the registers that matter there.

A pipelined loop is followed through its prologue P and once through its kernel K, out of every exit. If K
covers n passes of the source's body B, then P;K must also leave the same state as B^n;P. By induction
P;K^i is B^(ni);P, so each exit is right for every pass count. (The idea is Tristan and Leroy's, POPL 2010.)

Taken on trust: what the code outside the function needs, and the regions of the source's accesses.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from spulab.isa.instruction_set import Flow, Unit
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.scheduler.check.block import WrongSchedule
from spulab.scheduler.check.terms import Terms, World
from spulab.scheduler.ir.listing import spell
from spulab.scheduler.ir.operations import EVEN, SPILLS, STACK, Op, is_move, move, symbol_and_offset

_MOST_STEPS = 2_000_000
_MOST_TESTS = 4000
_PART_BYTES = frozenset(count for count in range(32) if count % 8)
"""Shifts by whole bytes are known by their bytes, whichever instruction made them."""


@dataclass(frozen=True)
class Cut:
    block: int


@dataclass(frozen=True)
class KernelHead:
    """Marks where a pipelined loop starts to repeat."""


Item = Op | str | Cut | KernelHead
"""A string is a label."""


@dataclass(frozen=True)
class Claims:
    matters: Mapping[int, frozenset[int]]
    """At each cut, in the source's names."""
    needed_outside: Mapping[int, frozenset[int]]
    """When control leaves the function, or calls, from the block that starts at each cut."""
    homes: Mapping[int, int]
    entries: frozenset[str]
    """The labels that other code may come to."""
    spill_area: range = range(0)
    """Offsets from `$1` that nothing else uses."""


class _LinearTerms(Terms):
    """Knows sums of any registers, as a loop's addresses are."""

    def __init__(self) -> None:
        super().__init__()
        self._recipes: dict[int, tuple[int, Sequence[tuple[int, int]]]] = {}
        self._linear: dict[int, tuple[Counter[int], int]] = {}

    def apply(self, op: Op, sources: Sequence[int]) -> int:
        term = super().apply(op, sources)
        mnemonic = op.definition.mnemonic
        if is_move(op) or self.constant(term):
            return term
        if mnemonic in ("a", "ai", "il", "ila"):
            self._recipes[term] = self._sum(sources, op.immediates)
        elif mnemonic == "sf":
            self._recipes[term] = 0, [(sources[0], -1), (sources[1], 1)]
        elif mnemonic == "shli" and op.immediates[0] in _PART_BYTES:
            self._recipes[term] = 0, [(sources[0], 1 << int(op.immediates[0]))]
        return term

    def _sum(
        self, sources: Sequence[int], immediates: Sequence[int | str]
    ) -> tuple[int, list[tuple[int, int]]]:
        parts = [symbol_and_offset(immediate) for immediate in immediates]
        symbols = [self.named("symbol", symbol) for symbol, _ in parts if symbol is not None]
        return sum(offset for _, offset in parts), [(term, 1) for term in (*sources, *symbols)]

    def _expand(self, constant: int, parts: Sequence[tuple[int, int]]) -> tuple[Counter[int], int]:
        factors: Counter[int] = Counter()
        for term, factor in parts:
            if content := self.constant(term):
                constant += factor * int.from_bytes(content[:4], "big")
                continue
            inner, offset = self._linear.get(term) or (Counter([term]), 0)
            constant += factor * offset
            factors.update({unknown: factor * own % LOCAL_STORE_SIZE for unknown, own in inner.items()})
        return factors, constant % LOCAL_STORE_SIZE

    def address(
        self, sources: Sequence[int], immediates: Sequence[int | str]
    ) -> tuple[tuple[Hashable, ...], int]:
        # A term's number is higher than those of its parts, so rising order works from the inside out.
        needed, waiting = set(), list(sources)
        for term in waiting:
            if term in self._recipes and term not in self._linear and term not in needed:
                needed.add(term)
                waiting += (part for part, _ in self._recipes[term][1])
        for term in sorted(needed):
            self._linear[term] = self._expand(*self._recipes[term])
        factors, constant = self._expand(*self._sum(sources, immediates))
        unknowns = frozenset(
            (term, f % LOCAL_STORE_SIZE) for term, f in factors.items() if f % LOCAL_STORE_SIZE
        )
        return (self.named("sum", unknowns),), constant


class _Code:
    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self.labels = {item: index for index, item in enumerate(items) if isinstance(item, str)}
        self.cuts = {item.block: index for index, item in enumerate(items) if isinstance(item, Cut)}


@dataclass
class _Run:
    code: _Code
    position: int
    side: str
    world: World
    registers: dict[int, int]
    block: int
    floats: set[int] = field(default_factory=set)
    written: set[int] = field(default_factory=set)
    inputs: set[int] = field(default_factory=set)
    """Read before they were written. Forks share it."""

    def read(self, register: int) -> int:
        if register not in self.written:
            self.inputs.add(register)
        known = self.registers.get(register)
        return self.world.terms.named(self.side, register) if known is None else known

    def fork(self, position: int) -> _Run:
        shared = {id(item): item for item in (self.world.terms, *self.world.done.values())}
        world = copy.deepcopy(self.world, shared)
        registers, floats, written = dict(self.registers), set(self.floats), set(self.written)
        return _Run(
            self.code, position, self.side, world, registers, self.block, floats, written, self.inputs
        )

    def advance(self, *, until: Cut | None = None, marks: bool = False) -> Item | None:
        """Runs up to a test, a way out, the end (None), the cut `until`, or with `marks` any mark."""
        for _ in range(_MOST_STEPS):
            if self.position == len(self.code.items):
                return None
            item = self.code.items[self.position]
            self.position += 1
            if isinstance(item, Cut | KernelHead):
                if marks or (isinstance(item, Cut) and item == until):
                    return item
                self.block = item.block if isinstance(item, Cut) else self.block
            elif isinstance(item, Op):
                flow = item.definition.flow
                if flow is Flow.JUMP and (target := self.target(item)) is not None:
                    self.position = target
                elif flow.is_branch or flow is Flow.STOP:
                    return item
                elif item.definition.unit not in (Unit.NOP, Unit.LNOP, Unit.HINT):
                    self._execute(item)
        raise WrongSchedule("the code loops without a test")

    def _execute(self, op: Op) -> None:
        if op.region == SPILLS:
            # A slot counts as one more register, whose number is its offset below the stack.
            slot = int(op.immediates[0])
            op = move(slot, op.sources[0], EVEN) if op.result is None else move(op.result, slot, EVEN)
        term = self.world.run(op, [self.read(register) for register in op.sources])
        if op.definition.opaque:
            self.floats.add(term)
        if op.result is not None:
            self.registers[op.result] = term
            self.written.add(op.result)

    def target(self, branch: Op) -> int | None:
        return None if branch.definition.indirect else self.code.labels.get(str(branch.immediates[-1]))

    def next_position(self, test: Op, zero: bool) -> int | None:
        """None if the branch is taken and leaves the function."""
        taken = zero != ("nz" in test.definition.mnemonic)
        return self.target(test) if taken else self.position


def check_function(source: Sequence[Item], result: Sequence[Item], claims: Claims) -> None:
    """Raises `WrongSchedule` unless `result` does what `source` does."""
    before, after = _Code(source), _Code(result)
    for label in sorted(claims.entries):
        if label not in after.labels or _cut_at(before, before.labels[label]) != _cut_at(
            after, after.labels[label]
        ):
            raise WrongSchedule(f"{label} does not lead to its block")
    if _cut_at(after, 0) != 0:
        raise WrongSchedule("the function does not start with its first block")
    ops = [item for item in result if isinstance(item, Op)]
    spills = [op for op in ops if op.region == SPILLS]
    if any(op.sources[-1] != STACK or op.immediates[0] not in claims.spill_area for op in spills):
        raise WrongSchedule("a value is spilled outside the area for it")
    if spills and any(op.result == STACK for op in ops):
        raise WrongSchedule("$1 changes under the spilled values")
    for block in after.cuts:
        _Comparison(before, after, claims, block).run()


def _cut_at(code: _Code, position: int) -> int | None:
    for index in range(position, len(code.items)):
        item = code.items[index]
        if isinstance(item, Cut):
            return item.block
        if isinstance(item, Op) and item.definition.unit not in (Unit.NOP, Unit.LNOP, Unit.HINT):
            break
    return None


class _Comparison:
    """From one cut."""

    def __init__(self, before: _Code, after: _Code, claims: Claims, block: int) -> None:
        self.before, self.after, self.claims, self.block = before, after, claims, block
        self.terms = _LinearTerms()
        self.laps: list[tuple[_Run, tuple[bool, ...], int]] = []

    def _source(self) -> _Run:
        registers = {
            name: self.terms.named("start", name) for name in sorted(self.claims.matters[self.block])
        }
        return _Run(
            self.before, self.before.cuts[self.block] + 1, "source", World(self.terms), registers, self.block
        )

    def _result(self, source: _Run) -> _Run:
        """The result at the cut, in the state that corresponds to the source's."""
        run = source.fork(self.after.cuts[self.block] + 1)
        matters = self.claims.matters[self.block]
        run.registers = {self.claims.homes[name]: source.read(name) for name in sorted(matters)}
        if len(run.registers) < len(matters):
            raise WrongSchedule("two values that both matter share a register")
        run.code, run.side, run.inputs = self.after, "result", set()
        return run

    def run(self) -> None:
        source = self._source()
        # Each path: the two runs, the outcomes of the tests so far, and the kernel's head if it was passed.
        paths: list[tuple[_Run, _Run, tuple[bool, ...], tuple[int, int] | None]] = [
            (source, self._result(source), (), None)
        ]
        for _ in range(_MOST_TESTS):
            if not paths:
                break
            source, result, outcomes, head = paths.pop()
            stop = result.advance(marks=True)
            if isinstance(stop, KernelHead):
                if head is None:
                    result.written, result.inputs = set(), set()
                    paths.append((source, result, outcomes, (result.position, len(outcomes))))
                elif head[0] == result.position:
                    self.laps.append((result, outcomes, head[1]))
                else:
                    raise WrongSchedule("one kernel leads into another")
            elif isinstance(stop, Cut):
                if source.advance(until=stop) != stop:
                    raise WrongSchedule(f"block {self.block} leads to the wrong block")
                self._compare(source, result, self.claims.matters[stop.block])
            else:
                assert not isinstance(stop, str)
                for zero, following in self._branch(source, result, stop):
                    paths.append((*following, (*outcomes, zero), head))
        if paths:
            raise WrongSchedule(f"block {self.block} never reaches another")
        for lap in self.laps:
            self._check_lap(*lap)

    def _branch(self, source: _Run, result: _Run, new: Op | None) -> list[tuple[bool, tuple[_Run, _Run]]]:
        old = source.advance()
        outside = self.claims.needed_outside[source.block]
        if not isinstance(old, Op) or new is None:
            if old is not new:
                raise WrongSchedule("only one of the two runs off the function's end")
            self._compare(source, result, outside)
            return []
        if list(map(source.read, old.sources)) != list(map(result.read, new.sources)):
            raise WrongSchedule(f"'{spell(new)}' has other operands than in the source")
        same = (old.definition, old.result, old.immediates) == (new.definition, new.result, new.immediates)
        if old.definition.flow is not Flow.CONDITIONAL or source.target(old) is None:
            if not same:
                raise WrongSchedule(f"'{spell(new)}' is not the source's '{spell(old)}'")
            self._compare(source, result, outside - {old.result})
            if old.definition.flow is not Flow.CONDITIONAL:
                comes_back = old.definition.flow is not Flow.JUMP
                if comes_back and _cut_at(self.before, source.position) != _cut_at(
                    self.after, result.position
                ):
                    raise WrongSchedule(f"'{spell(new)}' comes back to the wrong block")
                if old.definition.flow is Flow.STOP and (following := _cut_at(self.before, source.position)):
                    self._compare(source, result, self.claims.matters[following])
                return []
        elif old.definition.mnemonic.replace("nz", "z") != new.definition.mnemonic.replace("nz", "z"):
            raise WrongSchedule(f"'{spell(new)}' is not the source's test")
        onward = []
        for zero in (False, True):
            positions = source.next_position(old, zero), result.next_position(new, zero)
            if positions[0] is not None and positions[1] is not None:
                onward.append((zero, (source.fork(positions[0]), result.fork(positions[1]))))
            elif positions != (None, None):
                raise WrongSchedule(f"'{spell(new)}' leads to the wrong place")
        return onward

    def _compare(self, source: _Run, result: _Run, names: frozenset[int]) -> None:
        _compare_effects(source, result)
        for name in sorted(names):
            if source.read(name) != result.read(self.claims.homes[name]):
                raise WrongSchedule(
                    f"${self.claims.homes[name]} has the wrong value after block {source.block}"
                )

    def _check_lap(self, lapped: _Run, outcomes: tuple[bool, ...], in_prologue: int) -> None:
        """P;K against B^n;P."""
        in_kernel = len(outcomes) - in_prologue
        if not in_kernel or outcomes[in_kernel:] != outcomes[:in_prologue]:
            raise WrongSchedule("the kernel does not repeat the source's tests")
        source = self._source()
        if _follow(source, outcomes[:in_kernel]).advance(until=Cut(self.block)) != Cut(self.block):
            raise WrongSchedule("the kernel does not cover whole passes")
        again = _follow(self._result(source), outcomes[:in_prologue])
        if again.advance(marks=True) != KernelHead() or again.position != lapped.position:
            raise WrongSchedule("the prologue does not lead to the kernel")
        _compare_effects(again, lapped)
        for register in sorted(lapped.inputs):
            if again.read(register) != lapped.read(register):
                raise WrongSchedule(f"${register} has the wrong value when the kernel starts again")


def _follow(run: _Run, outcomes: Sequence[bool]) -> _Run:
    for zero in outcomes:
        test = run.advance()
        position = run.next_position(test, zero) if isinstance(test, Op) else None
        if position is None:
            raise WrongSchedule("a pass leaves the function")
        run.position = position
    return run


def _compare_effects(expected: _Run, found: _Run) -> None:
    for term, op in found.world.done.items():
        if term not in expected.world.done:
            raise WrongSchedule(f"'{spell(op)}' is not done so, or not in that order, in the source")
    for term, op in expected.world.done.items():
        if term not in found.world.done:
            raise WrongSchedule(f"the source's '{spell(op)}' is missing")
    if expected.floats != found.floats:
        raise WrongSchedule("the floating-point operations differ from the source's")
