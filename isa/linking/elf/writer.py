"""Writes a Program as an ELF executable with its symbol table and source lines."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from spulab.isa.linking.elf import structure as elf
from spulab.isa.linking.elf.line_writer import debug_sections
from spulab.isa.linking.objects import Binding, SymbolType, align_up
from spulab.isa.program import Program, Segment, SymbolEntry
from spulab.support.errors import SpuError

# Loaders move segments by DMA, which wants this alignment and whole quadwords.
_PAGE = 128
_QUADWORD = 16
_IMAGE_OFFSET = 256
_MAX_SECTIONS = 0xFF00 - 7
_READ_ONLY = (".rodata", ".eh_frame")
_ZERO_FILLED = (".bss", ".toe")


class _Part(NamedTuple):
    name: str
    segment: Segment

    @property
    def end(self) -> int:
        return self.segment.address + len(self.segment.data)

    @property
    def zero_filled(self) -> bool:
        return self.name in _ZERO_FILLED and not any(self.segment.data)

    @property
    def flags(self) -> int:
        if self.segment.executable:
            return elf.SHF_ALLOC | elf.SHF_EXECINSTR
        return elf.SHF_ALLOC | (0 if self.name in _READ_ONLY else elf.SHF_WRITE)


class _Strings:
    def __init__(self) -> None:
        self.data = bytearray(1)

    def add(self, text: str) -> int:
        offset = len(self.data)
        self.data += text.encode("utf-8", "backslashreplace").replace(b"\0", b"") + b"\0"
        return offset


def write_executable(program: Program) -> bytes:
    names = program._segment_names or [".text" if s.executable else ".data" for s in program.segments]
    parts = [_Part(name, segment) for name, segment in zip(names, program.segments, strict=True)]
    if len(parts) > _MAX_SECTIONS:
        raise SpuError(f"an ELF file cannot hold {len(parts):,} sections")
    # The file holds the local store's image as one piece, so an offset is an address plus a constant.
    stored_end = align_up(max((part.end for part in parts if not part.zero_filled), default=0), _QUADWORD)
    body = bytearray(_IMAGE_OFFSET + stored_end)
    section_names = _Strings()
    sections = [elf.SectionHeader(0)]
    for part in parts:
        address, data, _ = part.segment
        offset = _IMAGE_OFFSET + min(address, stored_end)
        if not part.zero_filled:
            body[offset : offset + len(data)] = data
        kind = elf.SHT_NOBITS if part.zero_filled else elf.SHT_PROGBITS
        alignment = min(address & -address or _QUADWORD, _QUADWORD)
        name = section_names.add(part.name)
        sections.append(
            elf.SectionHeader(name, kind, part.flags, address, offset, len(data), 0, 0, alignment)
        )

    def append(name: int, kind: int, data: bytes | bytearray, **fields: int) -> None:
        sections.append(
            elf.SectionHeader(name, kind, offset=len(body), size=len(data), alignment=4, **fields)
        )
        body.extend(data + bytes(-len(data) % 4))

    for title, content in debug_sections(program).items():
        append(section_names.add(title), elf.SHT_PROGBITS, content)
    symbols, strings, first_global = _symbol_table(program, parts)
    linked = {"link": len(sections) + 1, "info": first_global, "entry_size": elf.SYMBOL.size}
    append(section_names.add(".symtab"), elf.SHT_SYMTAB, symbols, **linked)
    append(section_names.add(".strtab"), elf.SHT_STRTAB, strings)
    append(section_names.add(".shstrtab"), elf.SHT_STRTAB, section_names.data)
    loads = _program_headers(parts, stored_end)
    front = elf.HEADER.pack(
        *(elf.IDENTITY, elf.ET_EXEC, elf.EM_SPU, 1, program.entry or 0),
        *(elf.HEADER.size if loads else 0, len(body), 0, elf.HEADER.size),
        *(elf.PROGRAM_HEADER.size, len(loads), elf.SECTION_HEADER.size, len(sections), len(sections) - 1),
    ) + b"".join(elf.PROGRAM_HEADER.pack(*load) for load in loads)
    body[: len(front)] = front
    return bytes(body) + b"".join(elf.SECTION_HEADER.pack(*section) for section in sections)


def _program_headers(parts: Sequence[_Part], stored_end: int) -> list[elf.ProgramHeader]:
    """Code and data get a segment each, if the data starts on a quadword."""
    split = next((i for i, p in enumerate(parts) if p.flags & elf.SHF_WRITE), 0)
    separable = split and parts[split].segment.address % _QUADWORD == 0
    loads = []
    for group in filter(None, (parts[:split], parts[split:]) if separable else (parts,)):
        start, end = group[0].segment.address // _QUADWORD * _QUADWORD, align_up(group[-1].end, _QUADWORD)
        flags = elf.PF_R
        flags |= elf.PF_X * any(part.segment.executable for part in group)
        flags |= elf.PF_W * any(part.flags & elf.SHF_WRITE for part in group)
        stored = max(min(end, stored_end) - start, 0)
        offset = _IMAGE_OFFSET + (start if stored else start % _PAGE)
        loads.append(elf.ProgramHeader(elf.PT_LOAD, offset, start, start, stored, end - start, flags, _PAGE))
    return loads


def _symbol_table(program: Program, parts: Sequence[_Part]) -> tuple[bytes, bytes, int]:
    entries = sorted(program._symbol_table or _plain_entries(program), key=lambda entry: bool(entry.binding))
    starts = [part.segment.address for part in parts]
    strings = _Strings()
    rows = [bytes(elf.SYMBOL.size)]
    for entry in entries:
        section = (
            elf.SHN_ABS if entry.absolute or not parts else max(bisect.bisect_right(starts, entry.value), 1)
        )
        value, size = entry.value & 0xFFFFFFFF, entry.size & 0xFFFFFFFF
        rows.append(
            elf.SYMBOL.pack(strings.add(entry.name), value, size, entry.binding << 4 | entry.type, 0, section)
        )
    return b"".join(rows), bytes(strings.data), 1 + sum(not entry.binding for entry in entries)


def _plain_entries(program: Program) -> list[SymbolEntry]:
    return [
        SymbolEntry(
            name,
            value,
            len(program.functions.get(name, ())),
            Binding.GLOBAL,
            SymbolType.FUNCTION if name in program.functions else SymbolType.NONE,
            name in program.constants,
        )
        for name, value in program.symbols.items()
    ]
