"""The tables of a 32-bit big-endian ELF file, each checked against the file's size.

These are read with `struct`, not pyelftools: linking one C program opens dozens of library members, and a
damaged count or offset has to end in a message at once.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from spulab.support.errors import Location, SpuError

MAGIC = b"\x7fELF"
IDENTITY = MAGIC + b"\x01\x02\x01"
"""32 bits, big-endian, version 1."""
EM_SPU = 23
ET_REL, ET_EXEC, ET_DYN = 1, 2, 3
PT_LOAD = 1
PF_X, PF_W, PF_R, PF_OVERLAY = 1, 2, 4, 1 << 27
SHT_PROGBITS, SHT_SYMTAB, SHT_STRTAB, SHT_RELA, SHT_NOBITS, SHT_REL = 1, 2, 3, 4, 8, 9
SHT_GROUP, GRP_COMDAT = 17, 1
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_COMPRESSED = 1, 2, 4, 0x800
SHN_UNDEF, SHN_ABS, SHN_COMMON = 0, 0xFFF1, 0xFFF2
STT_SECTION, STT_FILE = 3, 4

HEADER = struct.Struct(">16s2H5I6H")
PROGRAM_HEADER = struct.Struct(">8I")
SECTION_HEADER = struct.Struct(">10I")
SYMBOL = struct.Struct(">3I2BH")
WORD = struct.Struct(">I")
RELOCATION = struct.Struct(">2Ii")

_MAX_NAME_LENGTH = 4096
_MAX_ROWS = 1 << 20
_POWERPC = (20, 21)
_MACHINES = {
    3: "x86",
    8: "MIPS",
    20: "PowerPC",
    21: "64-bit PowerPC",
    40: "Arm",
    62: "x86-64",
    183: "AArch64",
}
_EMBEDDED_IMAGE = re.compile(re.escape(IDENTITY) + rb".{9}\x00[\x02\x03]\x00\x17", re.DOTALL)


class Header(NamedTuple):
    identity: bytes
    type: int
    machine: int
    version: int
    entry: int
    segments_offset: int
    sections_offset: int
    flags: int
    header_size: int
    segment_entry_size: int
    segment_count: int
    section_entry_size: int
    section_count: int
    names_section: int


class ProgramHeader(NamedTuple):
    type: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    memory_size: int
    flags: int
    alignment: int


class SectionHeader(NamedTuple):
    name: int
    type: int = 0
    flags: int = 0
    address: int = 0
    offset: int = 0
    size: int = 0
    link: int = 0
    info: int = 0
    alignment: int = 0
    entry_size: int = 0


class RawSymbol(NamedTuple):
    name: str
    value: int
    size: int
    binding: int
    type: int
    section: int


def is_elf(data: bytes) -> bool:
    """Whether `ElfFile` is the right reader, or at least has the right complaint."""
    return data.startswith((MAGIC, b"SCE\0"))


class ElfFile:
    def __init__(self, data: bytes, name: str) -> None:
        self.data = data
        self.name = name
        self._rows_read = 0
        self._name_bytes = 0
        self.header = header = self._header()
        segments = self._table(
            header.segments_offset, header.segment_count, header.segment_entry_size, PROGRAM_HEADER
        )
        self.segments = [ProgramHeader(*row) for row in segments]
        sections = self._table(
            header.sections_offset, header.section_count, header.section_entry_size, SECTION_HEADER
        )
        self.sections = [SectionHeader(*row) for row in sections]

    def error(self, cause: str) -> SpuError:
        return SpuError(cause, Location(self.name))

    def damaged(self, what: str) -> SpuError:
        return self.error(f"the ELF file is damaged: {what}")

    def bytes_at(self, offset: int, size: int, what: str) -> bytes:
        if size and offset + size > len(self.data):
            raise self.error(
                f"the ELF file is truncated: {what} ends at byte {offset + size:,}, "
                f"and the file has {len(self.data):,}"
            )
        return self.data[offset : offset + size]

    def section(self, index: int) -> SectionHeader:
        if index >= len(self.sections):
            raise self.damaged(f"it refers to section {index}, and has {len(self.sections)}")
        return self.sections[index]

    def section_name(self, section: SectionHeader) -> str:
        return self._string(self.header.names_section, section.name) if self.header.names_section else ""

    def contents(self, section: SectionHeader) -> bytes:
        return self.bytes_at(section.offset, section.size, "a section")

    def rows(self, section: SectionHeader, form: struct.Struct) -> Iterator[tuple[Any, ...]]:
        return self._table(section.offset, section.size // form.size, form.size, form)

    def symbols(self) -> list[RawSymbol]:
        table = next((section for section in self.sections if section.type == SHT_SYMTAB), None)
        if table is None:
            return []
        return [
            RawSymbol(self._string(table.link, name), value, size, info >> 4, info & 15, section)
            for name, value, size, info, _, section in self.rows(table, SYMBOL)
        ]

    def _string(self, table_index: int, at: int) -> str:
        table = self.section(table_index)
        start = table.offset + at
        end = self.data.find(b"\0", start, min(table.offset + table.size, start + _MAX_NAME_LENGTH))
        self._name_bytes += end - start
        if end < 0 or self._name_bytes > 16 * len(self.data):
            self.contents(table)
            raise self.damaged("a name runs past its string table")
        return self.data[start:end].decode("utf-8", "backslashreplace")

    def _table(
        self, offset: int, count: int, entry_size: int, form: struct.Struct
    ) -> Iterator[tuple[Any, ...]]:
        if count and entry_size != form.size:
            raise self.damaged(f"a table has entries of {entry_size} bytes, not {form.size}")
        data = self.bytes_at(offset, count * form.size, "a table")
        self._rows_read += count
        if self._rows_read > _MAX_ROWS:
            raise self.error(f"the ELF file has more than the limit of {_MAX_ROWS:,} symbols and relocations")
        return form.iter_unpack(data)

    def _header(self) -> Header:
        data = self.data
        if data.startswith(b"SCE\0"):
            raise self.error("this is a signed PS3 file (SELF); spulab needs the ELF file inside it")
        if not data.startswith(MAGIC):
            raise self.error("this is not an ELF file")
        header = Header(*HEADER.unpack(self.bytes_at(0, HEADER.size, "its header")))
        machine = int.from_bytes(data[18:20], "little" if data[5] == 1 else "big")
        images = [match.start() for match in _EMBEDDED_IMAGE.finditer(data, 1)] if machine in _POWERPC else []
        if images:
            places = ", ".join(f"{offset:#x}" for offset in images[:8]) + ", ..." * (len(images) > 8)
            raise SpuError(
                f"this is a PPE program that embeds {len(images)} SPU image{'s' * (len(images) > 1)}, "
                f"at {places}; spulab runs only the SPU's code",
                Location(self.name),
                (f"`tail -c +{images[0] + 1} FILE > spu.elf` takes out the first.",),
            )
        if machine != EM_SPU:
            raise self.error(
                f"this ELF file is for {_MACHINES.get(machine, f'processor {machine}')}, not the SPU"
            )
        if not header.identity.startswith(IDENTITY):
            raise self.damaged("it is not marked as 32-bit and big-endian")
        return header
