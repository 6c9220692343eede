"""The unroll pass: pays for a loop's counters, pointer steps and exit test once for several iterations.

guard:  to `rest`, unless at least n iterations are left
fast:   n iterations with no test; again while at least n more are left
after:  the source's own test: to `rest` if any are left
...
rest:   the source's loop, out of line
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from spulab.isa.instruction_set import Flow, Memory
from spulab.isa.processor import Processor
from spulab.isa.traits import added_constant
from spulab.scheduler.analysis.bound import recurrence_bound
from spulab.scheduler.analysis.iterations import few_iterations, mean_iterations
from spulab.scheduler.analysis.pipes import pipe_loads
from spulab.scheduler.analysis.sums import address_sources
from spulab.scheduler.compilation import Compilation
from spulab.scheduler.ir.function import BasicBlock, Decision, Function, Loop, Tally
from spulab.scheduler.ir.operations import Op, is_move, is_zero_test, jump, make, retargeted
from spulab.scheduler.optimise.counters import Temporaries, Test, constant_steps, exit_test, plus, step_of
from spulab.scheduler.optimise.restructure import (
    editable,
    has_plain_hints,
    may_restructure,
    rebuild,
    temporary,
)
from spulab.scheduler.optimise.select import MOST_SELECTS, selects_in
from spulab.scheduler.optimise.simplify import live_before, without_dead_work
from spulab.scheduler.pipelining.loops import obstacle

_MOST_INSTRUCTIONS, _MOST_FOR_ALL_ITERATIONS = 420, 1500
_UNKNOWN_COUNT_FACTORS, _INNER_FACTORS, _KNOWN_COUNT_FACTORS = (2, 4, 8), (2, 4), range(2, 17)
_WORTH_UNROLLING = Fraction(99, 100)
_WORTH_MORE = Fraction(995, 1000)
_DISPLACEMENTS = range(-8192, 8192, 16)
_LONGEST_STEP = 32767
_NOT_A_REGISTER = 1 << 20


@dataclass(frozen=True)
class Unrolled:
    branch: str
    """The source's. The others are the labels of the new branches."""
    guard: str
    fast: str
    after: str
    rest: str
    factor: int
    goes_on_if_zero: bool

    def translate(self, decisions: Sequence[Decision]) -> list[Decision]:
        result, count = [], 0
        for decision in decisions:
            if decision.branch != self.branch:
                result.append(decision)
            elif decision.outcome == self.goes_on_if_zero:
                count += 1
            else:
                result += self._decisions(count + 1)
                count = 0
        return result + (self._decisions(count) if count else [])

    def _decisions(self, count: int) -> list[Decision]:
        (rounds, left), on = divmod(count, self.factor), self.goes_on_if_zero
        result = [Decision(self.guard, not rounds)]
        if rounds:
            result += [Decision(self.fast, False)] * (rounds - 1) + [Decision(self.fast, True)]
            result.append(Decision(self.after, on == bool(left)))
        if left:
            result += [Decision(self.rest, on)] * (left - 1) + [Decision(self.rest, not on)]
        return result


def unroll_loops(compilation: Compilation) -> None:
    function, settings = compilation.function, compilation.settings
    if not may_restructure(compilation) or not settings.pipeline or function.blocks[-1].flow is not Flow.JUMP:
        return
    for loop in [loop for loop in function.loops if len(loop.blocks) == 1 and obstacle(loop) is None]:
        head = loop.head
        test = exit_test(head.ops, head.code[-1]) if has_plain_hints(function, [head]) else None
        if test and (choice := _best_factor(loop, test, settings.cpu)):
            count = few_iterations(loop) or mean_iterations(loop)
            copy = editable(compilation)
            _unroll(copy, next(b for b in copy.blocks if b.label == head.label), test, *choice, count)


