"""Reads `.o` files, and archives of them, for the linker."""

from __future__ import annotations

import struct
from collections.abc import Container, Sequence
from typing import NamedTuple

from spulab.isa.instruction_set import INSTRUCTIONS, Operand
from spulab.isa.linking.elf import structure as elf
from spulab.isa.linking.elf.debug_info import DEBUG_SECTIONS, LINES
from spulab.isa.linking.elf.debug_lines import debug_data
from spulab.isa.linking.elf.structure import ElfFile, RawSymbol, SectionHeader
from spulab.isa.linking.objects import Binding, Fixup, ObjectFile, Offset, Section, Symbol, SymbolType
from spulab.isa.program import LOCAL_STORE_SIZE, too_large
from spulab.support.errors import Location, SpuError, shorten

ARCHIVE_MAGIC = b"!<arch>\n"
_MEMBER_HEADER_SIZE = 60


class _Relocation(NamedTuple):
    """An address goes into a word just as the operand of some instruction does."""

    operand: Operand | None
    shift: int = 0
    modulus: int = 0
    from_here: bool = False

    def patch(self, word: int, address: int, values: Sequence[int]) -> int:
        value = values[0] - address if self.from_here else values[0]
        if self.operand is None:
            return value & 0xFFFFFFFF
        value >>= self.shift
        if self.modulus and (value < 0 or self.modulus < LOCAL_STORE_SIZE):
            value %= self.modulus
        return word & ~self.operand.mask | self.operand.encode(value, address)


def _like(mnemonic: str, index: int = -1, *, shift: int = 0, modulus: int = 0) -> _Relocation:
    return _Relocation(INSTRUCTIONS[mnemonic].operands[index], shift, modulus)


# By their numbers in the SPU's ABI.
_RELOCATIONS = {
    1: _like("lqd", 1),
    2: _like("lqa"),
    3: _like("ilhu", shift=16, modulus=1 << 16),
    4: _like("iohl", modulus=1 << 16),
    5: _like("ila", modulus=LOCAL_STORE_SIZE),
    6: _Relocation(None),
    7: _like("br"),
    8: _like("roti"),
    9: _like("hbra", 0),
    10: _like("hbr", 0),
    11: _like("ai"),
    12: _like("il"),
    13: _Relocation(None, from_here=True),
    14: _like("ilh"),
}
_PPE_ADDRESSES = (15, 16)
_MARKERS = (0, 17)


class _Place(NamedTuple):
    file: str
    section: str
    offset: int

    def error(self, cause: str) -> SpuError:
        return SpuError(f"{cause} (at {shorten(self.section)}+{self.offset:#x})", Location(self.file))


def read_object(data: bytes, name: str, debug_sections: Container[str] = DEBUG_SECTIONS) -> ObjectFile:
    file = ElfFile(data, name)
    if file.header.type != elf.ET_REL:
        raise file.error("this ELF file is linked already, so it cannot be joined with other files")
    size = sum(header.size for header in file.sections if header.flags & elf.SHF_ALLOC)
    if size > LOCAL_STORE_SIZE:
        raise file.error(too_large(size).cause)
    names = [file.section_name(header) for header in file.sections]
    sections = [_section(file, header, name) for header, name in zip(file.sections, names, strict=True)]
    for title, index in {title: index for index, title in enumerate(names)}.items():
        if title in debug_sections and not sections[index].loaded:
            sections[index].data = bytearray(debug_data(file, file.sections[index]))
    raw_symbols = file.symbols()
    symbols = [_symbol(file, raw, sections) for raw in raw_symbols]
    for header in file.sections:
        if header.type == elf.SHT_REL:
            raise file.damaged("it has relocations without addends, which the SPU does not use")
        if header.type == elf.SHT_GROUP:
            _read_group(file, header, sections, raw_symbols)
        if header.type == elf.SHT_RELA:
            file.section(header.info)
            if sections[header.info].data:
                _read_fixups(file, header, sections[header.info], symbols)
    named = [s for s, raw in zip(symbols, raw_symbols, strict=True) if s.name and raw.type != elf.STT_FILE]
    return ObjectFile(name, sections, named)


