"""A source file as a flat list of statements, for tools that rewrite assembly.

Macros, repeats, conditions and includes are expanded, and numeric labels have unique names. The statements'
texts, one to a line, assemble to the same bytes as the file.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from spulab.isa.assembler.driver import Assembler, SourceOptions
from spulab.isa.assembler.expansion import LABEL, Item
from spulab.isa.assembler.expressions import NUMERIC_LABEL, TOKEN
from spulab.isa.assembler.instructions import Parsed
from spulab.isa.instruction_set import Definition, Operand, OperandKind
from spulab.isa.linking.objects import Offset, Section, Symbol, Value
from spulab.support.errors import Location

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
    """The register's number or the constant, if it is known at this point of the file."""
    symbolic: bool
    """Whether it is a `$name` that stands for a register yet to be chosen."""
    target: tuple[str, int] | None
    """If it is a symbol plus a constant, those two. The symbol may be `.`, the instruction's address."""
    symbols: frozenset[str]
    uses_dot: bool


@dataclass(frozen=True, eq=False)
class Operation(Statement):
    """An instruction. An alias has the definition that it stands for, and all of that one's operands."""

    definition: Definition
    arguments: Mapping[str, Argument]


def read_statements(
    text: str, name: str, options: SourceOptions | None = None, *, symbolic_registers: bool = False
) -> list[Statement]:
    """Symbols may stay undefined. With `symbolic_registers`, so may the name in a register `$name`."""
    recorder = _Recorder(Assembler(name, options or SourceOptions(), symbolic_registers=symbolic_registers))
    recorder.assembler.run(text, recorder.record)
    return recorder.statements


class _Recorder:
    def __init__(self, assembler: Assembler) -> None:
        self.assembler = assembler
        self.unit = unit = assembler.unit
        self.statements: list[Statement] = []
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
            arguments = self._arguments(parsed, offset)
            names = frozenset().union(
                *(a.symbols | ({"."} if a.uses_dot else set()) for a in arguments.values())
            )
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

    def _arguments(self, parsed: Parsed, offset: int) -> dict[str, Argument]:
        rows = zip(parsed.definition.operands, parsed.texts, parsed.values, strict=True)
        return {operand.name: self._argument(operand, text, value, offset) for operand, text, value in rows}

    def _argument(self, operand: Operand, text: str, value: Value | None, offset: int) -> Argument:
        is_register = operand.kind in (OperandKind.REGISTER, OperandKind.CHANNEL, OperandKind.SPR)
        names = frozenset() if is_register else _names(text)
        target = None
        if isinstance(value, Offset) and isinstance(value.base, Symbol):
            target = value.base.name, value.addend
        elif isinstance(value, Offset) and value.base is self.unit.section:
            target = ".", value.addend - offset
            names |= {"."}
        known = value if isinstance(value, int) else None
        return Argument(text, known, value is None, target, names - {"."}, "." in names)


def _names(text: str) -> frozenset[str]:
    tokens = TOKEN.findall(text)
    return frozenset(token for token in tokens if _PLAIN_NAME.fullmatch(token) and not token[0].isdigit())
