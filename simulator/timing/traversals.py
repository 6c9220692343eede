"""The timing model's remembered answers. A *traversal* is a block, entered in one state and left one way."""

from __future__ import annotations

import bisect
import enum
import functools
import itertools
import weakref
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spulab.isa.instruction_set import Flow, Instruction
from spulab.isa.processor import Processor
from spulab.simulator.blocks import Block
from spulab.simulator.timing import hazards
from spulab.simulator.timing import step as timing
from spulab.simulator.timing.hazards import Exposure, Hazard
from spulab.simulator.timing.hints import Hint, Hints, Miss
from spulab.simulator.timing.step import Op, Pipeline, Stall

_TRAVERSALS_KEPT = 256
"""For each block."""
_STRETCH = 64
STALLS = tuple(Stall)
TAKEN, AS_HINTED = 1, 2
EXITS = 4
"""A block's way out is the sum of those two that hold of its last branch, or 0 if it has none."""


class Count(enum.IntEnum):
    """The columns of a table of counters. One for each of `STALLS` follows from `STALL`."""

    EXECUTED = 0
    CYCLES = 1
    PAIRED = 2
    ODD_PIPE = 3
    BRANCHES = 4
    TAKEN = 5
    MISPREDICTED = 6
    STALL = 7


COLUMNS = Count.STALL + len(STALLS)


class State:
    """A state of the timing model and the hazard detectors. Equal states are one object, cheap to hash."""

    _numbers = itertools.count(1)

    def __init__(self, cpu: Processor, pipeline: Pipeline, exposure: Exposure) -> None:
        self.cpu, self.pipeline, self.exposure = cpu, pipeline, exposure
        self.number = next(self._numbers)

    @classmethod
    def of(cls, cpu: Processor, pipeline: Pipeline, exposure: Exposure) -> State:
        key = cpu, pipeline, exposure
        return _STATES.get(key) or _STATES.setdefault(key, cls(*key))


_STATES: weakref.WeakValueDictionary[object, State] = weakref.WeakValueDictionary()


class Wait(enum.IntEnum):
    """The columns of what is remembered of each instruction's issue."""

    DELAY = 0
    CAUSE = 1
    """An index into `STALLS`, or -1."""
    REGISTER = 2
    """The one waited for, or -1."""


class Stretch(NamedTuple):
    """The answer for some consecutive instructions of a block."""

    waits: NDArray[np.int64]
    stalls: list[tuple[int, Stall, int]]
    """(address, cause, cycles)."""
    hazards: list[tuple[Hazard, int]]
    target_slots: list[int]
    hint: Hint | None
    miss: Miss | None
    after: State


def _stretch(block: Block, start: int, state: State, way: int, blocked: int) -> Stretch:
    instructions = block.instructions[start : start + _STRETCH]
    hints = state.pipeline.hints
    if hints.queue and hints.settled and start + _STRETCH <= block.first_transfer:
        # An old hint changes nothing here, so all who enter with one share the answer.
        shared = _stretch(block, start, _with_hints(state, Hints()), way, blocked)
        return shared._replace(after=_with_hints(shared.after, hints))
    key = start, state, way, blocked
    if key not in block.stretches:
        block.stretches[key] = _time(instructions, state, way, blocked)
    return block.stretches[key]


def _with_hints(state: State, hints: Hints) -> State:
    return State.of(state.cpu, state.pipeline._replace(hints=hints), state.exposure)


