"""Machine instructions as GNU assembly."""

from __future__ import annotations

from spulab.isa.instruction_set import OperandKind
from spulab.scheduler.ir.operations import REGISTER_OPERANDS, Op


def spell(op: Op) -> str:
    definition = op.definition
    registers = dict(zip(definition.reads, op.sources, strict=True))
    if op.result is not None:
        registers["rt"] = op.result
    if not registers and not op.immediates:
        return definition.mnemonic
    immediates = iter(op.immediates)
    texts = []
    for operand in definition.operands:
        if operand.kind is OperandKind.REGISTER:
            texts.append(operand.spell(registers.get(operand.name, 0)))
        else:
            immediate = next(immediates, 0)
            texts.append(immediate if isinstance(immediate, str) else operand.spell(immediate))
    return f"{definition.mnemonic:<8} {definition.join(texts)}"


def spell_for_gnu(op: Op) -> str:
    """An instruction that a processor adds is given as its word, with its text in a comment."""
    definition = op.definition
    if definition.built_in or any(isinstance(immediate, str) for immediate in op.immediates):
        return spell(op)
    values = dict(zip(definition.reads, op.sources, strict=True))
    if op.result is not None:
        values["rt"] = op.result
    names = (operand.name for operand in definition.operands if operand.kind is not OperandKind.REGISTER)
    values |= {name: int(immediate) for name, immediate in zip(names, op.immediates, strict=True)}
    unread = dict.fromkeys(REGISTER_OPERANDS, 0)
    return f".long    {definition.encode(unread | values):#010x} /* {' '.join(spell(op).split())} */"
