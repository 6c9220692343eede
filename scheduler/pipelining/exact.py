"""Modulo scheduling by CP-SAT, under a limit of work so that every machine gives the same answer."""

from __future__ import annotations

from typing import NamedTuple

from spulab.isa.instruction_set import Unit
from spulab.scheduler.analysis.paths import Edge
from spulab.scheduler.block.exact import solver_for
from spulab.scheduler.pipelining.modulo import Problem

_WORK = 4.0
"""In CP-SAT's deterministic seconds."""


class Question(NamedTuple):
    """Plain data, to send to another process."""

    edges: list[Edge]
    slots: list[tuple[int, ...]]
    interval: int
    apart: list[tuple[int, int, int]]
    """(one, other, gap): `other` must not issue `gap` cycles after `one`."""

    @classmethod
    def of(cls, problem: Problem) -> Question:
        units = list(enumerate(node.op.definition.unit for node in problem.body.nodes))
        apart = [
            (one, other, gap)
            for one, first in units
            if first is Unit.FP7
            for other, second in units
            if second is Unit.FP6
            for gap in range(1, problem.cpu.fp7_to_fp6)
        ]
        return cls(list(problem.edges), list(problem.slots), problem.interval, apart)


class Answer(NamedTuple):
    times: list[int] | None
    impossible: bool


def solve(question: Question) -> Answer:
    from ortools.sat.python import cp_model

    edges, slots, interval, apart = question
    model = cp_model.CpModel()
    # If there is a schedule, there is one in which no path spans more stages than this.
    stages = len(slots) * (1 + -(-max([1, *(edge.delay for edge in edges)]) // interval))
    rows = [model.new_int_var(0, interval - 1, "") for _ in slots]
    times = [model.new_int_var(0, (stages + 1) * interval, "") for _ in slots]
    for row, time in zip(rows, times, strict=True):
        model.add(time == row + interval * model.new_int_var(0, stages, ""))
    model.add(rows[0] == 0)
    for earlier, later, delay, age in edges:
        model.add(times[later] >= times[earlier] + delay - age * interval)

    def row_after(node: int, cycles: int) -> cp_model.IntVar:
        if not cycles:
            return rows[node]
        row = model.new_int_var(0, interval - 1, "")
        model.add_modulo_equality(row, rows[node] + cycles, interval)
        return row

    for pipe in (0, 1):
        model.add_all_different(
            [
                row_after(node, slot // 2)
                for node, taken in enumerate(slots)
                for slot in taken
                if slot % 2 == pipe
            ]
        )
    shadows = {(one, gap): row_after(one, gap) for one, gap in dict.fromkeys((a, c) for a, _, c in apart)}
    for one, other, gap in apart:
        model.add(rows[other] != shadows[one, gap])

    solver = solver_for(_WORK)
    status = solver.solve(model)
    found = status in (cp_model.OPTIMAL, cp_model.FEASIBLE)
    return Answer([solver.value(time) for time in times] if found else None, status == cp_model.INFEASIBLE)