def _time(instructions: tuple[Instruction, ...], state: State, way: int, blocked: int) -> Stretch:
    """Asks the timing model. `way` describes the last instruction, the only one that can be a branch."""
    cpu, pipeline, exposure = state.cpu, state.pipeline, state.exposure
    taken, as_hinted, hint = False, False, None
    waits, stalls, found, slots = [], [], [], []
    for instruction in instructions:
        op = Op.of(instruction)
        if op.definition.flow.is_branch:
            taken, as_hinted = bool(way & TAKEN), bool(way & AS_HINTED)
            hint = pipeline.hints.in_force_for(op.address)
        issue = timing.step(cpu, pipeline, op, taken=taken, as_hinted=as_hinted, blocked=blocked)
        pipeline = issue.state
        if op.definition.flow is Flow.HINT and op.target is None:
            slots.append(pipeline.hints.queue[-1].slot)
        exposure, completed = hazards.watch(cpu, exposure, op, issue, taken=taken)
        for hazard in completed:
            found.append((hazard, op.address))
        if issue.delay > 1:
            stalls += [(op.address, cause, cycles) for cause, cycles in issue.stalls.items()]
        cause = issue.cause
        register = issue.register if cause is Stall.OPERAND else -1
        waits.append((issue.delay, -1 if cause is None else STALLS.index(cause), register))
    after = State.of(cpu, pipeline, exposure)
    return Stretch(np.array(waits, np.int64), stalls, found, slots, hint, issue.miss, after)


class Traversal:
    """One way through a block, and what the timing model says of each instruction on it."""

    def __init__(self, block: Block, state: State, way: int, blocked: int) -> None:
        self.instructions = block.instructions
        self.address = block.address
        self.taken = bool(way & TAKEN)

        # The pipeline soon forgets how a block was entered, so its traversals share most stretches.
        stretches = []
        for start in range(0, len(block), _STRETCH):
            is_last = start + _STRETCH >= len(block)
            stretches.append(_stretch(block, start, state, way if is_last else 0, blocked))
            state = stretches[-1].after
        self.waits: NDArray[np.int64] = np.concatenate([stretch.waits for stretch in stretches])
        """For each instruction, a row of `Wait`."""
        self._stalls = [stretch.stalls for stretch in stretches]
        self.hazards = [hazard for stretch in stretches for hazard in stretch.hazards]
        self.cycles = int(self.waits[:, Wait.DELAY].sum())
        self.first_delay = int(self.waits[0, Wait.DELAY])
        self.target_slots = [slot for stretch in stretches for slot in stretch.target_slots]
        """Where each hint through a register puts its target. The same for every way out."""
        self.hint = stretches[-1].hint
        """The one in force for the last branch. The same for every way out."""
        self.miss = stretches[-1].miss
        self.after = state

    def issued_within(self, cycles: float) -> int:
        """How many of its instructions issue in so many cycles."""
        if self.cycles <= cycles:
            return len(self.instructions)
        return bisect.bisect_right(self.cycles_through, cycles)

    @functools.cached_property
    def cycles_through(self) -> list[int]:
        """For each instruction, the cycles up to and including its issue."""
        return list(itertools.accumulate(self.waits[:, Wait.DELAY].tolist()))

    def rows(self) -> NDArray[np.int64]:
        """The counters of each instruction."""
        delays = self.waits[:, Wait.DELAY]
        rows = np.zeros((len(delays), COLUMNS), np.int64)
        rows[:, Count.EXECUTED] = 1
        rows[:, Count.CYCLES] = delays
        rows[:, Count.PAIRED] = delays == 0
        rows[:, Count.ODD_PIPE] = [self.after.cpu.pipe_of(item.definition) for item in self.instructions]
        for address, cause, cycles in itertools.chain.from_iterable(self._stalls):
            rows[(address - self.address) // 4, Count.STALL + STALLS.index(cause)] = cycles
        rows[-1, Count.BRANCHES] = self.instructions[-1].definition.flow.is_branch
        rows[-1, Count.TAKEN] = self.taken
        rows[-1, Count.MISPREDICTED] = self.miss is not None
        return rows

    @functools.cached_property
    def totals(self) -> NDArray[np.int64]:
        totals: NDArray[np.int64] = self.rows().sum(axis=0)
        return totals


def traversal(block: Block, state: State, way: int = 0, blocked: int = 0) -> Traversal:
    key = state, way, blocked
    found = block.traversals.get(key)
    if found is None:
        if len(block.traversals) >= _TRAVERSALS_KEPT:
            block.traversals.clear()
            block.stretches.clear()
        found = block.traversals[key] = Traversal(block, state, way, blocked)
    return found
