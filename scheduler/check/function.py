"""Checks a whole scheduled function against its source, pipelined loops included.

Both run on symbols, from each *cut* to the next ones. A cut is the start of a block of the source, marked in
the result too. There the two hold equal symbols in the registers that are said to matter and unrelated ones
in all others, so a wrong claim about what matters is caught like any other fault. They must test the same
symbols, and for each outcome reach the same cut or leave the function in the same way, with the same
stores, effects and floating-point operations done and equal symbols in the registers that matter there.

A pipelined loop is followed through its prologue P and once through its kernel K, out of every exit. If K
covers n iterations of the source's body B, then P;K must also leave the same state as B^n;P. By induction
P;K^i is B^(ni);P, so each exit is right for every pass count. (The idea is Tristan and Leroy's, POPL 2010.)

Taken on trust: what the code outside the function needs, and which of the source's accesses may overlap.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from spulab.isa.abi import STACK_POINTER
from spulab.isa.instruction_set import Flow, OperandKind
from spulab.isa.traits import branch_test
from spulab.scheduler.check.claims import Claims, Cut, Item, KernelHead, Place, Places, Slot, WrongSchedule
from spulab.scheduler.check.terms import Terms, World
from spulab.scheduler.ir.listing import spell
from spulab.scheduler.ir.operations import Op, is_spill

_MOST_STEPS = 2_000_000
_MOST_TESTS = 4000


class Code:
    def __init__(self, items: Sequence[Item]) -> None:
        self.items = items
        self.labels = {item: index for index, item in enumerate(items) if isinstance(item, str)}
        self.cuts = {item.block: index for index, item in enumerate(items) if isinstance(item, Cut)}


@dataclass
class Run:
    code: Code
    position: int
    is_source: bool
    world: World
    held: dict[Place, int]
    block: int
    claims: Claims
    frame: int | None = None
    """The term that `$1` must hold when a spill slot is used."""
    written: set[Place] = field(default_factory=set)
    inputs: set[Place] = field(default_factory=set)
    """Read before they were written. Forks share it."""

    def read(self, place: Place) -> int:
        if place not in self.written:
            self.inputs.add(place)
        if place not in self.held:
            self.held[place] = self._unwritten(place)
        return self.held[place]

    def _unwritten(self, place: Place) -> int:
        if self.is_source and isinstance(place, int) and (maker := self.claims.constants.get(place)):
            return World(self.world.terms).run(maker, [self.read(source) for source in maker.sources])
        return self.world.terms.named("unknown", self.is_source, place)

    def fork(self, position: int) -> Run:
        return replace(
            self, position=position, world=self.world.fork(), held=dict(self.held), written=set(self.written)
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
                    if item.result is not None:
                        self._write(item.result, self.world.terms.named("own address"))
                elif flow.is_branch or flow is Flow.STOP:
                    return item
                elif not item.definition.is_filler:
                    self._execute(item)
        raise WrongSchedule("the code loops without a test")

    def _execute(self, op: Op) -> None:
        if is_spill(op) and not self.is_source:
            slot = self._slot(op)
            source, result = (op.sources[0], slot) if op.result is None else (slot, op.result)
            self._write(result, self.read(source))
            return
        term = self.world.run(op, [self.read(register) for register in op.sources])
        if op.result is not None:
            self._write(op.result, term)

    def _write(self, place: Place, term: int) -> None:
        if place == STACK_POINTER and not self.is_source and term != self.read(place):
            # What the slots held now lies at other offsets.
            self.held = {other: held for other, held in self.held.items() if not isinstance(other, Slot)}
        self.held[place] = term
        self.written.add(place)

    def _slot(self, op: Op) -> Slot:
        is_displaced = any(operand.kind is OperandKind.DISPLACEMENT for operand in op.definition.operands)
        offset = op.immediates[0] if is_displaced and op.sources[-1] == STACK_POINTER else None
        if not isinstance(offset, int) or offset not in self.claims.spill_area:
            raise WrongSchedule(f"'{spell(op)}' is outside the area for spills")
        if self.frame not in (None, self.read(STACK_POINTER)):
            raise WrongSchedule(f"'{spell(op)}' comes while $1 is not at the frame")
        return Slot(offset)

    def target(self, branch: Op) -> int | None:
        return None if branch.definition.indirect else self.code.labels.get(str(branch.immediates[-1]))

    def next_position(self, test: Op, zero: bool) -> int | None:
        """None if the branch is taken and leaves the function."""
        taken = zero == branch_test(test.definition).taken_if_zero
        return self.target(test) if taken else self.position


def check_function(source: Sequence[Item], result: Sequence[Item], claims: Claims) -> None:
    """Raises `WrongSchedule` unless `result` does what `source` does."""
    before, after = Code(source), Code(result)
    for label in sorted(claims.entries):
        if label not in after.labels or cut_at(before, before.labels[label]) != cut_at(
            after, after.labels[label]
        ):
            raise WrongSchedule(f"{label} does not lead to its block")
    if cut_at(after, 0) != 0:
        raise WrongSchedule("the function does not start with its first block")
    calls = (
        n
        for n, op in enumerate(source)
        if isinstance(op, Op) and op.definition.flow in (Flow.CALL, Flow.STOP)
    )
    entries = (0, *(before.labels[label] for label in claims.entries), *(call + 1 for call in calls))
    if any(claims.known.get(cut_at(before, position) or 0) for position in entries):
        raise WrongSchedule("a constant is claimed where other code may have changed it")
    for block in after.cuts:
        _Comparison(before, after, claims, block).run()


def cut_at(code: Code, position: int) -> int | None:
    for index in range(position, len(code.items)):
        item = code.items[index]
        if isinstance(item, Cut):
            return item.block
        if isinstance(item, Op) and not item.definition.is_filler:
            break
    return None


class _Head(NamedTuple):
    """Where a path passed a kernel's head."""

    position: int
    tests_before: int


