"""How often a run took each traversal. Every counter, warning and profile is worked out from that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spulab.isa.instruction_set import Flow
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.system.seam import Topic
from spulab.simulator.timing.hazards import Hazard
from spulab.simulator.timing.hints import Miss
from spulab.simulator.timing.step import Op, Stall
from spulab.simulator.timing.traversals import COLUMNS, STALLS, Count, Traversal

_WAITED = [Count.CYCLES, Count.STALL + STALLS.index(Stall.CHANNEL)]
_TRAVERSALS_KEPT = 20_000
_MESSAGES_KEPT = 8
"""For each address and topic. Later ones are counted with the last of these."""


class Tally:
    def __init__(self) -> None:
        self._counts: dict[Traversal, int] = {}
        self.notes: dict[tuple[int, Topic], dict[str, int]] = {}
        """How often the system gave each message, by address and topic."""
        self.long_waits: dict[int, int] = {}
        """By address, the cycles of waits for a channel beyond those in the traversals."""
        self._unread: tuple[Sequence[Traversal], NDArray[np.int64]] | None = None
        # What `_fold` took out of `_counts`. Copies share these, so they are replaced and never changed.
        self._table: NDArray[np.int64] | None = None
        self._hazards: dict[tuple[Hazard, int], int] = {}
        self._misses: dict[tuple[int, Miss], int] = {}
        self._hinted: frozenset[int | None] = frozenset()

    def copy(self) -> Tally:
        other = Tally()
        other._counts, other.notes = (
            self._counts.copy(),
            {key: dict(said) for key, said in self.notes.items()},
        )
        other._table, other._hazards, other._unread = self._table, self._hazards, self._unread
        other.long_waits = self.long_waits.copy()
        other._misses, other._hinted = self._misses, self._hinted
        return other

    def add(self, traversal: Traversal, count: int = 1) -> None:
        self._counts[traversal] = self._counts.get(traversal, 0) + count
        if len(self._counts) > _TRAVERSALS_KEPT:
            self._fold()

    def add_long_wait(self, address: int, cycles: int) -> None:
        self.long_waits[address] = self.long_waits.get(address, 0) + cycles

    def add_all(self, traversals: Sequence[Traversal], counts: NDArray[np.int64]) -> None:
        """Many runs are asked only for their cycles, so the counts are added when they are first read."""
        self._take_in()
        self._unread = traversals, counts

    def _take_in(self) -> None:
        if self._unread:
            (traversals, counts), self._unread = self._unread, None
            for index in np.flatnonzero(counts).tolist():
                self.add(traversals[index], int(counts[index]))

    def note(self, address: int, topic: Topic, message: str) -> None:
        said = self.notes.setdefault((address, topic), {})
        if message not in said and len(said) == _MESSAGES_KEPT:
            message = next(reversed(said))
        said[message] = said.get(message, 0) + 1

    def note_once(self, address: int, topic: Topic, message: str) -> None:
        self.notes.setdefault((address, topic), {message: 1})

    def _fold(self) -> None:
        """Bounds memory when a program never stops making new traversals, as self-modifying code does."""
        self._take_in()
        self._misses, self._hinted = self._raw_misses(), self._hinted_branches()
        self._table, self._hazards, self._counts = self.by_address(), self.hazards(), {}
        self.long_waits = {}

    def totals(self) -> list[int]:
        self._take_in()
        totals = np.zeros(COLUMNS, np.int64) if self._table is None else self._table.sum(axis=0)
        if self._counts:
            each = np.array([traversal.totals for traversal in self._counts])
            totals += np.fromiter(self._counts.values(), np.int64) @ each
        totals[_WAITED] += sum(self.long_waits.values())
        return [int(total) for total in totals]

    def by_address(self) -> NDArray[np.int64]:
        """A row of counters for each word of the local store."""
        self._take_in()
        empty = self._table is None
        table = np.zeros((LOCAL_STORE_SIZE // 4, COLUMNS), np.int64) if empty else np.array(self._table)
        for traversal, count in self._counts.items():
            first = traversal.address // 4
            table[first : first + len(traversal.instructions)] += count * traversal.rows()
        for address, cycles in self.long_waits.items():
            table[address // 4, _WAITED] += cycles
        return table

    def hazards(self) -> dict[tuple[Hazard, int], int]:
        self._take_in()
        found = Counter(self._hazards)
        for traversal, count in self._counts.items():
            for hazard in traversal.hazards:
                found[hazard] += count
        return dict(found)

    def misses(self) -> dict[int, dict[Miss, int]]:
        """Why each branch was mispredicted, and how often."""
        self._take_in()
        hinted = self._hinted_branches()
        found: dict[int, dict[Miss, int]] = {}
        for (address, miss), count in sorted(self._raw_misses().items()):
            replaced = miss is Miss.NO_HINT and address in hinted
            found.setdefault(address, {})[Miss.REPLACED if replaced else miss] = count
        return found

    def _raw_misses(self) -> dict[tuple[int, Miss], int]:
        found = Counter(self._misses)
        for traversal, count in self._counts.items():
            if traversal.miss:
                found[traversal.instructions[-1].address, traversal.miss] += count
        return dict(found)

    def _hinted_branches(self) -> frozenset[int | None]:
        ran = (item for traversal in self._counts for item in traversal.instructions)
        return self._hinted | {Op.of(item).branch for item in ran if item.definition.flow is Flow.HINT}
