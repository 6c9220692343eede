"""A file of users' assembly, as functions and basic blocks. `reading` builds it.

A function here is a stretch of code that control does not fall into or out of. Whatever depends on where
its instructions lie *pins* it: it then passes through as it was written.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from spulab.isa.assembler.expressions import settle
from spulab.isa.assembler.statements import Directive, Label, SourceFile, Statement
from spulab.isa.linking.objects import Section
from spulab.scheduler.ir.function import BasicBlock, Function
from spulab.support.errors import Location

EXPORTS = (".global", ".globl", ".weak", ".xdef")
_ALIGNMENTS = (".align", ".p2align", ".balign")


@dataclass
class Extent:
    """Where a function is in its file."""

    section: Section
    statements: range
    """From its first label to its last instruction."""
    falls_into: Function | None = None


def offsets_of(function: Function) -> range:
    last = function.blocks[-1]
    return range(function.blocks[0].offset, last.offset + 4 * len(last.code))


def plain_alignment(statement: Statement) -> int | None:
    """The bytes that a padding directive aligns to, unless an expression or a limit makes that less plain."""
    assert isinstance(statement, Directive)
    amount = statement.operands.strip()
    if not re.fullmatch("[1-9][0-9]*", amount):
        return None
    return int(amount) if statement.name == ".balign" else 1 << int(amount)


def is_padding(statement: Statement) -> bool:
    """An alignment that fills with no-ops, if it fills at all."""
    if not isinstance(statement, Directive) or statement.name not in _ALIGNMENTS:
        return False
    return statement.offset % 4 == 0 and not "".join(statement.operands.split(",")[1:2]).strip()


def is_skip(statement: Statement) -> bool:
    """`. = . + 8`, which is `.space 8` by another name."""
    operands = statement.operands if isinstance(statement, Directive) else ""
    return bool(re.fullmatch(r"(\.\s*,)?\s*\.\s*\+\s*\d\w*\s*", operands)) and statement.size > 0


class Source:
    def __init__(self, file: SourceFile) -> None:
        self.statements = statements = file.statements
        self.assembled = file.assembled
        self.labels = {s.name: s for s in statements if isinstance(s, Label)}
        directives = [s for s in statements if isinstance(s, Directive)]
        self.exported = {name for s in directives if s.name in EXPORTS for name in s.symbols}
        typings = [s for s in directives if s.name == ".type" and "function" in s.operands.lower()]
        self.typed = {name for s in typings for name in s.symbols}
        """The names that `.type` calls functions."""
        values = ((symbol.name, symbol.value and settle(symbol.value)) for symbol in file.assembled.symbols)
        self.constants = {name: value for name, value in values if isinstance(value, int)}
        self.address_taken: set[str] = set()
        self.own_address_pairs: set[tuple[Section, int]] = set()
        """Where position-independent code finds out where it is."""
        self.tables: dict[str, frozenset[str]] = {}
        """For each label of constant data that is nothing but a list of code labels, those."""
        self.functions: list[Function] = []
        self.extents: dict[Function, Extent] = {}
        self.blocks: dict[str, BasicBlock] = {}
        """By each of their labels."""
        self.branches: dict[str, BasicBlock] = {}
        """By the label of their branch."""
        self._taken_names = {name for s in statements for name in s.symbols} | self.labels.keys()
        self._made_up = 0

    def new_label(self) -> str:
        while (name := f".Ls{self._made_up}") in self._taken_names:
            self._made_up += 1
        self._taken_names.add(name)
        return name

    def all_blocks(self) -> Iterator[BasicBlock]:
        return (block for function in self.functions for block in function.blocks)

    def in_section(self, section: Section) -> list[Function]:
        return [function for function in self.functions if self.extents[function].section is section]

    def pin_from(self, name: str, reason: str, location: Location | None = None) -> None:
        """An offset from a label may lead past its function's end, so unmarked code after it stays too."""
        first = self.blocks[name].function
        first.pin(reason, location)
        neighbours = self.in_section(self.extents[first].section)
        for function in neighbours[neighbours.index(first) + 1 :]:
            if function.name in self.typed:
                break
            function.pin(reason, location)

    def pin_between(self, section: Section, ends: list[int], reason: str, location: Location | None) -> None:
        """So that the distances between these offsets stay as they are."""
        for function in self.in_section(section):
            own = offsets_of(function)
            if min(ends) < own.stop and own.start <= max(ends):
                function.pin(reason, location)

    def pin_all(self, reason: str, location: Location | None) -> None:
        for function in self.functions:
            function.pin(reason, location)
