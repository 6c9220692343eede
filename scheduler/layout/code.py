"""A function's machine code as a row of pieces, and routes through it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from spulab.isa.instruction_set import Flow, Unit
from spulab.isa.processor import Processor
from spulab.scheduler.analysis.paths import Clock, Line, Visit
from spulab.scheduler.analysis.pipes import pipe_of
from spulab.scheduler.assembly.source import BasicBlock, Function, ends_block, target_of
from spulab.scheduler.block.place import LNOP, NOP
from spulab.scheduler.ir.operations import EVEN, Op

Outcomes = Sequence[bool]
"""A route in terms that scheduling does not change: for each test in turn, whether it finds zero."""


@dataclass(eq=False)
class Piece:
    """Code with no label but at its start, and no branch but at its end."""

    block: BasicBlock
    """Of the source: the one that it stands for, or the head of its loop."""
    code: list[Op] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    branch_labels: list[str] = field(default_factory=list)
    carries: Sequence[BasicBlock] = ()
    """The blocks whose labels, directives and comments go before it."""
    starts_block: bool = False
    starts_kernel: bool = False
    parity: int | None = 0
    """1 if it starts at an odd word, and None if that does not matter."""
    frozen: bool = False
    """It is as the user wrote it."""
    likely: bool = False
    """Its branch is expected to be taken."""
    hot: bool = False
    """It runs in every pass of an innermost loop."""
    note: str = ""

    @property
    def branch(self) -> Op | None:
        return self.code[-1] if self.code and ends_block(self.code[-1]) else None

    @property
    def flow(self) -> Flow:
        return self.code[-1].definition.flow if self.branch else Flow.NONE

    @property
    def names(self) -> list[str]:
        return [*(name for block in self.carries for name in block.names), *self.labels]

    def copy(self) -> Piece:
        return replace(self, code=list(self.code), labels=list(self.labels))


def piece_for(block: BasicBlock, code: Sequence[Op], *, frozen: bool = False, likely: bool = False) -> Piece:
    return Piece(
        block,
        list(code),
        [] if block.label in block.names else [block.label],
        [block.branch_label] if block.branch else [],
        [block],
        starts_block=True,
        parity=block.offset // 4 % 2 if frozen else 0,
        frozen=frozen,
        likely=likely,
    )


def as_written(function: Function) -> list[Piece]:
    return [piece_for(block, block.code, frozen=True) for block in function.blocks]


def aligned(pieces: Iterable[Piece]) -> list[Piece]:
    """With a no-op wherever a piece would start at the wrong word of a pair."""
    result: list[Piece] = []
    parity = None
    for piece in pieces:
        if parity is None:
            parity = piece.parity or 0
        if piece.parity not in (None, parity):
            result.append(Piece(piece.block, [LNOP if parity else NOP], parity=parity, hot=piece.hot))
            parity ^= 1
        piece.parity = parity
        result.append(piece)
        parity ^= len(piece.code) % 2
    return result


def is_zero_test(branch: Op) -> bool:
    return "nz" not in branch.definition.mnemonic


class Opening(NamedTuple):
    """A way to add an odd-pipe instruction that leaves the other pairs as they are."""

    start: int
    stop: int
    pattern: tuple[Op | None, ...]
    """What replaces `code[start:stop]`. None is the new instruction."""
    cost: int
    cycle: int
    """When it would issue, counted back from the piece's last instruction: 0 or less."""

    @property
    def position(self) -> int:
        return self.start + self.pattern.index(None)

    @property
    def growth(self) -> int:
        return len(self.pattern) - (self.stop - self.start)

    def fill(self, piece: Piece, op: Op) -> None:
        piece.code[self.start : self.stop] = [other or op for other in self.pattern]


_WARM_UP = 32


def issue_cycles(piece: Piece, cpu: Processor, words: range) -> list[int]:
    """Of some of a piece's instructions, if the pipeline was empty shortly before them."""
    clock, cycles = Clock(cpu), []
    first = max(words.start - _WARM_UP, 0)
    for index in range(first, words.stop):
        op = piece.code[index]
        clock.issue(Line(op.definition, 4 * (index + (piece.parity or 0)), op.sources, op.result))
        cycles.append(clock.cycle)
    return cycles[words.start - first :]


