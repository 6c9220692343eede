"""Which files and sections a program is made of, and which definition each global name has, as in GNU ld."""

from __future__ import annotations

from collections.abc import Sequence

from spulab.isa.linking.objects import (
    Binding,
    Library,
    ObjectFile,
    Offset,
    Section,
    Symbol,
    SymbolType,
    Value,
    align_up,
)
from spulab.isa.linking.sections import COMMON
from spulab.isa.program import LOCAL_STORE_SIZE, too_large
from spulab.support.errors import Location, SpuError, shorten

_WEAK, _COMMON, _STRONG = range(3)
_LINK_ONCE = ".gnu.linkonce."
_HASH_BUCKETS = 4051


class Resolution:
    def __init__(self) -> None:
        self.files: list[ObjectFile] = []
        self.defined: dict[str, Symbol] = {}
        self.stand_ins: dict[Section, Section] = {}
        """For a section that was dropped with its group, its equal in the group that was kept."""
        self._homes: dict[str, ObjectFile] = {}
        self._wanted: set[str] = set()
        self._groups: dict[str, list[Section]] = {}
        self._taken: set[tuple[int, int]] = set()
        self._bytes = 0

    def add(self, file: ObjectFile) -> None:
        self.files.append(file)
        self._drop_repeated_groups(file)
        self._bytes += sum(len(section.data) for section in file.sections if section.loaded)
        if self._bytes > 16 * LOCAL_STORE_SIZE:
            raise SpuError(too_large().cause, Location(file.name))
        for symbol in file.symbols:
            if symbol.value is None and not symbol.common_alignment:
                if symbol.binding is not Binding.WEAK:
                    self._wanted.add(symbol.name)
            elif symbol.binding is not Binding.LOCAL:
                self._define(symbol, file)

    def search(self, libraries: Sequence[Library]) -> None:
        """Takes the members that are needed by now, until none of these libraries has another."""
        count = None
        while count != len(self.files):
            count = len(self.files)
            for library in libraries:
                while self._search_once(library):
                    pass

    def _search_once(self, library: Library) -> bool:
        count = len(self.files)
        for name, number in library.index:
            known = self.defined.get(name)
            is_wanted = known.common_alignment if known else name in self._wanted
            if is_wanted and (id(library), number) not in self._taken:
                member = library.member(number)
                if known is None or any(s.name == name and _replaces_common(s) for s in member.symbols):
                    self._taken.add((id(library), number))
                    self.add(member)
        return len(self.files) > count

    def _drop_repeated_groups(self, file: ObjectFile) -> None:
        groups: dict[str, list[Section]] = {}
        for section in file.sections:
            if signature := section.group or (section.name if section.name.startswith(_LINK_ONCE) else ""):
                groups.setdefault(signature, []).append(section)
        dropped = set()
        for signature, sections in groups.items():
            kept = self._groups.setdefault(signature, sections)
            for section in sections if kept is not sections else ():
                dropped.add(section)
                section.loaded = False
                for other in kept:
                    if (other.name, len(other.data)) == (section.name, len(section.data)):
                        self.stand_ins[section] = other
        for symbol in list(file.symbols) if dropped else ():
            if isinstance(symbol.value, Offset) and symbol.value.base in dropped:
                if symbol.binding is Binding.LOCAL:
                    file.symbols.remove(symbol)
                else:
                    symbol.value = None

    def _define(self, symbol: Symbol, home: ObjectFile) -> None:
        rival = self.defined.get(symbol.name)
        if rival is None or _strength(symbol) > _strength(rival):
            self.defined[symbol.name], self._homes[symbol.name] = symbol, home
        elif symbol.common_alignment and rival.common_alignment:
            if _known(symbol.size) > _known(rival.size):
                rival.size, self._homes[symbol.name] = symbol.size, home
            rival.common_alignment = max(rival.common_alignment, symbol.common_alignment)
        elif _strength(symbol) == _STRONG:
            cause = f"'{shorten(symbol.name)}' is already defined in {self._homes[symbol.name].name}"
            raise symbol.origin.error(cause) if symbol.origin else SpuError(cause, Location(home.name))

    def allocate_commons(self) -> None:
        """Each file's common symbols share a section, in the order of GNU ld's hash table."""
        sections = {id(file): Section(COMMON, writable=True, zero_filled=True) for file in self.files}
        commons = [symbol for symbol in reversed(self.defined.values()) if symbol.common_alignment]
        for symbol in sorted(commons, key=lambda symbol: _bucket(symbol.name)):
            home = self._homes[symbol.name]
            section = sections[id(home)]
            section.alignment = max(section.alignment, symbol.common_alignment)
            symbol.value = Offset(section, align_up(len(section.data), symbol.common_alignment))
            size = symbol.value.addend + _known(symbol.size)
            if size > LOCAL_STORE_SIZE:
                raise SpuError(too_large().cause, Location(home.name))
            section.data += bytes(size - len(section.data))
        self.files.append(ObjectFile(COMMON, list(sections.values()), []))


def _strength(symbol: Symbol) -> int:
    if symbol.common_alignment:
        return _COMMON
    return _WEAK if symbol.binding is Binding.WEAK else _STRONG


def _replaces_common(symbol: Symbol) -> bool:
    is_global = symbol.value is not None and symbol.binding is Binding.GLOBAL
    return is_global and symbol.type is not SymbolType.FUNCTION


def _known(size: Value) -> int:
    return max(size, 0) if isinstance(size, int) else 0


def _bucket(name: str) -> int:
    data, hashed = name.encode("utf-8", "backslashreplace"), 0
    for number in (*data, len(data)):
        hashed = (hashed + number * 0x20001) % (1 << 64)
        hashed ^= hashed >> 2
    return hashed % _HASH_BUCKETS
