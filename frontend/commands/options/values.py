"""Numbers, vectors, buffers and addresses as they are written on the command line."""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from spulab.isa.program import LOCAL_STORE_SIZE, Program, symbol_named
from spulab.simulator.arguments import Argument, Arguments, Words
from spulab.simulator.system.memory import MAX_ZEROED_BYTES
from spulab.support.errors import SpuError, shorten
from spulab.support.files import read_bytes

_INTEGER = re.compile(r"([-+]?)(?:0x([0-9a-f]+)|0b([01]+)|([0-9]+))", re.IGNORECASE)
_REAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_WHOLE_POWER = re.compile(r"[-+]?[0-9]{1,20}e\+?[0-9]{1,2}", re.IGNORECASE)
_SIZE_UNITS = {"K": 10, "M": 20, "G": 30}
_LONGEST_NUMBER = 200


def integer(text: str) -> int:
    number = _INTEGER.fullmatch(text.strip().replace("_", "")) if len(text) <= _LONGEST_NUMBER else None
    if not number and _WHOLE_POWER.fullmatch(text.strip()):
        return int(Fraction(text))
    if not number:
        raise SpuError(f"'{shorten(text)}' is not an integer")
    sign, hexadecimal, binary, decimal = number.groups()
    if decimal and decimal[0] == "0" and int(decimal) > 7:
        raise SpuError(
            f"the assembler would read {shorten(text)} as octal; write it without the leading zero"
        )
    return int(sign + (hexadecimal or binary or decimal), 16 if hexadecimal else 2 if binary else 10)


def size(text: str) -> int:
    """A count of bytes, such as 4096 or 4K."""
    shift = _SIZE_UNITS.get(text[-1:].upper(), 0)
    count = integer(text[:-1] if shift else text) << shift
    if count < 0:
        raise SpuError(f"a size cannot be negative: {text}")
    return count


def count(text: str) -> int:
    """A count of cycles, such as 5000, 5_000 or 5e3."""
    number = _number(text)
    if not 0 <= number < 1 << 63 or number != int(number):
        raise SpuError("the count must be a whole number from 0 to 2^63")
    return int(number)


def cycles(text: str) -> range:
    """FIRST:LAST, with both included. Either may be left out."""
    first, colon, last = text.partition(":")
    span = range(count(first or "0"), count(last) + 1 if last else 1 << 62)
    if not colon or not span:
        raise SpuError("the form is FIRST:LAST, and the last cycle is not before the first")
    return span


def address(text: str, program: Program) -> int:
    """A number, a symbol, or a symbol with an offset."""
    if text in program.symbols:
        return program.symbols[text]
    if re.match(r"[-+]?\d", text):
        return integer(text)
    name, offset = re.split(r"(?=[-+])|$", text, maxsplit=1)
    return symbol_named(program, name) + integer(offset or "0")


def register(text: str) -> int:
    name = text.strip().lower().removeprefix("$")
    number = {"lr": 0, "sp": 1}.get(name, int(name) if re.fullmatch(r"[0-9]{1,3}", name) else 128)
    if number > 127:
        raise SpuError(f"'{text}' is not a register: they are $0 to $127")
    return number


def data(text: str, limit: int = LOCAL_STORE_SIZE) -> bytearray:
    """The bytes of `KIND:CONTENT`."""
    kind, _, content = text.partition(":")
    if kind == "file":
        return bytearray(read_bytes(content, limit))
    if kind == "zeros":
        if size(content) > limit:
            raise SpuError(f"the size is more than the limit of {limit:,} bytes")
        return bytearray(size(content))
    if kind not in _DATA:
        raise SpuError(f"data must begin with one of {', '.join(f'{kind}:' for kind in DATA_KINDS)}")
    return bytearray(_DATA[kind](content))


def main_memory(text: str) -> bytearray:
    """Data, or just a size."""
    return data(text if ":" in text else f"zeros:{text}", MAX_ZEROED_BYTES)


def argument(text: str, program: Program, *, is_typed: bool = False) -> Argument:
    """`is_typed` says that a prototype will tell an integer from a float."""
    kind, colon, content = text.partition(":")
    if kind in DATA_KINDS and colon:
        return data(text)
    if kind in _SCALARS and colon:
        return _SCALARS[kind](content)
    if colon:
        raise SpuError(f"'{kind}' is no kind of value; the kinds are {', '.join([*_SCALARS, *DATA_KINDS])}")
    if "," not in text and not re.match(r"[-+]?\.?\d", text):
        return address(text, program)
    lanes = text.split(",")
    if not is_typed and "." not in text and any(_WHOLE_POWER.fullmatch(lane.strip()) for lane in lanes):
        raise SpuError(
            "this could be an integer or a float; write the integer out, or the float with a point"
        )
    return tuple(map(_number, lanes)) if "," in text else _number(text)


def quadword(text: str, program: Program) -> tuple[int, ...]:
    """A register's four words, set as an argument would set them. Data is put in the register itself."""
    value = argument(text, program)
    if isinstance(value, bytearray):
        if len(value) > 16:
            raise SpuError(f"a register holds 16 bytes, not {len(value)}")
        value = tuple(value.ljust(16, b"\0"))
    arguments = Arguments(0, program.symbols.__getitem__, wide=False)
    try:
        arguments.add(value)
    except SpuError as error:
        raise SpuError(error.cause.removeprefix("argument 1: ")) from None
    return arguments.registers[0]


def _number(text: str) -> int | float:
    if _INTEGER.fullmatch(text.strip().replace("_", "")):
        return integer(text)
    if not _REAL.fullmatch(text.strip()):
        raise SpuError(f"'{text}' is not a number")
    return _real(text)


def _real(text: str) -> float:
    if "x" in text.lower() and not re.search("[.p]", text.lower()):
        raise SpuError(
            f"{shorten(text)} could be a value or its bits; write a decimal, or give the bits as an integer"
        )
    if _INTEGER.fullmatch(text.strip()):
        integer(text)  # It refuses a leading zero.
    try:
        number = float.fromhex(text) if "x" in text.lower() else float(text)
    except (ValueError, OverflowError):
        raise SpuError(f"'{text}' is not a floating-point number") from None
    if math.isinf(number) and "inf" not in text.lower():
        raise SpuError(f"{shorten(text)} is too large for a floating-point number")
    return number


def _bits(text: str, count: int) -> int:
    value = integer(text)
    if not -(1 << count - 1) <= value < 1 << count:
        raise SpuError(f"{text} does not fit in {count} bits")
    return value & (1 << count) - 1


def _hex(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise SpuError("hex: must be followed by pairs of hexadecimal digits") from None


def _reals(text: str, code: str) -> bytes:
    try:
        return b"".join(struct.pack(code, _real(item)) for item in text.split(","))
    except OverflowError:
        raise SpuError("a number is too large for single precision") from None


_DATA: dict[str, Callable[[str], bytes]] = {
    "hex": _hex,
    "text": lambda text: text.encode("utf-8", "surrogateescape") + b"\0",
    "words": lambda text: b"".join(_bits(item, 32).to_bytes(4) for item in text.split(",")),
    "floats": lambda text: _reals(text, ">f"),
    "doubles": lambda text: _reals(text, ">d"),
}
DATA_KINDS = (*_DATA, "zeros", "file")

_SCALARS: dict[str, Callable[[str], Argument]] = {
    "i32": lambda text: Words((_bits(text, 32), 0, 0, 0)),
    "i64": lambda text: np.uint64(_bits(text, 64)),
    "f32": _real,
    "f64": lambda text: np.float64(_real(text)),
}
