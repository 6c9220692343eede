"""What a traced run did with its registers."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import numpy as np

from spulab.isa.instruction_set import Instruction
from spulab.simulator.run import Run

_RESULT = 3
_MOVERS = frozenset({"stqd", "stqx", "stqa", "stqr", "shufb", "selb"})
"""They may carry unwritten bits along harmlessly: to save a register, or to fill a vector lane by lane."""
_COPIERS = frozenset({"ori", "ai", "shlqbyi", "rotqbyi"})
"""The same, with an immediate of zero."""


def first_unwritten_operand(run: Run, given: Collection[int]) -> tuple[int, int] | None:
    """The first instruction that computes with a register that nothing wrote: its address, the register."""
    written = set(given)
    for instruction in _executed(run):
        unwritten = [number for number in instruction.reads if number not in written]
        if unwritten and not _may_ignore_its_operands(instruction):
            return instruction.address, unwritten[0]
        if instruction.write is not None:
            written.add(instruction.write)
    return None


def leaves_a_result(run: Run) -> bool:
    """Whether the last thing done with `$3` was to write it. A `void` function may leave anything there."""
    last = next((i for i in _executed(run, last_first=True) if _RESULT in (i.write, *i.reads)), None)
    return last is not None and last.write == _RESULT


def first_reader(run: Run, number: int) -> int | None:
    return next((instruction.address for instruction in _executed(run) if number in instruction.reads), None)


def last_writer(run: Run, number: int) -> int | None:
    return next((i.address for i in _executed(run, last_first=True) if i.write == number), None)


def _may_ignore_its_operands(instruction: Instruction) -> bool:
    mnemonic = instruction.definition.mnemonic
    if mnemonic in _COPIERS:
        return instruction.values["imm"] == 0
    # Such as `xor $5,$5,$5` for zero, `ceq $5,$5,$5` for all ones, and `or $5,$6,$6` for a copy.
    constant = mnemonic in ("xor", "eqv", "sf", "sfh", "andc", "orc", "ceq", "ceqh", "ceqb", "or", "and")
    return mnemonic in _MOVERS or (constant and len(set(instruction.reads)) == 1)


def _executed(run: Run, *, last_first: bool = False) -> Iterator[Instruction]:
    """Each instruction once, in the order of its first execution, or backwards from its last."""
    step = -1 if last_first else 1
    addresses, words = run.trace.addresses[::step], run.trace.words[::step]
    # Of several stores to one element the last stays, and that is much faster than sorting a long trace.
    firsts = np.full(int(addresses.max(initial=0)) // 4 + 1, -1)
    firsts[addresses[::-1] // 4] = np.arange(len(addresses))[::-1]
    for index in np.sort(firsts[firsts >= 0]).tolist():
        if instruction := run.cpu.instructions.decode(int(words[index]), int(addresses[index])):
            yield instruction
