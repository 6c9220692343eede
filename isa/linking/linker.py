"""Joins object files into a Program: resolves symbols, places sections and fills in addresses."""

from __future__ import annotations

import contextlib
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from spulab.isa.linking.image import make_program
from spulab.isa.linking.objects import (
    Binding,
    Fixup,
    Library,
    ObjectFile,
    Offset,
    Operation,
    Section,
    Symbol,
    Value,
)
from spulab.isa.linking.resolution import Resolution
from spulab.isa.linking.sections import Layout, lay_out
from spulab.isa.program import LOCAL_STORE_SIZE, Program, Segment, SourceLine, SymbolEntry
from spulab.support.errors import Location, SpuError, did_you_mean, shorten

ENTRY_SYMBOL = "_start"

_Node = Offset | Operation | Symbol | Section
# Unix names these too. They are left to programs with a C library, since `end` is a likely slip elsewhere.
_UNIX_NAMES = {"end": "_end", "etext": "_etext", "edata": "_edata"}


def link(
    inputs: Sequence[ObjectFile | Library],
    standard: Sequence[Library] = (),
    *,
    first: Sequence[ObjectFile] = (),
    last: Sequence[ObjectFile] = (),
    allow_undefined: bool = False,
) -> Program:
    """The order is `first`, `inputs`, what is needed of the `standard` libraries, and `last`.

    A library supplies what the files before it need. Unlike GNU ld, we look in it again for what is still
    undefined at the end.
    """
    resolution = Resolution()
    for item in (*first, *inputs):
        if isinstance(item, ObjectFile):
            resolution.add(item)
        else:
            resolution.search([item])
    libraries = [*standard, *(item for item in inputs if not isinstance(item, ObjectFile))]
    resolution.search(libraries)
    for file in last:
        resolution.add(file)
    resolution.search(libraries)
    resolution.allocate_commons()
    files = resolution.files
    try:
        layout = lay_out(files)
    except SpuError as error:
        raise SpuError(error.cause, Location(files[len(first)].name)) from None
    for dropped, kept in resolution.stand_ins.items():
        if kept in layout.addresses:
            layout.addresses[dropped] = layout.addresses[kept]
    if libraries:
        layout.provided |= {name: layout.provided[usual] for name, usual in _UNIX_NAMES.items()}
    evaluator = _Evaluator(files, resolution.defined, layout, allow_undefined)

    segments = []
    lines: dict[int, SourceLine] = {}
    for output in layout.outputs:
        data = bytearray(output.size)
        for section in output.sections:
            address = layout.addresses[section]
            start = address - output.address
            data[start : start + len(section.data)] = evaluator.patched(section, address)
            lines |= {address + offset: line for offset, line in section.lines.items()}
        executable = any(section.executable for section in output.sections)
        segments.append((output.name, Segment(output.address, bytes(data), executable)))
    table = evaluator.symbol_table()
    starts = sorted(
        (entry for entry in table if entry.name == ENTRY_SYMBOL), key=lambda entry: not entry.binding
    )
    program = make_program(segments, table, starts[0].value if starts else None, lines, evaluator.undefined)
    return _with_debug_information(program, files, evaluator)


def _with_debug_information(program: Program, files: Sequence[ObjectFile], evaluator: _Evaluator) -> Program:
    units = []
    for file in files:
        sections = [section for section in file.sections if section.name.startswith(".debug_")]
        evaluator.place_at_zero(sections)
        # Lines are a convenience, and no reason to refuse a program.
        with contextlib.suppress(SpuError):
            if found := {s.name: bytes(evaluator.patched(s, 0)) for s in sections if s.data}:
                units.append(found)
    if not units:
        return program
    from spulab.isa.linking.elf.debug_info import Prototypes
    from spulab.isa.linking.elf.debug_lines import DebugLines

    lines = ChainMap(dict(program.lines), cast(Any, DebugLines(units)))
    return replace(program, lines=lines, _prototypes=Prototypes(units))


