"""The registers and memory that `spulab run` shows or saves when a run ends."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from spulab.commands.options import values
from spulab.commands.options.setup import blame
from spulab.commands.options.spus import NUMBER, for_spu, spans_for_spu
from spulab.simulator.run import Run
from spulab.simulator.spu import Spu
from spulab.support.errors import SpuError

_LONGEST_BUFFER_SHOWN = 256


class _Span(NamedTuple):
    space: str
    read: Callable[[int, int], bytes]
    address: int
    size: int
    file: Path | None

    @property
    def data(self) -> bytes:
        return self.read(self.address, self.size)


class Dumps:
    """Is made before the run, so that a mistyped option costs no time."""

    def __init__(self, spu: Spu, registers: Sequence[str], local: Sequence[str], main: Sequence[str]) -> None:
        self._spu = spu
        self._registers: list[int] = []
        self._spans: list[_Span] = []
        for text in registers:
            with blame("--dump-reg", text):
                self._registers += _registers(text)
        for text in local:
            with blame("--dump-mem", text):
                self._add("local", spu.mem_read, lambda where: values.address(where, spu.program), text)
        for text in main:
            with blame("--dump-main-mem", text):
                self._add("main", spu.host.mem_read, values.integer, text)

    def _add(
        self, space: str, read: Callable[[int, int], bytes], locate: Callable[[str], int], text: str
    ) -> None:
        span, equals, file = text.partition("=")
        where, colon, size = span.rpartition(":")
        if not colon or (equals and not file):
            raise SpuError("the form is ADDRESS:SIZE, or ADDRESS:SIZE=FILE")
        self._spans.append(_Span(space, read, locate(where), values.size(size), Path(file) if file else None))
        read(self._spans[-1].address, self._spans[-1].size)

    @property
    def files(self) -> list[Path]:
        return [span.file for span in self._spans if span.file]

    def contents(self) -> dict[Path, bytes]:
        return {span.file: span.data for span in self._spans if span.file}

    def to_dict(self, run: Run) -> dict[str, Any]:
        spu = self._spu
        return {
            "registers": {str(number): spu.regs[number].tolist() for number in self._registers},
            "memory": [
                {"space": span.space, "address": span.address, "hex": span.data.hex()}
                for span in self._spans
                if not span.file
            ],
            "buffers": [
                {
                    "argument": position + 1,
                    "address": span.start,
                    "hex": spu.mem_read(span.start, len(span)).hex(),
                }
                for position, span in run.buffers.items()
            ],
            "mailbox": spu.host.mailbox,
            "interrupt_mailbox": spu.host.interrupt_mailbox,
        }

    def lines(self, run: Run) -> Iterator[str]:
        spu = self._spu
        for position, span in run.buffers.items():
            shown = spu.mem_read(span.start, min(len(span), _LONGEST_BUFFER_SHOWN))
            cut = "" if len(shown) == len(span) else f", the first {len(shown)} shown (--json has all)"
            yield f"argument {position + 1}: {len(span):,} bytes at {span.start:#x}{cut}"
            for row, repeats in itertools.groupby(shown[at : at + 32] for at in range(0, len(shown), 32)):
                times = len(list(repeats))
                yield f"  {row.hex()}" + f"  ({times} times)" * (times > 1)
        for name, words in ("mailbox", spu.host.mailbox), ("interrupt mailbox", spu.host.interrupt_mailbox):
            if words:
                yield f"{name}: {' '.join(f'{word:#x}' for word in words)}"
        for number in self._registers:
            yield f"{f'${number}':<4}  {quadword(spu.regs[number].tolist())}"
        for dump in self._spans:
            if not dump.file:
                data = dump.data
                yield "local store:" if dump.space == "local" else "main memory:"
                for at in range(0, len(data), 16):
                    yield f"  {dump.address + at:#07x}  {data[at : at + 16].hex(' ', -4)}"


def dumps_for(
    spus: Sequence[Spu],
    registers: Sequence[str] | None,
    local: Sequence[str] | None,
    main: Sequence[str] | None,
) -> list[Dumps]:
    """Main memory goes with the last SPU, unless the option speaks of `{spu}`."""
    return [
        Dumps(
            spu,
            for_spu(registers, number),
            spans_for_spu(local, number),
            spans_for_spu([text for text in main or () if NUMBER in text or spu is spus[-1]], number),
        )
        for number, spu in enumerate(spus)
    ]


def quadword(words: Sequence[int]) -> str:
    return " ".join(f"{word:08x}" for word in words)


def _registers(text: str) -> Iterator[int]:
    for item in text.split(","):
        first, dash, last = item.partition("-")
        numbers = range(values.register(first), values.register(last if dash else first) + 1)
        if not numbers:
            raise SpuError("a range of registers must go upward")
        yield from numbers
