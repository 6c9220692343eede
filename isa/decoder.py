"""A disassembler with the names of Capstone's Python API."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field

from spulab.isa.abi import LINK
from spulab.isa.instruction_set import INSTRUCTIONS, Flow, Instruction, Memory, OperandKind, Unit
from spulab.isa.processor import CBE, Processor, ProcessorLike, processor
from spulab.support.errors import SpuError

Code = bytes | bytearray | memoryview


class CsGroup(enum.IntEnum):
    """The first five have Capstone's numbers; as there, those of one architecture start at 128."""

    JUMP = 1
    CALL = 2
    RET = 3
    IRET = 5
    BRANCH_RELATIVE = 7
    HINT = 128
    HALT = 129
    LOAD = 130
    STORE = 131
    CHANNEL = 132
    EVEN = 133
    ODD = 134
    POWERXCELL = 135


class CsOp(enum.IntEnum):
    REG = 1
    IMM = 2
    MEM = 3
    CHANNEL = 64
    SPR = 65


class CsAccess(enum.IntFlag):
    READ = 1
    WRITE = 2


_TYPES = {OperandKind.REGISTER: CsOp.REG, OperandKind.CHANNEL: CsOp.CHANNEL, OperandKind.SPR: CsOp.SPR}
_MEMORY_ACCESS = {Memory.NONE: CsAccess(0), Memory.LOAD: CsAccess.READ, Memory.STORE: CsAccess.WRITE}


@dataclass(frozen=True)
class CsMem:
    """`disp($base)`."""

    base: int
    disp: int


@dataclass(frozen=True)
class CsOperand:
    """`reg` holds the number of a register, a channel or an SPR. An address in `imm` is absolute."""

    type: CsOp
    access: CsAccess
    reg: int | None = None
    imm: int | None = None
    mem: CsMem | None = None


@dataclass(frozen=True)
class CsInsn:
    """An instruction; or, if `id` is 0, data that `skipdata` went past."""

    id: int
    address: int
    bytes: bytes
    mnemonic: str
    op_str: str
    _decoded: Instruction | None = field(default=None, repr=False, compare=False)
    _cpu: Processor = field(default=CBE, repr=False, compare=False)

    def __str__(self) -> str:
        return f"{self.mnemonic} {self.op_str}".rstrip()

    @property
    def size(self) -> int:
        return len(self.bytes)

    @property
    def operands(self) -> list[CsOperand]:
        if self._decoded is None:
            return []
        definition, values = self._decoded.definition, self._decoded.values
        operands: list[CsOperand] = []
        for operand in definition.operands:
            value = values[operand.name]
            if operand.kind is OperandKind.DISPLACEMENT:
                place = CsMem(values["ra"], value)
                return [*operands, CsOperand(CsOp.MEM, _MEMORY_ACCESS[definition.memory], mem=place)]
            if operand.kind is OperandKind.REGISTER:
                access = CsAccess(operand.name in definition.reads)
                access |= CsAccess.WRITE if definition.writes and operand.name == "rt" else 0
                operands.append(CsOperand(CsOp.REG, access, reg=value))
            elif operand.kind in _TYPES:
                access = CsAccess.READ if definition.writes else CsAccess.WRITE
                operands.append(CsOperand(_TYPES[operand.kind], access, reg=value))
            else:
                operands.append(CsOperand(CsOp.IMM, CsAccess(0), imm=value))
        return operands

    @property
    def groups(self) -> list[CsGroup]:
        if self._decoded is None:
            return []
        definition, values = self._decoded.definition, self._decoded.values
        flow, kinds = definition.flow, {operand.kind for operand in definition.operands}
        jumps, from_interrupt = flow in (Flow.JUMP, Flow.CONDITIONAL), self.mnemonic.startswith("iret")
        members = {
            CsGroup.JUMP: jumps,
            CsGroup.CALL: flow is Flow.CALL,
            CsGroup.RET: jumps and not from_interrupt and values.get("ra") == LINK,
            CsGroup.IRET: from_interrupt,
            CsGroup.BRANCH_RELATIVE: flow.is_branch and OperandKind.RELATIVE in kinds,
            CsGroup.HINT: definition.unit is Unit.HINT,
            CsGroup.HALT: flow in (Flow.HALT, Flow.STOP),
            CsGroup.LOAD: definition.memory is Memory.LOAD,
            CsGroup.STORE: definition.memory is Memory.STORE,
            CsGroup.CHANNEL: OperandKind.CHANNEL in kinds,
            CsGroup.EVEN: self._cpu.pipe_of(definition) == 0,
            CsGroup.ODD: self._cpu.pipe_of(definition) == 1,
            CsGroup.POWERXCELL: definition.powerxcell_only,
        }
        return [group for group, belongs in members.items() if belongs]

    def group(self, group: int) -> bool:
        return group in self.groups

    def regs_access(self) -> tuple[list[int], list[int]]:
        """The numbers of the registers that are read, and of those that are written."""
        if self._decoded is None:
            return [], []
        written = self._decoded.write
        return list(dict.fromkeys(self._decoded.reads)), [] if written is None else [written]

    def insn_name(self) -> str:
        return self.mnemonic

    def reg_name(self, number: int) -> str:
        return f"${number}"

    def group_name(self, group: int) -> str:
        return CsGroup(group).name.lower()


