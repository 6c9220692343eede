"""From a loop of the IR to the pipeliner's steps, and from its answer to fragments of code."""

from __future__ import annotations

import itertools
from dataclasses import replace

from spulab.isa.abi import STACK_POINTER
from spulab.isa.instruction_set import Flow
from spulab.scheduler.analysis.constants import known_constants
from spulab.scheduler.analysis.pipes import pipe_of
from spulab.scheduler.block.driver import allocatable, named_registers, register_pool, renamed
from spulab.scheduler.block.place import Row, pack
from spulab.scheduler.block.search import Effort, search
from spulab.scheduler.compilation import Settings
from spulab.scheduler.ir.function import Loop, short_return
from spulab.scheduler.ir.operations import (
    SPILLS,
    Block,
    Op,
    inverted,
    is_effect,
    is_spill,
    jump,
    make,
    retargeted,
    target_of,
)
from spulab.scheduler.layout.code import Fragment, Pipelined
from spulab.scheduler.pipelining.body import Exit, LoopSteps, Step
from spulab.scheduler.pipelining.expand import Expansion, Stretch
from spulab.scheduler.pipelining.search import MOST_STEPS


def obstacle(loop: Loop) -> str | None:
    """Why the loop cannot be pipelined."""
    ops = [op for block in loop.blocks for op in block.ops]
    branches = [block.code[-1] for block in loop.blocks if block.branch]
    if not all(block.selected for block in loop.blocks):
        return "it is not within the marked region"
    if not loop.is_chain:
        return "it has branches within it"
    if any(op.definition.flow is Flow.CALL for op in branches):
        return "it makes a call, whose own time is not counted here"
    for op in (*ops, *branches):
        if is_effect(op.definition) and target_of(op) is None:
            return f"it has a '{op.definition.mnemonic}'"
    if any(op.result is not None and op.result <= STACK_POINTER for op in ops):
        return "it changes $0 or $1"
    if len(ops) > MOST_STEPS:
        return f"it has more than {MOST_STEPS} instructions"
    if any(is_spill(op) and op.result is None for op in ops):
        return "it keeps values in memory for lack of registers"
    steps = _steps(loop)
    if steps is None:
        return "it leaves the function"
    return None if any(isinstance(step, Exit) for step in steps) else "it never ends"


def _steps(loop: Loop) -> list[Step] | None:
    steps: list[Step] = []
    for block in loop.blocks:
        steps += block.work
        if block.flow is Flow.CONDITIONAL:
            closes = block is loop.blocks[-1]
            onward = block.following if closes else block.target
            if onward is None or onward.function is not block.function:
                return None
            steps.append(
                Exit(inverted(block.code[-1]) if closes else block.code[-1], onward.label, onward.live_in)
            )
    return steps


def steps_of(loop: Loop, settings: Settings) -> LoopSteps:
    """Registers that the loop only passes by count as free, if they can be saved."""
    function, steps = loop.head.function, _steps(loop)
    assert steps is not None
    named = {register for block in loop.blocks for op in block.code for register in (*op.sources, op.result)}
    idle = (loop.head.live_in & allocatable(settings.cpu)) - named if function.may_borrow else frozenset()
    borrowed = frozenset(sorted(idle)[: len(function.spill_area)])
    return LoopSteps(
        tuple(replace(s, live=s.live - borrowed) if isinstance(s, Exit) else s for s in steps),
        function.register_of,
        allocatable(settings.cpu),
        borrowed=borrowed,
        known={} if function.frame else known_constants(function)[loop.head],
        shared_pointers=loop.head.shared_pointers,
        early_loads=function.early_loads,
    )


