"""How often a run took each passage. Every counter, warning and profile is worked out from that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.timing.hazards import Hazard
from spulab.simulator.timing.passages import COLUMNS, Passage

_PASSAGES_KEPT = 20_000
_NOTES_KEPT = 1000


class Tally:
    def __init__(self) -> None:
        self._counts: dict[Passage, int] = {}
        self.notes: dict[tuple[int, str], int] = {}
        """How often the system warned, by address and message."""
        self._unread: tuple[Sequence[Passage], NDArray[np.int64]] | None = None
        # What `_fold` took out of `_counts`. Copies share these, so they are replaced and never changed.
        self._table: NDArray[np.int64] | None = None
        self._hazards: dict[tuple[Hazard, int], int] = {}

    def copy(self) -> Tally:
        other = Tally()
        other._counts, other.notes = self._counts.copy(), self.notes.copy()
        other._table, other._hazards, other._unread = self._table, self._hazards, self._unread
        return other

    def add(self, passage: Passage, count: int = 1) -> None:
        self._counts[passage] = self._counts.get(passage, 0) + count
        if len(self._counts) > _PASSAGES_KEPT:
            self._fold()

    def add_all(self, passages: Sequence[Passage], counts: NDArray[np.int64]) -> None:
        """Many runs are asked only for their cycles, so the counts are added when they are first read."""
        self._take_in()
        self._unread = passages, counts

    def _take_in(self) -> None:
        if self._unread:
            (passages, counts), self._unread = self._unread, None
            for index in np.flatnonzero(counts).tolist():
                self.add(passages[index], int(counts[index]))

    def note(self, address: int, message: str) -> None:
        if (address, message) in self.notes or len(self.notes) < _NOTES_KEPT:
            self.notes[address, message] = self.notes.get((address, message), 0) + 1

    def _fold(self) -> None:
        """Bounds memory when a program never stops making new passages, as one that rewrites itself does."""
        self._take_in()
        self._table, self._hazards, self._counts = self.by_address(), self.hazards(), {}

    def totals(self) -> list[int]:
        self._take_in()
        totals = np.zeros(COLUMNS, np.int64) if self._table is None else self._table.sum(axis=0)
        if self._counts:
            each = np.array([passage.totals for passage in self._counts])
            totals += np.fromiter(self._counts.values(), np.int64) @ each
        return [int(total) for total in totals]

    def by_address(self) -> NDArray[np.int64]:
        """A row of counters for each word of the local store."""
        self._take_in()
        empty = self._table is None
        table = np.zeros((LOCAL_STORE_SIZE // 4, COLUMNS), np.int64) if empty else np.array(self._table)
        for passage, count in self._counts.items():
            first = passage.address // 4
            table[first : first + len(passage.instructions)] += count * passage.rows()
        return table

    def hazards(self) -> dict[tuple[Hazard, int], int]:
        self._take_in()
        found = Counter(self._hazards)
        for passage, count in self._counts.items():
            for hazard in passage.hazards:
                found[hazard] += count
        return dict(found)
