"""Reads a linked ELF file, as the Linux and PS3 toolchains write them."""

from __future__ import annotations

import bisect
from collections.abc import Iterator
from dataclasses import replace

from spulab.isa.linking.elf import structure as elf
from spulab.isa.linking.elf.debug_info import DEBUG_SECTIONS, Prototypes
from spulab.isa.linking.elf.debug_lines import DebugLines, debug_data
from spulab.isa.linking.elf.structure import ElfFile, ProgramHeader
from spulab.isa.linking.image import make_program
from spulab.isa.program import LOCAL_STORE_SIZE, Program, Segment, SymbolEntry, too_large


def read_executable(data: bytes, name: str) -> Program:
    file = ElfFile(data, name)
    if file.header.type not in (elf.ET_EXEC, elf.ET_DYN):
        raise file.error("this ELF file is not an executable")
    loads = _loaded_segments(file)
    segments = list(_cut_at_sections(file, loads))
    table = [
        SymbolEntry(s.name, s.value, s.size, s.binding, s.type, s.section == elf.SHN_ABS)
        for s in file.symbols()
        if s.name and s.type not in (elf.STT_SECTION, elf.STT_FILE) and _is_of_the_program(file, s.section)
    ]
    entry = file.header.entry
    if entry >= LOCAL_STORE_SIZE or entry % 4:
        raise file.damaged(f"its entry point {entry:#x} is no instruction's address")
    named = {file.section_name(section): section for section in file.sections}
    unit = {name: debug_data(file, named[name]) for name in DEBUG_SECTIONS if name in named}
    program = make_program(segments, table, entry, DebugLines([unit]) if unit else {})
    return replace(program, _prototypes=Prototypes([unit]))


def _is_of_the_program(file: ElfFile, index: int) -> bool:
    return index == elf.SHN_ABS or (
        0 < index < len(file.sections) and bool(file.sections[index].flags & elf.SHF_ALLOC)
    )


def _loaded_segments(file: ElfFile) -> list[ProgramHeader]:
    loads = sorted(
        (s for s in file.segments if s.type == elf.PT_LOAD and s.memory_size), key=lambda s: s.address
    )
    if any(segment.flags & elf.PF_OVERLAY for segment in loads):
        raise file.error("this program has overlays, which spulab does not load")
    end = 0
    for segment in loads:
        if segment.file_size > segment.memory_size or segment.address < end:
            raise file.damaged(
                f"the segment at {segment.address:#x} overlaps another, or has more data than room"
            )
        end = segment.address + segment.memory_size
        if end > LOCAL_STORE_SIZE:
            raise file.error(too_large(end).cause)
    return loads


def _cut_at_sections(file: ElfFile, loads: list[ProgramHeader]) -> Iterator[tuple[str, Segment]]:
    """One ELF segment holds code and constants alike; only the sections, if any, tell them apart."""
    sections = {s.address: s for s in file.sections if s.flags & elf.SHF_ALLOC and s.size}
    edges = sorted({edge for s in sections.values() for edge in (s.address, s.address + s.size)})
    for load in loads:
        data = file.bytes_at(load.offset, load.file_size, "a segment").ljust(load.memory_size, b"\0")
        start, end = load.address, load.address + load.memory_size
        inner = edges[bisect.bisect_right(edges, start) : bisect.bisect_left(edges, end)]
        for low, high in zip([start, *inner], [*inner, end], strict=True):
            piece = data[low - start : high - start]
            if section := sections.get(low):
                yield file.section_name(section), Segment(low, piece, bool(section.flags & elf.SHF_EXECINSTR))
            elif not sections:
                executable = bool(load.flags & elf.PF_X)
                yield ".text" if executable else ".data", Segment(low, piece, executable)
            elif len(piece) >= 16 and any(piece):  # a shorter gap is padding, with any bytes in it
                yield ".data", Segment(low, piece, False)