def openings(piece: Piece, cpu: Processor, words: range) -> Iterator[Opening]:
    code = piece.code
    words = range(max(words.start, 0), min(words.stop, len(code)))
    timed = range(max(words.start - 1, 0), words.stop)
    cycles = dict(zip(timed, issue_cycles(piece, cpu, timed), strict=True))
    last = cycles.get(words.stop - 1, 0)
    for index in words:
        first, cycle = code[index], cycles[index] - last
        if first.definition.unit is Unit.LNOP:
            yield Opening(index, index + 1, (None,), 0, cycle)
        if (index + (piece.parity or 0)) % 2:
            continue
        stalls = (
            cycles[index] - cycles.get(index - 1, -1) > 1 and code[index - 1].definition.unit is not Unit.FPD
        )
        yield Opening(index, index, (NOP, None), int(not stalls), cycles.get(index - 1, -1) - last + stalls)
        second = code[index + 1] if index + 1 in words else LNOP
        if pipe_of(second.definition, cpu) == EVEN and Unit.FPD not in (
            first.definition.unit,
            second.definition.unit,
        ):
            if pipe_of(first.definition, cpu) == EVEN:
                yield Opening(index, index + 2, (first, None, second, LNOP), 0, cycle)
            else:
                yield Opening(index, index + 2, (NOP, first, second, None), 0, cycles[index + 1] - last)
    if words.stop == len(code) and not piece.branch and not (len(code) + (piece.parity or 0)) % 2:
        yield Opening(len(code), len(code), (NOP, None), 1, 0)


class Layout:
    """Finished pieces, with addresses from the function's start."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        self.index_of = {name: index for index, piece in enumerate(pieces) for name in piece.names}
        self.start_of = {piece.block: index for index, piece in enumerate(pieces) if piece.starts_block}
        self.kernel_of = {piece.block: index for index, piece in enumerate(pieces) if piece.starts_kernel}
        self.addresses = [4 * (pieces[0].parity or 0)]
        for piece in pieces:
            self.addresses.append(self.addresses[-1] + 4 * len(piece.code))
        self.branch_at = {
            label: self.addresses[index + 1] - 4
            for index, piece in enumerate(pieces)
            for label in piece.branch_labels
        }

    @functools.cached_property
    def lines(self) -> list[list[Line]]:
        elsewhere: dict[str, int] = {}

        def line(op: Op, address: int) -> Line:
            name, target = target_of(op), None
            if name is not None:
                known = self.index_of.get(name)
                target = (
                    elsewhere.setdefault(name, -4 - 4 * len(elsewhere))
                    if known is None
                    else self.addresses[known]
                )
            branch = self.branch_at.get(str(op.immediates[0])) if op.definition.flow is Flow.HINT else None
            return Line(op.definition, address, op.sources, op.result, target, branch)

        return [
            [line(op, address + 4 * index) for index, op in enumerate(piece.code)]
            for piece, address in zip(self.pieces, self.addresses, strict=False)
        ]

    @property
    def size(self) -> int:
        return self.addresses[-1] - self.addresses[0]

    def walk(self, index: int, outcomes: Outcomes, until: int | None = None) -> list[Visit]:
        """From a piece, until the outcomes are used up and piece `until` comes, or control leaves."""
        route: list[Visit] = []
        used = idle = 0
        while index < len(self.pieces) and idle <= len(self.pieces):
            piece, lines = self.pieces[index], self.lines[index]
            branch, flow = piece.branch, piece.flow
            taken = flow in (Flow.JUMP, Flow.CALL)
            idle += 1
            if branch and flow is Flow.CONDITIONAL:
                if used == len(outcomes):
                    return route + [Visit(line) for line in lines[:-1]]
                taken, used, idle = outcomes[used] == is_zero_test(branch), used + 1, 0
            route += map(Visit, lines)
            index += 1
            if taken and branch:
                route[-1] = Visit(lines[-1], True)
                if flow is not Flow.CALL:
                    index = self.index_of.get(target_of(branch) or "", len(self.pieces))
            if index == until and used == len(outcomes):
                break
        return route

    @functools.cached_property
    def _hints(self) -> dict[int, list[Line]]:
        """By the address of their branch."""
        hints: dict[int, list[Line]] = {}
        for line in itertools.chain.from_iterable(self.lines):
            if line.branch is not None:
                hints.setdefault(line.branch, []).append(line)
        return hints

    def hint_for(self, route: Sequence[Visit]) -> Line | None:
        """The last hint outside a loop for one of the branches that it takes."""
        own = {line.address for line, _ in route}
        hints = (hint for line, taken in route if taken for hint in self._hints.get(line.address, ()))
        return max((hint for hint in hints if hint.address not in own), key=lambda h: h.address, default=None)
