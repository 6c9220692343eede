"""Machine registers for the symbolic ones that outlive a block. The block scheduler finds the others'."""

from __future__ import annotations

from spulab.isa.abi import STACK_POINTER
from spulab.isa.instruction_set import Flow
from spulab.scheduler.assembly.liveness import EVERY, Liveness, mask_of, members
from spulab.scheduler.ir.function import BasicBlock, Function
from spulab.scheduler.ir.operations import FIRST_SYMBOLIC
from spulab.support.errors import Location, SpuError, shorten


def choose_registers(function: Function, liveness: Liveness, registers: int) -> dict[int, int]:
    """Where each register is between blocks. A machine register is in itself."""
    register_of = {register: register for register in range(FIRST_SYMBOLIC)}
    if not function.symbolic:
        return register_of
    _refuse_what_cannot_be_allocated(function, liveness)
    boundaries = {
        mask for block in function.blocks for mask in (liveness.before[block], liveness.after(block))
    }
    boundaries |= {
        liveness.after(block) | mask_of(block.code[-1].sources)
        for block in function.blocks
        if block.code[-1].definition.flow is Flow.HINT
    }
    for name, number in function.symbolic.items():
        together = 0
        for mask in boundaries:
            together |= mask if mask >> number & 1 else 0
        if together:
            taken = mask_of(register_of[other] for other in members(together) if other in register_of)
            own_register = next(
                (r for r in range(registers - 1, STACK_POINTER, -1) if not taken >> r & 1), None
            )
            if own_register is None:
                raise SpuError(f"no register is free for {shorten(name)}", _first_use(function, number))
            register_of[number] = own_register
    return register_of


def _refuse_what_cannot_be_allocated(function: Function, liveness: Liveness) -> None:
    names = {number: shorten(name) for name, number in function.symbolic.items()}
    if function.pinned:
        raise SpuError(
            f"cannot allocate the symbolic registers of {function.name}: {function.pinned}", function.location
        )
    written = _written_before(function)
    for block in function.blocks:
        for op in block.code:
            for number in sorted((names.keys() & op.sources) - written[block]):
                raise SpuError(
                    f"{names[number]} is read before anything is written to it",
                    op.source and op.source.location,
                )
            written[block].add(op.result)
        call = block.code[-1]
        if block.flow is Flow.CALL:
            place = call.source and call.source.location
            if call.result in names:
                raise SpuError("a call must link through a machine register", place)
            for number in members(liveness.after(block) & ~EVERY):
                advice = "keep the value in one of $80 to $127, or on the stack"
                raise SpuError(f"{names[number]} is still needed after this call; {advice}", place)
        for op in block.code if not block.selected else ():
            for number in names.keys() & {*op.sources, op.result}:
                raise SpuError(
                    f"{names[number]} is outside the code to schedule", op.source and op.source.location
                )


def _written_before(function: Function) -> dict[BasicBlock, set[int | None]]:
    """What may have been written on some way to each block."""
    labels = [block for block in function.blocks if block.address_taken]

    def onward(block: BasicBlock) -> list[BasicBlock]:
        computed = labels if block.code[-1].definition.indirect else []
        others = (block.following, block.target, *computed)
        return [other for other in others if other and other.function is function]

    written: dict[BasicBlock, set[int | None]] = {block: set() for block in function.blocks}
    changed = True
    while changed:
        changed = False
        for block in function.blocks:
            after = written[block] | {op.result for op in block.code}
            for other in onward(block):
                changed |= not after <= written[other]
                written[other] |= after
    return written


def _first_use(function: Function, number: int) -> Location:
    ops = (op for block in function.blocks for op in block.code if number in op.sources and op.source)
    return next((op.source.location for op in ops if op.source), function.location)
