"""The table of all SPU instructions, and the decoding of a word by it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType

from spulab.isa import instructions  # noqa: F401 (importing it fills the table)
from spulab.isa.definition import DEFINED, Definition, Flow, Meaning, Memory, Unit
from spulab.isa.operands import Operand, OperandKind

__all__ = [
    "INSTRUCTIONS",
    "Definition",
    "Flow",
    "Instruction",
    "Meaning",
    "Memory",
    "Operand",
    "OperandKind",
    "Unit",
    "decode",
]

INSTRUCTIONS: Mapping[str, Definition] = MappingProxyType(DEFINED)

_OPCODE_SHIFT = 21


def _by_first_bits() -> list[list[Definition]]:
    candidates: list[list[Definition]] = [[] for _ in range(1 << 32 - _OPCODE_SHIFT)]
    for definition in INSTRUCTIONS.values():
        first = definition.opcode >> _OPCODE_SHIFT
        for index in range(first, first + len(candidates) - (definition.opcode_mask >> _OPCODE_SHIFT)):
            candidates[index].append(definition)
    return candidates


_CANDIDATES = _by_first_bits()


@dataclass(frozen=True, slots=True, eq=False)
class Instruction:
    definition: Definition
    address: int
    word: int
    values: Mapping[str, int]
    """Each operand by name, as it is written; addresses are absolute."""
    reads: tuple[int, ...]
    """The numbers of the registers that `definition.reads` names."""
    write: int | None

    @property
    def immediates(self) -> tuple[int, ...]:
        """The values of `definition.immediates`."""
        return tuple(self.values.get(name, self.address) for name in self.definition.immediates)

    @property
    def meaning(self) -> Meaning:
        """The definition's meaning with the immediates folded in. Like instructions share one object."""
        return _folded(self.definition, self.immediates)

    @property
    def operand_text(self) -> str:
        if self.definition.mnemonic == "stop":
            return f"{self.values['imm']:#x}" if self.values["imm"] else ""
        return self.definition.join(
            operand.spell(self.values[operand.name]) for operand in self.definition.operands
        )

    def __str__(self) -> str:
        return f"{self.definition.mnemonic} {self.operand_text}".rstrip()


@functools.lru_cache(maxsize=1 << 14)
def _folded(definition: Definition, immediates: tuple[int, ...]) -> Meaning:
    return definition.meaning.fold(dict(zip(definition.immediates, immediates, strict=True)))


def decode(word: int, address: int = 0) -> Instruction | None:
    """The instruction that `word` is at `address`, or None if it is undefined. Reserved bits are ignored."""
    for definition in _CANDIDATES[word >> _OPCODE_SHIFT]:
        if word & definition.opcode_mask == definition.opcode:
            values = {operand.name: operand.decode(word, address) for operand in definition.operands}
            reads = tuple([values[name] for name in definition.reads])
            write = values["rt"] if definition.writes else None
            return Instruction(definition, address, word, values, reads, write)
    return None
