"""What a trace says of a run's shape: its calls, its loops and its critical path."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from spulab.isa.instruction_set import Flow, Instruction, decode
from spulab.simulator.run import Run


class Call(NamedTuple):
    address: int
    executed: range
    """Indexes into the trace."""


class LoopRun(NamedTuple):
    address: int
    repeats: list[int]
    """The index in the trace at which each pass starts, from the second on."""


@dataclass
class _Frame:
    address: int
    start: int
    returns_to: int | None
    loops: list[tuple[LoopRun, int]] = field(default_factory=list)
    """Those that are running, each with the address of its last branch."""


class Structure:
    def __init__(self, run: Run) -> None:
        self._run, trace = run, run.trace
        keys = trace.addresses.astype(np.int64) << 32 | trace.words
        distinct, self.which = np.unique(keys, return_inverse=True)
        decoded = (decode(key & 0xFFFFFFFF, key >> 32) for key in distinct.tolist())
        self.code: list[Instruction] = [instruction for instruction in decoded if instruction]
        """Each instruction that ran, once, by address. `which` gives its index for each execution."""
        self.calls: list[Call] = []
        self.loops: list[LoopRun] = []
        if len(trace):
            self._follow_branches()

    def _follow_branches(self) -> None:
        trace = self._run.trace
        starts = {span.start for span in self._run.program.functions.values()}
        stack = [_Frame(int(trace.addresses[0]), 0, None)]
        depth_of_return: dict[int | None, list[int]] = {}

        def leave(depth: int, index: int) -> None:
            while len(stack) > depth:
                frame = stack.pop()
                self.calls.append(Call(frame.address, range(frame.start, index)))
                depth_of_return.get(frame.returns_to, [0]).pop()

        taken = np.flatnonzero(trace.taken[:-1])
        branches = zip(self.which[taken].tolist(), trace.addresses[taken + 1].tolist(), strict=True)
        for index, (which, target) in zip((taken + 1).tolist(), branches, strict=True):
            branch = self.code[which]
            after = branch.address + 4
            # A call to the next word only fetches the program counter.
            if branch.definition.flow is Flow.CALL and target != after:
                depth_of_return.setdefault(after, []).append(len(stack))
                stack.append(_Frame(target, index, after))
            elif branch.definition.indirect and depth_of_return.get(target):
                leave(depth_of_return[target][-1], index)
            elif target in starts and branch.definition.flow is Flow.JUMP and target != stack[-1].address:
                # A tail call: the callee takes the caller's place.
                caller = stack[-1]
                self.calls.append(Call(caller.address, range(caller.start, index)))
                stack[-1] = _Frame(target, index, caller.returns_to)
            else:
                self._note_jump(stack[-1], branch.address, target, index)
        leave(0, len(trace))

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
        latency = self._run.cpu.latency
        facts = [(i.reads, i.write, latency[i.definition.unit]) for i in self.code]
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
