"""Finds the two untimed hazards in a function, and works round them with `hbrp`."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from typing import NamedTuple

from spulab.isa.instruction_set import Flow
from spulab.isa.processor import EVEN, Processor
from spulab.scheduler.analysis.paths import Clock, Line
from spulab.scheduler.analysis.pipes import pipe_of
from spulab.scheduler.block.place import HBRP, NOP, uses_local_store
from spulab.scheduler.ir.function import BasicBlock
from spulab.scheduler.ir.operations import Op, jump, target_of
from spulab.scheduler.layout.code import Fragment, Opening, openings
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


def find_hazards(fragments: Sequence[Fragment], cpu: Processor, entries: Container[str]) -> list[Found]:
    starts = [index for index in _hinted_targets(fragments, entries) if _meets_erratum(fragments, index, cpu)]
    found = [Found(Hazard.ERRATUM, fragments[index].block) for index in starts]
    clock, exposure, address = Clock(cpu), Exposure(), 4 * (fragments[0].parity or 0)
    for fragment in fragments:
        for op in fragment.code:
            line = Line(op.definition, address, op.sources, op.result)
            exposure, hazards = watch(cpu, exposure, line, clock.issue(line))
            found += (Found(hazard, fragment.block) for hazard in hazards)
            address += 4
    return list(dict.fromkeys(found))


def _hinted_targets(fragments: Sequence[Fragment], entries: Container[str]) -> list[int]:
    """Entries and returns from calls count too, since the other side may hint them."""
    hinted = {
        op.immediates[0] for fragment in fragments for op in fragment.code if op.definition.flow is Flow.HINT
    }
    targets = {
        target_of(fragment.code[-1]) for fragment in fragments if hinted.intersection(fragment.branch_labels)
    }
    return [
        index
        for index, fragment in enumerate(fragments)
        if index == 0
        or fragments[index - 1].flow is Flow.CALL
        or any(name in targets or name in entries for name in fragment.names)
    ]


def _inline(fragments: Sequence[Fragment], start: int) -> Iterator[tuple[int, int]]:
    """Each fragment that may run inline from a target on, and how many instructions come before it."""
    words = 0
    for index in range(start, len(fragments)):
        yield index, words
        words += len(fragments[index].code)
        if words >= ERRATUM_RUN or fragments[index].flow in (Flow.JUMP, Flow.CALL):
            return


def _run(fragments: Sequence[Fragment], start: int) -> list[Op]:
    return [
        op
        for index, words in _inline(fragments, start)
        for op in fragments[index].code[: ERRATUM_RUN - words]
    ]


def _meets_erratum(fragments: Sequence[Fragment], start: int, cpu: Processor) -> bool:
    clock, exposure = Clock(cpu), AT_HINTED_TARGET
    for op in _run(fragments, start):
        line = Line(op.definition, 0, (), None)
        exposure, hazards = watch(cpu, exposure, line, clock.issue(line))
        if Hazard.ERRATUM in hazards:
            return True
    return False


def avoid_hazards(
    fragments: list[Fragment],
    cpu: Processor,
    entries: Container[str],
    tolerated: Container[Found] | None,
    new_label: Callable[[], str],
) -> None:
    """`tolerated` are the source's own hazards, or None to repair those too."""
    for _ in range(8):
        _feed_fetch(fragments, cpu, tolerated or (), repair=tolerated is None)
        # Loops go first: what suits them may serve the code that runs into them.
        starts = sorted(
            (fragments[index] for index in _hinted_targets(fragments, entries)),
            key=lambda fragment: not fragment.hot,
        )
        changed = False
        for fragment in starts:
            start = fragments.index(fragment)
            if not fragment.is_new and Found(Hazard.ERRATUM, fragment.block) in (tolerated or ()):
                continue
            if _meets_erratum(fragments, start, cpu):
                changed = True
                _protect(fragments, start, cpu, new_label)
        if not changed:
            return


def _protect(fragments: list[Fragment], start: int, cpu: Processor, new_label: Callable[[], str]) -> None:
    saved = {index: list(fragments[index].code) for index, _ in _inline(fragments, start)}
    cost, earlier = 0, -1
    for within in (FIRST_HBRP_WITHIN, SECOND_HBRP_WITHIN):
        present = [
            i for i, op in enumerate(_run(fragments, start)[:within]) if op.definition is HBRP.definition
        ]
        if later := [position for position in present if position > earlier]:
            earlier = later[0]
            continue
        choices: list[tuple[int, int, Fragment, Opening]] = [
            (
                opening.cost * (_HOT if fragments[index].hot else 1),
                words + opening.position,
                fragments[index],
                opening,
            )
            for index, words in _inline(fragments, start)
            for opening in openings(fragments[index], cpu, range(within - words))
            if earlier < words + opening.start and words + opening.position < within
        ]
        if not choices:
            return
        price, earlier, fragment, opening = min(choices, key=lambda choice: choice[:2])
        opening.fill(fragment, HBRP)
        cost += price
    # A short loop is safe until it ends. A taken branch after it then ends the run, and is paid only once.
    end = next(
        (
            i
            for i in saved
            if fragments[i].branch and target_of(fragments[i].code[-1]) in fragments[start].names
        ),
        None,
    )
    if (
        end is not None
        and cost > cpu.mispredict_penalty
        and sum(len(saved[i]) for i in saved if i <= end) + 2 < ERRATUM_RUN
    ):
        for index, code in saved.items():
            fragments[index].code = code
        label, block = new_label(), fragments[end].block
        parity = ((fragments[end].parity or 0) + len(fragments[end].code)) % 2
        leave = Fragment(block, [NOP, jump(label)], parity=parity, note="ends the inline run")
        fragments[end + 1 : end + 1] = leave, Fragment(block, labels=[label], parity=parity)


def _feed_fetch(
    fragments: Sequence[Fragment], cpu: Processor, tolerated: Container[Found], repair: bool
) -> None:
    """Counts on no stall to break a run, since stalls depend on the way here."""
    run = idle = 0
    for fragment in fragments:
        index = 0
        while index < len(fragment.code):
            even_word = (index + (fragment.parity or 0)) % 2 == 0
            if uses_local_store(fragment.code[index]):
                run, idle = run + 1, 0
            elif pipe_of(fragment.code[index].definition, cpu) == EVEN and even_word and not idle:
                idle = 1
            else:
                run = idle = 0
            if run == cpu.starvation_run:
                is_left = Found(Hazard.STARVATION, fragment.block) in tolerated or (
                    fragment.frozen and not repair
                )
                if not is_left:
                    index, run = _break_run(fragment, index, cpu), 0
            index += 1


def _break_run(fragment: Fragment, index: int, cpu: Processor) -> int:
    found = [
        o for o in openings(fragment, cpu, range(index - cpu.starvation_run, index + 1)) if o.stop <= index
    ]
    opening = min(
        found, key=lambda o: (o.cost, -o.position), default=Opening(index, index, (NOP, None), 1, 0)
    )
    opening.fill(fragment, HBRP)
    return opening.position
