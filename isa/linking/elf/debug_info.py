"""What DWARF's entries say: where calls were inlined, and each function's prototype."""

from __future__ import annotations

import contextlib
import inspect
import io
import itertools
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.isa.prototypes import CType, Prototype
from spulab.support.errors import Location

LINES, INFO, _ABBREVIATIONS, _RANGES = DEBUG_SECTIONS = (
    ".debug_line",
    ".debug_info",
    ".debug_abbrev",
    ".debug_ranges",
)

DebugUnit = Mapping[str, bytes]
"""One file's `DEBUG_SECTIONS`, by name."""

_FLOAT_ENCODING = 4
_SIGNED_ENCODINGS = (5, 6)
_UNSIGNED_ENCODINGS = (2, 7, 8, 16)
_C_LANGUAGES = (1, 2, 12, 29)
_MOST_ALIASES = 100
_VOID = CType("void", 0)


def _compilations(unit: DebugUnit) -> Any:
    from elftools.dwarf import dwarfinfo

    library: Any = dwarfinfo  # pyelftools is only partly annotated.
    sections = dict.fromkeys(list(inspect.signature(library.DWARFInfo).parameters)[1:])
    for name in (INFO, _ABBREVIATIONS):
        data = unit[name]
        sections[f"{name[1:]}_sec"] = library.DebugSectionDescriptor(io.BytesIO(data), name, 0, len(data), 0)
    info = library.DWARFInfo(library.DwarfConfig(False, "SPU", 4), **sections)
    info.get_string_from_table = lambda offset: b""  # No name is needed, so their section is not kept.
    return info.iter_CUs()


def _field(entry: Any, name: str, default: Any = None) -> Any:
    found = entry.attributes.get(f"DW_AT_{name}")
    return default if found is None else found.value


def _span(entry: Any) -> tuple[int, int]:
    low, high = _field(entry, "low_pc"), entry.attributes["DW_AT_high_pc"]
    return low, high.value if high.form == "DW_FORM_addr" else low + high.value


def inlined_calls(unit: DebugUnit, files: Mapping[int, list[str]]) -> Iterator[tuple[range, Location]]:
    """Outer calls come first. `files` has the names of each line program, by its offset."""
    for compilation in _compilations(unit):
        top = compilation.get_top_DIE()
        for entry in compilation.iter_DIEs():
            if entry.tag != "DW_TAG_inlined_subroutine":
                continue
            file = files[_field(top, "stmt_list")][_field(entry, "call_file")]
            if (offset := _field(entry, "ranges")) is None:
                spans = [_span(entry)]
            else:
                pairs, base = struct.iter_unpack(">II", unit[_RANGES][offset:]), _field(top, "low_pc", 0)
                spans = [(base + low, base + high) for low, high in itertools.takewhile(any, pairs)]
            for low, high in spans:
                yield range(low, min(high, LOCAL_STORE_SIZE), 4), Location(file, _field(entry, "call_line"))


class Prototypes:
    """Decoded only when somebody asks for one."""

    def __init__(self, units: Sequence[DebugUnit]) -> None:
        self._units = [unit for unit in units if INFO in unit]
        self._known: dict[int, Prototype | None] = {}

    def __call__(self, address: int) -> Prototype | None:
        if address not in self._known:
            self._known[address] = None
            # pyelftools raises all kinds of things at damage, and a call can do without a prototype.
            with contextlib.suppress(Exception):
                self._known[address] = next(self._search(address), None)
        return self._known[address]

    def _search(self, address: int) -> Iterator[Prototype]:
        for compilation in itertools.chain.from_iterable(map(_compilations, self._units)):
            top = compilation.get_top_DIE()
            if _field(top, "high_pc") is not None and address not in range(*_span(top)):
                continue
            entries = list(top.iter_children())
            # With -g1 no types are recorded, and every function looks as if it took and gave nothing.
            if any(entry.tag == "DW_TAG_base_type" for entry in entries):
                functions = (entry for entry in entries if entry.tag == "DW_TAG_subprogram")
                yield from (_prototype(entry) for entry in functions if _field(entry, "low_pc") == address)


def _prototype(function: Any) -> Prototype:
    if _field(function, "abstract_origin") is not None:
        function = function.get_DIE_from_attribute("DW_AT_abstract_origin")
    parameters = [
        _type_of(child) for child in function.iter_children() if child.tag == "DW_TAG_formal_parameter"
    ]
    if _field(function, "specification") is not None:
        function = function.get_DIE_from_attribute("DW_AT_specification")
    elif not _field(function, "prototyped") and _field(function.cu.get_top_DIE(), "language") in _C_LANGUAGES:
        # C's old style of definition passes a float as a double.
        parameters = [p._replace(size=8) if p.kind == "float" else p for p in parameters]
    return Prototype(_type_of(function), tuple(parameters))


def _type_of(entry: Any, *, with_element: bool = True) -> CType:
    for _ in range(_MOST_ALIASES):
        if _field(entry, "type") is None:
            return _VOID
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        size, encoding = _field(entry, "byte_size"), _field(entry, "encoding")
        is_pointer = entry.tag in ("DW_TAG_pointer_type", "DW_TAG_reference_type")
        if is_pointer or _field(entry, "GNU_vector"):
            element = (
                _type_of(entry, with_element=not is_pointer) if with_element else _element(entry, is_pointer)
            )
            number = element if element.kind in ("signed", "unsigned", "float") else element.element
            return CType("pointer", size, number) if is_pointer else CType("vector", 16, number)
        if encoding == _FLOAT_ENCODING:
            return CType("float", size)
        if encoding in _SIGNED_ENCODINGS or encoding in _UNSIGNED_ENCODINGS:
            return CType("signed" if encoding in _SIGNED_ENCODINGS else "unsigned", size)
        if size is not None:
            return CType("other", size)
    return _VOID


def _element(entry: Any, is_pointer: bool) -> CType:
    """Behind a pointer, a vector's lane still counts, but what a second pointer leads to does not."""
    return _VOID if is_pointer else _type_of(entry)
