"""A run's calls and stalls in the Trace Event format, which Perfetto opens."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from spulab.explore.structure import Structure
from spulab.simulator.run import Run
from spulab.simulator.timing.step import TIMING_MODEL_VERSION

PERFETTO_FORMAT_VERSION = 1
MOST_STALLS = 500_000
"""Past this many, the longest are kept: Perfetto cannot open a file of gigabytes."""
_CALLS, _STALLS = 1, 2


def perfetto_json(run: Run) -> str:
    """Perfetto's unit is time, so one cycle is shown as one microsecond."""
    trace, program = run.trace, run.program
    events: list[dict[str, Any]] = [
        {
            "ph": "M",
            "pid": 1,
            "name": "process_name",
            "args": {"name": f"SPU ({run.cpu.name}), 1 us = 1 cycle"},
        },
        {"ph": "M", "pid": 1, "tid": _CALLS, "name": "thread_name", "args": {"name": "calls"}},
        {"ph": "M", "pid": 1, "tid": _STALLS, "name": "thread_name", "args": {"name": "stalls"}},
    ]

    def add(track: int, name: str, start: int, cycles: int, details: dict[str, Any]) -> None:
        events.append(
            {"ph": "X", "pid": 1, "tid": track, "name": name, "ts": start, "dur": cycles, "args": details}
        )

    structure = Structure(run)
    names = {address: program.function_at(address) or f"{address:#x}" for address, _ in structure.calls}
    # A call lasts until the next instruction after it issues, so the calls of one caller leave no gaps.
    cycles = [*run.issue_cycles, run.cycles]
    for address, executed in sorted(
        structure.calls, key=lambda call: (call.executed.start, -call.executed.stop)
    ):
        start = cycles[executed.start]
        add(_CALLS, names[address], start, cycles[executed.stop] - start, {"instructions": len(executed)})

    stalled = np.flatnonzero(trace.stall_cycles)
    kept = np.sort(stalled[np.argsort(-trace.stall_cycles[stalled], kind="stable")[:MOST_STALLS]])
    causes = list(run.stalls)
    places = [
        _place(run, instruction.address) | {"instruction": str(instruction)} for instruction in structure.code
    ]
    columns = (trace.causes, trace.stall_cycles, structure.which, trace.registers)
    for index, cause, length, which, register in zip(
        kept.tolist(), *(c[kept].tolist() for c in columns), strict=True
    ):
        details = places[which] | ({"waits for": f"${register}"} if register >= 0 else {})
        add(_STALLS, causes[cause], cycles[index] - length, length, details)

    about = {
        "version": PERFETTO_FORMAT_VERSION,
        "cpu": run.cpu.name,
        "timing_model": TIMING_MODEL_VERSION,
        "stalls_left_out": len(stalled) - len(kept),
    }
    return json.dumps({"traceEvents": events, "otherData": about}, separators=(",", ":"))


def _place(run: Run, address: int) -> dict[str, str]:
    line = run.program.lines.get(address)
    return {"address": f"{address:#x}"} | ({"source": str(line.location)} if line else {})
