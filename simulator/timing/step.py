"""The timing model: one pure step, from a pipeline state and an instruction to the next state.

The step sees no data. All times in a state are relative to the cycle in which the last instruction issued,
and whatever has expired is dropped, so few states occur and callers can remember answers.
docs/timing-model.md gives the rules, by the numbers used here, and their sources.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

from spulab.isa.instruction_set import Definition, Flow, Instruction, Unit
from spulab.isa.processor import EVEN, Processor
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator.timing.hints import Hints, Miss

TIMING_MODEL_VERSION = 2
"""Goes up when a change to the rules or the figures changes any cycle count."""

LINE = 128
"""Bytes of code that are fetched together."""
LINES_AHEAD = 2
FETCH_STALL = 14
RETRY_WITHIN = 5
_LAST_EVENT_CHANNEL = 2
_NO_CHANNEL = -1


class Stall(enum.StrEnum):
    """Why nothing issued in a cycle. Of causes that clear together, the first here is charged."""

    MISPREDICT = "mispredict"
    HINT = "hint"
    DOUBLE = "double"
    FP7 = "fp7"
    OPERAND = "operand"
    CHANNEL = "channel"
    FETCH = "fetch"


class Op(NamedTuple):
    """An instruction at its address, as far as timing needs to know it. Registers may be any integers."""

    definition: Definition
    address: int
    reads: tuple[int, ...]
    write: int | None
    target: int | None = None
    """Of a direct branch or hint."""
    branch: int | None = None
    """The address that a hint is for."""
    channel: int | None = None

    @classmethod
    def of(cls, instruction: Instruction) -> Op:
        definition, values = instruction.definition, instruction.values
        target = branch = None
        if definition.flow is Flow.HINT:
            branch = values["branch"] % LOCAL_STORE_SIZE
        if (definition.flow.is_branch or definition.flow is Flow.HINT) and "target" in values:
            target = values["target"] % LOCAL_STORE_SIZE
        reads, write = instruction.reads, instruction.write
        return cls(definition, instruction.address, reads, write, target, branch, values.get("channel"))


class Pipeline(NamedTuple):
    """`Pipeline()` is the empty pipeline. Its "last cycle" is -1, so the first instruction issues in 0."""

    pending: tuple[tuple[int, int], ...] = ()
    """(cycles until ready, register) for each register that is not ready yet, sorted."""
    gap: int = 1
    """The least delay of the next instruction: 0 if an odd-pipe one may pair with the last."""
    gap_cause: Stall | None = None
    fp6_wait: int = 0
    hints: Hints = Hints()
    running_on: bool = False
    """Whether the next instruction comes from fetching straight on."""
    lines_in_hand: int = LINES_AHEAD
    fetching: bool = False
    """Whether the last cycle has so far left the local store free to fetch a missing line."""
    channel: int = _NO_CHANNEL
    channel_busy: int = 0
    """For this many more cycles an access to `channel` is retried."""


class Issue(NamedTuple):
    delay: int
    """Cycles since the last instruction issued: 0 for the second of a pair, over 1 after a stall."""
    first_cause: Stall | None
    """What cleared last, of all that held the instruction back but fetch and its channel."""
    register: int | None
    """The register that it waited for, if that cause is an operand."""
    fetch_wait: int
    channel_wait: int
    """Both are part of `delay`, and come on top of any other wait."""
    miss: Miss | None
    """Why the next instruction pays the penalty, if this is a mispredicted branch."""
    state: Pipeline

    @property
    def cause(self) -> Stall | None:
        """The last thing that delayed the instruction or kept it from pairing."""
        if self.channel_wait:
            return Stall.CHANNEL
        return Stall.FETCH if self.fetch_wait else self.first_cause

    @property
    def stall_cycles(self) -> int:
        return max(self.delay - 1, 0)

    @property
    def stalls(self) -> dict[Stall, int]:
        """`stall_cycles` by cause."""
        left, found = self.stall_cycles, {}
        waits = ((Stall.CHANNEL, self.channel_wait), (Stall.FETCH, self.fetch_wait), (self.first_cause, left))
        for cause, cycles in waits:
            if cause and min(cycles, left):
                found[cause] = min(cycles, left)
                left -= found[cause]
        return found


def in_second_half(address: int) -> bool:
    """Whether fetching anew from here takes a cycle more."""
    return address % LINE >= LINE // 2


def step(
    cpu: Processor, state: Pipeline, op: Op, *, taken: bool = False, as_hinted: bool = False, blocked: int = 0
) -> Issue:
    """Issues `op`. `blocked` is a channel's extra wait.

    `taken` and `as_hinted` describe a branch. The second says whether the next instruction is the target of
    `state.hints.in_force_for(op.address)`.
    """
    definition = op.definition
    delay, cause, waited_for = _earliest(cpu, state, op)

    # Rule 10.
    lines, fetching, fetch_wait = state.lines_in_hand, state.fetching, 0
    if delay:
        lines, fetching = min(lines + fetching + delay - 1, LINES_AHEAD), True
    if state.running_on and op.address % LINE == 0:
        if lines:
            lines -= 1
        else:
            lines, fetch_wait = 1, FETCH_STALL
    delay += fetch_wait

    # Rule 11.
    channel, channel_busy, channel_wait = state.channel, state.channel_busy - delay, blocked
    if op.channel is not None:
        accessed = max(op.channel, _LAST_EVENT_CHANNEL)
        if accessed == channel and channel_busy >= 0:
            channel_wait += cpu.mispredict_penalty + in_second_half(op.address)
        channel, channel_busy = accessed, RETRY_WITHIN
        lines = min(lines + channel_wait, LINES_AHEAD)
    elif channel_busy < 0:
        channel, channel_busy = _NO_CHANNEL, 0
    delay += channel_wait

    pending = [(ready - delay, r) for ready, r in state.pending if ready > delay and r != op.write]
    if op.write is not None:
        pending.append((cpu.latency_of(definition), op.write))
        pending.sort()

    flow, unit = definition.flow, definition.unit
    miss = state.hints.miss(op.address, taken, as_hinted) if flow.is_branch else None
    gap, gap_cause = _gap_after(cpu, op, miss, taken)
    running_on = not (taken or gap_cause is Stall.MISPREDICT)
    if not running_on:
        lines = LINES_AHEAD
    uses_port = unit is Unit.LS or flow is Flow.HINT

    hints = state.hints.after(delay)
    if flow is Flow.HINT:
        hints = hints.with_new(cpu, op.branch, op.target)
    elif flow is Flow.SYNC:
        hints = Hints()

    after = Pipeline(
        tuple(pending),
        gap,
        gap_cause,
        cpu.fp7_to_fp6 if unit is Unit.FP7 else max(state.fp6_wait - delay, 0),
        hints,
        running_on,
        lines,
        fetching and not uses_port and lines < LINES_AHEAD,
        channel,
        channel_busy,
    )
    return Issue(delay, cause, waited_for, fetch_wait, channel_wait, miss, after)


def _earliest(cpu: Processor, state: Pipeline, op: Op) -> tuple[int, Stall | None, int | None]:
    """Rules 1 to 9: the delay, its cause, and the register waited for.

    Each limit must be strictly later to take the blame, which gives ties to the earlier cause.
    """
    unit = op.definition.unit
    delay, cause = state.gap, state.gap_cause
    if cause is Stall.MISPREDICT:
        delay = max(delay + in_second_half(op.address), 1)
    elif delay == 0 and cpu.pipe[unit] == EVEN:
        delay = 1
    hint_wait = state.hints.wait
    is_later = hint_wait > delay or (hint_wait == delay and cause is Stall.DOUBLE)
    if is_later and state.hints.holds_back(op.address):
        delay, cause = hint_wait, Stall.HINT
    if unit is Unit.FP6 and state.fp6_wait > delay:
        delay, cause = state.fp6_wait, Stall.FP7
    waited_for = None
    for ready, register in state.pending:
        if ready > delay and register in op.reads:
            delay, cause, waited_for = ready, Stall.OPERAND, register
    return delay, cause, waited_for


def _gap_after(cpu: Processor, op: Op, miss: Miss | None, taken: bool) -> tuple[int, Stall | None]:
    unit = op.definition.unit
    if miss and not taken:
        return cpu.mispredict_penalty - 1, Stall.MISPREDICT
    if miss or op.definition.flow is Flow.SYNC:
        return cpu.mispredict_penalty, Stall.MISPREDICT
    if unit is Unit.FPD and cpu.double_issue_gap > 1:
        return cpu.double_issue_gap, Stall.DOUBLE
    opens_pair = cpu.dual_issue and op.address % 8 == 0 and cpu.pipe[unit] == EVEN
    return (0 if opens_pair else 1), None


def interrupted(cpu: Processor, state: Pipeline, delay: int) -> Pipeline:
    """Nobody has measured one, so it counts as a mispredicted branch that issues after this delay."""
    return state._replace(
        gap=delay + cpu.mispredict_penalty,
        gap_cause=Stall.MISPREDICT,
        running_on=False,
        lines_in_hand=LINES_AHEAD,
    )


def longest_memory(cpu: Processor) -> int:
    """After a wait of this many cycles, a longer one leaves the pipeline in the same state."""
    figures = (*cpu.latency.values(), *cpu.mnemonic_latency.values(), cpu.hint_delay, cpu.fp7_to_fp6)
    return max(*figures, RETRY_WITHIN) + 1


def call_cycles(cpu: Processor, cycles: int, *, return_mispredicted: bool) -> int:
    """From the issue of an unhinted `brsl` to the issue of the instruction after it.

    Each mispredict counts as in the dearer half of a line, so that the caller's address does not matter.
    """
    mispredicts = 2 if return_mispredicted else 1
    return cycles + 1 + cpu.mispredict_penalty * mispredicts