def _best_factor(loop: Loop, test: Test, cpu: Processor) -> tuple[int, bool] | None:
    """The factor, and whether indexed accesses get pointers of their own."""
    head, count = loop.head, few_iterations(loop) or mean_iterations(loop)
    factors: Sequence[int] = _UNKNOWN_COUNT_FACTORS
    if count:
        factors = [n for n in _KNOWN_COUNT_FACTORS if count % n <= count // 128 and n < count]
        factors = [*factors, count] if 1 < count * len(head.ops) <= _MOST_FOR_ALL_ITERATIONS else factors
    elif any(loop in outer.children for outer in head.function.loops):
        factors = _INNER_FACTORS
    longest = max(map(abs, constant_steps(head.ops).values()))
    best, to_beat = None, _pace([*head.ops, head.code[-1]], cpu) * _WORTH_UNROLLING
    for factor, rebases in itertools.product(factors, (False, True)):
        is_checkable = factor * selects_in(loop) <= MOST_SELECTS
        if test.reaches(factor) and factor * longest <= _LONGEST_STEP and is_checkable:
            code = _fast_loop(head, test, factor, rebases, itertools.count(_NOT_A_REGISTER).__next__, "")
            pace = _pace(code, cpu) / factor
            # With all its iterations in one, a loop also saves the mispredict at its end.
            pace -= Fraction(cpu.mispredict_penalty, factor) if factor == count else 0
            if pace < to_beat and factor > 1 and (factor == count or len(code) <= _MOST_INSTRUCTIONS):
                best, to_beat = (factor, rebases), pace * _WORTH_MORE
    return best


def _pace(code: Sequence[Op], cpu: Processor) -> Fraction:
    """The fewest cycles for one iteration of this loop, once what does not change has been hoisted."""
    fixed = {source for op in code for source in op.sources}.difference(op.result for op in code)
    held: dict[int, int] = {}
    ops = []
    for value, op in enumerate(code, 2 * _NOT_A_REGISTER):
        sources = tuple(held.get(register, register) for register in op.sources)
        if op.result is not None:
            held[op.result] = sources[0] if is_move(op) else value
        if op.definition.only_computes and fixed.issuperset(sources):
            fixed.add(value)
        elif not is_move(op):
            ops.append(op.renamed(value, sources))
    read = {source for op in ops for source in op.sources}
    carried = {register: value for register, value in held.items() if register in read}
    return Fraction(max(*pipe_loads((op.definition for op in ops), cpu), recurrence_bound(ops, carried, cpu)))


class _Folder:
    """Copies instructions, but puts off the steps of counters, and folds them into what reads a counter."""

    def __init__(self, ops: Sequence[Op], rebases: bool, temporary: Temporaries) -> None:
        self.code: list[Op] = []
        self.rebases, self.temporary = rebases, temporary
        self.owed = dict.fromkeys(constant_steps(ops), 0)
        self.changing = {op.result for op in ops} - self.owed.keys()
        self._made: dict[tuple[str, int, int], int] = {}

    def add(self, op: Op) -> None:
        owed = sum(self.owed.get(register, 0) for register in op.sources)
        added = added_constant(op.definition, op.immediates)
        if op.result in self.owed:
            self.owed[op.result] += step_of(op) or 0
        elif op.result is not None and added is not None and owed:
            self.code += plus(op.result, op.sources[0], added + owed, self.temporary)
        else:
            self.code.append(self._displaced(op) or op.renamed(op.result, self._current(op.sources)))

    def pay(self) -> None:
        for register, owed in self.owed.items():
            self.code += plus(register, register, owed, self.temporary) if owed else []

    def _displaced(self, op: Op) -> Op | None:
        parts = address_sources(op) if op.definition.memory is not Memory.NONE else ()
        if self.owed.keys().isdisjoint(parts) or any(isinstance(n, str) for n in op.immediates):
            return None
        displacement = sum(self.owed.get(part, 0) for part in parts) + sum(map(int, op.immediates))
        is_indexed = len(parts) == 2
        if displacement not in _DISPLACEMENTS or (
            is_indexed and (not self.rebases or self.changing & {*parts})
        ):
            return None
        if is_indexed and ("sum", *parts) not in self._made:
            self._made["sum", parts[0], parts[1]] = pointer = self.temporary()
            self.code.append(make("a", pointer, *parts))
        base = self._made["sum", parts[0], parts[1]] if is_indexed else parts[0]
        stored = self._current(op.sources[: -len(parts)])
        access = make("stqd" if stored else "lqd", op.result, *stored, base, immediate=displacement)
        return replace(access, region=op.region, source=op.source)

    def _current(self, registers: Sequence[int]) -> tuple[int, ...]:
        for register in registers:
            owed = self.owed.get(register)
            if owed and ("stepped", register, owed) not in self._made:
                self._made["stepped", register, owed] = stepped = self.temporary()
                self.code += plus(stepped, register, owed, self.temporary)
        return tuple(self._made.get(("stepped", r, self.owed.get(r, 0)), r) for r in registers)


def _after_loop(head: BasicBlock, test: Test) -> list[Op]:
    return [*filter(None, [test.sinkable]), head.code[-1]]


def _fast_loop(
    head: BasicBlock, test: Test, factor: int, rebases: bool, temporary: Temporaries, label: str
) -> list[Op]:
    folder = _Folder(head.ops, rebases, temporary)
    for op in head.ops * factor:
        folder.add(op)
    folder.pay()
    code = [*folder.code, *test.far_from_the_end(factor, temporary, again=True)]
    assert code[-1].result is not None
    code.append(make("brnz", None, code[-1].result, immediate=label))
    return without_dead_work(code, head.live_in | live_before(_after_loop(head, test), head.live_out))


def _unroll(
    function: Function, head: BasicBlock, test: Test, factor: int, rebases: bool, count: int | None
) -> None:
    exit, branch, fresh = head.following, head.code[-1], functools.partial(temporary, function)
    assert exit is not None

    def new_block(code: list[Op], live_out: frozenset[int], stands_for: int | None) -> BasicBlock:
        block = BasicBlock(function, 0, function.new_label(), code=code, branch_label=function.new_label())
        block.live_in, block.live_out, block.stands_for = live_before(code, live_out), live_out, stands_for
        return block

    back = new_block([jump(exit.label)], exit.live_in, None)
    rest = new_block([*head.ops, branch], head.live_out, head.stands_for)
    after = new_block(_after_loop(head, test), head.live_out, None)
    fast = new_block([], head.live_in | after.live_in, head.stands_for)
    fast.code = _fast_loop(head, test, factor, rebases, fresh, fast.label)
    fast.live_in = rest.live_in = head.live_in
    rest.code[-1] = after.code[-1] = retargeted(branch, rest.label)
    guard = test.far_from_the_end(factor, fresh, again=False)
    assert guard[-1].result is not None
    fast.covers, fast.assumes, head.covers = factor, guard, 0
    head.code, head.live_out = (
        [*guard, make("brz", None, guard[-1].result, immediate=rest.label)],
        head.live_in,
    )
    source_label, head.branch_label = head.branch_label, function.new_label()
    head.prelude, head.branch_prelude = [*head.prelude, *head.branch_prelude], []

    head.target, head.following, head.likely, head.tally = rest, fast, False, None
    fast.target, fast.following, fast.likely = fast, after, count != factor
    after.target, after.following = rest, exit
    rest.target, rest.following, rest.likely = rest, back, True
    back.target = exit
    if count:
        fast.tally = Tally(count // factor, count // factor - 1)
    rest.tally = Tally(factor // 2, factor // 2 - 1)
    labels = head.branch_label, fast.branch_label, after.branch_label, rest.branch_label
    function.changes.append(Unrolled(source_label, *labels, factor, is_zero_test(branch)))
    at = head.index + 1
    rebuild(function, [*function.blocks[:at], fast, after, *function.blocks[at:], rest, back])
