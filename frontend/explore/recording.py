"""A traced run, together with the value that each instruction wrote."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

from spulab.isa.instruction_set import InstructionSet
from spulab.simulator.hooks import Hook
from spulab.simulator.run import Run
from spulab.simulator.spu import Spu
from spulab.support.progress import working

LONGEST_VIEW = 4_000_000
"""Instructions. A longer run is shown up to here."""


@dataclass(frozen=True)
class Recording:
    title: str
    run: Run
    initial: bytes
    """The 128 registers before the first instruction, as the host stores their words."""
    results: bytes
    """Sixteen bytes like those for each executed instruction; they mean nothing if it writes no register."""


@functools.cache
def _written(known: InstructionSet, word: bytes) -> int:
    instruction = known.decode(int.from_bytes(word, "big"))
    return (instruction and instruction.write) or 0


def record(title: str, spu: Spu, start: Callable[[], Run]) -> Recording:
    """`start` begins a traced run on `spu`."""
    registers = spu.regs.data.cast("B")
    initial, results = bytearray(), bytearray()
    written, known = 0, spu.cpu.instructions

    def before_each(spu: Spu, address: int, size: int, _: object) -> None:
        nonlocal written
        if initial:
            results.extend(registers[written : written + 16])
        else:
            initial.extend(registers)
        written = 16 * _written(known, spu.mem_read(address, 4))
        if len(results) == 16 * LONGEST_VIEW:
            spu.emu_stop()

    handle = spu.hook_add(Hook.CODE, before_each)
    try:
        with working(f"Recording {title}"):
            run = start()
    finally:
        spu.hook_del(handle)
    results.extend(registers[written : written + 16])
    return Recording(title, run, bytes(initial), bytes(results[: 16 * run.instructions]))
