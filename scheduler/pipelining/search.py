"""Finds the shortest interval at which a loop can be scheduled and given registers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

from spulab.isa.processor import Processor
from spulab.scheduler.analysis.paths import Edge, slowest_dependence_cycle
from spulab.scheduler.block.search import Effort
from spulab.scheduler.compilation import Settings
from spulab.scheduler.ir.operations import Op
from spulab.scheduler.pipelining import exact, modulo
from spulab.scheduler.pipelining.body import Body, LoopSteps, build_body, dependences
from spulab.scheduler.pipelining.expand import Expansion, expand
from spulab.scheduler.pipelining.overlap import HORIZON
from spulab.scheduler.pipelining.rebalance import rebalanced
from spulab.scheduler.pipelining.registers import Timetable, assign_registers, least_unrolling
from spulab.scheduler.pipelining.spill import with_reloads
from spulab.scheduler.pipelining.tighten import tightened
from spulab.simulator.timing.hazards import ERRATUM_RUN, FIRST_HBRP_WITHIN, SECOND_HBRP_WITHIN

MOST_STEPS = 700
"""A longer loop has enough to do within an iteration."""
_MOST_WORDS = 2400
"""Of the prologue, the kernel and the epilogues together, roughly."""
_MOST_UNROLLING = 16
_MOST_FOR_EXACT, _MOST_EXACT_INTERVALS = 250, 6
_TRIES_IN_THE_BUDGET, _TIGHTENING, _FAILING = 12, 4, 2
"""Tightening a schedule, and failing to find one, are this many times the work of finding one."""
_EDGES_FOR_A_NODE = 2
"""Where accesses to memory may overlap, it is their many edges that make tightening slow."""
_HOPELESS = 1.1
"""No other order is tried once one needs this many times the registers that there are."""
_WORTHWHILE_KERNEL = 100
"""Cycles. A kernel that pays for its `hbrp` is unrolled to this length, where they cost 2% at most."""


class _Budget(NamedTuple):
    orders: int
    """Tried at each interval."""
    compared: int
    """Schedules of the same interval, of which the smallest code is kept."""
    work: int


_BUDGETS = {
    Effort.FAST: _Budget(4, 1, 8_000),
    Effort.DEFAULT: _Budget(24, 3, 24_000),
    Effort.BEST: _Budget(96, 8, 400_000),
}


class Limits(NamedTuple):
    """What no schedule of a loop can beat, in cycles per pass."""

    pipes: int
    recurrence: Fraction
    """With the order of memory accesses, and of stores against exits."""
    through_memory: bool
    chain: tuple[Op, ...]

    @property
    def bound(self) -> Fraction:
        return max(Fraction(self.pipes), self.recurrence)


def limits(body: Body, edges: list[Edge], cpu: Processor) -> Limits:
    pace, ring = slowest_dependence_cycle(len(body.nodes), edges)
    accesses = set(body.memory)
    through_memory = any((edge.earlier, edge.later, edge.age) in accesses for edge in ring)
    chain = tuple(body.nodes[edge.later].op for edge in ring)
    return Limits(max(modulo.slot_loads(modulo.slots_of(body, cpu))), pace, through_memory, chain)


class Outcome(NamedTuple):
    expansion: Expansion | None
    """None if no schedule beats the one to beat."""
    limits: Limits
    least_interval: int
    """Every shorter one is ruled out, by the limits or by CP-SAT."""
    registers: int
    """How many there were for the loop's own values."""


def pipeline(forms: Sequence[LoopSteps], settings: Settings, spill_area: range, *, to_beat: int) -> Outcome:
    """Tries for an iteration every fewer than `to_beat` cycles. The forms are tried from the lowest bound up,
    also with their pipes balanced; and if registers were short, with reloads."""
    cpu = settings.cpu
    work = _Work(_BUDGETS[settings.effort].work)
    loops = [*forms, *filter(None, (rebalanced(form, cpu) for form in forms))]
    searches = [_Search(loop, settings, work) for loop in loops]
    searches.sort(key=lambda search: (search.least, len(search.loop.ahead)))
    best = searches[0].run(to_beat)
    if searches[0].ran_out_of_registers:
        reloading = (
            with_reloads(loop, cpu, spill_area) for loop in (forms[-1], rebalanced(forms[-1], cpu)) if loop
        )
        searches[1:1] = (_Search(loop, settings, work) for loop in reloading if loop)
    for search in searches[1:]:
        outcome = search.run(best.expansion.timetable.interval if best.expansion else to_beat)
        if outcome.expansion:
            best = outcome._replace(least_interval=min(best.least_interval, outcome.least_interval))
    return best


@dataclass
class _Work:
    left: int
    """In nodes that are given a time, summed over all tries for one loop."""


