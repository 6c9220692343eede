"""Hands a function's blocks and loops to the schedulers, and makes pieces of what they give back."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

from spulab.isa.instruction_set import INSTRUCTIONS, Flow, Unit
from spulab.isa.processor import Processor
from spulab.scheduler.assembly.calls import CallGraph, flow_of
from spulab.scheduler.assembly.liveness import Liveness, mask_of, members
from spulab.scheduler.assembly.loops import SourceLoop
from spulab.scheduler.assembly.source import FIRST_SYMBOLIC, BasicBlock, Function, is_filler, target_of
from spulab.scheduler.assembly.symbolic import choose_homes
from spulab.scheduler.block.allocate import OutOfRegisters
from spulab.scheduler.block.driver import Effort, Schedule, schedule_block
from spulab.scheduler.block.place import LNOP, NOP, Row, measure, pack
from spulab.scheduler.ir.operations import STACK, Block, Op, is_effect, is_move, make
from spulab.scheduler.layout.code import Piece
from spulab.scheduler.pipelining.body import Exit, Loop, Step
from spulab.scheduler.pipelining.expand import Expansion, Stretch
from spulab.scheduler.pipelining.search import MOST_STEPS, Outcome, pipeline
from spulab.support.errors import SpuError

_ALLOCATABLE = frozenset(range(STACK + 1, FIRST_SYMBOLIC))
_BELOW_THE_STACK = range(-16, -2001, -16)
"""The ABI lets a function that makes no call use these offsets from `$1` without a frame."""


@dataclass(frozen=True)
class Settings:
    cpu: Processor
    effort: Effort
    pipeline: bool
    repair_hazards: bool
    executor: Executor | None


class Pipelined(NamedTuple):
    inline: list[Piece]
    """The set-up, the prologue, the kernel and the epilogue that it runs on into."""
    out_of_line: list[Piece]
    """The other epilogues."""
    following: str | None
    """The label that the inline ones run on to, if they do."""


def inverted(branch: Op) -> Op:
    mnemonic = branch.definition.mnemonic
    opposite = mnemonic.replace("nz", "z") if "nz" in mnemonic else mnemonic.replace("z", "nz")
    return dataclasses.replace(branch, definition=INSTRUCTIONS[opposite])


def retargeted(branch: Op, label: str) -> Op:
    return dataclasses.replace(branch, immediates=(label,))


def jump(label: str) -> Op:
    return make("br", immediate=label)


class BlockScheduler:
    def __init__(self, function: Function, graph: CallGraph, liveness: Liveness, settings: Settings) -> None:
        self.function, self.source, self.liveness, self.settings = function, graph.source, liveness, settings
        self.homes = choose_homes(function, graph, liveness)
        self._named = {
            r for block in function.blocks for op in block.code for r in (*op.sources, op.result or 0)
        }
        self._named |= {self.homes[name] for name in self._named & self.homes.keys()}
        is_leaf = not any(flow_of(block) is Flow.CALL for block in function.blocks)
        owns_stack = (
            all(map(graph.is_exported, filter(graph.calls.get, function.blocks)))
            and not graph.arrivals[function]
        )
        may_spill = function.symbolic and is_leaf and owns_stack and STACK not in self._named
        self.spill_area = _BELOW_THE_STACK if may_spill else range(0)
        self._plain: dict[BasicBlock, Schedule] = {}

    def _schedule(self, block: Block, *, rewrite: bool = True, effort: Effort | None = None) -> Schedule:
        settings = self.settings
        return schedule_block(
            block, settings.cpu, effort=effort or settings.effort, rewrite=rewrite, executor=settings.executor
        )

    def plain(self, block: BasicBlock) -> Schedule:
        """The block on its own, with no hints: newly ordered, or in its own order if that is faster."""
        if block not in self._plain:
            loops = self.source.target(block) is block and flow_of(block) is not Flow.CALL
            over_values = self._over_values(block, loops)
            best = self._attempt(over_values)
            if best is None and self.spill_area:
                best = self._attempt(dataclasses.replace(over_values, spill_area=self.spill_area))
            if self._can_stay(block):
                code = _without_hints(block)
                cycles = measure(code, self.settings.cpu, loops=loops)
                if best is None or (cycles, len(code)) < (best.cycles, len(best.ops)):
                    best = Schedule(code, cycles, min(best.bound, cycles) if best else 0, 0)
            if best is None:
                raise SpuError("this code needs more registers than are free here", block.location)
            self._plain[block] = best
        return self._plain[block]

    def _attempt(self, block: Block) -> Schedule | None:
        try:
            return self._schedule(block)
        except OutOfRegisters:
            return None

    def _can_stay(self, block: BasicBlock) -> bool:
        """Whether it names no symbolic register, and writes none's home."""
        if any(r >= FIRST_SYMBOLIC for op in block.code for r in (*op.sources, op.result or 0)):
            return False
        homes = {self.homes[name] for name in members(self.liveness.after(block)) if name >= FIRST_SYMBOLIC}
        return homes.isdisjoint(op.result for op in block.code)

    def _over_values(self, block: BasicBlock, loops: bool) -> Block:
        homes, branch = self.homes, block.branch
        after = self.liveness.after(block) & ~mask_of(
            [branch.result] if branch and branch.result is not None else []
        )
        # A computed hint ends its block, and is put back afterwards.
        if block.code[-1].definition.flow is Flow.HINT:
            after |= mask_of(register for register in block.code[-1].sources if register in homes)
        before = list(members(self.liveness.before[block]))
        held = {name: name for name in before}
        ops, branch = _renamed(block, held, itertools.count(FIRST_SYMBOLIC + len(self.function.symbolic)))
        touched = {register for op in block.code for register in (*op.sources, op.result)}
        entry = {homes[name]: name for name in before if name in touched}
        exit = {homes[name]: held[name] for name in members(after) if name in touched}
        passing = {homes[name] for name in members(after) if name not in touched}
        return Block(ops, entry, exit, self._pool(_ALLOCATABLE - passing, len(ops)), branch, loops=loops)

    def _pool(self, free: frozenset[int], values: int) -> frozenset[int]:
        """Of the registers that the function never names, the highest: arguments start at the other end."""
        return free & self._named | frozenset(sorted(free - self._named, reverse=True)[: values + 2])

    def obstacle(self, loop: SourceLoop) -> str | None:
        """Why the loop cannot be pipelined."""
        ops = [op for block in loop.blocks for op in block.ops]
        branches = [block.code[-1] for block in loop.blocks if block.branch]
        if not loop.is_chain:
            return "it has branches within it"
        if any(op.definition.flow is Flow.CALL for op in branches):
            return "it makes a call, whose own time is not counted here"
        if effect := next(
            (op for op in (*ops, *branches) if is_effect(op.definition) and target_of(op) is None), None
        ):
            return f"it has a '{effect.definition.mnemonic}'"
        if any(op.result is not None and op.result <= STACK for op in ops):
            return "it changes $0 or $1"
        if len(ops) > MOST_STEPS:
            return f"it has more than {MOST_STEPS} instructions"
        steps = self._steps(loop)
        if steps is None:
            return "it leaves the function"
        return None if any(isinstance(step, Exit) for step in steps) else "it never ends"

    def _steps(self, loop: SourceLoop) -> list[Step] | None:
        steps: list[Step] = []
        for block in loop.blocks:
            steps += block.ops
            if flow_of(block) is Flow.CONDITIONAL:
                closes = block is loop.blocks[-1]
                onward = self.source.following(block) if closes else self.source.target(block)
                if onward is None or onward.function is not self.function:
                    return None
                branch = inverted(block.code[-1]) if closes else block.code[-1]
                steps.append(Exit(branch, onward.label, frozenset(members(self.liveness.before[onward]))))
        return steps

    def pipelined(self, loop: SourceLoop, to_beat: int) -> Outcome:
        steps = self._steps(loop)
        assert steps is not None
        settings = self.settings
        problem = Loop(tuple(steps), self.homes, _ALLOCATABLE)
        return pipeline(problem, settings.cpu, settings.effort, settings.executor, to_beat=to_beat)

    def pieces(self, loop: SourceLoop, expansion: Expansion) -> Pipelined | None:
        """None if the moves around the kernel need a register more than there is."""
        try:
            return self._pieces(loop, expansion)
        except OutOfRegisters:
            return None

    def _pieces(self, loop: SourceLoop, expansion: Expansion) -> Pipelined:
        head, new_label = loop.head, self.source.new_label
        kernel_label, timetable = new_label(), expansion.timetable
        inline = [Piece(head, self._edge_code(expansion.setup), starts_block=True, note="prologue")]
        out_of_line: list[Piece] = []
        stretches = (*expansion.prologue, *expansion.kernel)
        for number, stretch in enumerate(stretches):
            piece = Piece(head, _packed(stretch), hot=number >= len(expansion.prologue))
            inline.append(piece)
            if number == len(expansion.prologue):
                piece.labels, piece.starts_kernel = [kernel_label], True
                piece.note = (
                    f"kernel: {expansion.unrolling} x {timetable.interval} cycles, {timetable.stages} stages"
                )
            if stretch.exit is None or stretch.epilogue is None:
                continue
            piece.branch_labels = [new_label()]
            epilogue, target = self._with_return(stretch.epilogue, stretch.exit), stretch.exit.target
            if stretch is stretches[-1]:
                piece.code[-1], piece.likely = retargeted(inverted(piece.code[-1]), kernel_label), True
                inline.append(self._epilogue(head, epilogue, self.settings.effort))
                return Pipelined(inline, out_of_line, None if epilogue.branch else target)
            if epilogue.ops or any(epilogue.entry.get(r) != value for r, value in epilogue.exit.items()):
                epilogue = dataclasses.replace(epilogue, branch=epilogue.branch or jump(target))
                out_of_line.append(self._epilogue(head, epilogue, Effort.FAST))
                target = out_of_line[-1].labels[0]
            piece.code[-1] = retargeted(piece.code[-1], target)
        raise AssertionError("a kernel ends with an exit")

    def _with_return(self, epilogue: Block, exit: Exit) -> Block:
        """If little but a return follows, each epilogue gets its own copy, and saves the jump to it."""
        tail = self.source.short_return(self.source.blocks[exit.target])
        if tail is None:
            return epilogue
        held = {name: epilogue.exit[self.homes[name]] for name in exit.live}
        ops, branch = _renamed(tail, held, itertools.count(epilogue.first_unused_value))
        ends = {self.homes[name]: held[name] for name in members(self.liveness.after(tail))}
        return dataclasses.replace(epilogue, ops=(*epilogue.ops, *ops), exit=ends, branch=branch)

    def _epilogue(self, head: BasicBlock, block: Block, effort: Effort) -> Piece:
        labels = [self.source.new_label()], [self.source.new_label()]
        return Piece(
            head, self._edge_code(block, effort), *labels, likely=bool(block.branch), note="epilogue"
        )

    def _edge_code(self, block: Block, effort: Effort = Effort.FAST) -> list[Op]:
        staying = {register for register, value in block.exit.items() if block.entry.get(register) == value}
        busy = (block.entry.keys() | block.exit.keys()) & (block.registers - staying)
        pool = self._pool(block.registers - staying - busy, len(block.ops)) | busy
        block = dataclasses.replace(block, registers=pool, mostly_moves=len(busy) > len(block.ops))
        return self._schedule(block, rewrite=False, effort=effort).ops


