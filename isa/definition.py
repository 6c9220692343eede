"""What the table says about an instruction."""

from __future__ import annotations

import enum
import functools
import hashlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from spulab.isa import lanes
from spulab.isa.lanes import Folder, Lanes, Node, Opaque, Quad
from spulab.isa.operands import Operand, OperandKind
from spulab.support.errors import SpuError


class Unit(enum.Enum):
    FX2 = "simple fixed point"
    FX3 = "word shift and rotate"
    FXB = "byte operations"
    FP6 = "single precision"
    FP7 = "integer multiply and conversion"
    FPD = "double precision"
    NOP = "even no-operation"
    LS = "load and store"
    SHUF = "shuffle"
    SPR = "channels and special-purpose registers"
    BR = "branch"
    HINT = "branch hint"
    LNOP = "odd no-operation"

    # Units key the timing model's hottest look-ups, and Enum's own hash is written in Python.
    __hash__ = object.__hash__

    @functools.cached_property
    def computes(self) -> bool:
        """Whether its instructions work on registers alone."""
        return self.name in ("FX2", "FX3", "FXB", "FP6", "FP7", "FPD", "SHUF")


class Flow(enum.Enum):
    NONE = "none"
    JUMP = "jump"
    CONDITIONAL = "conditional"
    CALL = "call"
    HINT = "hint"
    HALT = "halt"
    STOP = "stop"
    SYNC = "sync"

    @functools.cached_property
    def is_branch(self) -> bool:
        return self.name in ("JUMP", "CONDITIONAL", "CALL")


class Memory(enum.Enum):
    NONE = "none"
    LOAD = "load"
    STORE = "store"


class Store(NamedTuple):
    address: Lanes
    value: Quad


class Branch(NamedTuple):
    target: Lanes
    condition: Lanes | None = None
    """The branch is taken if this scalar is not zero, or if there is none."""


class Hint(NamedTuple):
    branch: Lanes
    target: Lanes


@dataclass(frozen=True, eq=False)
class Meaning:
    """All that an instruction does. Everything is read before anything is written.

    Addresses are scalars, aligned and within the local store.
    """

    result: Quad | None = None
    """The new value of `rt`."""
    store: Store | None = None
    branch: Branch | None = None
    hint: Hint | None = None
    halt: Lanes | None = None
    """The processor halts if this scalar is not zero."""
    action: Opaque | None = None
    """Done for its effect on the machine."""

    @property
    def roots(self) -> list[Node]:
        parts = (self.result, *(self.store or ()), *(self.branch or ()), *(self.hint or ()))
        return [part for part in (*parts, self.halt, self.action) if part is not None]

    @functools.cached_property
    def nodes(self) -> list[Node]:
        """Every node once, each after those that it is computed from."""
        return lanes.walk(self.roots)

    def fold(self, immediates: Mapping[str, int], registers: Mapping[str, int] | None = None) -> Meaning:
        """This meaning, with the operands that are known put in as constants."""
        folder = Folder(immediates, registers)

        def scalar(node: Lanes | None) -> Lanes | None:
            return None if node is None else folder.lanes(node)

        return Meaning(
            self.result and folder.quad(self.result),
            self.store and Store(folder.lanes(self.store.address), folder.quad(self.store.value)),
            self.branch and Branch(folder.lanes(self.branch.target), scalar(self.branch.condition)),
            self.hint and Hint(*map(folder.lanes, self.hint)),
            scalar(self.halt),
            self.action and folder.opaque(self.action),
        )


Body = Callable[..., Node | Meaning]


