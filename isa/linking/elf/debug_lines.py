"""Source lines from DWARF's line tables, decoded only if somebody asks for one."""

from __future__ import annotations

import contextlib
import functools
import io
import itertools
import os
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from spulab.isa.linking.elf.debug_info import INFO, LINES, DebugUnit, inlined_calls
from spulab.isa.linking.elf.structure import SHF_COMPRESSED, ElfFile, SectionHeader
from spulab.isa.program import LOCAL_STORE_SIZE, SourceLine
from spulab.support.errors import Location, SpuError
from spulab.support.files import SOURCE_SUFFIXES, read_bytes

_MAX_TABLE_BYTES = 4 << 20
_MAX_SOURCE_BYTES = 4 << 20
_COMPRESSION_HEADER_SIZE = 12


_SYSTEM_HEADER = re.compile(r"/lib(64)?/gcc/|/spu(-elf|-lv2)?/(sys-)?include/|/usr/include/")
_LIBRARY_SOURCE = re.compile(r"/(newlib|libgloss|libgcc|libstdc\+\+-v3)/")


def is_system_file(name: str) -> bool:
    """Whether it is a header of the compiler's, or a source of one of its libraries."""
    return bool(_SYSTEM_HEADER.search(name) or _LIBRARY_SOURCE.search(name))


def debug_data(file: ElfFile, section: SectionHeader) -> bytes:
    data = file.contents(section)
    if section.flags & SHF_COMPRESSED:
        try:
            return zlib.decompressobj().decompress(data[_COMPRESSION_HEADER_SIZE:], _MAX_TABLE_BYTES)
        except zlib.error:
            return b""
    return data[:_MAX_TABLE_BYTES]


class DebugLines(Mapping[int, SourceLine]):
    """Code that was inlined from a system header has the line that called it.

    The text of a line is empty if its file is not where the compiler saw it.
    """

    def __init__(self, units: Sequence[DebugUnit]) -> None:
        self._units = units
        self._files: dict[str, list[bytes]] = {}

    def __getitem__(self, address: int) -> SourceLine:
        location = self._locations[address]
        if location.file not in self._files:
            self._files[location.file] = lines_of(location.file)
        rows = self._files[location.file][location.line - 1 : location.line]
        return SourceLine(location, b"".join(rows).decode("utf-8", "replace").strip())

    def __iter__(self) -> Iterator[int]:
        return iter(self._locations)

    def __len__(self) -> int:
        return len(self._locations)

    @functools.cached_property
    def _locations(self) -> dict[int, Location]:
        locations: dict[int, Location] = {}
        room = 4 * LOCAL_STORE_SIZE
        for unit in self._units:
            files: dict[int, list[str]] = {}
            # pyelftools raises all kinds of things at damage; the lines before it still count.
            with contextlib.suppress(Exception):
                for span, location in _spans(unit[LINES], files):
                    room -= len(span)
                    if room < 0:
                        return locations
                    locations |= dict.fromkeys(span, location)
                if INFO in unit and any(map(_SYSTEM_HEADER.search, itertools.chain(*files.values()))):
                    # Outer calls come first, so the user's innermost line is the one that stays.
                    callers: dict[int, Location] = {}
                    for span, location in inlined_calls(unit, files):
                        room -= len(span)
                        if room > 0 and not _SYSTEM_HEADER.search(location.file):
                            callers |= dict.fromkeys(span, location)
                    for address in callers.keys() & locations.keys():
                        if _SYSTEM_HEADER.search(locations[address].file):
                            locations[address] = callers[address]
        return locations


def _spans(table: bytes, files: dict[int, list[str]]) -> Iterator[tuple[range, Location]]:
    """It also fills in `files`: by the offset of each line program, the names of its files."""
    from elftools.dwarf import lineprogram, structs

    # pyelftools is only partly annotated.
    make_forms: Any = structs.DWARFStructs
    make_program: Any = lineprogram.LineProgram
    stream = io.BytesIO(table)
    end = 0
    while (start := end) < len(table):
        end = start + 4 + int.from_bytes(table[start : start + 4])
        version = int.from_bytes(table[start + 4 : start + 6])
        if not 2 <= version <= 4:
            continue  # no compiler for the SPU is new enough for DWARF 5
        forms = make_forms(little_endian=False, dwarf_format=32, address_size=4, dwarf_version=version)
        stream.seek(start)
        header = forms.Dwarf_lineprog_header.parse_stream(stream)
        entries = make_program(header, stream, forms, stream.tell(), min(end, len(table))).get_entries()
        folders = [b"", *header.include_directory]
        names = ["", *(os.fsdecode(os.path.join(folders[f.dir_index], f.name)) for f in header.file_entry)]
        files[start] = names
        for row, following in itertools.pairwise(entry.state for entry in entries if entry.state):
            if not row.end_sequence and row.line > 0:
                span = range(row.address, min(following.address, LOCAL_STORE_SIZE), 4)
                yield span, Location(names[row.file], row.line)


def lines_of(name: str) -> list[bytes]:
    # The name comes from someone's ELF file, and what is read may end up in a report: read only source files.
    if name.lower().endswith(SOURCE_SUFFIXES) and os.path.isfile(name):
        with contextlib.suppress(SpuError):
            return read_bytes(name, _MAX_SOURCE_BYTES).splitlines()
    return []
