"""The state of one source file being assembled: its sections, its symbols and the place it has reached."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from spulab.isa.assembler.expressions import NUMERIC_LABEL, anchor, evaluate, settle
from spulab.isa.assembler.source import MAX_NESTING, Line
from spulab.isa.linking.objects import Binding, ObjectFile, Offset, Section, Symbol, Value, align_up
from spulab.isa.program import LOCAL_STORE_SIZE, too_large
from spulab.support.errors import Location, SpuError, shorten

MAX_STATEMENTS = 2_000_000

_MAX_MESSAGES = 1000
_NOP_PAIR = bytes.fromhex("40200000 00200000")
_USUAL_FLAGS = {
    **dict.fromkeys((".text", ".init", ".fini", ".interrupt"), "ax"),
    **dict.fromkeys((".data", ".data1", ".bss", ".sdata", ".sbss", ".init_array", ".fini_array"), "aw"),
    **dict.fromkeys((".rodata", ".rodata1", ".toe"), "a"),
}
_ZERO_FILLED = (".bss", ".sbss", ".toe")
_NUMERIC_NAME = re.compile(r"\.L([0-9]+)\$_[0-9]+")
_NAME = re.compile(r"[A-Za-z_.][\w.$]*|[0-9]{1,9}[bf]")
_DECIMAL = re.compile(r"-?[1-9][0-9]{0,17}|0")


class Unit:
    def __init__(self, name: str, include_dirs: Sequence[Path], constants: Mapping[str, int]) -> None:
        self.name = name
        self.include_dirs = include_dirs
        self.line = Line("", "", Location(name))
        """The statement in hand."""
        self.symbols = {name: Symbol(name, value) for name, value in constants.items()}
        self.formulas: dict[str, str] = {}
        """The `.eqv` symbols, which are worked out anew at each use."""
        self.fixed_names: set[str] = set()
        self.declared_local: set[str] = set()
        self.sections: dict[tuple[str, str], dict[int, Section]] = {}
        """By name and group, and then by subsection."""
        self.section = self.previous = self.find_section(".text")
        self.section_stack: list[tuple[Section, Section]] = []
        self.struct_offset: int | None = None
        """After `.struct`, labels are plain numbers that count from here."""
        self.size = 0
        """The bytes in all sections."""
        self._numeric_counts: dict[int, int] = {}
        self._formula_depth = 0
        self._formula_values: dict[str, Value] = {}
        self._work = 0
        self._said: set[str] = set()

    def spend(self, statements: int) -> None:
        self._work += statements
        if self._work > MAX_STATEMENTS:
            raise SpuError(f"the source expands to more than the limit of {MAX_STATEMENTS:,} statements")

    def say(self, kind: str, text: str, location: Location | None = None) -> None:
        """Prints a warning or a note, once for each line that has it."""
        message = f"{location or self.line.location}: {kind}: {text}"
        if message not in self._said and len(self._said) < _MAX_MESSAGES:
            self._said.add(message)
            print(message, file=sys.stderr)

    def find_file(self, name: str) -> Path:
        beside = Path(self.line.location.file).parent
        for folder in (Path(), *self.include_dirs, beside):
            for spelling in (name, name.replace("\\", "/")):
                try:
                    if (folder / spelling).is_file():
                        return folder / spelling
                except OSError:
                    continue
        raise SpuError(f"cannot find the file '{shorten(name, 200)}'; -I adds a folder to search")

    # Symbols

    def value(self, text: str) -> Value:
        if _DECIMAL.fullmatch(text):
            return int(text)
        self.spend(len(text) >> 4)
        if _NAME.fullmatch(text):
            return self._lookup(text)
        return evaluate(text, self._lookup)

    def constant(self, text: str) -> int:
        value = settle(self.value(text))
        if not isinstance(value, int):
            raise SpuError(f"'{shorten(text)}' must be a number that is known at this point")
        return value

    def symbol(self, name: str) -> Symbol:
        if name not in self.symbols:
            self.symbols[name] = Symbol(name, origin=self.line)
        return self.symbols[name]

    def is_defined(self, name: str) -> bool:
        symbol = self.symbols.get(name)
        return name in self.formulas or bool(symbol and (symbol.value is not None or symbol.common_alignment))

    def define_label(self, name: str) -> Symbol:
        if name.isascii() and name.isdigit() and len(name) < 10:
            number = int(name)
            count = self._numeric_counts[number] = self._numeric_counts.get(number, 0) + 1
            name = _numeric_name(number, count)
        self.refuse_redefinition(name)
        symbol = self.symbol(name)
        symbol.value, symbol.is_label, symbol.origin = self.here(), True, self.line
        return symbol

    def refuse_redefinition(self, name: str) -> None:
        if self.is_defined(name):
            first = self.symbols[name].origin if name in self.symbols else None
            where = f", at {first.location}" if isinstance(first, Line) else ""
            raise SpuError(f"'{shorten(name)}' is already defined{where}")

    def assign(self, name: str, text: str) -> None:
        value = self.value(text)
        if name == ".":
            self.move_to(value, 0)
            return
        symbol = self.symbol(name)
        if symbol.is_label or symbol.common_alignment or name in self.fixed_names:
            self.refuse_redefinition(name)
        if symbol.value is not None:
            # What already refers to the old value keeps it.
            old, symbol = symbol, Symbol(name, None, symbol.binding, symbol.type, symbol.size)
            old.binding = Binding.LOCAL
            self.symbols[name] = symbol
        symbol.value, symbol.origin = value, self.line

    def label_name(self, token: str) -> str:
        """For `1b` and `1f`, the unique name of the label that they mean here. Other names stay."""
        numeric = NUMERIC_LABEL.fullmatch(token)
        if not numeric:
            return token
        number, direction = int(numeric[1]), numeric[2]
        count = self._numeric_counts.get(number, 0)
        if direction == "b" and not count:
            raise SpuError(f"there is no label '{number}:' before this '{token}'")
        return _numeric_name(number, count + (direction == "f"))

    def _lookup(self, name: str) -> Value:
        if name == ".":
            return self.here()
        if name in self.formulas:
            return self._formula(name)
        symbol = self.symbol(self.label_name(name) if name[:1].isdigit() else name)
        if isinstance(symbol.value, int):
            return symbol.value
        if symbol.value is None or symbol.is_label or symbol.binding is Binding.WEAK:
            return Offset(symbol, 0)
        return settle(symbol.value)

    def _formula(self, name: str) -> Value:
        if not self._formula_depth:
            self._formula_values.clear()
        elif name in self._formula_values:
            return self._formula_values[name]
        self.spend(1)
        self._formula_depth += 1
        try:
            if self._formula_depth <= MAX_NESTING:
                value = self._formula_values[name] = self.value(self.formulas[name])
                return value
        except RecursionError:
            pass
        finally:
            self._formula_depth -= 1
        raise SpuError(f"'{shorten(name)}' is defined in terms of itself, or nested too deep")

    # Sections

    def find_section(
        self, name: str, flags: str | None = None, kind: str = "", subsection: int = 0, group: str = ""
    ) -> Section:
        pieces = self.sections.setdefault((name, group), {})
        if subsection not in pieces:
            if first := next(iter(pieces.values()), None):
                piece = Section(name, first.loaded, first.executable, first.writable, first.zero_filled)
            else:
                family = ".".join(name.split(".")[:2])
                flags = _USUAL_FLAGS.get(family, "") + (flags or "")
                zero_filled = kind == "nobits" or (not kind and family in _ZERO_FILLED)
                piece = Section(name, "a" in flags, "x" in flags, "w" in flags, zero_filled)
            piece.group = group
            pieces[subsection] = piece
        return pieces[subsection]

    def switch_to(self, section: Section) -> None:
        self.section, self.previous, self.struct_offset = section, self.section, None

    def here(self) -> Value:
        return (
            Offset(self.section, len(self.section.data)) if self.struct_offset is None else self.struct_offset
        )

    def emit(self, data: bytes, repeat: int = 1) -> None:
        if self.struct_offset is not None:
            self.struct_offset += len(data) * repeat
            return
        section = self.section
        self.size += len(data) * repeat
        if self.size > LOCAL_STORE_SIZE:
            raise too_large()
        if section.zero_filled and any(data):
            raise SpuError(f"section {shorten(section.name)} holds only zeros")
        section.data += data * repeat if data else b""

    def align(self, alignment: int, fill: bytes | None = None, most: int = 0) -> None:
        if alignment < 1 or alignment & (alignment - 1):
            raise SpuError(f"the alignment {alignment} is not a power of two")
        if alignment > LOCAL_STORE_SIZE:
            raise SpuError(f"an alignment of {alignment} bytes is more than the 256 KiB local store")
        offset = len(self.section.data) if self.struct_offset is None else self.struct_offset
        if self.struct_offset is None:
            self.section.alignment = max(self.section.alignment, alignment)
        count = -offset % alignment
        if not 0 < most < count:
            self.emit(_padding(self.section, offset, count, fill))

    def move_to(self, target: Value, fill: int) -> None:
        target = settle(target)
        base, offset = anchor(target) if isinstance(target, Offset) else (self.section, target)
        if base is not self.section or not isinstance(offset, int):
            raise SpuError("the new place must be a known offset in this section")
        count = offset - (len(self.section.data) if self.struct_offset is None else self.struct_offset)
        if count < 0:
            raise SpuError(f"the new place is {-count} bytes back, and a section can only grow")
        self.emit(bytes([fill & 0xFF]), count)

    def finish(self) -> ObjectFile:
        for symbol in self.symbols.values():
            if symbol.value is None and symbol.origin and (numeric := _NUMERIC_NAME.fullmatch(symbol.name)):
                raise symbol.origin.error(f"there is no label '{numeric[1]}:' after this '{numeric[1]}f'")
        sections = []
        for by_number in self.sections.values():
            pieces = [by_number[number] for number in sorted(by_number)]
            self._join_subsections(pieces)
            sections += pieces
        for name in self.formulas.keys() & self.symbols.keys():
            self.symbols[name].value = self._formula(name)
        return ObjectFile(self.name, sections, list(self.symbols.values()))

    def _join_subsections(self, pieces: list[Section]) -> None:
        """Pads the pieces so that they follow each other without gaps. GNU as rounds the whole up, too."""
        whole = max(piece.alignment for piece in pieces)
        offset = 0
        for piece, alignment in zip(pieces, [*(piece.alignment for piece in pieces[1:]), whole], strict=True):
            self.switch_to(piece)
            offset += len(piece.data)
            self.emit(_padding(piece, offset, -offset % alignment, None))
            offset = align_up(offset, alignment)
        pieces[0].alignment = whole


def _numeric_name(number: int, count: int) -> str:
    return f".L{number}$_{count}"


def _padding(section: Section, offset: int, count: int, fill: bytes | None) -> bytes:
    """In code, `nop` in the even slots and `lnop` in the odd ones."""
    if fill is None and section.executable:
        odd_bytes = min(-offset % 4, count)
        slot = (offset + odd_bytes) % 8
        return bytes(odd_bytes) + (_NOP_PAIR * (count // 8 + 2))[slot : slot + count - odd_bytes]
    fill = fill or b"\0"
    return bytes(count % len(fill)) + fill * (count // len(fill))
