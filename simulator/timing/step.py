"""The timing model: one pure step, from a pipeline state and an instruction to the next state.

The step sees no data and no addresses. All times in a state are relative to the cycle in which the last
instruction issued, and whatever has expired is dropped, so few states occur and callers can remember answers.
docs/timing-model.md gives the rules and their sources.
"""

from __future__ import annotations

import enum
from typing import NamedTuple

from spulab.isa.instruction_set import Definition, Flow, Instruction, Unit
from spulab.isa.processor import Processor

TIMING_MODEL_VERSION = 1
"""Goes up when a change to the rules or the figures changes any cycle count."""


class Stall(enum.StrEnum):
    """Why nothing issued in a cycle. Of causes that clear together, the first here is charged."""

    MISPREDICT = "mispredict"
    HINT = "hint"
    DOUBLE = "double"
    FP7 = "fp7"
    OPERAND = "operand"
    CHANNEL = "channel"


class Hinted(enum.IntEnum):
    """What the active hint says about a branch. The step itself decides whether the hint came too late."""

    NO = 0
    RIGHTLY = 1
    WRONGLY = 2


class Op(NamedTuple):
    """All that timing needs to know of an instruction. Registers may be any integers."""

    definition: Definition
    reads: tuple[int, ...]
    write: int | None
    even_slot: bool
    """Whether its address is 0 mod 8."""

    @classmethod
    def of(cls, instruction: Instruction) -> Op:
        even_slot = instruction.address % 8 == 0
        return cls(instruction.definition, instruction.reads, instruction.write, even_slot)


class Pipeline(NamedTuple):
    """`Pipeline()` is the empty pipeline. Its "last cycle" is -1, so the first instruction issues in 0."""

    pending: tuple[tuple[int, int], ...] = ()
    """(cycles until ready, register) for each register that is not ready yet, sorted."""
    gap: int = 1
    """The least delay of the next instruction: 0 if an odd-pipe one may pair with the last."""
    gap_cause: Stall | None = None
    fp6_wait: int = 0
    hint_wait: int = 0
    hint_short_by: int = 0
    """Instructions still to execute before the active hint counts."""


class Issue(NamedTuple):
    delay: int
    """Cycles since the last instruction issued: 0 for the second of a pair, over 1 after a stall."""
    cause: Stall | None
    """What cleared last, if anything delayed the instruction or kept it from pairing."""
    register: int | None
    """The register that it waited for, if the cause is an operand."""
    mispredicted: bool
    """Whether this is a branch that makes the next instruction pay the penalty."""
    state: Pipeline

    @property
    def stall_cycles(self) -> int:
        return max(self.delay - 1, 0)


def step(
    cpu: Processor,
    state: Pipeline,
    op: Op,
    *,
    taken: bool = False,
    hinted: Hinted = Hinted.NO,
    blocked: int = 0,
) -> Issue:
    """Issues `op`. `taken` and `hinted` describe a branch; `blocked` is a channel's extra wait."""
    definition, reads, write, even_slot = op
    pending, delay, cause, fp6_wait, hint_wait, hint_short_by = state
    unit = definition.unit
    branch = definition.flow.is_branch
    if hint_short_by or not branch:
        hinted = Hinted.NO

    # Each limit must be strictly later to take the blame, which gives ties to the earlier cause.
    if delay == 0 and unit.pipe == 0:
        delay = 1
    if hinted and (hint_wait > delay or (hint_wait == delay and cause is Stall.DOUBLE)):
        delay, cause = hint_wait, Stall.HINT
    if unit is Unit.FP6 and fp6_wait > delay:
        delay, cause = fp6_wait, Stall.FP7
    waited_for = None
    for ready, register in pending:
        if ready > delay and register in reads:
            delay, cause, waited_for = ready, Stall.OPERAND, register
    if blocked:
        delay, cause, waited_for = delay + blocked, Stall.CHANNEL, None

    waiting = [
        (ready - delay, register) for ready, register in pending if ready > delay and register != write
    ]
    if write is not None:
        waiting.append((cpu.latency[unit], write))
        waiting.sort()
    fp6_wait = cpu.fp7_to_fp6 if unit is Unit.FP7 else max(fp6_wait - delay, 0)
    if definition.flow is Flow.HINT:
        hint_wait, hint_short_by = cpu.hint_delay, cpu.hint_distance
    else:
        hint_wait, hint_short_by = max(hint_wait - delay, 0), max(hint_short_by - 1, 0)

    mispredicted = branch and (hinted is Hinted.WRONGLY if hinted else taken)
    gap, gap_cause = 1, None
    if mispredicted or definition.flow is Flow.SYNC:
        gap, gap_cause = cpu.mispredict_penalty + 1, Stall.MISPREDICT
    elif unit is Unit.FPD and cpu.double_issue_gap > 1:
        gap, gap_cause = cpu.double_issue_gap, Stall.DOUBLE
    elif even_slot and unit.pipe == 0 and cpu.dual_issue:
        gap = 0
    after = Pipeline(tuple(waiting), gap, gap_cause if gap > 1 else None, fp6_wait, hint_wait, hint_short_by)
    return Issue(delay, cause, waited_for, mispredicted, after)


def call_cycles(cpu: Processor, cycles: int, *, return_mispredicted: bool) -> int:
    """From the issue of an unhinted `brsl` to the issue of the instruction after it."""
    return cycles + 1 + cpu.mispredict_penalty * (1 + return_mispredicted)
