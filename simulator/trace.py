"""Every instruction that a run executed, with its issue cycle and what it waited for.

A run records only which passages it took, eight bytes a block. The arrays are spelt out on first use.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spulab.isa.instruction_set import Flow, Instruction, Unit
from spulab.simulator.timing.passages import STALLS, Passage
from spulab.simulator.timing.step import Stall

LONGEST_TRACE = 20_000_000
"""In instructions."""


class Executed(NamedTuple):
    """One execution of an instruction."""

    instruction: Instruction
    cycle: int
    paired: bool
    """Whether it issued in the same cycle as the instruction before it."""
    stall_cycles: int
    """The cycles just before it in which nothing issued."""
    cause: Stall | None
    """What stalled it, or, with no stall cycles, kept it from pairing."""
    register: int | None
    """The register that it waited for."""
    waited_for: int | None
    """The index in the trace of the instruction that it waited for."""
    taken: bool
    mispredicted: bool


class Trace:
    """A sequence of `Executed`, and the same facts as NumPy arrays with one entry for each."""

    def __init__(self, passages: Sequence[Passage], length: int) -> None:
        """The first `length` of `passages`; a resumed run appends to the same list."""
        self._log, self._length = passages, length

    @functools.cached_property
    def _passages(self) -> Sequence[Passage]:
        return self._log[: self._length]

    @functools.cached_property
    def _ends(self) -> NDArray[np.int64]:
        return np.cumsum([len(passage.instructions) for passage in self._passages], dtype=np.int64)

    def _spell(self, values: Callable[[Passage], ArrayLike], dtype: type[np.generic]) -> NDArray[Any]:
        rows = {passage: np.asarray(values(passage), dtype) for passage in set(self._passages)}
        return np.concatenate([np.empty(0, dtype), *(rows[passage] for passage in self._passages)])

    def _each(self, value: Callable[[Instruction], int], dtype: type[np.generic]) -> NDArray[Any]:
        return self._spell(lambda passage: [value(item) for item in passage.instructions], dtype)

    def _at_ends(self, value: Callable[[Passage], bool]) -> NDArray[np.bool_]:
        marks = np.zeros(len(self), np.bool_)
        marks[self._ends - 1] = [value(passage) for passage in self._passages]
        return marks

    @functools.cached_property
    def addresses(self) -> NDArray[np.int32]:
        return self._each(lambda instruction: instruction.address, np.int32)

    @functools.cached_property
    def words(self) -> NDArray[np.uint32]:
        """The instructions as they were when they ran."""
        return self._each(lambda instruction: instruction.word, np.uint32)

    @functools.cached_property
    def cycles(self) -> NDArray[np.int64]:
        """Issue cycles."""
        delays: NDArray[np.int64] = self._spell(lambda passage: passage.waits[:, 0], np.int64)
        return np.cumsum(delays) - 1

    @functools.cached_property
    def stall_cycles(self) -> NDArray[np.int64]:
        return self._spell(lambda passage: np.maximum(passage.waits[:, 0] - 1, 0), np.int64)

    @functools.cached_property
    def causes(self) -> NDArray[np.int8]:
        """Indexes into the keys of `Run.stalls`, or -1."""
        return self._spell(lambda passage: passage.waits[:, 1], np.int8)

    @functools.cached_property
    def registers(self) -> NDArray[np.int8]:
        """The register waited for, or -1."""
        return self._spell(lambda passage: passage.waits[:, 2], np.int8)

    @functools.cached_property
    def taken(self) -> NDArray[np.bool_]:
        return self._at_ends(lambda passage: passage.taken)

    @functools.cached_property
    def mispredicted(self) -> NDArray[np.bool_]:
        return self._at_ends(lambda passage: passage.mispredicted)

    @functools.cached_property
    def waited_for(self) -> NDArray[np.int32]:
        """The index of the instruction waited for, or -1: a register's writer, the branch, the hint..."""
        found = np.full(len(self), -1, np.int32)

        def blame_latest(cause: Stall, marks: NDArray[Any], wanted: NDArray[Any] | None = None) -> None:
            waiting = np.flatnonzero(self.causes == STALLS.index(cause))
            distance = 0
            while len(waiting):
                distance += 1
                hit = marks[waiting - distance] == (True if wanted is None else wanted[waiting])
                found[waiting[hit]] = waiting[hit] - distance
                waiting = waiting[~hit]

        writes = self._each(lambda item: -1 if item.write is None else item.write, np.int8)
        blame_latest(Stall.OPERAND, writes, self.registers)
        blame_latest(Stall.HINT, self._each(lambda item: item.definition.flow is Flow.HINT, np.bool_))
        blame_latest(Stall.FP7, self._each(lambda item: item.definition.unit is Unit.FP7, np.bool_))
        for cause in (Stall.MISPREDICT, Stall.DOUBLE):
            blame_latest(cause, np.ones(len(self), np.bool_))
        return found

    def __len__(self) -> int:
        return int(self._ends[-1]) if self._length else 0

    def __getitem__(self, index: int) -> Executed:
        index = range(len(self))[index]
        which = int(np.searchsorted(self._ends, index, side="right"))
        passage, from_end = self._passages[which], index - int(self._ends[which])
        delay, cause, register = passage.waits[from_end].tolist()
        waited_for = int(self.waited_for[index])
        return Executed(
            passage.instructions[from_end],
            int(self.cycles[index]),
            delay == 0,
            max(delay - 1, 0),
            None if cause < 0 else STALLS[cause],
            None if register < 0 else register,
            None if waited_for < 0 else waited_for,
            from_end == -1 and passage.taken,
            from_end == -1 and passage.mispredicted,
        )

    def __iter__(self) -> Iterator[Executed]:
        return map(self.__getitem__, range(len(self)))
