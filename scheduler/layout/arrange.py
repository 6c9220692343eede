"""Lays a function out from its blocks, given what is to be done with each loop."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Set

from spulab.isa.instruction_set import Flow
from spulab.scheduler.assembly.blocks import BlockScheduler, Pipelined, jump, retargeted
from spulab.scheduler.assembly.calls import CallGraph, flow_of
from spulab.scheduler.assembly.expectations import Expectations
from spulab.scheduler.assembly.loops import SourceLoop
from spulab.scheduler.assembly.source import BasicBlock, Function
from spulab.scheduler.block.place import LNOP, NOP
from spulab.scheduler.ir.operations import Op
from spulab.scheduler.layout.code import Layout, Piece, aligned, as_written, piece_for
from spulab.scheduler.layout.hazards import avoid_hazards, find_hazards
from spulab.scheduler.layout.hints import keep_hint, place_hints


class Treatment(enum.Enum):
    """Of a loop."""

    PIPELINED = enum.auto()
    SCHEDULED = enum.auto()
    ONE_HINT = enum.auto()
    """Scheduled, with a hint for the branch back and no other."""
    FROZEN = enum.auto()


class Arranger:
    def __init__(
        self, function: Function, graph: CallGraph, blocks: BlockScheduler, expected: Expectations
    ) -> None:
        self.function, self.graph, self.source = function, graph, graph.source
        self.blocks, self.expected, self.cpu = blocks, expected, blocks.settings.cpu
        self.entries = frozenset(
            name for block in function.blocks if graph.is_reached_from_outside(block) for name in block.names
        )
        """The labels that other code may come to."""
        self.tracker = blocks.liveness.trackers[function]
        self.source_hazards = find_hazards(as_written(function), self.cpu, self._hinted_entries())
        self.pipelined: dict[SourceLoop, Pipelined] = {}

    def _hinted_entries(self) -> set[str]:
        """Those that a hinted branch of the source may lead to."""
        blocks, graph = self.function.blocks, self.graph
        indirect = any(
            op.definition.flow is Flow.HINT
            and op.definition.indirect
            and self.source.branches.get(str(op.immediates[0])) not in self.tracker.returns
            for block in blocks
            for op in block.code
        )
        hinted = (b for b in blocks if graph.is_entry(b) or (indirect and graph.is_address_taken(b)))
        return {name for block in hinted for name in block.names} | (self.entries & graph.hint_targets)

    def _may_hint(self, block: BasicBlock) -> bool:
        """A hint exposes its target to the erratum, so that must be code that expects it or can be mended."""
        target = self.source.target(block)
        if flow_of(block) is Flow.CALL or self.expected.was_hinted(block):
            return True
        if block.code[-1].definition.indirect:
            return block in self.tracker.returns or block in self.tracker.local_jumps
        return target is None or target.function is self.function or self.graph.is_entry(target)

    def arrange(
        self,
        treatments: Mapping[SourceLoop, Treatment],
        *,
        frozen: Set[BasicBlock] = frozenset(),
        hint_returns: bool = True,
    ) -> Layout:
        loop_of = {block: loop for loop in treatments for block in loop.blocks}
        treated = {block: treatments[loop] for block, loop in loop_of.items()}
        frozen = frozen | {
            b for b in self.function.blocks if not b.selected or treated.get(b) is Treatment.FROZEN
        }

        def is_kept(hint: Op) -> bool:
            branch = self.source.branches[str(hint.immediates[0])]
            computed = hint.definition.indirect and not (
                branch.code[-1].definition.indirect and branch.code[-1].sources[-1:] == hint.sources
            )
            return branch in frozen or (computed and treated.get(branch) is not Treatment.PIPELINED)

        def piece_of(block: BasicBlock) -> Piece:
            hints = {id(op): is_kept(op) for op in block.code if op.definition.flow is Flow.HINT}
            if block in frozen:
                return piece_for(
                    block, [op if hints.get(id(op), True) else LNOP for op in block.code], frozen=True
                )
            likely = self.expected.likely(block) and (hint_returns or not block.code[-1].definition.indirect)
            piece = piece_for(block, self.blocks.plain(block).ops, likely=likely and self._may_hint(block))
            for op in reversed(block.code):
                if hints.get(id(op)):
                    keep_hint(
                        piece, op.renamed(None, tuple(self.blocks.homes[r] for r in op.sources)), self.cpu
                    )
            piece.parity = 0 if piece.code else None
            return piece

        pieces: list[Piece] = []
        deferred: list[Piece] = []
        for block in self.function.blocks:
            loop = loop_of.get(block)
            if loop is None:
                pieces.append(piece_of(block))
            elif block is loop.head and treated[block] is Treatment.PIPELINED:
                side = self._side_entry(loop)
                pieces += self._inline(loop, loop.blocks[:side])
                deferred += (piece.copy() for piece in self.pipelined[loop].out_of_line)
                deferred += map(piece_of, loop.blocks[side:])
                if side < len(loop.blocks) and (following := self.source.following(loop.blocks[-1])):
                    deferred.append(self._jump(loop.head, following.label))
            elif block is loop.head:
                pieces += self._plain_loop(loop, [piece_of(other) for other in loop.blocks], treated[block])
            if pieces[-1].flow is Flow.JUMP and block.selected and (loop is None or block is loop.blocks[-1]):
                pieces, deferred = pieces + deferred, []
        if deferred:
            end = Piece(self.function.blocks[-1], labels=[self.source.new_label()])
            pieces += [self._jump(end.block, end.labels[0]), *deferred, end]
        pieces = aligned(pieces)
        place_hints(pieces, self.cpu, self.entries)
        avoid_hazards(pieces, self.cpu, self.entries, self.source_hazards, self.source.new_label)
        return Layout(pieces)

    def repaired(self, layout: Layout) -> Layout:
        pieces = [piece.copy() for piece in layout.pieces]
        avoid_hazards(pieces, self.cpu, self.entries, None, self.source.new_label)
        return Layout(pieces)

    def _jump(self, block: BasicBlock, label: str) -> Piece:
        return Piece(block, [NOP, jump(label)], branch_labels=[self.source.new_label()], likely=True)

    def _side_entry(self, loop: SourceLoop) -> int:
        """The first block after the head that is entered from outside. From there on a plain copy stays."""
        entered = (
            index
            for index, block in enumerate(loop.blocks)
            if index and (self.graph.jumps[block] or self.graph.is_reached_from_outside(block))
        )
        return next(entered, len(loop.blocks))

    def _inline(self, loop: SourceLoop, replaced: tuple[BasicBlock, ...]) -> list[Piece]:
        pipelined = self.pipelined[loop]
        pieces = [piece.copy() for piece in pipelined.inline]
        pieces[0].carries = replaced
        pieces[0].labels += [block.label for block in replaced if block.label not in block.names]
        following = self.function.blocks[loop.blocks[-1].index + 1 :]
        while (
            following
            and not following[0].ops
            and not following[0].branch
            and following[0].label != pipelined.following
        ):
            following = following[1:]
        if pipelined.following and (not following or following[0].label != pipelined.following):
            pieces.append(self._jump(loop.head, pipelined.following))
        return pieces

    def _plain_loop(self, loop: SourceLoop, pieces: list[Piece], treatment: Treatment) -> list[Piece]:
        for piece in pieces:
            piece.hot = True
            piece.likely &= treatment is not Treatment.ONE_HINT or piece is pieces[-1]
        if any(piece.frozen for piece in pieces):
            return pieces
        # The loop's own branches go to a new label, which leaves a place for a hint that is made only once.
        head, label = pieces[0], self.source.new_label()
        ahead = Piece(loop.head, labels=head.labels, carries=head.carries)
        head.labels, head.carries = [label], ()
        for piece in pieces:
            if self.source.target(piece.block) is loop.head and flow_of(piece.block) is not Flow.CALL:
                piece.code[-1] = retargeted(piece.code[-1], label)
        return [ahead, *pieces]