class _Path(NamedTuple):
    source: Run
    result: Run
    outcomes: tuple[bool, ...]
    """Of the tests so far: whether each found zero."""
    head: _Head | None


class _Comparison:
    """From one cut."""

    def __init__(self, before: Code, after: Code, claims: Claims, block: int) -> None:
        self.before, self.after, self.claims, self.block = before, after, claims, block
        self.terms = Terms()
        self.terms.stand_ins = {
            self._source().read(name): (self.terms.named("group", group), offset)
            for name, (group, offset) in claims.shared_pointers.get(block, {}).items()
        }

    def _source(self) -> Run:
        start = self.before.cuts[self.block] + 1
        known = self.claims.known.get(self.block, {})
        held: dict[Place, int] = {name: self.terms.of_constant(content) for name, content in known.items()}
        return Run(self.before, start, True, World(self.terms), held, self.block, self.claims)

    def _result(self, source: Run) -> Run:
        """The result at the cut, in the state that corresponds to the source's."""
        held = {place: source.read(name) for place, name in self.claims.at_cut[self.block].items()}
        frame = None if self.claims.frame is None else source.read(self.claims.frame)
        start = self.after.cuts[self.block] + 1
        return Run(self.after, start, False, source.world.fork(), held, self.block, self.claims, frame)

    def run(self) -> None:
        source = self._source()
        paths = [_Path(source, self._result(source), (), None)]
        laps = []
        for _ in range(_MOST_TESTS):
            if not paths:
                break
            source, result, outcomes, head = path = paths.pop()
            stop = result.advance(marks=True)
            if isinstance(stop, KernelHead):
                if head is None:
                    result.written, result.inputs = set(), set()
                    paths.append(path._replace(head=_Head(result.position, len(outcomes))))
                elif head.position == result.position:
                    laps.append((result, outcomes, head.tests_before))
                else:
                    raise WrongSchedule("one kernel leads into another")
            elif isinstance(stop, Cut):
                if source.advance(until=stop) != stop:
                    raise WrongSchedule(f"block {self.block} leads to the wrong block")
                self._compare(source, result, self.claims.at_cut[stop.block])
                self._check_constants(source, stop.block)
            else:
                assert not isinstance(stop, str)
                for zero, following in self._branch(source, result, stop):
                    paths.append(_Path(*following, (*outcomes, zero), head))
        if paths:
            raise WrongSchedule(f"block {self.block} never reaches another")
        for lap in laps:
            self._check_lap(*lap)

    def _branch(self, source: Run, result: Run, new: Op | None) -> list[tuple[bool, tuple[Run, Run]]]:
        old = source.advance()
        outside = self.claims.needed_outside[source.block]
        if not isinstance(old, Op) or new is None:
            if old is not new:
                raise WrongSchedule("only one of the two runs off the function's end")
            self._compare(source, result, outside)
            return []
        if list(map(source.read, old.sources)) != list(map(result.read, new.sources)):
            raise WrongSchedule(f"'{spell(new)}' has other operands than in the source")
        if old.definition.flow is not Flow.CONDITIONAL or source.target(old) is None:
            if transfer_of(source, old) != transfer_of(result, new):
                raise WrongSchedule(f"'{spell(new)}' is not the source's '{spell(old)}'")
            self._compare(
                source, result, {place: name for place, name in outside.items() if place != old.result}
            )
            if old.definition.flow is not Flow.CONDITIONAL:
                self._check_coming_back(source, result, new)
                return []
        elif new.definition.flow is not Flow.CONDITIONAL or (
            branch_test(old.definition).bits != branch_test(new.definition).bits
        ):
            raise WrongSchedule(f"'{spell(new)}' is not the source's test")
        onward = []
        for zero in (False, True):
            positions = source.next_position(old, zero), result.next_position(new, zero)
            if positions[0] is not None and positions[1] is not None:
                onward.append((zero, (source.fork(positions[0]), result.fork(positions[1]))))
            elif positions != (None, None):
                raise WrongSchedule(f"'{spell(new)}' leads to the wrong place")
        return onward

    def _check_coming_back(self, source: Run, result: Run, branch: Op) -> None:
        """After a call or a `stop`."""
        if branch.definition.flow is Flow.JUMP:
            return
        following = cut_at(self.before, source.position)
        if following != cut_at(self.after, result.position):
            raise WrongSchedule(f"'{spell(branch)}' comes back to the wrong block")
        if branch.definition.flow is Flow.STOP and following is not None:
            self._compare(source, result, self.claims.at_cut[following])

    def _compare(self, source: Run, result: Run, places: Places) -> None:
        compare_effects(source, result)
        for place, name in places.items():
            if source.read(name) != result.read(place):
                raise WrongSchedule(f"{_spell_place(place)} has the wrong value after block {source.block}")

    def _check_constants(self, source: Run, block: int) -> None:
        for name, content in self.claims.known.get(block, {}).items():
            if source.read(name) != self.terms.of_constant(content):
                raise WrongSchedule(f"${name} is not the constant that block {block} takes it for")

    def _check_lap(self, lapped: Run, outcomes: tuple[bool, ...], in_prologue: int) -> None:
        """P;K against B^n;P."""
        in_kernel = len(outcomes) - in_prologue
        if not in_kernel or outcomes[in_kernel:] != outcomes[:in_prologue]:
            raise WrongSchedule("the kernel does not repeat the source's tests")
        source = self._source()
        if _follow(source, outcomes[:in_kernel]).advance(until=Cut(self.block)) != Cut(self.block):
            raise WrongSchedule("the kernel does not cover whole iterations")
        self._check_constants(source, self.block)
        again = _follow(self._result(source), outcomes[:in_prologue])
        if again.advance(marks=True) != KernelHead() or again.position != lapped.position:
            raise WrongSchedule("the prologue does not lead to the kernel")
        compare_effects(again, lapped)
        for place in sorted(lapped.inputs, key=_spell_place):
            if again.read(place) != lapped.read(place):
                raise WrongSchedule(f"{_spell_place(place)} has the wrong value when the kernel starts again")


