"""What the table says about an instruction, and the decorator that traces it from a function."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, NamedTuple, TypeVar

from spulab.isa import lanes
from spulab.isa.lanes import Folder, Immediate, Lanes, Load, Node, Opaque, Quad, Register
from spulab.isa.operands import Format, Operand, OperandKind
from spulab.isa.program import LOCAL_STORE_SIZE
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
    def pipe(self) -> int:
        """0 for the even pipe, 1 for the odd."""
        return int(self.name in ("LS", "SHUF", "SPR", "BR", "HINT", "LNOP"))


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
_Body = TypeVar("_Body", bound=Body)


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
    body: Body = field(compare=False)
    """The function that the meaning was traced from."""

    def __repr__(self) -> str:
        return f"<instruction {self.mnemonic}>"

    def __reduce__(self) -> tuple[Callable[[str], Definition], tuple[str]]:
        return _look_up, (self.mnemonic,)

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


DEFINED: dict[str, Definition] = {}
"""Filled by the modules of `instructions`. Read it through `table.INSTRUCTIONS`."""


def _look_up(mnemonic: str) -> Definition:
    from spulab.isa.instruction_set import INSTRUCTIONS

    return INSTRUCTIONS[mnemonic]


class Shape(NamedTuple):
    bits: int
    signed: bool = False


# A parameter's annotation says how its register is cut into lanes; the result's, how lanes are packed.
Bytes = Annotated[Lanes, Shape(8)]
Halves = Annotated[Lanes, Shape(16)]
Words = Annotated[Lanes, Shape(32)]
SignedBytes = Annotated[Lanes, Shape(8, signed=True)]
SignedHalves = Annotated[Lanes, Shape(16, signed=True)]
SignedWords = Annotated[Lanes, Shape(32, signed=True)]
Scalar = Lanes

FEATURE = 1 << 20
"""The bit that makes `syncc` of `sync`, and `hbrp` of `hbr`."""
_DISABLE_INTERRUPTS = 1 << 19
_ENABLE_INTERRUPTS = 1 << 18
_INTERRUPT_VARIANTS = (("", 0, None), ("d", _DISABLE_INTERRUPTS, False), ("e", _ENABLE_INTERRUPTS, True))


def instruction(
    form: Format,
    opcode: int,
    unit: Unit,
    *,
    flow: Flow | None = None,
    feature: bool | None = None,
    powerxcell_only: bool = False,
) -> Callable[[_Body], _Body]:
    """Defines the instruction that the function is named after; its docstring is the summary.

    `opcode` is the word's first 11 bits, and `feature` the value of the `FEATURE` bit where that matters.
    The parameters are the operands that are read, and `pc`. An indirect branch gets its `d` and `e` forms.
    """

    def define(body: _Body) -> _Body:
        meaning = _trace(body, form)
        transfer = meaning.branch or meaning.hint
        indirect = transfer is not None and any(isinstance(n, Quad) for n in lanes.walk([transfer.target]))
        word = opcode << 21 | (FEATURE if feature else 0)
        mask = (1 << 32) - (1 << 32 - form.opcode_bits) | (0 if feature is None else FEATURE)
        variants = _INTERRUPT_VARIANTS if meaning.branch and indirect else _INTERRUPT_VARIANTS[:1]
        if len(variants) > 1:
            mask |= _DISABLE_INTERRUPTS | _ENABLE_INTERRUPTS
        loads = any(isinstance(node, Load) for node in meaning.nodes)
        for suffix, bit, enables in variants:
            mnemonic = body.__name__.rstrip("_") + suffix
            summary = body.__doc__ or ""
            DEFINED[mnemonic] = Definition(
                mnemonic=mnemonic,
                summary=summary + (f" {'En' if enables else 'Dis'}able interrupts." if suffix else ""),
                unit=unit,
                opcode=word | bit,
                opcode_mask=mask,
                operands=form.operands,
                reads=tuple(
                    operand.name
                    for operand in form.operands
                    if operand.kind is OperandKind.REGISTER and operand.name in body.__annotations__
                ),
                writes=meaning.result is not None,
                flow=flow or _flow(meaning),
                indirect=indirect,
                memory=Memory.STORE if meaning.store else Memory.LOAD if loads else Memory.NONE,
                meaning=meaning,
                immediates=tuple(node.name for node in meaning.nodes if isinstance(node, Immediate)),
                opaque=any(isinstance(node, Opaque) for node in meaning.nodes),
                interrupts=enables,
                powerxcell_only=powerxcell_only,
                body=body,
            )
        return body

    return define


def _shape(annotation: object) -> Shape | None:
    return next(iter(getattr(annotation, "__metadata__", ())), None)


def _trace(body: Body, form: Format) -> Meaning:
    annotations = dict(body.__annotations__)
    packing = _shape(annotations.pop("return"))
    operands = {operand.name: operand for operand in form.operands}
    arguments: dict[str, Node] = {}
    for name, annotation in annotations.items():
        if name == "pc":
            arguments[name] = Immediate(1, 0, LOCAL_STORE_SIZE - 1, name)
        elif operands[name].kind is not OperandKind.REGISTER:
            arguments[name] = Immediate(1, *operands[name].decoded_range, name)
        else:
            shape = _shape(annotation)
            arguments[name] = Register(name) if shape is None else lanes.view(Register(name), *shape)
    outcome = body(**arguments)
    if isinstance(outcome, Lanes):
        assert packing is not None, "the return annotation must say how to pack the lanes"
        outcome = lanes.pack(outcome, packing.bits)
    return outcome if isinstance(outcome, Meaning) else Meaning(result=outcome)


def _flow(meaning: Meaning) -> Flow:
    if meaning.branch:
        if meaning.result:
            return Flow.CALL
        return Flow.JUMP if meaning.branch.condition is None else Flow.CONDITIONAL
    if meaning.hint:
        return Flow.HINT
    return Flow.NONE if meaning.halt is None else Flow.HALT
