"""What a `%%spu` cell leaves behind, and how its registers and buffers are shown."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from spulab.debug.lanes import LANES
from spulab.isa.program import Program
from spulab.jupyter.displays import run_parts
from spulab.jupyter.markup import Html, code, folded, preformatted, section, table
from spulab.simulator.run import Run
from spulab.simulator.spu import Spu
from spulab.support.errors import counted

_OPEN_ROWS = 5
_BUFFER_ROWS = 4


class Cell:
    """A `%%spu` cell that has run. It shows itself as it did then, whatever the machine does afterwards."""

    def __init__(
        self, source: str, spu: Spu, run: Run, initial: NDArray[np.uint32], lanes: str | None
    ) -> None:
        self.source: str = source
        """Its first line is empty, so that the others have the numbers that they have in the cell."""
        self.program: Program = spu.program
        self.spu: Spu = spu
        self.run: Run = run
        spell = LANES[lanes or "words"]
        rows = [*self._registers(initial, spell), *self._buffers(spell)]
        values = table(["Where", "When", "Lanes"], rows)
        telling = len(rows) <= _OPEN_ROWS and bool(spu.regs[2:].any())
        printed = (spu.host.stdout + spu.host.stderr).decode("utf-8", "backslashreplace")
        self._html = section(
            *run_parts(run, ended_plainly=run.reason == "breakpoint"),
            folded("Values", values, is_open=lanes is not None or telling),
            folded("Output", preformatted(printed), is_open=True) if printed else Html(""),
        )

    def _registers(
        self, initial: NDArray[np.uint32], spell: Callable[[bytes], str]
    ) -> Iterator[tuple[str, str, str]]:
        """Before, those that the code takes as inputs; after, those that it writes."""
        trace = self.run.trace
        inputs: set[int] = set()
        outputs: set[int] = set()
        for index in sorted(np.unique(trace.addresses, return_index=True)[1].tolist()):
            instruction = trace[index].instruction
            inputs |= set(instruction.reads) - outputs
            outputs |= set() if instruction.write is None else {instruction.write}
        for when, numbers, regs in ("before", inputs - {0}, initial), ("after", outputs, self.spu.regs):
            for number in sorted(numbers):
                yield code(f"${number}"), when, code(spell(regs[number].astype(">u4").tobytes()))

    def _buffers(self, spell: Callable[[bytes], str]) -> Iterator[tuple[str, str, str]]:
        for position, span in self.run.buffers.items():
            starts = span[::16]
            for address in starts[:_BUFFER_ROWS]:
                name = f"argument {position + 1}, +{address - span.start}"
                yield name, "after", code(spell(self.spu.mem_read(address, 16)))
            if len(starts) > _BUFFER_ROWS:
                yield "", "", f"... and {counted(len(starts) - _BUFFER_ROWS, 'more quadword')}"

    def _repr_html_(self) -> str:
        return self._html

    def __repr__(self) -> str:
        return f"<Cell: {self.run.cycles:,} cycles, {self.run.instructions:,} instructions>"