def transfer_of(run: Run, branch: Op) -> tuple[object, ...]:
    """A call to a place within the function is known by its block, whatever label it has."""
    inside = run.target(branch) if branch.definition.flow.is_branch else None
    if inside is None:
        return branch.definition, branch.result, branch.immediates
    block = cut_at(run.code, inside)
    if block is None:
        raise WrongSchedule(f"'{spell(branch)}' leads into the middle of a block")
    return branch.definition, branch.result, block


def _spell_place(place: Place) -> str:
    return f"the slot at {place.offset}($1)" if isinstance(place, Slot) else f"${place}"


def _follow(run: Run, outcomes: Sequence[bool]) -> Run:
    for zero in outcomes:
        test = run.advance()
        position = run.next_position(test, zero) if isinstance(test, Op) else None
        if position is None:
            raise WrongSchedule("an iteration leaves the function")
        run.position = position
    return run


def compare_effects(expected: Run, found: Run) -> None:
    for term, op in found.world.done.items():
        if term not in expected.world.done:
            raise WrongSchedule(f"'{spell(op)}' is not done so, or not in that order, in the source")
    for term, op in expected.world.done.items():
        if term not in found.world.done:
            raise WrongSchedule(f"the source's '{spell(op)}' is missing")
    missing = expected.world.floats - found.world.floats
    if found.world.floats - expected.world.floats or (missing and expected.claims.keeps_flags):
        raise WrongSchedule("the floating-point operations differ from the source's")