class FragmentWriter:
    def __init__(self, loop: Loop, expansion: Expansion, settings: Settings) -> None:
        borrowed, spilled = expansion.loop.borrowed, expansion.loop.spilled
        self.head, self.function = loop.head, loop.head.function
        self.expansion, self.borrowed, self.settings = expansion, borrowed, settings
        self.named = named_registers(self.function)
        stretches = (*expansion.prologue, *expansion.kernel)
        written = {op.result for stretch in stretches for _, op in stretch.code} | expansion.setup.exit.keys()
        unused = (offset for offset in self.function.spill_area if offset not in spilled.values())
        self.slots = {
            **spilled,
            **dict(zip(sorted(borrowed & written - spilled.keys()), unused, strict=False)),
        }
        """Where each borrowed register that is really used is saved."""

    def write(self) -> Pipelined:
        """Raises `OutOfRegisters` if the moves around the kernel need a register more than there is."""
        head, expansion, new_label = self.head, self.expansion, self.function.new_label
        kernel_label, timetable = new_label(), expansion.timetable
        saves = (
            make("stqd", None, r, STACK_POINTER, immediate=at, region=SPILLS) for r, at in self.slots.items()
        )
        setup = self._edge_code(replace(expansion.setup, prologue=tuple(saves)), Effort.FAST)
        inline = [Fragment(head, setup, starts_block=True, note="prologue")]
        out_of_line: list[Fragment] = []
        stretches = (*expansion.prologue, *expansion.kernel)
        for number, stretch in enumerate(stretches):
            fragment = Fragment(head, self._packed(stretch), hot=number >= len(expansion.prologue))
            inline.append(fragment)
            if number == len(expansion.prologue):
                fragment.labels, fragment.starts_kernel, fragment.is_new = [kernel_label], True, True
                fragment.note = (
                    f"kernel: {expansion.unrolling} x {timetable.interval} cycles, {timetable.stages} stages"
                )
            if stretch.exit is None or stretch.epilogue is None:
                continue
            fragment.branch_labels = [new_label()]
            epilogue, target = self._with_return(stretch.epilogue, stretch.exit), stretch.exit.target
            if stretch is stretches[-1]:
                fragment.code[-1] = retargeted(inverted(fragment.code[-1]), kernel_label)
                fragment.likely = True
                inline.append(self._epilogue(epilogue, self.settings.effort))
                return Pipelined(inline, out_of_line, None if epilogue.branch else target)
            has_moves = any(epilogue.entry.get(r) != value for r, value in epilogue.exit.items())
            if epilogue.ops or has_moves or self.slots:
                epilogue = replace(epilogue, branch=epilogue.branch or jump(target))
                out_of_line.append(self._epilogue(epilogue, Effort.FAST))
                target = out_of_line[-1].labels[0]
            fragment.code[-1] = retargeted(fragment.code[-1], target)
        raise AssertionError("a kernel ends with an exit")

    def _with_return(self, epilogue: Block, exit: Exit) -> Block:
        """If little but a return follows, each epilogue gets its own copy, and saves the jump to it."""
        tail = short_return(next(block for block in self.function.blocks if block.label == exit.target))
        if tail is None or any(self.borrowed.intersection((*op.sources, op.result)) for op in tail.code):
            return epilogue
        register_of = self.function.register_of
        held = {name: epilogue.exit[register_of[name]] for name in exit.live}
        ops, branch = renamed(tail, held, itertools.count(epilogue.first_unused_value))
        ends = {register_of[name]: held[name] for name in sorted(tail.live_out - self.borrowed)}
        return replace(epilogue, ops=(*epilogue.ops, *ops), exit=ends, branch=branch)

    def _epilogue(self, block: Block, effort: Effort) -> Fragment:
        # Each saved register gets back a value that is rematerialised by a load from its slot.
        saved = dict(zip(self.slots, itertools.count(block.first_unused_value + STACK_POINTER + 1)))
        if saved:
            stack = block.entry.get(STACK_POINTER, max(saved.values()) + 1)
            restores = {
                value: make("lqd", value, stack, immediate=self.slots[register], region=SPILLS)
                for register, value in saved.items()
            }
            block = replace(
                block,
                entry={**block.entry, STACK_POINTER: stack},
                exit={**block.exit, **saved, STACK_POINTER: stack},
                rematerialisable=restores,
            )
        labels = [self.function.new_label()], [self.function.new_label()]
        code = self._edge_code(block, effort)
        return Fragment(self.head, code, *labels, likely=bool(block.branch), is_new=True, note="epilogue")

    def _edge_code(self, block: Block, effort: Effort) -> list[Op]:
        staying = {register for register, value in block.exit.items() if block.entry.get(register) == value}
        usable = block.registers - staying - (self.borrowed - self.slots.keys())
        busy = (block.entry.keys() | block.exit.keys()) & usable
        pool = register_pool(usable - busy, self.named, len(block.ops)) | busy
        block = replace(block, registers=pool, mostly_moves=len(busy) > len(block.ops))
        return search(block, self.settings.cpu, effort, self.settings.executor).ops

    def _packed(self, stretch: Stretch) -> list[Op]:
        rows: dict[int, Row] = {}
        for cycle, op in stretch.code:
            rows.setdefault(cycle, [None, None])[pipe_of(op.definition, self.settings.cpu)] = op
        return pack(rows.values(), self.settings.cpu)
