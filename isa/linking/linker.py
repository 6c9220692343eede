"""Joins object files into a Program: resolves symbols, places sections and fills in addresses."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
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
    align_up,
)
from spulab.isa.linking.sections import COMMON, Layout, lay_out
from spulab.isa.program import LOCAL_STORE_SIZE, Program, Segment, SourceLine, SymbolEntry, too_large
from spulab.support.errors import Location, SpuError, did_you_mean, shorten

ENTRY_SYMBOL = "_start"

_Node = Offset | Operation | Symbol | Section
# Unix names these too. They are left to programs with a C library, since `end` is a likely slip elsewhere.
_UNIX_NAMES = {"end": "_end", "etext": "_etext", "edata": "_edata"}


def link(
    objects: Sequence[ObjectFile],
    libraries: Sequence[Library] = (),
    *,
    first: Sequence[ObjectFile] = (),
    last: Sequence[ObjectFile] = (),
    allow_undefined: bool = False,
) -> Program:
    """The order is `first`, `objects`, the members of the libraries that are needed, and `last`."""
    symbols = _Globals()
    files = [*first, *objects, *symbols.gather([*first, *objects, *last], libraries), *last]
    files.append(symbols.allocate_commons())
    try:
        layout = lay_out(files)
    except SpuError as error:
        raise SpuError(error.cause, Location(objects[0].name)) from None
    if libraries:
        layout.provided |= {name: layout.provided[usual] for name, usual in _UNIX_NAMES.items()}
    evaluator = _Evaluator(files, symbols.defined, layout, allow_undefined)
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
    all_lines = _with_debug_lines(lines, files, evaluator.patched)
    return make_program(segments, table, starts[0].value if starts else None, all_lines, evaluator.undefined)


def _with_debug_lines(
    lines: dict[int, SourceLine], files: Sequence[ObjectFile], patched: Callable[[Section, int], bytearray]
) -> Mapping[int, SourceLine]:
    tables = []
    for file in files:
        for section in file.sections:
            if section.name == ".debug_line" and section.data:
                try:
                    tables.append(bytes(patched(section, 0)))
                except SpuError:
                    continue  # lines are a convenience, and no reason to refuse a program
    if not tables:
        return lines
    from spulab.isa.linking.elf.debug_lines import DebugLines

    return ChainMap(lines, cast(Any, DebugLines(tables)))


class _Globals:
    def __init__(self) -> None:
        self.defined: dict[str, Symbol] = {}
        self._homes: dict[str, str] = {}
        self._wanted: list[str] = []
        self._bytes = 0

    def gather(self, files: Sequence[ObjectFile], libraries: Sequence[Library]) -> list[ObjectFile]:
        """Takes in the files' symbols, and gives the members of libraries that they need."""
        for file in files:
            self._add(file)
        members = []
        for name in self._wanted:  # which grows as members come in
            if name not in self.defined:
                member = next(filter(None, (library.member_defining(name) for library in libraries)), None)
                if member:
                    members.append(member)
                    self._add(member)
        return members

    def _add(self, file: ObjectFile) -> None:
        self._bytes += sum(len(section.data) for section in file.sections if section.loaded)
        if self._bytes > 16 * LOCAL_STORE_SIZE:
            raise SpuError(too_large().cause, Location(file.name))
        for symbol in file.symbols:
            if symbol.value is None and not symbol.common_alignment:
                if symbol.binding is not Binding.WEAK:
                    self._wanted.append(symbol.name)
            elif symbol.binding is not Binding.LOCAL:
                self._define(symbol, file.name)

    def _define(self, symbol: Symbol, home: str) -> None:
        rival = self.defined.get(symbol.name)
        if rival is None or _strength(symbol) > _strength(rival):
            self.defined[symbol.name], self._homes[symbol.name] = symbol, home
        elif symbol.common_alignment and rival.common_alignment:
            rival.size = max(_known(rival.size), _known(symbol.size))
            rival.common_alignment = max(rival.common_alignment, symbol.common_alignment)
        elif _strength(symbol) == 2:
            cause = f"'{shorten(symbol.name)}' is already defined in {self._homes[symbol.name]}"
            raise symbol.origin.error(cause) if symbol.origin else SpuError(cause, Location(home))

    def allocate_commons(self) -> ObjectFile:
        section = Section(COMMON, writable=True, zero_filled=True)
        size = 0
        for symbol in self.defined.values():
            if symbol.common_alignment:
                section.alignment = max(section.alignment, symbol.common_alignment)
                symbol.value = Offset(section, align_up(size, symbol.common_alignment))
                size = symbol.value.addend + _known(symbol.size)
                if size > LOCAL_STORE_SIZE:
                    raise SpuError(too_large().cause, Location(self._homes[symbol.name]))
        section.data = bytearray(size)
        return ObjectFile(COMMON, [section], [])


def _strength(symbol: Symbol) -> int:
    return 1 if symbol.common_alignment else 0 if symbol.binding is Binding.WEAK else 2


def _known(size: Value) -> int:
    return max(size, 0) if isinstance(size, int) else 0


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