class Cs:
    """Decodes big-endian SPU code. As in Capstone, it ends at the first word that is no instruction, unless
    `skipdata` is set."""

    def __init__(self, *, skipdata: bool = False, cpu: ProcessorLike = "cbe") -> None:
        self._cpu = processor(cpu)
        # Added instructions come last, so that a built-in one has the same id on every processor.
        names = [*sorted(INSTRUCTIONS), *(added.mnemonic for added in self._cpu.instructions.added)]
        self._mnemonics = dict(enumerate(names, start=1))
        self._ids = {mnemonic: number for number, mnemonic in self._mnemonics.items()}
        self.skipdata = skipdata
        self.detail = True
        """Accepted for Capstone's sake. Details are always there, and cost nothing until they are used."""

    def disasm(self, code: Code, offset: int = 0, count: int = 0) -> Iterator[CsInsn]:
        """The instructions of `code`, which starts at the address `offset`: the first `count`, or all."""
        if not isinstance(code, Code):
            raise SpuError(f"the code must be bytes, not {type(code).__name__}")
        if not all(isinstance(number, int) and number >= 0 for number in (offset, count)):
            raise SpuError("the address and the count must be whole numbers, and not negative")
        data = bytes(code)
        return self._decode(data[: 4 * count] if count else data, offset)

    def disasm_lite(self, code: Code, offset: int = 0, count: int = 0) -> Iterator[tuple[int, int, str, str]]:
        """As `disasm`, but as tuples: address, size, mnemonic and operands."""
        return ((i.address, i.size, i.mnemonic, i.op_str) for i in self.disasm(code, offset, count))

    def insn_name(self, insn_id: int) -> str | None:
        return self._mnemonics.get(insn_id)

    def reg_name(self, number: int) -> str:
        return f"${number}"

    def group_name(self, group: int) -> str:
        return CsGroup(group).name.lower()

    def _decode(self, code: bytes, offset: int) -> Iterator[CsInsn]:
        for start in range(0, len(code), 4):
            piece, address = code[start : start + 4], offset + start
            decoded = (
                self._cpu.instructions.decode(int.from_bytes(piece), address) if len(piece) == 4 else None
            )
            if decoded is not None:
                mnemonic = decoded.definition.mnemonic
                yield CsInsn(
                    self._ids[mnemonic], address, piece, mnemonic, decoded.operand_text, decoded, self._cpu
                )
            elif self.skipdata:
                yield as_data(piece, address)
            else:
                return


def as_data(piece: bytes, address: int) -> CsInsn:
    """Up to a word, as the directive that makes it."""
    if len(piece) == 4:
        return CsInsn(0, address, piece, ".long", f"0x{piece.hex()}")
    return CsInsn(0, address, piece, ".byte", ",".join(f"{byte:#04x}" for byte in piece))