def _renamed(
    block: BasicBlock, held: dict[int, int], fresh: Iterator[int]
) -> tuple[tuple[Op, ...], Op | None]:
    """Its instructions and its branch over values, with no copies. `held` follows each register's value."""
    ops = []
    for op in block.ops:
        sources = tuple(held[register] for register in op.sources)
        result = None if op.result is None else sources[0] if is_move(op) else next(fresh)
        if not is_move(op):
            ops.append(op.renamed(result, sources))
        if op.result is not None and result is not None:
            held[op.result] = result
    branch = block.branch
    return tuple(ops), branch and branch.renamed(branch.result, tuple(held[r] for r in branch.sources))


def _packed(stretch: Stretch) -> list[Op]:
    rows: dict[int, Row] = {}
    for cycle, op in stretch.code:
        rows.setdefault(cycle, [None, None])[op.definition.unit.pipe] = op
    return pack(rows.values(), __import__("spulab").PROCESSORS["cbe"])


def _without_hints(block: BasicBlock) -> list[Op]:
    """The block in its own order, from an even word to an odd one."""
    code = [
        *[NOP] * (block.offset // 4 % 2),
        *(LNOP if op.definition.unit is Unit.HINT else op for op in block.code),
    ]
    if len(code) % 2:
        last = code.pop()
        code += (NOP, last) if last.definition.unit.pipe else (last, LNOP)
    return _busy(zip(code[::2], code[1::2], strict=True))


def _busy(pairs: Iterable[Sequence[Op]]) -> list[Op]:
    return [op for pair in pairs if not all(map(is_filler, pair)) for op in pair]
