"""Every instruction that a run executed, with its issue cycle and what it waited for.

A run records only which traversals it took, eight bytes a block. The arrays are spelt out on first use.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from spulab.isa.instruction_set import Flow, Instruction, Unit
from spulab.simulator.timing.hints import Miss
from spulab.simulator.timing.step import Op, Stall
from spulab.simulator.timing.traversals import STALLS, Traversal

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
    mispredict_cause: Miss | None


class Trace:
    """A sequence of `Executed`, and the same facts as NumPy arrays with one entry for each."""

    def __init__(self, traversals: Sequence[Traversal], length: int) -> None:
        """The first `length` of `traversals`; a resumed run appends to the same list."""
        self._log, self._length = traversals, length

    def traversals(self) -> Iterator[Traversal]:
        """The run block by block, which takes no memory."""
        return itertools.islice(self._log, self._length)

    @functools.cached_property
    def _traversals(self) -> Sequence[Traversal]:
        return self._log[: self._length]

    @functools.cached_property
    def _ends(self) -> NDArray[np.int64]:
        return np.cumsum([len(traversal.instructions) for traversal in self._traversals], dtype=np.int64)

    def _spell(self, values: Callable[[Traversal], ArrayLike], dtype: type[np.generic]) -> NDArray[Any]:
        rows = {traversal: np.asarray(values(traversal), dtype) for traversal in set(self._traversals)}
        return np.concatenate([np.empty(0, dtype), *(rows[traversal] for traversal in self._traversals)])

    def _each(self, value: Callable[[Instruction], int], dtype: type[np.generic]) -> NDArray[Any]:
        return self._spell(lambda traversal: [value(item) for item in traversal.instructions], dtype)

    def _at_ends(self, value: Callable[[Traversal], bool]) -> NDArray[np.bool_]:
        marks = np.zeros(len(self), np.bool_)
        marks[self._ends - 1] = [value(traversal) for traversal in self._traversals]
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
        delays: NDArray[np.int64] = self._spell(lambda traversal: traversal.waits[:, 0], np.int64)
        return np.cumsum(delays) - 1

    @functools.cached_property
    def stall_cycles(self) -> NDArray[np.int64]:
        return self._spell(lambda traversal: np.maximum(traversal.waits[:, 0] - 1, 0), np.int64)

    @functools.cached_property
    def causes(self) -> NDArray[np.int8]:
        """Indexes into the keys of `Run.stalls`, or -1."""
        return self._spell(lambda traversal: traversal.waits[:, 1], np.int8)

    @functools.cached_property
    def registers(self) -> NDArray[np.int8]:
        """The register waited for, or -1."""
        return self._spell(lambda traversal: traversal.waits[:, 2], np.int8)

    @functools.cached_property
    def taken(self) -> NDArray[np.bool_]:
        return self._at_ends(lambda traversal: traversal.taken)

    @functools.cached_property
    def mispredicted(self) -> NDArray[np.bool_]:
        return self._at_ends(lambda traversal: traversal.miss is not None)

    @functools.cached_property
    def mispredict_causes(self) -> dict[int, Miss]:
        """Why each mispredict happened, by its branch's index."""
        hinted: set[int | None] = set()
        seen, causes = set(), {}
        for end, traversal in zip(self._ends.tolist(), self._traversals, strict=True):
            if traversal not in seen:
                seen.add(traversal)
                hinted.update(
                    Op.of(i).branch for i in traversal.instructions if i.definition.flow is Flow.HINT
                )
            if traversal.miss:
                replaced = traversal.miss is Miss.NO_HINT and traversal.instructions[-1].address in hinted
                causes[end - 1] = Miss.REPLACED if replaced else traversal.miss
        return causes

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
        traversal, from_end = self._traversals[which], index - int(self._ends[which])
        delay, cause, register = traversal.waits[from_end].tolist()
        waited_for = int(self.waited_for[index])
        return Executed(
            traversal.instructions[from_end],
            int(self.cycles[index]),
            delay == 0,
            max(delay - 1, 0),
            None if cause < 0 else STALLS[cause],
            None if register < 0 else register,
            None if waited_for < 0 else waited_for,
            from_end == -1 and traversal.taken,
            from_end == -1 and traversal.miss is not None,
            self.mispredict_causes.get(index),
        )

    def __iter__(self) -> Iterator[Executed]:
        return map(self.__getitem__, range(len(self)))