class _Search:
    def __init__(self, loop: LoopSteps, settings: Settings, work: _Work) -> None:
        self.loop, self.work, self.effort, self.executor = loop, work, settings.effort, settings.executor
        self.cpu = cpu = settings.cpu
        self.body = body = build_body(loop, cpu)
        self.budget = _BUDGETS[self.effort]
        self.ran_out_of_registers = False
        self.guarded = dependences(body, cpu, early_loads=False)
        self.free = dependences(body, cpu, early_loads=loop.early_loads)
        self.guarded_pace = slowest_dependence_cycle(len(body.nodes), self.guarded)[0]
        self.odd_load = modulo.slot_loads(modulo.slots_of(body, cpu))[1]
        self.limits = limits(body, self.free, cpu)
        self.least = math.ceil(self.limits.bound)

    def run(self, to_beat: int) -> Outcome:
        known, least = self.limits, self.least
        found = self._shortest(least, to_beat)
        interval = found.timetable.interval if found else to_beat
        if self.effort is Effort.BEST and len(self.body.nodes) <= _MOST_FOR_EXACT:
            open_intervals = range(least, interval)[-_MOST_EXACT_INTERVALS:]
            problems = [self._problem(self.free, interval, 0) for interval in open_intervals]
            questions = [exact.Question.of(problem) for problem in problems]
            answers = list((self.executor.map if self.executor else map)(exact.solve, questions))
            for problem, answer in reversed(list(zip(problems, answers, strict=True))):
                found = self._smallest(problem, filter(None, [answer.times])) or found
            for problem, answer in zip(problems, answers, strict=True):
                least += answer.impossible and problem.interval == least
        return Outcome(found, known, least, len(self.body.free))

    def _shortest(self, least: int, to_beat: int) -> Expansion | None:
        """Most loops fit at once. If one does not fit at the longest interval that is worth having either,
        no other is tried."""
        missed, found = least - 1, None
        for interval in (least, least + 1, to_beat - 1 - to_beat // 64):
            if missed < interval < to_beat:
                if found := self._by_heuristics(interval):
                    break
                missed = interval if interval <= least + 1 else missed
        while found and (interval := (missed + found.timetable.interval) // 2) > missed:
            shorter = self._by_heuristics(interval)
            missed, found = (missed, shorter) if shorter else (interval, found)
        return found

    def _problem(self, edges: list[Edge], interval: int, spare: int) -> modulo.Problem:
        return modulo.Problem(
            self.body, edges, modulo.slots_of(self.body, self.cpu, spare), interval, self.cpu
        )

    def _by_heuristics(self, interval: int) -> Expansion | None:
        # Loads run ahead of their exit only where the interval calls for it.
        choices = []
        if interval >= self.guarded_pace:
            choices.append(self.guarded)
        if self.loop.early_loads and interval < 1.25 * self.guarded_pace:
            choices.append(self.free)
        for edges in choices if self.work.left > 0 else ():
            table = modulo.distances(len(self.body.nodes), edges, interval)
            assert table is not None
            for spare in self._spares(interval):
                problem = self._problem(edges, interval, spare)
                if found := self._smallest(problem, self._schedules(problem, table)):
                    return found
        return None

    def _schedules(self, problem: modulo.Problem, table: modulo.Distances) -> Iterator[list[int]]:
        size = len(self.body.nodes)
        tries = min(self.budget.orders, max(self.budget.work // (_TRIES_IN_THE_BUDGET * size), 4))
        for times in modulo.schedules(problem, table, tries):
            self.work.left -= size * (_FAILING if times is None else 1)
            if times is not None:
                yield times

    def _spares(self, interval: int) -> list[int]:
        """How many odd slots at the kernel's head to keep for `hbrp`, in order of preference."""
        wanted = 1 if 2 * (interval + 1) <= SECOND_HBRP_WITHIN else 2
        possible = min(wanted, interval - self.odd_load) if self.cpu.hint_erratum else 0
        return [possible, 0] if possible else [0]

    def _smallest(self, problem: modulo.Problem, found: Iterable[list[int]]) -> Expansion | None:
        expansions = self._expansions(problem, itertools.islice(found, 2 * self.budget.compared + 2))
        return min(itertools.islice(expansions, self.budget.compared), key=self._rank, default=None)

    def _rank(self, expansion: Expansion) -> tuple[Fraction, int, int]:
        paid = (
            self._paid_prefetches(expansion.timetable)
            if expansion.unrolling * expansion.timetable.period >= ERRATUM_RUN
            else 0
        )
        return Fraction(paid, expansion.unrolling), expansion.timetable.stages, expansion.unrolling

    def _paid_prefetches(self, timetable: Timetable) -> int:
        """How many of the erratum's two `hbrp` find no idle slot."""
        if not self.cpu.hint_erratum:
            return 0
        busy = {slot % timetable.period for slot in timetable.slots}
        idle = [slot for slot in range(1, SECOND_HBRP_WITHIN, 2) if slot % timetable.period not in busy]
        return 2 - min(len(idle), 2 if idle and idle[0] < FIRST_HBRP_WITHIN else 1)

    def _expansions(self, problem: modulo.Problem, found: Iterable[list[int]]) -> Iterator[Expansion]:
        for times in found:
            self.work.left -= max(_TIGHTENING * len(times), len(problem.edges) // _EDGES_FOR_A_NODE)
            timetable = Timetable.of(self.body, problem.interval, tightened(problem, times))
            if timetable.stages >= HORIZON:
                continue
            for unrolling in self._unrollings(timetable):
                registers = assign_registers(timetable, unrolling)
                if registers is not None and (
                    expansion := expand(timetable, registers, unrolling, self.loop)
                ):
                    yield expansion
                    break
            else:
                self.ran_out_of_registers = True
                if self.work.left <= 0 or timetable.mean_live > _HOPELESS * len(self.body.free):
                    return

    def _unrollings(self, timetable: Timetable) -> list[int]:
        least, stages = least_unrolling(timetable), timetable.stages
        exits = len(self.body.exits)

        def fits(unrolling: int) -> bool:
            passes = (stages - 1 + unrolling) * (1 + exits * (stages - 1) / 2)
            return unrolling <= _MOST_UNROLLING and passes * len(self.body.nodes) <= _MOST_WORDS

        choices = [least, least + 1]
        if self._paid_prefetches(timetable) and least * timetable.period >= ERRATUM_RUN:
            choices[:0] = range(-(-_WORTHWHILE_KERNEL // timetable.interval), least, -1)
        return [unrolling for unrolling in choices if fits(unrolling)]