class _Evaluator:
    def __init__(
        self,
        files: Sequence[ObjectFile],
        defined: Mapping[str, Symbol],
        layout: Layout,
        allow_undefined: bool,
    ) -> None:
        self.files = files
        self.defined = defined
        self.layout = layout
        self.allow_undefined = allow_undefined
        self.undefined: dict[str, int] = {}
        self._values: dict[_Node, int] = dict(layout.addresses.items())
        self._failures: dict[_Node, SpuError] = {}
        self._guessed: set[_Node] = set()
        """What rests on a stand-in for an undefined symbol."""
        self._provided_in_use: dict[str, int] = {}
        self._explain = True

    def place_at_zero(self, sections: Sequence[Section]) -> None:
        """For sections that refer to each other by offsets."""
        self._values |= {section: 0 for section in sections if not section.loaded}

    def patched(self, section: Section, address: int) -> bytearray:
        data = bytearray(section.data)
        for fixup in section.fixups:
            place = slice(fixup.offset, fixup.offset + fixup.size)
            try:
                data[place] = self._apply(fixup, int.from_bytes(data[place]), address).to_bytes(fixup.size)
            except SpuError as error:
                raise fixup.origin.error(error.cause) from None
        return data

    def _apply(self, fixup: Fixup, old: int, section_address: int) -> int:
        address = section_address + fixup.offset
        values = [self.value(value) for value in fixup.values]
        try:
            return fixup.patch(old, address, values)
        except SpuError:
            if self._guessed.isdisjoint(fixup.values):
                raise
            return old  # the symbol is a small constant, not an address

    def symbol_table(self) -> list[SymbolEntry]:
        self.allow_undefined = self._explain = False
        table = []
        for file in self.files:
            for symbol in file.symbols:
                if symbol.value is None or self._definition(symbol) is not symbol:
                    continue
                if symbol.binding is Binding.LOCAL and symbol.name.startswith(".L"):
                    continue
                try:
                    value, size = self.value(symbol.value), self.value(symbol.size)
                except SpuError:
                    continue  # nothing that is loaded uses it
                absolute = not self._is_place(symbol.value)
                if symbol.name and (absolute or 0 <= value <= LOCAL_STORE_SIZE):
                    table.append(
                        SymbolEntry(symbol.name, value, max(size, 0), symbol.binding, symbol.type, absolute)
                    )
        provided = self._provided_in_use.items()
        return table + [SymbolEntry(name, value, 0, Binding.GLOBAL, 0, True) for name, value in provided]

    def _is_place(self, value: Value | None) -> bool:
        for _ in range(10):
            if not isinstance(value, Offset):
                break
            if isinstance(value.base, Section):
                return True
            value = self._definition(value.base).value
        return False

    def value(self, root: Value) -> int:
        """Without recursion, since a chain of symbols may be as long as the source."""
        if isinstance(root, int):
            return root
        known = self._values
        if isinstance(root, Offset):  # most are a label and a number, which need no search
            base, addend = root.base, root.addend
            if isinstance(base, Symbol) and isinstance(label := self._definition(base).value, Offset):
                base, addend = label.base, addend + label.addend
            if isinstance(base, Section) and base in known:
                return known[base] + addend
        path: list[_Node] = [root]
        on_path = {*path}
        try:
            while root not in known:
                node = path[-1]
                if node in self._failures:
                    raise self._failures[node].with_traceback(None)
                parts = self._parts(node)
                waiting = next(
                    (part for part in parts if not isinstance(part, int) and part not in known), None
                )
                if waiting is None:
                    known[node] = self._compute(node, [p if isinstance(p, int) else known[p] for p in parts])
                    if self._guessed and not self._guessed.isdisjoint(parts):
                        self._guessed.add(node)
                    on_path.remove(path.pop())
                elif waiting in on_path:
                    name = next(step.name for step in reversed(path) if isinstance(step, Symbol))
                    raise SpuError(f"'{shorten(name)}' is defined in terms of itself")
                else:
                    path.append(waiting)
                    on_path.add(waiting)
        except SpuError as error:
            self._failures |= dict.fromkeys(path, error)
            raise
        return known[root]

    def _definition(self, symbol: Symbol) -> Symbol:
        if symbol.binding is Binding.LOCAL and symbol.value is not None:
            return symbol
        return self.defined.get(symbol.name, symbol)

    def _parts(self, node: _Node) -> tuple[_Node | int, ...]:
        if isinstance(node, Offset):
            return node.base, node.addend
        if isinstance(node, Operation):
            return node.left, node.right
        if isinstance(node, Section):
            raise SpuError(
                f'this refers to section {shorten(node.name)}, which is not loaded: it lacks the flag "a"'
            )
        value = self._definition(node).value
        return () if value is None else (value,)

    def _compute(self, node: _Node, parts: list[int]) -> int:
        if isinstance(node, Operation):
            return node.apply(*parts)
        return self._missing(node) if isinstance(node, Symbol) and not parts else sum(parts)

    def _missing(self, symbol: Symbol) -> int:
        name = symbol.name
        if name in self.layout.provided:
            return self._provided_in_use.setdefault(name, self.layout.provided[name])
        if symbol.binding is Binding.WEAK:
            return 0
        if self.allow_undefined:
            self._guessed.add(symbol)
            stand_in = self.layout.provided["_end"] + 16 * (len(self.undefined) + 1)
            return self.undefined.setdefault(name, min(stand_in, LOCAL_STORE_SIZE - 16))
        raise SpuError(f"undefined symbol '{shorten(name)}'{self._hint(name) if self._explain else ''}")

    def _hint(self, name: str) -> str:
        self._explain = False
        homes = {s.name: file.name for file in self.files for s in file.symbols if s.value is not None}
        if name in homes:
            return f"; {homes[name]} has it, but does not make it .global"
        return did_you_mean(name, [other for other in homes if abs(len(other) - len(name)) < 4][:5000])
