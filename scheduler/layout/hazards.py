"""Finds the two untimed hazards in a function, and works round them with `hbrp`."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from spulab.isa.instruction_set import Flow, Unit
from spulab.isa.processor import Processor
from spulab.scheduler.analysis.paths import Clock, Line
from spulab.scheduler.analysis.pipes import pipe_of
from spulab.scheduler.assembly.source import BasicBlock, target_of
from spulab.scheduler.block.place import HBRP, NOP
from spulab.scheduler.ir.operations import EVEN, Op, make
from spulab.scheduler.layout.code import Opening, Piece, openings
from spulab.simulator.timing.hazards import (
    AT_HINTED_TARGET,
    ERRATUM_RUN,
    FIRST_HBRP_WITHIN,
    SECOND_HBRP_WITHIN,
    Exposure,
    Hazard,
    watch,
)

_HOT = 32
"""What a cycle in a loop costs, against one outside it."""


class Found(NamedTuple):
    hazard: Hazard
    block: BasicBlock
    """Where the inline run starts, or where the run of loads and stores gets too long."""


def find_hazards(pieces: Sequence[Piece], cpu: Processor, entries: Container[str]) -> list[Found]:
    starts = [index for index in _hinted_targets(pieces, entries) if _meets_erratum(pieces, index, cpu)]
    found = [Found(Hazard.ERRATUM, pieces[index].block) for index in starts]
    clock, exposure, address = Clock(cpu), Exposure(), 4 * (pieces[0].parity or 0)
    for piece in pieces:
        for op in piece.code:
            line = Line(op.definition, address, op.sources, op.result)
            exposure, hazards = watch(cpu, exposure, line, clock.issue(line))
            found += (Found(hazard, piece.block) for hazard in hazards)
            address += 4
    return list(dict.fromkeys(found))


def _hinted_targets(pieces: Sequence[Piece], entries: Container[str]) -> list[int]:
    """Entries and returns from calls count too, since the other side may hint them."""
    hinted = {op.immediates[0] for piece in pieces for op in piece.code if op.definition.flow is Flow.HINT}
    targets = {target_of(piece.code[-1]) for piece in pieces if hinted.intersection(piece.branch_labels)}
    return [
        index
        for index, piece in enumerate(pieces)
        if index == 0
        or pieces[index - 1].flow is Flow.CALL
        or any(name in targets or name in entries for name in piece.names)
    ]


def _inline(pieces: Sequence[Piece], start: int) -> Iterator[tuple[int, int]]:
    """Each piece that may run inline from a target on, and how many instructions come before it."""
    words = 0
    for index in range(start, len(pieces)):
        yield index, words
        words += len(pieces[index].code)
        if words >= ERRATUM_RUN or pieces[index].flow in (Flow.JUMP, Flow.CALL):
            return


def _run(pieces: Sequence[Piece], start: int) -> list[Op]:
    return [op for index, words in _inline(pieces, start) for op in pieces[index].code[: ERRATUM_RUN - words]]


def _meets_erratum(pieces: Sequence[Piece], start: int, cpu: Processor) -> bool:
    clock, exposure = Clock(cpu), AT_HINTED_TARGET
    for op in _run(pieces, start):
        line = Line(op.definition, 0, (), None)
        exposure, hazards = watch(cpu, exposure, line, clock.issue(line))
        if Hazard.ERRATUM in hazards:
            return True
    return False


def avoid_hazards(
    pieces: list[Piece],
    cpu: Processor,
    entries: Container[str],
    tolerated: Container[Found] | None,
    new_label: Callable[[], str],
) -> None:
    """`tolerated` are the source's own hazards, or None to repair those too."""
    for _ in range(8):
        _feed_fetch(pieces, cpu, tolerated or (), repair=tolerated is None)
        # Loops go first: what suits them may serve the code that runs into them.
        starts = sorted(
            (pieces[index] for index in _hinted_targets(pieces, entries)), key=lambda piece: not piece.hot
        )
        changed = False
        for piece in starts:
            start = pieces.index(piece)
            is_source = piece.starts_block or bool(piece.carries) or not piece.note
            if is_source and Found(Hazard.ERRATUM, piece.block) in (tolerated or ()):
                continue
            if _meets_erratum(pieces, start, cpu):
                changed = True
                _protect(pieces, start, cpu, new_label)
        if not changed:
            return


def _protect(pieces: list[Piece], start: int, cpu: Processor, new_label: Callable[[], str]) -> None:
    saved = {index: list(pieces[index].code) for index, _ in _inline(pieces, start)}
    cost, earlier = 0, -1
    for within in (FIRST_HBRP_WITHIN, SECOND_HBRP_WITHIN):
        present = [i for i, op in enumerate(_run(pieces, start)[:within]) if op.definition is HBRP.definition]
        if later := [position for position in present if position > earlier]:
            earlier = later[0]
            continue
        choices: list[tuple[int, int, Piece, Opening]] = [
            (
                opening.cost * (_HOT if pieces[index].hot else 1),
                words + opening.position,
                pieces[index],
                opening,
            )
            for index, words in _inline(pieces, start)
            for opening in openings(pieces[index], cpu, range(within - words))
            if earlier < words + opening.start and words + opening.position < within
        ]
        if not choices:
            return
        price, earlier, piece, opening = min(choices, key=lambda choice: choice[:2])
        opening.fill(piece, HBRP)
        cost += price
    # A short loop is safe until it ends. A taken branch after it then ends the run, and is paid only once.
    end = next(
        (i for i in saved if pieces[i].branch and target_of(pieces[i].code[-1]) in pieces[start].names), None
    )
    if (
        end is not None
        and cost > cpu.mispredict_penalty
        and sum(len(saved[i]) for i in saved if i <= end) + 2 < ERRATUM_RUN
    ):
        for index, code in saved.items():
            pieces[index].code = code
        label, block = new_label(), pieces[end].block
        parity = ((pieces[end].parity or 0) + len(pieces[end].code)) % 2
        leave = Piece(block, [NOP, make("br", immediate=label)], parity=parity, note="ends the inline run")
        pieces[end + 1 : end + 1] = leave, Piece(block, labels=[label], parity=parity)


def _feed_fetch(pieces: Sequence[Piece], cpu: Processor, tolerated: Container[Found], repair: bool) -> None:
    """Counts on no stall to break a run, since stalls depend on the way here."""
    run = idle = 0
    for piece in pieces:
        index = 0
        while index < len(piece.code):
            unit, even_word = piece.code[index].definition.unit, (index + (piece.parity or 0)) % 2 == 0
            if unit is Unit.LS:
                run, idle = run + 1, 0
            elif pipe_of(piece.code[index].definition, cpu) == EVEN and even_word and not idle:
                idle = 1
            else:
                run = idle = 0
            if run == cpu.starvation_run:
                is_left = Found(Hazard.STARVATION, piece.block) in tolerated or (piece.frozen and not repair)
                if not is_left:
                    index, run = _break_run(piece, index, cpu), 0
            index += 1


def _break_run(piece: Piece, index: int, cpu: Processor) -> int:
    found = [o for o in openings(piece, cpu, range(index - cpu.starvation_run, index + 1)) if o.stop <= index]
    opening = min(
        found, key=lambda o: (o.cost, -o.position), default=Opening(index, index, (NOP, None), 1, 0)
    )
    opening.fill(piece, HBRP)
    return opening.position
