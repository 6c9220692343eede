"""What a trace says of a run's shape: its calls, its loops and its critical path."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from spulab.isa.instruction_set import Flow, Instruction
from spulab.simulator.run import Run
from spulab.simulator.system.traffic import Transferred


class Call(NamedTuple):
    address: int
    executed: range
    """Indexes into the trace."""
    cycles: range
    """It lasts until the next instruction after it issues, so the calls of one caller leave no gaps."""


class LoopRun(NamedTuple):
    address: int
    repeats: list[int]
    """The index in the trace at which each iteration starts, from the second on."""


@dataclass
class _Frame:
    address: int
    start: int
    start_cycle: int
    returns_to: int | None
    loops: list[tuple[LoopRun, int]] = field(default_factory=list)
    """Those that are running, each with the address of its last branch."""


def calls(run: Run, note_jump: Callable[[_Frame, int, int, int], None] | None = None) -> Iterator[Call]:
    """Each call as it ends. `note_jump` hears of every other taken branch: its frame, both ends and index."""
    starts = {span.start for span in run.program.functions.values()}
    stack: list[_Frame] = []
    depth_of_return: dict[int | None, list[int]] = {}
    index, cycle, branch = 0, -1, None

    def leave(depth: int, now: int) -> Iterator[Call]:
        while len(stack) > depth:
            frame = stack.pop()
            yield Call(frame.address, range(frame.start, index), range(frame.start_cycle, now))
            depth_of_return.get(frame.returns_to, [0]).pop()

    for traversal in run.trace.traversals():
        target, now = traversal.address, cycle + traversal.first_delay
        if not stack:
            stack.append(_Frame(target, index, now, None))
        elif branch:
            flow, after = branch.definition.flow, branch.address + 4
            # A call to the next word only fetches the program counter.
            if flow is Flow.CALL and target != after:
                depth_of_return.setdefault(after, []).append(len(stack))
                stack.append(_Frame(target, index, now, after))
            elif branch.definition.indirect and depth_of_return.get(target):
                yield from leave(depth_of_return[target][-1], now)
            elif target in starts and flow is Flow.JUMP and target != stack[-1].address:
                # A tail call: the callee takes the caller's place.
                caller = stack[-1]
                yield Call(caller.address, range(caller.start, index), range(caller.start_cycle, now))
                stack[-1] = _Frame(target, index, now, caller.returns_to)
            elif note_jump:
                note_jump(stack[-1], branch.address, target, index)
        index, cycle = index + len(traversal.instructions), cycle + traversal.cycles
        branch = traversal.instructions[-1] if traversal.taken else None
    yield from leave(0, run.cycles)


def lanes_of(transfers: Iterable[Transferred]) -> Iterator[int]:
    """For each, the first lane of a drawing that is free when it is issued."""
    free_at: list[int] = []
    for each in transfers:
        lane = next((lane for lane, cycle in enumerate(free_at) if cycle <= each.issued), len(free_at))
        free_at[lane : lane + 1] = [each.done]
        yield lane


class Structure:
    def __init__(self, run: Run) -> None:
        self._run, trace = run, run.trace
        keys = trace.addresses.astype(np.int64) << 32 | trace.words
        distinct, self.which = np.unique(keys, return_inverse=True)
        decoded = (run.cpu.instructions.decode(key & 0xFFFFFFFF, key >> 32) for key in distinct.tolist())
        self.code: list[Instruction] = [instruction for instruction in decoded if instruction]
        """Each instruction that ran, once, by address. `which` gives its index for each execution."""
        self.loops: list[LoopRun] = []
        self.calls = list(calls(run, self._note_jump))

    def _note_jump(self, frame: _Frame, source: int, target: int, index: int) -> None:
        while frame.loops:
            loop, end = frame.loops[-1]
            if target == loop.address:
                loop.repeats.append(index)
                frame.loops[-1] = loop, max(end, source)
                return
            if loop.address <= source <= end and loop.address <= target <= end:
                break
            frame.loops.pop()
        if target <= source:
            self.loops.append(LoopRun(target, [index]))
            frame.loops.append((self.loops[-1], source))

    @functools.cached_property
    def critical_path(self) -> tuple[list[int], int]:
        """The longest chain of instructions that each read a register from the last, and its cycles."""
        facts = [(i.reads, i.write, self._run.cpu.latency_of(i.definition)) for i in self.code]
        ready, writer = [0] * 128, [-1] * 128
        before = [-1] * len(self.which)
        last, longest = -1, -1
        for index, which in enumerate(self.which.tolist()):
            reads, write, cycles = facts[which]
            start = 0
            for register in reads:
                if ready[register] > start:
                    start, before[index] = ready[register], writer[register]
            if write is not None:
                ready[write], writer[write] = start + cycles, index
            if start > longest:
                last, longest = index, start
        path = []
        while last >= 0:
            path.append(last)
            last = before[last]
        return path[::-1], longest + 1
