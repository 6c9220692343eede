"""Places branch hints across a function's blocks.

One hint is in force at a time, so a branch's hint goes somewhere on the way that falls through to it, after
the previous hinted branch. A loop with one hinted branch gets its hint ahead of it, where it is paid once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import NamedTuple

from spulab.isa.instruction_set import INSTRUCTIONS, Flow
from spulab.isa.processor import Processor
from spulab.scheduler.assembly.source import target_of
from spulab.scheduler.block.place import HINT_REACH, LNOP, NOP
from spulab.scheduler.ir.operations import Op
from spulab.scheduler.layout.code import Opening, Piece, issue_cycles, openings

_REACH = HINT_REACH - 24
"""Leaves room for the `hbrp` that may yet come between."""
_ONCE = 1 / 32
"""What a cycle ahead of a loop costs, against one in each pass."""


class _Site(NamedTuple):
    cost: float
    words: int
    """Between the hint and its branch."""
    piece: Piece
    opening: Opening
    hoisted: bool


def hint_for(branch: Op, label: str) -> Op | None:
    mnemonic = branch.definition.mnemonic
    if not branch.definition.flow.is_branch or mnemonic.startswith(("iret", "bisled")):
        return None
    if branch.definition.indirect:
        return Op(INSTRUCTIONS["hbr"], None, branch.sources[-1:], (label,))
    return Op(
        INSTRUCTIONS["hbra" if mnemonic.startswith("bra") else "hbrr"], None, (), (label, *branch.immediates)
    )


def keep_hint(piece: Piece, hint: Op, cpu: Processor) -> None:
    """Puts a hint of the source back into its scheduled block, as early as is free of cost."""
    written = max((i for i, op in enumerate(piece.code) if op.result in hint.sources), default=-1)
    found = list(openings(piece, cpu, range(written + 1, written + 25)))
    min(found, key=lambda opening: (opening.cost, opening.position)).fill(piece, hint)


def place_hints(pieces: Sequence[Piece], cpu: Processor, entries: Container[str]) -> None:
    """`entries` are the labels that other code may come to."""
    _Placer(pieces, cpu, entries).run()


class _Placer:
    def __init__(self, pieces: Sequence[Piece], cpu: Processor, entries: Container[str]) -> None:
        self.pieces, self.cpu = pieces, cpu
        self.jumps: defaultdict[int, list[int]] = defaultdict(list)
        index_of = {name: index for index, piece in enumerate(pieces) for name in piece.names}
        branch_of = {label: index for index, piece in enumerate(pieces) for label in piece.branch_labels}
        self.reserved: set[int] = set()
        """The pieces over which a hint of the source must stay in force."""
        for index, piece in enumerate(pieces):
            if piece.branch and (target := index_of.get(target_of(piece.branch) or "")) is not None:
                self.jumps[target].append(index)
            if any(name in entries for name in piece.names):
                self.jumps[index].append(-1)
            for op in piece.code:
                if op.definition.flow is Flow.HINT:
                    branch = branch_of.get(str(op.immediates[0]), index)
                    self.reserved.update(range(index, branch + 1), [index, branch])

    def run(self) -> None:
        for index, piece in enumerate(self.pieces):
            if piece.likely and piece.branch and not piece.frozen and index not in self.reserved:
                hint = hint_for(piece.branch, piece.branch_labels[0])
                site = hint and min(self._sites(index, hint), key=lambda site: site[:2], default=None)
                # Padding that saves two or three cycles is worth its room only in a loop.
                worth = self.cpu.mispredict_penalty - (0 if piece.hot else 3)
                if hint and site and site.cost < worth:
                    site.opening.fill(site.piece, hint)
                    if not site.hoisted:
                        self._pad(piece, site, hint)
                else:
                    piece.likely = False

    def _sites(self, index: int, hint: Op) -> Iterator[_Site]:
        cpu = self.cpu
        words = sure_words = cycles = 0
        hoisted = False
        covers = index
        """The last piece that every way to the branch runs through."""
        for at in range(index, -1, -1):
            piece = self.pieces[at]
            size = len(piece.code)
            window = range(max(size - (_REACH - words), 0), size)
            blockers = [
                position
                for position in window
                if piece.code[position].definition.flow is Flow.SYNC
                or (piece.code[position].result in hint.sources and (at, position) != (index, size - 1))
            ]
            times = issue_cycles(piece, cpu, window) or [-1]
            ready = -len(times) - cpu.hint_delay - times[-1]
            if blockers:
                writer = piece.code[blockers[-1]]
                ready = times[blockers[-1] - window.start] - times[-1] + cpu.latency_of(writer.definition)
            for opening in openings(piece, cpu, window):
                if at <= covers and (not blockers or opening.start > blockers[-1]):
                    between = sure_words + size + opening.growth - opening.position - 2
                    wait = max(cpu.hint_delay - cycles + opening.cycle, 0)
                    padding = (max(cpu.hint_distance - between, 0) + 1) // 2
                    cost = opening.cost + max(ready - opening.cycle, 0) + max(wait, padding)
                    if hoisted and between < cpu.hint_distance:
                        cost = opening.cost + cpu.mispredict_penalty
                    yield _Site(cost * (_ONCE if hoisted else 1), between, piece, opening, hoisted)
            words += size
            if at <= covers:
                sure_words, cycles = sure_words + size, cycles + times[-1] + 1
            if blockers or words >= _REACH or at == 0 or not self._may_extend(at, index):
                return
            hoisted |= any(other >= at for other in self.jumps[at])
            if skips := [other for other in self.jumps[at] if other < at]:
                covers = min(covers, *skips)

    def _may_extend(self, at: int, index: int) -> bool:
        """Whether a hint before piece `at` is in force whenever the branch of piece `index` comes."""
        previous = self.pieces[at - 1]
        if previous.frozen or previous.likely or at - 1 in self.reserved:
            return False
        if previous.flow not in (Flow.NONE, Flow.CONDITIONAL):
            return False
        return all(0 <= other <= index for other in self.jumps[at])

    def _pad(self, piece: Piece, site: _Site, hint: Op) -> None:
        """Adds no-ops before the branch, where they cost least, until the hint is far enough from it."""
        first = piece.code.index(hint) + 1 if site.piece is piece else 0
        for _ in range((self.cpu.hint_distance - site.words + 1) // 2):
            found = [o for o in openings(piece, self.cpu, range(first, len(piece.code))) if o.growth]
            if found:
                min(found, key=lambda opening: (opening.cost, -opening.position)).fill(piece, LNOP)
            else:
                piece.code[-1:-1] = NOP, LNOP
