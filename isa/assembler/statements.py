"""A source file as a flat list of statements, for tools that rewrite assembly.

Macros, repeats, conditions and includes are expanded, and numeric labels have unique names. The statements'
texts, one to a line, assemble to the same bytes as the file.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from spulab.isa.assembler.driver import Assembler, SourceOptions
from spulab.isa.assembler.expansion import LABEL, Item
from spulab.isa.assembler.expressions import NUMERIC_LABEL, TOKEN, operator_of, settle
from spulab.isa.assembler.instructions import Parsed
from spulab.isa.instruction_set import Definition, Operand, OperandKind
from spulab.isa.linking.objects import ObjectFile, Offset, Section, Symbol, Value
from spulab.isa.linking.objects import Operation as Arithmetic
from spulab.support.errors import Location

ASSIGNMENTS = (".set", ".equ", ".equiv", ".eqv", ".def")

_Common = tuple[str, str, Location, Section, int, int, frozenset[str], bool]
_PLAIN_NAME = re.compile(r"[\w.$]+")
_WITHOUT_EXPRESSIONS = re.compile(
    r"\.?(section|pushsection|file|loc|ident|cfi_\w+|[sdf]?float|single|double)"
)


@dataclass(frozen=True, eq=False)
class Statement:
    text: str
    """Without label or comment."""
    comment: str
    location: Location
    section: Section
    """The section that it starts in. Each subsection is an object of its own."""
    offset: int
    size: int
    """The bytes that it adds to that section, padding included."""
    symbols: frozenset[str]
    """The names in its operands, but for those of registers."""
    uses_dot: bool


@dataclass(frozen=True, eq=False)
class Comment(Statement):
    """A comment on a line of its own, or after a label."""


@dataclass(frozen=True, eq=False)
class Label(Statement):
    name: str


@dataclass(frozen=True, eq=False)
class Directive(Statement):
    name: str
    """In lower case, with its dot. `x = 1` comes as `.set`."""
    operands: str


class Argument(NamedTuple):
    text: str
    value: int | None
    """The register's number or the constant, if it is one."""
    symbolic: bool
    """Whether it is a `$name` that stands for a register yet to be chosen."""
    target: tuple[str, int] | None
    """If it is a symbol plus a constant, those two. The symbol may be `.`, the instruction's address."""
    symbols: frozenset[str]
    uses_dot: bool
    movable: bool = True
    """Whether `text` means the same anywhere in the file. A symbol that is set again is replaced by its value
    where that can be spelt."""


@dataclass(frozen=True, eq=False)
class Operation(Statement):
    """An instruction. An alias has the definition that it stands for, and all of that one's operands."""

    definition: Definition
    arguments: Mapping[str, Argument]


class SourceFile(NamedTuple):
    statements: list[Statement]
    assembled: ObjectFile


def parse_file(
    text: str, name: str, options: SourceOptions | None = None, *, symbolic_registers: bool = False
) -> SourceFile:
    """Symbols may stay undefined. With `symbolic_registers`, so may the name in a register `$name`."""
    recorder = _Recorder(Assembler(name, options or SourceOptions(), symbolic_registers=symbolic_registers))
    assembled = recorder.assembler.run(text, recorder.record)
    recorder.resolve_variables()
    return SourceFile(recorder.statements, assembled)


