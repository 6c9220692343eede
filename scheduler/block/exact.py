"""Exact search with CP-SAT: a small graph whole, a large one through windows.

A window is a stretch of an order that is already good. Its instructions may move, those before it stay, and
those after it all move up by as many cycles as the window can save. Windows far enough apart do not affect
each other, so they are solved side by side. Each solver runs on one thread under a limit of work, which
makes the answer independent of the executor and of the machine's speed.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, NamedTuple

from spulab.isa.processor import EVEN, ODD
from spulab.scheduler.analysis.graph import Graph
from spulab.scheduler.block.order import by_time
from spulab.support.progress import track

if TYPE_CHECKING:
    from ortools.sat.python.cp_model import CpSolver

WHOLE_GRAPH = 160
"""Instructions."""
_WINDOW = 90
_WORK_FOR_WHOLE, _WORK_FOR_WINDOW = 2.0, 0.1
"""In CP-SAT's deterministic seconds."""


class _Problem(NamedTuple):
    pipes: list[int]
    edges: list[tuple[int, int, int]]
    earliest: list[int]
    before_end: list[int]
    """Each instruction issues at least this many cycles before the end, which is to be minimised."""
    known: list[int]
    known_end: int
    work: float


class _Solution(NamedTuple):
    times: list[int]
    end: int
    bound: int


def solve_whole(
    graph: Graph, times: Sequence[int], afterwards: Mapping[int, int], executor: Executor | None
) -> tuple[list[int], int]:
    """The best order found, and a proved bound on the cycles of any."""
    edges = [(node, other, cycles) for node in range(len(graph)) for other, cycles in graph.successors[node]]
    before_end = [1 + afterwards.get(node, 0) for node in range(len(graph))]
    end = max(time + cycles for time, cycles in zip(times, before_end, strict=True))
    problem = _Problem(graph.pipes, edges, graph.heads(), before_end, list(times), end, _WORK_FOR_WHOLE)
    solution = _solve_all([problem], executor)[0]
    return solution.times, solution.bound


def solve_windows(graph: Graph, times: Sequence[int], executor: Executor | None) -> list[int]:
    """An order that is no longer. Three rounds put each stretch inside some window."""
    times = list(times)
    for turn in range(3):
        spans = _spans(graph, times, turn * _WINDOW // 2)
        windows = [[node for node in range(len(graph)) if times[node] in span] for span in spans]
        problems = [_window(graph, times, nodes, span) for nodes, span in zip(windows, spans, strict=True)]
        solutions = _solve_all(problems, executor)
        for nodes, span, solution in reversed(list(zip(windows, spans, solutions, strict=True))):
            times = [time - (span.stop - solution.end) * (time >= span.stop) for time in times]
            for node, time in zip(nodes, solution.times, strict=True):
                times[node] = time
    return times


def _spans(graph: Graph, times: Sequence[int], start: int) -> list[range]:
    """Stretches of cycles in which both pipes have an idle slot, further apart than any edge is long."""
    ordered = [times[node] for node in by_time(graph, times)]
    busy = set(zip(graph.pipes, times, strict=True))
    gap = max(graph.latencies)
    spans: list[range] = []
    while start < len(ordered):
        span = range(ordered[start], ordered[min(start + _WINDOW, len(ordered)) - 1] + 1)
        useful = all(any((pipe, cycle) not in busy for cycle in span) for pipe in (EVEN, ODD))
        spans += [span] * useful
        resume = span.stop + gap if useful else (span.start + span.stop + 1) // 2
        while start < len(ordered) and ordered[start] < resume:
            start += 1
    return spans


def _window(graph: Graph, times: Sequence[int], nodes: list[int], span: range) -> _Problem:
    index = {node: position for position, node in enumerate(nodes)}
    edges = [
        (index[n], index[other], cycles)
        for n in nodes
        for other, cycles in graph.successors[n]
        if other in index
    ]
    earliest = [
        max(
            [
                span.start,
                *(times[other] + cycles for other, cycles in graph.predecessors[n] if other not in index),
            ]
        )
        for n in nodes
    ]
    before_end = [
        max(
            [
                1,
                *(
                    cycles - times[other] + span.stop
                    for other, cycles in graph.successors[n]
                    if other not in index
                ),
            ]
        )
        for n in nodes
    ]
    pipes, known = [graph.pipes[n] for n in nodes], [times[n] for n in nodes]
    return _Problem(pipes, edges, earliest, before_end, known, span.stop, _WORK_FOR_WINDOW)


def _solve_all(problems: Sequence[_Problem], executor: Executor | None) -> list[_Solution]:
    solutions = executor.map(_solve, problems) if executor else map(_solve, problems)
    return list(track(solutions, "Searching with CP-SAT", len(problems)))


def _solve(problem: _Problem) -> _Solution:
    from ortools.sat.python import cp_model

    model = cp_model.CpModel()
    end = model.new_int_var(0, problem.known_end, "")
    times = [model.new_int_var(earliest, problem.known_end, "") for earliest in problem.earliest]
    for before, after, cycles in problem.edges:
        model.add(times[after] >= times[before] + cycles)
    for time, cycles, known in zip(times, problem.before_end, problem.known, strict=True):
        model.add(time + cycles <= end)
        model.add_hint(time, known)
    model.add_hint(end, problem.known_end)
    for pipe in (EVEN, ODD):
        mine = (time for time, its in zip(times, problem.pipes, strict=True) if its == pipe)
        model.add_no_overlap([model.new_fixed_size_interval_var(time, 1, "") for time in mine])
    model.minimize(end)

    solver = solver_for(problem.work)
    if solver.solve(model) not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
        return _Solution(problem.known, problem.known_end, 0)
    found = [solver.value(time) for time in times]
    return _Solution(found, solver.value(end), math.ceil(solver.best_objective_bound - 1e-6))


def solver_for(work: float) -> CpSolver:
    from ortools.sat.python import cp_model

    solver = cp_model.CpSolver()
    solver.parameters.num_workers = 1
    solver.parameters.max_deterministic_time = work
    solver.parameters.linearization_level = 0
    # With symmetry detection on, OR-Tools 9.15 raises IndexError on some of these models.
    solver.parameters.symmetry_level = 0
    # Ctrl-C must reach Python, and not just cut this search short.
    solver.parameters.catch_sigint_signal = False
    return solver
