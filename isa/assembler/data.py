"""The directives that put data or padding into a section."""

from __future__ import annotations

import decimal
import math
import re
import struct
from collections.abc import Callable, Sequence
from functools import partial

from spulab.isa.assembler.source import split_operands, string_bytes, unquote
from spulab.isa.assembler.unit import Unit
from spulab.isa.linking.objects import Fixup
from spulab.support.errors import SpuError, shorten
from spulab.support.files import read_bytes

Directive = Callable[[Unit, str], None]

_FLOAT = re.compile(
    r"(?:0[dfr])?([-+]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]{1,6})?|inf|infinity|nan))",
    re.I | re.A,
)


def operands(text: str, least: int, most: int) -> list[str]:
    """Always `most` of them: those left out are empty."""
    found = split_operands(text)
    if not least <= len(found) <= most:
        count = str(most) if least == most else f"{least} to {most}"
        raise SpuError(f"expected {count} operand{'s' * (most > 1)}, found {len(found)}")
    return found + [""] * (most - len(found))


def count_of(unit: Unit, text: str) -> int:
    count = unit.constant(text)
    if count < 0:
        raise SpuError(f"'{shorten(text)}' must not be negative")
    return count


def _fitted(value: int, size: int) -> int:
    limit = 1 << 8 * size
    if not -limit < value < limit:
        raise SpuError(f"{value:#x} does not fit in {size} byte{'s' * (size > 1)}")
    return value % limit


def _patch_integer(size: int, _old: int, _address: int, values: Sequence[int]) -> int:
    return _fitted(values[0], size)


def _integers(size: int, unit: Unit, text: str) -> None:
    for operand in split_operands(text):
        value = unit.value(operand)
        if not isinstance(value, int):
            section = unit.section
            if section.zero_filled or unit.struct_offset is not None:
                raise SpuError("an address cannot be stored here: this section only reserves room")
            section.fixups.append(
                Fixup(len(section.data), size, (value,), partial(_patch_integer, size), unit.line)
            )
            value = 0
        unit.emit(_fitted(value, size).to_bytes(size))


def _floats(size: int, unit: Unit, text: str) -> None:
    for operand in split_operands(text):
        match = _FLOAT.fullmatch("".join(operand.split()))
        if not match:
            raise SpuError(f"'{shorten(operand)}' is not a floating-point number")
        unit.emit(_float_bytes(match[1], size))


def _float_bytes(text: str, size: int) -> bytes:
    number = float(text)
    if math.isnan(number):
        return (b"\xff" if text.startswith("-") else b"\x7f") + b"\xff" * (size - 1)
    exact = decimal.Decimal(text)
    if size == 4 and math.isfinite(number) and exact != number and not struct.pack(">d", number)[7] & 1:
        # Rounding to an odd double first keeps the second rounding, to single, right.
        number = math.nextafter(number, math.inf if exact > decimal.Decimal(number) else -math.inf)
    try:
        if math.isinf(number) and exact.is_finite():
            raise OverflowError
        return struct.pack(">f" if size == 4 else ">d", number)
    except OverflowError:
        raise SpuError(f"{shorten(text)} is too large for a {8 * size}-bit IEEE number") from None


def _leb128(signed: bool, unit: Unit, text: str) -> None:
    for operand in split_operands(text):
        value = unit.constant(operand)
        if value < 0 and not signed:
            value %= 1 << 64
        while not (-64 <= value < 64 if signed else value < 128):
            unit.emit(bytes([value & 0x7F | 0x80]))
            value >>= 7
        unit.emit(bytes([value & 0x7F]))


def _strings(end: bytes, unit: Unit, text: str) -> None:
    for operand in split_operands(text):
        unit.emit(string_bytes(operand) + end)


def _space(size: int, unit: Unit, text: str) -> None:
    count, fill = operands(text, 1, 2)
    unit.emit(_fitted(unit.constant(fill or "0"), size).to_bytes(size), count_of(unit, count))


def _fill(unit: Unit, text: str) -> None:
    repeat, size_text, value = operands(text, 1, 3)
    size = min(count_of(unit, size_text or "1"), 8)
    # GNU as takes at most four bytes from the value, and puts them first.
    width = min(size, 4)
    pattern = (unit.constant(value or "0") % (1 << 8 * width)).to_bytes(width)
    unit.emit(pattern.ljust(size, b"\0"), count_of(unit, repeat))


def _align(as_power: bool, fill_size: int, unit: Unit, text: str) -> None:
    amount_text, fill_text, most = operands(text, 0, 3)
    amount = count_of(unit, amount_text or "0")
    if as_power and amount > 18:
        raise SpuError(f"2^{amount} bytes is more than the 256 KiB local store; .balign counts in bytes")
    fill = (unit.constant(fill_text) % (1 << 8 * fill_size)).to_bytes(fill_size) if fill_text else None
    unit.align(1 << amount if as_power else amount or 1, fill, count_of(unit, most or "0"))


def _org(unit: Unit, text: str) -> None:
    target, fill = operands(text, 1, 2)
    unit.move_to(unit.value(target), unit.constant(fill or "0"))


def _incbin(unit: Unit, text: str) -> None:
    name, skip_text, count_text = operands(text, 1, 3)
    data = read_bytes(unit.find_file(unquote(name)))
    unit.spend(30 + (len(data) >> 12))
    skip = count_of(unit, skip_text or "0")
    end = skip + count_of(unit, count_text) if count_text else len(data)
    if max(skip, end) > len(data):
        raise SpuError(f"{shorten(name)} has only {len(data)} bytes")
    unit.emit(data[skip:end])


def _named(names: str, directive: Directive) -> dict[str, Directive]:
    return dict.fromkeys(names.split(), directive)


DATA_DIRECTIVES: dict[str, Directive] = {
    **_named(".byte .dc.b", partial(_integers, 1)),
    **_named(".short .half .hword .2byte .dc .dc.w", partial(_integers, 2)),
    **_named(".long .int .word .4byte .dc.l .dc.a", partial(_integers, 4)),
    **_named(".quad .8byte", partial(_integers, 8)),
    ".octa": partial(_integers, 16),
    **_named(".float .single .ffloat .dc.s", partial(_floats, 4)),
    **_named(".double .dfloat .dc.d", partial(_floats, 8)),
    ".uleb128": partial(_leb128, False),
    ".sleb128": partial(_leb128, True),
    ".ascii": partial(_strings, b""),
    **_named(".asciz .string .string8", partial(_strings, b"\0")),
    **_named(".space .skip .zero .ds.b .dcb.b", partial(_space, 1)),
    **_named(".ds .ds.w .dcb .dcb.w", partial(_space, 2)),
    **_named(".ds.l .dcb.l", partial(_space, 4)),
    ".fill": _fill,
    ".align": lambda unit, text: _align(True, 1, unit, text or "4"),
    **{f".p2align{suffix}": partial(_align, True, size) for suffix, size in (("", 1), ("w", 2), ("l", 4))},
    **{f".balign{suffix}": partial(_align, False, size) for suffix, size in (("", 1), ("w", 2), ("l", 4))},
    ".org": _org,
    ".incbin": _incbin,
}
