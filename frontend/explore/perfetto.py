"""A run's calls and stalls in the Trace Event format, which Perfetto opens."""

from __future__ import annotations

import functools
import json
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from spulab.explore.structure import calls
from spulab.simulator.run import Run
from spulab.simulator.timing.step import TIMING_MODEL_VERSION
from spulab.simulator.timing.traversals import STALLS, Traversal, Wait

PERFETTO_FORMAT_VERSION = 1
MOST_STALLS = MOST_CALLS = 500_000
"""Past this many, the longest are kept: Perfetto cannot open a file of gigabytes."""

_CALLS, _STALLS = 1, 2
_json = functools.partial(json.dumps, separators=(",", ":"))


class _Longest:
    """Picks the longest of a row of events as they go by, given how often each length occurs."""

    def __init__(self, lengths: Mapping[int, int], most: int) -> None:
        self.left_out = max(sum(lengths.values()) - most, 0)
        self.shortest = self._room = 0
        for length in sorted(lengths, reverse=True):
            if most > 0:
                self.shortest, self._room, most = length, most, most - lengths[length]

    def takes(self, length: int) -> bool:
        if length == self.shortest:
            self._room -= 1
            return self._room >= 0
        return length > self.shortest


def perfetto_json(run: Run) -> Iterator[str]:
    """The file, in parts. Perfetto's unit is time, so one cycle is shown as one microsecond."""
    names = [
        {
            "ph": "M",
            "pid": 1,
            "name": "process_name",
            "args": {"name": f"SPU ({run.cpu.name}), 1 us = 1 cycle"},
        },
        {"ph": "M", "pid": 1, "tid": _CALLS, "name": "thread_name", "args": {"name": "calls"}},
        {"ph": "M", "pid": 1, "tid": _STALLS, "name": "thread_name", "args": {"name": "stalls"}},
    ]
    yield '{"traceEvents":' + _json(names).removesuffix("]")

    longest_calls = _Longest(Counter(len(call.cycles) for call in calls(run)), MOST_CALLS)
    name_at = functools.cache(lambda address: run.program.function_at(address) or f"{address:#x}")
    kept = [call for call in calls(run) if longest_calls.takes(len(call.cycles))]
    for address, executed, cycles in sorted(
        kept, key=lambda call: (call.executed.start, -call.executed.stop)
    ):
        yield _event(_CALLS, name_at(address), cycles.start, len(cycles), {"instructions": len(executed)})
    del kept

    counts = Counter(run.trace.traversals())
    stalls = {traversal: list(_stalls(run, traversal)) for traversal in counts}
    lengths: Counter[int] = Counter()
    for traversal, count in counts.items():
        for _, length, _, _ in stalls[traversal]:
            lengths[length] += count
    longest_stalls, cycle = _Longest(lengths, MOST_STALLS), 0
    for traversal in run.trace.traversals():
        for start, length, cause, details in stalls[traversal]:
            if longest_stalls.takes(length):
                yield _event(_STALLS, cause, cycle + start, length, details)
        cycle += traversal.cycles

    about = {
        "version": PERFETTO_FORMAT_VERSION,
        "cpu": run.cpu.name,
        "timing_model": TIMING_MODEL_VERSION,
        "stalls_left_out": longest_stalls.left_out,
        "calls_left_out": longest_calls.left_out,
    }
    yield f'],"otherData":{_json(about)}}}'


def _event(track: int, name: str, start: int, cycles: int, details: dict[str, Any]) -> str:
    return "," + _json(
        {"ph": "X", "pid": 1, "tid": track, "name": name, "ts": start, "dur": cycles, "args": details}
    )


def _stalls(run: Run, traversal: Traversal) -> Iterator[tuple[int, int, str, dict[str, str]]]:
    """Each one's start within the traversal, its length, its cause and its details."""
    delays = traversal.waits[:, Wait.DELAY]
    ends = np.cumsum(delays)
    for index in np.flatnonzero(delays > 1).tolist():
        delay, cause, register = traversal.waits[index].tolist()
        instruction = traversal.instructions[index]
        details = {"address": f"{instruction.address:#x}"}
        if line := run.program.lines.get(instruction.address):
            details["source"] = str(line.location)
        details["instruction"] = str(instruction)
        if register >= 0:
            details["waits for"] = f"${register}"
        yield int(ends[index]) - delay, delay - 1, STALLS[cause].value, details