@dataclass(frozen=True, eq=False, repr=False)
class Definition:
    mnemonic: str
    summary: str
    unit: Unit
    opcode: int
    """The word with every operand zero."""
    opcode_mask: int
    """The bits of a word that tell this instruction from all others."""
    operands: tuple[Operand, ...]
    reads: tuple[str, ...]
    """The register operands that are read, by name."""
    writes: bool
    """Whether `rt` is written."""
    flow: Flow
    indirect: bool
    """Whether a branch's or a hint's target is known only at run time."""
    memory: Memory
    meaning: Meaning
    immediates: tuple[str, ...]
    """The names of the meaning's `Immediate` nodes."""
    opaque: bool
    """Whether the meaning has an `Opaque` node."""
    interrupts: bool | None
    """Whether a taken branch enables or disables interrupts, if it does either."""
    powerxcell_only: bool
    built_in: bool
    """Whether a real SPU has it."""
    body: Body | None
    """The function that the meaning was traced from. It does not travel to other processes."""

    def __repr__(self) -> str:
        return f"<instruction {self.mnemonic}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.built_in:
            return _built_in, (self.mnemonic,)
        # A worker need not have the file that defines it.
        return _added, ({field.name: getattr(self, field.name) for field in fields(self)} | {"body": None},)

    @functools.cached_property
    def digest(self) -> str:
        """A hash of the name, the encoding, the unit and the meaning."""
        meaning = self.meaning
        parts = [part is not None for part in (meaning.result, meaning.store, meaning.branch, meaning.hint)]
        facts = (self.mnemonic, self.unit.name, self.opcode, self.opcode_mask, self.operands, self.reads)
        return hashlib.sha256(repr((facts, parts, lanes.spelt_out(meaning.roots))).encode()).hexdigest()

    @functools.cached_property
    def only_computes(self) -> bool:
        """Whether all that it does is to compute `rt` from its operands. Floating point also sets flags."""
        alone = self.writes and len(self.meaning.roots) == 1 and self.flow is Flow.NONE
        return alone and self.memory is Memory.NONE and self.unit.computes and not self.uses_status

    @functools.cached_property
    def uses_status(self) -> bool:
        """Whether it reads or writes the floating-point status register as a whole."""
        return any(isinstance(n, Opaque) and n.name in ("fscrrd", "fscrwr") for n in self.meaning.nodes)

    @functools.cached_property
    def is_no_op(self) -> bool:
        return self.unit in (Unit.NOP, Unit.LNOP)

    @functools.cached_property
    def is_filler(self) -> bool:
        """Whether it is a no-op or a hint, which change only the time that code takes."""
        return self.is_no_op or self.unit is Unit.HINT

    @functools.cached_property
    def jumps_to_register(self) -> bool:
        """Whether it is a branch to the address in `ra`."""
        branch = self.meaning.branch
        return branch is not None and any(isinstance(n, lanes.Register) for n in lanes.walk([branch.target]))

    @functools.cached_property
    def depends_on_machine(self) -> bool:
        """Whether it is a branch whose target or condition is in no register, as for `iret` and `bisled`."""
        return self.flow.is_branch and self.opaque

    @functools.cached_property
    def is_absolute(self) -> bool:
        """Whether it names an address that is not relative to its own."""
        return any(operand.kind is OperandKind.ABSOLUTE for operand in self.operands)

    def encode(self, values: Mapping[str, int], address: int = 0) -> int:
        """The word for operands as they are written in assembly, with addresses absolute."""
        word = self.opcode
        for operand in self.operands:
            value = values.get(operand.name, 0) if operand.optional else values[operand.name]
            try:
                word |= operand.encode(value, address)
            except SpuError as error:
                raise SpuError(f"{self.mnemonic}: {error.cause}") from None
        return word

    def join(self, texts: Iterable[str]) -> str:
        """The operand list in GNU syntax, from a text for each operand."""
        joined, in_brackets = "", False
        for operand, text in zip(self.operands, texts, strict=True):
            joined += f"({text})" if in_brackets else f",{text}"
            in_brackets = operand.kind is OperandKind.DISPLACEMENT
        return joined[1:]


_INTERNED: dict[tuple[str, str], Definition] = {}


def interned(definition: Definition) -> Definition:
    """One object for equal definitions, so that they compare by identity, which is fast."""
    return _INTERNED.setdefault((definition.digest, definition.summary), definition)


def _added(facts: dict[str, Any]) -> Definition:
    return interned(Definition(**facts))


def _built_in(mnemonic: str) -> Definition:
    from spulab.isa.instruction_set import INSTRUCTIONS

    return INSTRUCTIONS[mnemonic]
