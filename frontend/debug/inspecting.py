"""Places, values and their formats, as the debugger's commands write them."""

from __future__ import annotations

import functools
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import PurePath

from spulab.commands.options import values
from spulab.debug.lanes import LANES, single
from spulab.isa.program import LOCAL_STORE_SIZE, Program, symbol_extent, symbol_named
from spulab.simulator.spu import Spu
from spulab.support.errors import SpuError, shorten

_SIZES = {"b": 1, "h": 2, "w": 4, "g": 8, "q": 16}
_MOST_UNITS = 1 << 16
_REGISTER = re.compile(r"\$(\d+|sp|lr)", re.IGNORECASE)


def register_in(text: str) -> int | None:
    return values.register(text) if _REGISTER.fullmatch(text) else None


def quadword_in(spu: Spu, register: int) -> bytes:
    return bytes(spu.regs[register].astype(">u4").tobytes())


def number(spu: Spu, text: str) -> int:
    """A sum of numbers, symbols, `$pc` and registers, each of which stands for its preferred word."""
    terms = re.findall(r"([-+]?)&?([^-+]+)", text.replace(" ", ""))
    if not terms:
        raise SpuError("an address is missing")
    return sum(_term(spu, term) * (-1 if sign == "-" else 1) for sign, term in terms)


def _term(spu: Spu, text: str) -> int:
    if text == "$pc":
        return spu.pc
    register = register_in(text)
    return values.address(text, spu.program) if register is None else int(spu.regs[register, 0])


def memory_named(spu: Spu, text: str) -> range:
    """`*ADDRESS` is its quadword, `*ADDRESS:SIZE` so many bytes, and a symbol its whole variable."""
    where, colon, size = text.removeprefix("*").partition(":")
    start = number(spu, where)
    if colon:
        span = range(start, start + values.size(size))
    elif not text.startswith("*") and where in spu.program.symbols:
        span = symbol_extent(spu.program, where)
    else:
        span = range(start & -16, (start & -16) + 16)
    if not span or span.start < 0 or span.stop > LOCAL_STORE_SIZE:
        raise SpuError(f"'{shorten(text)}' is no part of the local store")
    return span


def code_named(spu: Spu, text: str) -> frozenset[int]:
    """`FILE:LINE`, a line of the current file, a symbol or `*ADDRESS`."""
    program = spu.program
    file, _, line = text.rpartition(":")
    if not line.isdecimal() or text.startswith("*"):
        return frozenset([spu._code_address(number(spu, text.removeprefix("*") or "$pc"))])
    here = program.lines.get(spu.pc)
    parts = PurePath(file or (here.location.file if here else "")).parts
    is_meant = functools.cache(lambda name: bool(parts) and PurePath(name).parts[-len(parts) :] == parts)
    lines = {
        at: source.location.line for at, source in program.lines.items() if is_meant(source.location.file)
    }
    first = min((found for found in lines.values() if found >= values.integer(line)), default=None)
    if first is None:
        raise SpuError(f"there is no code at {shorten(text)} or after it")
    starts = sorted(at for at, found in lines.items() if found == first != lines.get(at - 4))
    # A compiler scatters a line's instructions, and to stop at each would be to stop many times.
    return frozenset(
        {program.function_at(at): at for at in reversed(starts)}.values()
        if _is_compiled(program, starts[0])
        else starts
    )


def _is_compiled(program: Program, address: int) -> bool:
    return PurePath(program.lines[address].location.file).suffix not in (".s", ".S", ".sx", ".inc", "")


class Format:
    """gdb's letters after a slash: a count, x d u t c f, and a size b h w g q. Or the name of some lanes."""

    def __init__(self, text: str) -> None:
        count, letters = re.fullmatch(r"(\d{0,9})(.*)", text, re.DOTALL).groups()  # type: ignore[union-attr]
        self.count = min(int(count or 1), _MOST_UNITS)
        self._lanes = LANES.get(letters)
        if not self._lanes and not set(letters) <= {*_SIZES, *"xdutcfis"}:
            raise SpuError(
                f"a format is x, d, u, t, c, f, i or s, with a size b, h, w, g or q; or {', '.join(LANES)}"
            )
        letters = "q" if self._lanes else letters
        self.style = next((letter for letter in letters if letter not in _SIZES), "x")
        self.size = next(
            (_SIZES[letter] for letter in letters if letter in _SIZES), 1 if self.style == "c" else 4
        )
        if self.style == "f" and self.size not in (4, 8):
            raise SpuError("a float has the size w, and a double g")

    def spell(self, data: bytes) -> str:
        if self._lanes and len(data) == 16:
            return " ".join(self._lanes(data).split())
        return " ".join(self._unit(data[at : at + self.size]) for at in range(0, len(data), self.size))

    def _unit(self, data: bytes) -> str:
        unsigned = int.from_bytes(data)
        spellings: dict[str, Callable[[], str]] = {
            "d": lambda: str(int.from_bytes(data, signed=True)),
            "u": lambda: str(unsigned),
            "t": lambda: f"{unsigned:0{8 * len(data)}b}",
            "c": lambda: repr(data)[1:],
            "f": lambda: f"{single(unsigned):.8g}" if len(data) < 8 else repr(struct.unpack(">d", data)[0]),
        }
        return spellings.get(self.style, data.hex)()


def printed(spu: Spu, text: str, form: Format) -> str:
    register = register_in(text)
    if register is not None:
        return form.spell(quadword_in(spu, register))
    is_variable = (
        text in spu.program.symbols and text not in spu.program.constants and not _is_code(spu.program, text)
    )
    if text.startswith("*") or is_variable:
        span = memory_named(spu, text)
        return form.spell(spu.mem_read(span.start, min(len(span), 256))) + " ..." * (len(span) > 256)
    value = number(spu, text)
    return spu.program.describe(value) if form.style == "x" else form.spell((value & 0xFFFFFFFF).to_bytes(4))


def _is_code(program: Program, name: str) -> bool:
    return symbol_named(program, name) in program.lines


def examined(spu: Spu, text: str, form: Format) -> Iterator[str]:
    """`main:ADDRESS` is in main memory."""
    read = spu.host.mem_read if text.startswith("main:") else spu.mem_read
    address = number(spu, text.removeprefix("main:"))
    if form.style == "i":
        yield from (instruction_at(spu, at) for at in range(address & -4, (address & -4) + 4 * form.count, 4))
    elif form.style == "s":
        characters = (read(at, 1) for at in range(address, address + 256))
        yield f"{address:#x}: {b''.join(iter(lambda: next(characters, bytes(1)), bytes(1)))!r}"
    else:
        data = read(address, form.count * form.size)
        yield from (f"{address + at:#x}: {form.spell(data[at : at + 16])}" for at in range(0, len(data), 16))


def instruction_at(spu: Spu, address: int) -> str:
    word = int.from_bytes(spu.mem_read(address, 4))
    instruction = spu.cpu.instructions.decode(word, address)
    mark = "=>" if address == spu.pc else "  "
    return f"{mark} {spu.program.describe(address)}: {instruction or f'.long {word:#x}'}"
