"""The timing model's remembered answers: one for each block, incoming state and way out."""

from __future__ import annotations

import enum
import functools
import itertools
import weakref
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spulab.isa.instruction_set import Instruction
from spulab.isa.processor import Processor
from spulab.simulator.blocks import Block
from spulab.simulator.timing import hazards
from spulab.simulator.timing import step as timing
from spulab.simulator.timing.hazards import Exposure, Hazard
from spulab.simulator.timing.step import Hinted, Op, Pipeline, Stall

_PASSAGES_KEPT = 256
"""For each block."""
_STRETCH = 64
STALLS = tuple(Stall)
NO_HINT = (1 << 63) - 1
"""Otherwise the active hint is its branch's address << 32 | its target."""
EXITS = 2 * len(Hinted)


def way_out(hint: int, branch: int, following: int, taken: bool) -> int:
    """How a block's last branch went, as a number below `EXITS`. A block with no branch leaves by 0."""
    if hint >> 32 != branch:
        return 2 * Hinted.NO + taken
    return 2 * (Hinted.RIGHTLY if hint == branch << 32 | following else Hinted.WRONGLY) + taken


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


class Stretch(NamedTuple):
    waits: NDArray[np.int64]
    hazards: list[tuple[Hazard, int]]
    mispredicted: bool
    after: State


def _stretch(block: Block, start: int, state: State, way: int, blocked: int) -> Stretch:
    key = start, state, way, blocked
    if key not in block.stretches:
        block.stretches[key] = _time(block.instructions[start : start + _STRETCH], state, way, blocked)
    return block.stretches[key]


def _time(instructions: tuple[Instruction, ...], state: State, way: int, blocked: int) -> Stretch:
    """Asks the timing model. `way` describes the last instruction, the only one that can be a branch."""
    cpu, pipeline, exposure = state.cpu, state.pipeline, state.exposure
    taken, hinted = False, Hinted.NO
    waits, found = [], []
    for instruction in instructions:
        if instruction is instructions[-1]:
            taken, hinted = bool(way & 1), Hinted(way >> 1)
        op = Op.of(instruction)
        issue = timing.step(cpu, pipeline, op, taken=taken, hinted=hinted, blocked=blocked)
        pipeline = issue.state
        exposure, completed = hazards.watch(cpu, exposure, op, issue, taken=taken)
        for hazard in completed:
            found.append((hazard, instruction.address))
        cause = -1 if issue.cause is None else STALLS.index(issue.cause)
        waits.append((issue.delay, cause, -1 if issue.register is None else issue.register))
    return Stretch(np.array(waits, np.int64), found, issue.mispredicted, State.of(cpu, pipeline, exposure))


class Passage:
    """One way through a block, and what the timing model says of each instruction on it."""

    def __init__(self, block: Block, state: State, way: int, blocked: int) -> None:
        self.instructions = block.instructions
        self.address = block.address
        self.taken = bool(way & 1)
        # The pipeline soon forgets how a block was entered, so a long block's passages share most stretches.
        stretches = []
        for start in range(0, len(block), _STRETCH):
            last = start + _STRETCH >= len(block)
            stretches.append(_stretch(block, start, state, way * last, blocked))
            state = stretches[-1].after
        self.waits: NDArray[np.int64] = np.concatenate([stretch.waits for stretch in stretches])
        """For each instruction: its delay, an index into `STALLS` and the register waited for, or -1."""
        self.hazards = [hazard for stretch in stretches for hazard in stretch.hazards]
        self.cycles = int(self.waits[:, 0].sum())
        self.mispredicted = stretches[-1].mispredicted
        self.after = state

    def rows(self) -> NDArray[np.int64]:
        """The counters of each instruction."""
        delays, causes, _ = self.waits.T
        rows = np.zeros((len(delays), COLUMNS), np.int64)
        rows[:, Count.EXECUTED] = 1
        rows[:, Count.CYCLES] = delays
        rows[:, Count.PAIRED] = delays == 0
        rows[:, Count.ODD_PIPE] = [instruction.definition.unit.pipe for instruction in self.instructions]
        stalled = np.flatnonzero(delays > 1)
        rows[stalled, Count.STALL + causes[stalled]] = delays[stalled] - 1
        is_branch = self.instructions[-1].definition.flow.is_branch
        rows[-1, Count.BRANCHES : Count.STALL] = is_branch, self.taken, self.mispredicted
        return rows

    @functools.cached_property
    def totals(self) -> NDArray[np.int64]:
        totals: NDArray[np.int64] = self.rows().sum(axis=0)
        return totals


def passage(block: Block, state: State, way: int = 0, blocked: int = 0) -> Passage:
    key = state, way, blocked
    found = block.passages.get(key)
    if found is None:
        if len(block.passages) >= _PASSAGES_KEPT:
            block.passages.clear()
            block.stretches.clear()
        found = block.passages[key] = Passage(block, state, way, blocked)
    return found
