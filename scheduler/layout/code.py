"""A function's machine code as a row of fragments, and routes through it."""

from __future__ import annotations

import bisect
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from spulab.isa.instruction_set import Flow, Unit
from spulab.isa.processor import EVEN, Processor
from spulab.scheduler.analysis.paths import Clock, Line, Visit
from spulab.scheduler.analysis.pipes import pipe_of
from spulab.scheduler.block.place import LNOP, NOP
from spulab.scheduler.ir.function import BasicBlock, Function
from spulab.scheduler.ir.operations import Op, ends_block, is_zero_test, target_of
from spulab.simulator.timing.step import LINE

Outcomes = Sequence[bool]
"""A route in terms that scheduling does not change: for each test in turn, whether it finds zero."""


@dataclass(eq=False)
class Fragment:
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
    is_new: bool = False
    """A branch that the source does not have leads to it."""
    note: str = ""
    """A comment for the output."""

    @property
    def branch(self) -> Op | None:
        return self.code[-1] if self.code and ends_block(self.code[-1]) else None

    @property
    def flow(self) -> Flow:
        return self.code[-1].definition.flow if self.branch else Flow.NONE

    @property
    def names(self) -> list[str]:
        return [*(name for block in self.carries for name in block.names), *self.labels]

    def copy(self) -> Fragment:
        return replace(self, code=list(self.code), labels=list(self.labels))


def fragment_for(
    block: BasicBlock, code: Sequence[Op], *, frozen: bool = False, likely: bool = False
) -> Fragment:
    return Fragment(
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


def as_written(function: Function) -> Layout:
    fragments = [fragment_for(block, block.code, frozen=True) for block in function.blocks]
    return Layout(fragments, function.blocks[0].offset % LINE // 8 * 8)


def aligned(fragments: Iterable[Fragment], cpu: Processor) -> list[Fragment]:
    """With a no-op wherever a fragment would start at the wrong word of a pair."""
    result: list[Fragment] = []
    parity = None
    for fragment in fragments:
        if parity is None:
            parity = fragment.parity or 0
        if cpu.dual_issue and fragment.parity not in (None, parity):
            result.append(
                Fragment(fragment.block, [LNOP if parity else NOP], parity=parity, hot=fragment.hot)
            )
            parity ^= 1
        fragment.parity = parity
        result.append(fragment)
        parity ^= len(fragment.code) % 2
    return result


class Pipelined(NamedTuple):
    inline: list[Fragment]
    """The set-up, the prologue, the kernel and the epilogue that it runs on into."""
    out_of_line: list[Fragment]
    """The other epilogues."""
    following: str | None
    """The label that the inline ones run on to, if they do."""


class Opening(NamedTuple):
    """A way to add an odd-pipe instruction that leaves the other pairs as they are."""

    start: int
    stop: int
    pattern: tuple[Op | None, ...]
    """What replaces `code[start:stop]`. None is the new instruction."""
    cost: int
    cycle: int
    """When it would issue, counted back from the fragment's last instruction: 0 or less."""

    @property
    def position(self) -> int:
        return self.start + self.pattern.index(None)

    @property
    def growth(self) -> int:
        return len(self.pattern) - (self.stop - self.start)

    def fill(self, fragment: Fragment, op: Op) -> None:
        fragment.code[self.start : self.stop] = [other or op for other in self.pattern]


_WARM_UP = 32


def issue_cycles(fragment: Fragment, cpu: Processor, words: range) -> list[int]:
    """Of some of a fragment's instructions, if the pipeline was empty shortly before them."""
    clock, cycles = Clock(cpu), []
    first = max(words.start - _WARM_UP, 0)
    for index in range(first, words.stop):
        op = fragment.code[index]
        clock.issue(Line(op.definition, 4 * (index + (fragment.parity or 0)), op.sources, op.result))
        cycles.append(clock.cycle)
    return cycles[words.start - first :]


def openings(fragment: Fragment, cpu: Processor, words: range) -> Iterator[Opening]:
    code = fragment.code
    words = range(max(words.start, 0), min(words.stop, len(code)))
    timed = range(max(words.start - 1, 0), words.stop)
    cycles = dict(zip(timed, issue_cycles(fragment, cpu, timed), strict=True))
    last = cycles.get(words.stop - 1, 0)
    for index in words:
        first, cycle = code[index], cycles[index] - last
        if first.definition.unit is Unit.LNOP:
            yield Opening(index, index + 1, (None,), 0, cycle)
        if not cpu.dual_issue:
            waits = cycles[index] - cycles.get(index - 1, -1) > 1
            yield Opening(index, index, (None,), 0 if waits else 1, cycle - 1)
            continue
        if (index + (fragment.parity or 0)) % 2:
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
    if words.stop == len(code) and not fragment.branch and not (len(code) + (fragment.parity or 0)) % 2:
        yield Opening(len(code), len(code), (NOP, None), 1, 0)


class Layout:
    """Finished fragments, with addresses from the start of the line that the function begins in."""

    def __init__(self, fragments: Sequence[Fragment], origin: int = 0) -> None:
        self.fragments, self.origin = fragments, origin
        self.index_of = {name: index for index, fragment in enumerate(fragments) for name in fragment.names}
        self.start_of = {
            fragment.block: index for index, fragment in enumerate(fragments) if fragment.starts_block
        }
        self.kernel_of = {
            fragment.block: index for index, fragment in enumerate(fragments) if fragment.starts_kernel
        }
        self.addresses = [origin + 4 * (fragments[0].parity or 0)]
        for fragment in fragments:
            self.addresses.append(self.addresses[-1] + 4 * len(fragment.code))
        self.branch_at = {
            label: self.addresses[index + 1] - 4
            for index, fragment in enumerate(fragments)
            for label in fragment.branch_labels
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
            [line(op, address + 4 * index) for index, op in enumerate(fragment.code)]
            for fragment, address in zip(self.fragments, self.addresses, strict=False)
        ]

    def op_at(self, line: Line) -> Op:
        index = bisect.bisect_right(self.addresses, line.address) - 1
        return self.fragments[index].code[(line.address - self.addresses[index]) // 4]

    @property
    def size(self) -> int:
        return self.addresses[-1] - self.addresses[0]

    def walk(self, index: int, outcomes: Outcomes, until: int | None = None) -> list[Visit]:
        """From a fragment, until the outcomes are used up and fragment `until` comes, or control leaves."""
        route: list[Visit] = []
        used = idle = 0
        while index < len(self.fragments) and idle <= len(self.fragments):
            fragment, lines = self.fragments[index], self.lines[index]
            branch, flow = fragment.branch, fragment.flow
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
                    index = self.index_of.get(target_of(branch) or "", len(self.fragments))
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
