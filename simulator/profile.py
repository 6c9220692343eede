"""Where a run's cycles went: by function, source line, basic block and instruction.

A cycle belongs to the instruction that issued in it or waited through it, so a mispredict's penalty shows at
the instruction after the branch. Every table's cycles add up to the run's.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from spulab.isa.processor import Processor
from spulab.isa.program import Program
from spulab.simulator.timing.hints import Miss
from spulab.simulator.timing.step import TIMING_MODEL_VERSION
from spulab.simulator.timing.traversals import STALLS, Count
from spulab.support.errors import Location

PROFILE_FORMAT_VERSION = 1

_Key = TypeVar("_Key", bound=Hashable)


class Cost(NamedTuple):
    """The counters of a group of instructions."""

    address: int
    """Of the group's first instruction that ran."""
    size: int
    """How many of its instructions ran."""
    entries: int
    """How often the first one ran."""
    cycles: int
    instructions: int
    dual_issues: int
    branches: int
    taken: int
    mispredicts: int
    stalls: dict[str, int]
    mispredict_causes: dict[str, int]
    """Those that occurred."""


class Profile:
    def __init__(
        self,
        program: Program,
        cpu: Processor,
        table: NDArray[np.int64],
        misses: Mapping[int, Mapping[Miss, int]],
    ) -> None:
        self._misses = misses
        self._program, self._cpu = program, cpu
        ran = np.flatnonzero(table[:, Count.EXECUTED])
        self._rows: dict[int, list[int]] = dict(zip((4 * ran).tolist(), table[ran].tolist(), strict=True))

    def _grouped(self, key: Callable[[int], _Key]) -> dict[_Key, Cost]:
        groups: dict[_Key, list[int]] = {}
        for address in self._rows:
            groups.setdefault(key(address), []).append(address)
        return {name: self._cost(addresses) for name, addresses in groups.items()}

    def _cost(self, addresses: list[int]) -> Cost:
        sums = [sum(column) for column in zip(*map(self._rows.__getitem__, addresses), strict=True)]
        causes: Counter[str] = Counter()
        for address in addresses:
            causes.update({miss.value: count for miss, count in self._misses.get(address, {}).items()})
        return Cost(
            address=addresses[0],
            size=len(addresses),
            entries=self._rows[addresses[0]][Count.EXECUTED],
            cycles=sums[Count.CYCLES],
            instructions=sums[Count.EXECUTED],
            dual_issues=sums[Count.PAIRED],
            branches=sums[Count.BRANCHES],
            taken=sums[Count.TAKEN],
            mispredicts=sums[Count.MISPREDICTED],
            stalls={cause.value: cycles for cause, cycles in zip(STALLS, sums[Count.STALL :], strict=True)},
            mispredict_causes=dict(causes),
        )

    @functools.cached_property
    def _function_at(self) -> dict[int, str]:
        functions = reversed(list(self._program.functions.items()))
        return {address: name for name, span in functions for address in range(span.start, span.stop, 4)}

    def _location(self, address: int) -> Location | None:
        line = self._program.lines.get(address)
        return line.location if line else None

    @functools.cached_property
    def functions(self) -> dict[str | None, Cost]:
        """Dearest first, without what they call. None stands for code outside every function."""
        return _dearest_first(self._grouped(self._function_at.get))

    @functools.cached_property
    def lines(self) -> dict[Location | None, Cost]:
        """Dearest first. None stands for code whose source is not known."""
        return _dearest_first(self._grouped(self._location))

    @functools.cached_property
    def instructions(self) -> dict[int, Cost]:
        """By address, in order."""
        return self._grouped(int)

    @functools.cached_property
    def blocks(self) -> dict[int, Cost]:
        """By address, in order. A block ends at a branch, and before a function or a place jumped to."""
        starts = {span.start for span in self._program.functions.values()}
        leaders: dict[int, int] = {}
        for address, row in self._rows.items():
            before = self._rows.get(address - 4)
            joined = before and not before[Count.BRANCHES] and before[Count.EXECUTED] == row[Count.EXECUTED]
            leaders[address] = leaders[address - 4] if joined and address not in starts else address
        return self._grouped(leaders.__getitem__)

    def to_dict(self) -> dict[str, Any]:
        """The profile, in a form that `json` can write."""

        def entry(cost: Cost) -> dict[str, Any]:
            name, location = self._function_at.get(cost.address), self._location(cost.address)
            return {
                "function": name,
                "offset": None if name is None else cost.address - self._program.functions[name].start,
                "file": location.file if location else None,
                "line": location.line if location else None,
                **cost._asdict(),
            }

        return {
            "format": "spulab-profile",
            "version": PROFILE_FORMAT_VERSION,
            "cpu": self._cpu.name,
            "timing_model": TIMING_MODEL_VERSION,
            "cycles": sum(row[Count.CYCLES] for row in self._rows.values()),
            "functions": [entry(cost) for cost in self.functions.values()],
            "lines": [entry(cost) for cost in self.lines.values()],
            "blocks": [entry(cost) for cost in self.blocks.values()],
            "branches": [entry(self._cost([at])) for at, row in self._rows.items() if row[Count.BRANCHES]],
        }


def _dearest_first(costs: dict[_Key, Cost]) -> dict[_Key, Cost]:
    return dict(sorted(costs.items(), key=lambda item: (-item[1].cycles, item[1].address)))
