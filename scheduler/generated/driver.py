"""Schedules a generated routine: its blocks, then its frame, hints, labels and contract."""

from __future__ import annotations

from dataclasses import replace

from spulab.isa.contract import Contract, Cut, Mark
from spulab.isa.instruction_set import Flow
from spulab.isa.processor import CBE, Processor
from spulab.scheduler.analysis.bound import pipe_bound
from spulab.scheduler.block.allocate import OutOfRegisters
from spulab.scheduler.block.driver import Effort, Schedule, keep_order, schedule_block
from spulab.scheduler.block.place import HINT_REACH, NOP
from spulab.scheduler.generated import usage
from spulab.scheduler.generated.lowering import FRAME_SCRATCH, Piece, lower
from spulab.scheduler.generated.routine import DISPLACEMENT_REACH, FRAME_HEADER, Routine, ScheduledRoutine
from spulab.scheduler.ir.listing import spell
from spulab.scheduler.ir.operations import LINK, READ_ONLY, STACK, Block, Op, make, symbol_and_offset
from spulab.support.errors import SpuError

_LARGEST_FRAME = 32752
"""What `il` can hold."""
_SIZE, _MINUS_SIZE = "frame size", "minus frame size"
"""Stand-ins for immediates that are known only when every block has been allocated."""
_SAVE_LINK = make("stqd", None, LINK, STACK, immediate=16, region="frame header")
_PROLOGUE = (
    make("il", FRAME_SCRATCH, immediate=_MINUS_SIZE),
    make("stqx", None, STACK, STACK, FRAME_SCRATCH, region="frame header"),
    make("a", STACK, STACK, FRAME_SCRATCH),
)
_EPILOGUE = (make("il", FRAME_SCRATCH, immediate=_SIZE), make("a", STACK, STACK, FRAME_SCRATCH))


def schedule_routine(
    routine: Routine, cpu: Processor = CBE, *, effort: Effort = Effort.DEFAULT, scheduled: bool = True
) -> ScheduledRoutine:
    """With `scheduled` off, the code stays in the generator's order, with no padding and no hints."""
    lowered = lower(routine)
    spill_area = range(lowered.homes_end, DISPLACEMENT_REACH, 16)
    too_large = SpuError(f"'{routine.name}' keeps more values at once than its stack frame can hold")
    if not spill_area or DISPLACEMENT_REACH + routine.far_locals_size > _LARGEST_FRAME:
        raise too_large

    def schedule(index: int, block: Block) -> Schedule:
        piece = lowered.pieces[index]
        before = lowered.pieces[index - 1].block.branch if index else None
        is_target = not index or piece.head is not None or (before is not None and before.result == LINK)
        if not scheduled:
            return keep_order(block, cpu, prefetch=is_target)
        hint = _hint(piece, _branch_label(routine, index))
        if block.loops and len(block.ops) < HINT_REACH // 2:
            # A hint before a short loop serves every pass, if it reaches.
            unhinted = schedule_block(block, cpu, effort=effort, prefetch=True)
            if len(unhinted.ops) < HINT_REACH:
                return unhinted
        return schedule_block(block, cpu, effort=effort, hint=hint, prefetch=is_target)

    blocks = [replace(piece.block, spill_area=spill_area) for piece in lowered.pieces]
    blocks[0] = replace(blocks[0], prologue=(_SAVE_LINK,) * usage.has_call(routine.body) + _PROLOGUE)
    blocks[-1] = replace(blocks[-1], epilogue=_EPILOGUE)
    try:
        schedules = [schedule(index, block) for index, block in enumerate(blocks)]
    except OutOfRegisters:
        raise too_large from None

    frame_size = lowered.homes_end + max(result.spill_bytes for result in schedules)
    if routine.far_locals_size:
        frame_size = DISPLACEMENT_REACH + routine.far_locals_size
    elif frame_size == FRAME_HEADER and not usage.has_call(routine.body):
        try:
            for_ends = {index: schedule(index, lowered.pieces[index].block) for index in {0, len(blocks) - 1}}
            if sum(for_ends[index].cycles - schedules[index].cycles for index in for_ends) <= 0:
                schedules = [for_ends.get(index, result) for index, result in enumerate(schedules)]
                frame_size = 0
        except OutOfRegisters:
            pass
    return _assemble(routine, lowered.pieces, schedules, frame_size, cpu, scheduled)


def _branch_label(routine: Routine, index: int) -> str:
    return f".L{routine.name}_branch{index}"


def _hint(piece: Piece, label: str) -> Op | None:
    """Every branch is predicted taken, but for the one that skips a loop of no passes."""
    branch = piece.block.branch
    if branch is None or (branch.definition.flow is Flow.CONDITIONAL and piece.closes is None):
        return None
    if branch.definition.indirect:
        return make("hbr", None, LINK, immediate=label)
    return replace(make("hbrr"), immediates=(label, *branch.immediates))


def _assemble(
    routine: Routine,
    pieces: list[Piece],
    schedules: list[Schedule],
    frame_size: int,
    cpu: Processor,
    hints: bool,
) -> ScheduledRoutine:
    sizes: dict[int | str, int] = {_SIZE: frame_size, _MINUS_SIZE: -frame_size}
    lines: list[str] = []
    code: list[Op] = []
    heads: dict[str, int] = {}
    cuts: list[Cut] = []
    bounds: dict[int, int] = {}

    def emit(op: Op) -> None:
        code.append(op)
        text = spell(replace(op, immediates=tuple(sizes.get(value, value) for value in op.immediates)))
        lines.append(f"\t{text:<36}# {op.source.location}" if op.source else f"\t{text}")

    for index, (piece, schedule) in enumerate(zip(pieces, schedules, strict=True)):
        label = _branch_label(routine, index)
        hint = _hint(piece, label) if hints else None
        if hint and hint not in schedule.ops:
            emit(NOP)
            emit(hint)
        lines += [f"{name}:" for name in piece.labels]
        if piece.head:
            heads[piece.head.label] = 4 * len(code)
        # One block's latencies may hide behind the next one's work, so only a lone block has a critical path.
        own_bound = len(pieces) == 1 or piece.block.loops
        if schedule.ops:
            bounds[4 * len(code)] = schedule.bound if own_bound else pipe_bound(piece.block.ops, cpu)
        for op in schedule.ops:
            if hint and op.definition.flow.is_branch:
                lines.append(f"{label}:")
            emit(op)
        if loop := piece.closes:
            cuts.append(Cut(heads[loop.label], 4 * len(code) - 4, loop.passes, loop.facts))

    marks: list[tuple[int, Mark]] = [(4 * position, op.mark) for position, op in enumerate(code) if op.mark]
    cuts.sort(key=lambda cut: cut.offset)
    contract = Contract(
        routine.name,
        routine.arguments,
        frame_size,
        tuple(cuts),
        tuple(marks),
        routine.assumptions,
        returns=routine.result is not None,
    )
    refers = (op for op in code if op.region == READ_ONLY or op.definition.mnemonic == "ila")
    used = {symbol_and_offset(immediate)[0] for op in refers for immediate in op.immediates}
    data = {label: content for label, content in routine.data.items() if label in used}
    return ScheduledRoutine(routine.name, tuple(lines), data, contract, bounds)
