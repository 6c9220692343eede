"""A stretch of one SPU's run, with each instruction's cycle and what it wrote."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from spulab.isa.instruction_set import Instruction
from spulab.simulator.driver import Driver
from spulab.simulator.timing.step import Stall
from spulab.simulator.timing.traversals import STALLS, Traversal


class Issued(NamedTuple):
    instruction: Instruction
    cycle: int
    stall_cycles: int
    cause: Stall | None
    register: int | None
    """The one that it waited for."""
    value: bytes
    """What it wrote, if it writes a register."""


@dataclass(frozen=True)
class Excerpt:
    first: int
    """How many instructions came before it."""
    cycles_before: int
    registers: NDArray[np.uint32]
    """At its start."""
    traversals: list[Traversal]
    values: NDArray[np.uint32]
    """Four words for each instruction."""

    @classmethod
    def of(cls, driver: Driver, run: Callable[[], object]) -> Excerpt:
        """Of what the SPU does while `run` goes on with it."""
        first, cycles, registers = driver.executed, driver.cycles, driver.machine.regs.copy()
        log: list[Traversal] = []
        values = bytearray()
        driver.log, driver.values = log, values
        try:
            run()
        finally:
            driver.log = driver.values = None
        count = sum(len(traversal.instructions) for traversal in log)
        return cls(first, cycles, registers, log, np.frombuffer(values, np.uint32).reshape(-1, 4)[:count])

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Issued]:
        cycle, values = self.cycles_before - 1, iter(self.values.astype(">u4"))
        for traversal in self.traversals:
            for instruction, waits in zip(traversal.instructions, traversal.waits.tolist(), strict=True):
                delay, cause, register = waits
                cycle += delay
                yield Issued(
                    instruction,
                    cycle,
                    max(delay - 1, 0),
                    None if cause < 0 else STALLS[cause],
                    None if register < 0 else register,
                    next(values).tobytes(),
                )