def _read_group(
    file: ElfFile, header: SectionHeader, sections: list[Section], symbols: list[RawSymbol]
) -> None:
    words = [word for (word,) in file.rows(header, elf.WORD)]
    if not words or header.info >= len(symbols) or any(index >= len(sections) for index in words[1:]):
        raise file.damaged("a group has an unknown signature or section")
    symbol = symbols[header.info]
    if words[0] & elf.GRP_COMDAT:
        for index in words[1:]:
            sections[index].group = symbol.name or file.section_name(file.section(symbol.section))


def _section(file: ElfFile, header: SectionHeader, name: str) -> Section:
    if not header.flags & elf.SHF_ALLOC:
        return Section(name, loaded=False)
    alignment = header.alignment or 1
    if alignment & (alignment - 1):
        raise file.damaged(f"section {shorten(name)} has an alignment of {alignment}")
    zero_filled = header.type == elf.SHT_NOBITS
    data = bytearray(header.size if zero_filled else file.contents(header))
    executable, writable = bool(header.flags & elf.SHF_EXECINSTR), bool(header.flags & elf.SHF_WRITE)
    return Section(name, True, executable, writable, zero_filled, max(alignment, 4 * executable), data)


def _symbol(file: ElfFile, raw: RawSymbol, sections: list[Section]) -> Symbol:
    binding = Binding(raw.binding) if raw.binding <= Binding.WEAK else Binding.WEAK
    kind = SymbolType(raw.type) if raw.type <= SymbolType.FUNCTION else SymbolType.NONE
    symbol = Symbol(raw.name, None, binding, kind, raw.size)
    if raw.section == elf.SHN_COMMON:
        symbol.common_alignment = raw.value or 1
    elif raw.section == elf.SHN_ABS or (raw.section == elf.SHN_UNDEF and not raw.name):
        symbol.value = raw.value - (raw.value >> 31 << 32)
    elif raw.section != elf.SHN_UNDEF:
        file.section(raw.section)
        symbol.value = Offset(sections[raw.section], raw.value)
    return symbol


def _read_fixups(file: ElfFile, header: SectionHeader, section: Section, symbols: list[Symbol]) -> None:
    for offset, info, addend in file.rows(header, elf.RELOCATION):
        index, kind = divmod(info, 256)
        place = _Place(file.name, section.name, offset)
        if kind in _MARKERS:
            continue
        if kind in _PPE_ADDRESSES:
            raise place.error("this needs an address in a PPE program, and there is none here")
        if kind not in _RELOCATIONS or index >= len(symbols) or offset + 4 > len(section.data):
            raise place.error("the ELF file is damaged: a relocation has an unknown type, symbol or place")
        section.fixups.append(
            Fixup(offset, 4, (Offset(symbols[index], addend),), _RELOCATIONS[kind].patch, place)
        )


class Archive:
    """A static library, searched through the index that `ar s` or `ranlib` makes."""

    def __init__(self, data: bytes, name: str) -> None:
        self._data = data
        self._name = name
        self.index: list[tuple[str, int]] = []
        self._long_names = b""
        if data == ARCHIVE_MAGIC:
            return
        title, index = self._member(len(ARCHIVE_MAGIC))
        if title != b"/":
            raise SpuError("the archive has no index; run spu-ranlib on it", Location(name))
        count = int.from_bytes(index[:4])
        if 4 + 4 * count > len(index):
            raise SpuError("the archive's index is damaged", Location(name))
        symbols = index[4 + 4 * count :].decode("utf-8", "backslashreplace").split("\0", count)
        self.index = list(zip(symbols, struct.unpack_from(f">{count}I", index, 4), strict=False))
        second = len(ARCHIVE_MAGIC) + _MEMBER_HEADER_SIZE + len(index) + len(index) % 2
        if data.startswith(b"//", second):
            self._long_names = self._member(second)[1]

    def member(self, number: int) -> ObjectFile:
        title, data = self._member(number)
        if title[1:].isdigit() and title.startswith(b"/"):
            title = self._long_names[int(title[1:]) :][:256]
        name = title.partition(b"/")[0].decode("utf-8", "replace")
        return read_object(data, f"{self._name}({name})", (LINES,))

    def _member(self, offset: int) -> tuple[bytes, bytes]:
        start = offset + _MEMBER_HEADER_SIZE
        header = self._data[offset:start]
        size = header[48:58].strip()
        if header[58:] != b"`\n" or not size.isdigit() or start + int(size) > len(self._data):
            raise SpuError("the archive is truncated or damaged", Location(self._name))
        return header[:16].strip(), self._data[start : start + int(size)]
