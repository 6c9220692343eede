"""A program's source lines as DWARF 2: a line table, and the one unit that tools need to find it."""

from __future__ import annotations

import os
import struct

from spulab.isa.program import Program

_VERSION = 2
_COPY, _ADVANCE_LINE, _SET_FILE = b"\x01", b"\x03", b"\x04"
_END_SEQUENCE, _SET_ADDRESS = b"\x00\x01\x01", b"\x00\x05\x02"
_OPERAND_COUNTS = bytes([0, 1, 1, 1, 1, 0, 0, 0, 1])
# A compilation unit with no children, and with the offset of its line table and its two ends.
_ABBREVIATIONS = bytes([1, 0x11, 0, 0x10, 0x06, 0x11, 0x01, 0x12, 0x01, 0, 0, 0])


def debug_sections(program: Program) -> dict[str, bytes]:
    places = {address: program.lines[address].location for address in sorted(program.lines)}
    if not places:
        return {}
    files = {name: n for n, name in enumerate(dict.fromkeys(place.file for place in places.values()), 1)}
    rows, line = bytearray(), 1
    for address, place in places.items():
        if places.get(address - 4) != place:
            rows += _SET_ADDRESS + address.to_bytes(4) + _SET_FILE + _leb128(files[place.file])
            rows += _ADVANCE_LINE + _leb128(place.line - line) + _COPY
            line = place.line
        if address + 4 not in places:
            rows += _SET_ADDRESS + (address + 4).to_bytes(4) + _END_SEQUENCE
            line = 1
    # A name is followed by its end, and by zeros for its folder, its time and its size.
    names = b"".join(os.fsencode(name or "?").replace(b"\0", b"") + bytes(4) for name in files)
    header = bytes([1, 1, 0, 1, len(_OPERAND_COUNTS) + 1]) + _OPERAND_COUNTS + b"\0" + names + b"\0"
    unit = struct.pack(">HIBBIII", _VERSION, 0, 4, 1, 0, min(places), max(places) + 4)
    return {
        ".debug_line": _with_length(_VERSION.to_bytes(2) + _with_length(header) + rows),
        ".debug_info": _with_length(unit),
        ".debug_abbrev": _ABBREVIATIONS,
    }


def _with_length(data: bytes) -> bytes:
    return len(data).to_bytes(4) + data


def _leb128(number: int) -> bytes:
    """Signed, which for a number that is not negative also reads as unsigned."""
    if -64 <= number < 64:
        return bytes([number & 0x7F])
    return bytes([number & 0x7F | 0x80]) + _leb128(number >> 7)
