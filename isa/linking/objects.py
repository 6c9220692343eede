"""Code and data that have no addresses yet: what the assembler and the `.o` reader hand to the linker."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from spulab.isa.program import SourceLine
from spulab.support.errors import SpuError


class Binding(enum.IntEnum):
    """Numbered as in ELF."""

    LOCAL = 0
    GLOBAL = 1
    WEAK = 2


class SymbolType(enum.IntEnum):
    """Numbered as in ELF."""

    NONE = 0
    OBJECT = 1
    FUNCTION = 2


class Origin(Protocol):
    """Where something came from, for the sake of a message."""

    def error(self, cause: str) -> SpuError: ...


@dataclass(eq=False, slots=True)
class Section:
    name: str
    loaded: bool = True
    executable: bool = False
    writable: bool = False
    zero_filled: bool = False
    alignment: int = 1
    data: bytearray = field(default_factory=bytearray)
    fixups: list[Fixup] = field(default_factory=list)
    lines: dict[int, SourceLine] = field(default_factory=dict)
    """By offset."""
    group: str = ""
    """The signature of its COMDAT group. Of the files that have one such group, the first supplies it."""


@dataclass(eq=False, slots=True)
class Symbol:
    name: str
    value: Value | None = None
    binding: Binding = Binding.LOCAL
    type: SymbolType = SymbolType.NONE
    size: Value = 0
    common_alignment: int = 0
    """Not zero for a `.comm` symbol, whose room the linker finds."""
    is_label: bool = False
    origin: Origin | None = None


@dataclass(eq=False, slots=True)
class Offset:
    base: Section | Symbol
    addend: int


@dataclass(eq=False, slots=True)
class Operation:
    """Arithmetic that has to wait for the linker."""

    apply: Callable[[int, int], int]
    left: Value
    right: Value


Value = int | Offset | Operation

Patch = Callable[[int, int, Sequence[int]], int]
"""From the old contents of a place, its address and a fixup's values, to the new contents."""


class Fixup(NamedTuple):
    offset: int
    size: int
    values: tuple[Value, ...]
    patch: Patch
    origin: Origin
    operands: tuple[str, ...] = ()
    """If it is in an instruction of the assembler's, the operand that each value is for."""


class ObjectFile(NamedTuple):
    name: str
    sections: list[Section]
    symbols: list[Symbol]


class Library(Protocol):
    @property
    def index(self) -> Sequence[tuple[str, int]]:
        """Each name that a member defines, with that member's number."""

    def member(self, number: int) -> ObjectFile: ...


def align_up(value: int, alignment: int) -> int:
    return value + -value % alignment
