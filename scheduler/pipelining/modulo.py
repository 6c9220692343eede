"""Gives each node a time, such that an iteration can start every `interval` cycles.

This is iterative modulo scheduling: nodes take a free slot within the window that the placed ones leave,
and evict others when there is none. Several orders are tried, since none suits every loop.
"""

from __future__ import annotations

import heapq
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from spulab.isa.instruction_set import Unit
from spulab.isa.processor import EVEN, ODD, Processor
from spulab.scheduler.analysis.paths import Edge
from spulab.scheduler.analysis.pipes import blocks_issue
from spulab.scheduler.pipelining.body import Body

_FAR = 1 << 28
_UNBOUNDED = _FAR // 2
_PLACEMENTS_PER_NODE = 8

Distances = NDArray[np.int32]


def slots_of(body: Body, cpu: Processor, spare: int = 0) -> list[tuple[int, ...]]:
    """The slots that each node takes, counted from its cycle's even one.

    The exit that closes the kernel also takes the `spare` odd slots after it, to keep them for `hbrp`.
    """
    slots: list[tuple[int, ...]] = [
        tuple(range(2 * cpu.double_issue_gap)) if blocks_issue(node.op.definition, cpu) else (node.pipe,)
        for node in body.nodes
    ]
    slots[body.exits[-1]] = tuple(range(ODD, 2 * spare + 2, 2))
    return slots


def slot_loads(slots: Sequence[Sequence[int]]) -> tuple[int, int]:
    pipes = [slot % 2 for taken in slots for slot in taken]
    return pipes.count(EVEN), pipes.count(ODD)


def distances(count: int, edges: Sequence[Edge], interval: int) -> Distances | None:
    """The least time from each node to each other, or None if a recurrence needs a longer interval."""
    table = np.full((count, count), -_FAR, np.int32)
    for earlier, later, delay, age in edges:
        table[earlier, later] = max(table[earlier, later], delay - age * interval)
    for via in range(count):
        if table[via, via] > 0:
            return None
        np.maximum(table, table[:, via, None] + table[via], out=table)
    return None if table.diagonal().max() > 0 else table


@dataclass(frozen=True)
class Problem:
    body: Body
    edges: Sequence[Edge]
    slots: Sequence[tuple[int, ...]]
    interval: int
    cpu: Processor


class Table:
    """Who holds each slot of one interval."""

    def __init__(self, problem: Problem) -> None:
        self.slots = problem.slots
        self.size = 2 * problem.interval
        self.holders: list[int | None] = [None] * self.size
        self.busy = bytearray(2 * problem.interval), bytearray(2 * problem.interval)
        """By pipe, for two intervals in a row, so that a search need not wrap."""
        self.units = [node.op.definition.unit for node in problem.body.nodes]
        mixed = Unit.FP6 in self.units and Unit.FP7 in self.units
        self.fp7_shadow = range(1, problem.cpu.fp7_to_fp6 if mixed else 0)

    def conflicts(self, node: int, time: int) -> list[int]:
        found = [self.holders[(2 * time + slot) % self.size] for slot in self.slots[node]]
        if self.fp7_shadow and self.units[node] in (Unit.FP6, Unit.FP7):
            way, rival = (-1, Unit.FP7) if self.units[node] is Unit.FP6 else (1, Unit.FP6)
            near = (self.holders[2 * (time + way * gap) % self.size] for gap in self.fp7_shadow)
            found += [other for other in near if other is not None and self.units[other] is rival]
        return [other for other in found if other is not None]

    def first_free(self, node: int, times: range) -> int | None:
        """Of at most one interval's times."""
        if len(self.slots[node]) > 1 or self.fp7_shadow or not times:
            return next((time for time in times if not self.conflicts(node, time)), None)
        busy, lowest = self.busy[self.slots[node][0]], min(times[0], times[-1])
        start = lowest % (self.size // 2)
        found = (busy.find if times.step > 0 else busy.rfind)(0, start, start + len(times))
        return None if found < 0 else lowest + found - start

    def take(self, node: int, time: int) -> None:
        self._set(node, time, node)

    def release(self, node: int, time: int) -> None:
        self._set(node, time, None)

    def _set(self, node: int, time: int, holder: int | None) -> None:
        for slot in self.slots[node]:
            at = (2 * time + slot) % self.size
            self.holders[at] = holder
            self.busy[at % 2][at // 2] = self.busy[at % 2][(at + self.size) // 2] = holder is not None


def schedules(problem: Problem, table: Distances, tries: int) -> Iterator[list[int] | None]:
    """The times that each of `tries` orders finds."""
    count = len(problem.body.nodes)
    within = distances(count, [edge for edge in problem.edges if not edge.age], problem.interval)
    assert within is not None
    depth, height = np.maximum(within.max(axis=0), 0), np.maximum(within.max(axis=1), 0)
    place = np.arange(count) * (problem.interval / count)
    # A node on a recurrence with little slack has few places to go, so it goes early.
    tight = _FAR * (table.diagonal() > -max(problem.interval // 4, 2))
    orders = [
        (True, depth), (False, height), (True, place), (False, -place),
        (True, depth + tight), (False, height + tight), (True, depth - height), (False, height - depth),
    ]  # fmt: skip
    for number in range(tries):
        backwards, priority = orders[number % len(orders)]
        if number >= len(orders):
            noise = random.Random(number)
            priority = priority + np.array([noise.random() * (2 + number % 7) for _ in range(count)])
        ranking = sorted(range(count), key=lambda n: (-priority[n], -n if backwards else n))
        yield _place_all(problem, table, ranking, backwards, (-height if backwards else depth).tolist())


def _place_all(
    problem: Problem, table: Distances, ranking: list[int], backwards: bool, ideal: list[int]
) -> list[int] | None:
    count, interval = len(ranking), problem.interval
    rank = {node: position for position, node in enumerate(ranking)}
    waiting = list(range(count))
    slots = Table(problem)
    into = np.ascontiguousarray(table.T)
    # A node's time, or if it has none, one so far away that it limits nothing.
    low, high = np.full(count, -_FAR, np.int32), np.full(count, _FAR, np.int32)
    last_time: dict[int, int] = {}
    for _ in range(_PLACEMENTS_PER_NODE * count):
        node = ranking[heapq.heappop(waiting)]
        earliest, latest = int((low + into[node]).max()), int((high - table[node]).min())
        way = -1 if backwards else 1
        near, far = (latest, earliest) if backwards else (earliest, latest)
        start = near if abs(near) < _UNBOUNDED else way * min(way * ideal[node], way * far)
        onwards = range(start, way * min(way * far + 1, way * start + interval), way)
        back = range(start, way * max(way * near - 1, way * start - interval), -way)
        time = slots.first_free(node, onwards)
        if time is None:
            time = slots.first_free(node, back)
        if time is None:
            # Never the same place twice running, or two nodes would evict each other for ever.
            repeated = node in last_time and way * (last_time[node] - start) >= 0
            time = last_time[node] + way if repeated else start
            too_near = (low + into[node] > time) | (high - table[node] < time)
            for other in {*slots.conflicts(node, time), *np.flatnonzero(too_near).tolist()}:
                slots.release(other, int(low[other]))
                low[other], high[other] = -_FAR, _FAR
                heapq.heappush(waiting, rank[other])
        slots.take(node, time)
        low[node] = high[node] = last_time[node] = time
        if not waiting:
            return [int(time) for time in low]
    return None