class _Recorder:
    def __init__(self, assembler: Assembler) -> None:
        self.assembler = assembler
        self.unit = unit = assembler.unit
        self.statements: list[Statement] = []
        self._with_symbols: list[tuple[dict[str, Argument], Parsed, Section, int]] = []
        for name, value in assembler.options.defsyms.items():
            self.record(Item(".set", f"{name}, {value}", unit.line))

    def record(self, item: Item) -> None:
        unit, word = self.unit, item.word
        section, offset = unit.section, len(unit.section.data)

        def common(text: str, comment: str, names: frozenset[str] = frozenset()) -> _Common:
            size = len(section.data) - offset
            return text, comment, item.line.location, section, offset, size, names - {"."}, "." in names

        if word == LABEL:
            name = unit.define_label(item.rest).name
            text = f"{name}:" if _PLAIN_NAME.fullmatch(name) else f'"{name}":'
            self.statements.append(Label(*common(text, ""), name))
            return
        if not word:
            self.statements.append(Comment(*common("", item.line.comment)))
            return
        has_expressions = not _WITHOUT_EXPRESSIONS.fullmatch(word)
        rest = TOKEN.sub(self._rename, item.rest) if has_expressions else item.rest
        parsed = self.assembler.act(item._replace(rest=rest))
        if parsed:
            arguments = self._arguments(parsed, section, offset)
            names = frozenset().union(
                *(a.symbols | ({"."} if a.uses_dot else set()) for a in arguments.values())
            )
            if names:
                self._with_symbols.append((arguments, parsed, section, offset))
            fields = common(f"{word} {rest}".rstrip(), item.line.comment, names)
            self.statements.append(Operation(*fields, parsed.definition, arguments))
        else:
            name = "." + word.removeprefix(".")
            fields = common(
                f"{name} {rest}".rstrip(), item.line.comment, _names(rest if has_expressions else "")
            )
            self.statements.append(Directive(*fields, name, rest))

    def _rename(self, token: re.Match[str]) -> str:
        return self.unit.label_name(token[0]) if NUMERIC_LABEL.fullmatch(token[0]) else token[0]

    def _arguments(self, parsed: Parsed, section: Section, offset: int) -> dict[str, Argument]:
        rows = zip(parsed.definition.operands, parsed.texts, parsed.values, strict=True)
        return {
            operand.name: _argument(operand, text, value, section, offset) for operand, text, value in rows
        }

    def resolve_variables(self) -> None:
        """Once the file has ended, gives each operand that names an assigned symbol the value that it had."""
        assignments = Counter(
            statement.operands.split(",")[0].strip()
            for statement in self.statements
            if isinstance(statement, Directive) and statement.name in ASSIGNMENTS
        )
        changing = {name for name, count in assignments.items() if count > 1} | self.unit.formulas.keys()
        for arguments, parsed, section, offset in self._with_symbols:
            for operand, value in zip(parsed.definition.operands, parsed.values, strict=True):
                written = arguments[operand.name]
                if value is None or written.symbols.isdisjoint(assignments):
                    continue
                value = settle(value)
                # A plain number as a relative address would be read as a distance.
                is_misread = isinstance(value, int) and operand.kind is OperandKind.RELATIVE
                text = None if is_misread else _spelt(value)
                resolved = _argument(operand, text or written.text, value, section, offset)
                movable = text is not None or written.symbols.isdisjoint(changing)
                arguments[operand.name] = resolved._replace(movable=movable)
                if is_misread:
                    arguments[operand.name] = arguments[operand.name]._replace(value=None)


def _argument(operand: Operand, text: str, value: Value | None, section: Section, offset: int) -> Argument:
    is_register = operand.kind in (OperandKind.REGISTER, OperandKind.CHANNEL, OperandKind.SPR)
    names = frozenset() if is_register else _names(text)
    target = None
    if isinstance(value, Offset) and isinstance(value.base, Symbol):
        target = value.base.name, value.addend
    elif isinstance(value, Offset) and value.base is section:
        target = ".", value.addend - offset
        names |= {"."}
    known = value if isinstance(value, int) else None
    return Argument(text, known, value is None, target, names - {"."}, "." in names)


def _spelt(value: Value) -> str | None:
    """A number, a label plus a number, or half of that."""
    if isinstance(value, int):
        return str(value)
    if isinstance(value, Offset):
        base = value.base
        if isinstance(base, Section) or not _PLAIN_NAME.fullmatch(base.name):
            return None
        return f"{base.name}{value.addend:+d}" if value.addend else base.name
    if (operator_of(value), value.right) != ("&", 0xFFFF):
        return None
    whole, suffix = value.left, "@l"
    if isinstance(whole, Arithmetic) and (operator_of(whole), whole.right) == (">>", 16):
        whole, suffix = whole.left, "@h"
    text = _spelt(whole) if isinstance(whole, Offset) else None
    return text and text + suffix


def _names(text: str) -> frozenset[str]:
    tokens = TOKEN.findall(text)
    return frozenset(token for token in tokens if _PLAIN_NAME.fullmatch(token) and not token[0].isdigit())
