"""Machine instructions as GNU assembly."""

from __future__ import annotations

from spulab.isa.instruction_set import OperandKind
from spulab.scheduler.ir.operations import Op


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
