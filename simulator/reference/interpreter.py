"""Runs meanings on NumPy: each decoded instruction becomes a closure over a register file."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spulab.isa.definition import Meaning
from spulab.isa.instruction_set import Instruction
from spulab.isa.lanes import Load
from spulab.simulator.reference.numpy_code import NumpyCode

Step = Callable[[], int | None]


class Interpreter:
    """Binds instructions to one machine's state, which must stay in the same arrays.

    `local_store` is in the SPU's byte order. `operation(name)` gives the function of an `Opaque` node,
    which takes and returns quadwords as 128-bit integers.
    """

    def __init__(
        self,
        registers: NDArray[np.uint32],
        local_store: NDArray[np.uint8],
        operation: Callable[[str], Callable[..., Any]],
    ) -> None:
        self._state = (registers, local_store.view(">u4").reshape(-1, 4), operation)

    def bind(self, instruction: Instruction) -> Step:
        """A function that executes `instruction`.

        It returns the target of a hint or of a taken branch, the address of a store, a number other than
        zero for a halt that fires, and None otherwise.
        """
        step: Step = _executor(instruction.meaning)(*self._state, instruction.values)
        return step

    def bind_address(self, instruction: Instruction) -> Callable[[], int]:
        """A function that gives the address that a load or a store would use, and changes nothing."""
        address: Callable[[], int] = _addresser(instruction.meaning)(*self._state, instruction.values)
        return address


@functools.lru_cache(maxsize=1 << 14)
def _executor(meaning: Meaning) -> Callable[..., Any]:
    code = NumpyCode()
    outcome = "None"
    if meaning.branch:
        outcome = code.scalar(meaning.branch.target)
        if meaning.branch.condition is not None:
            outcome += f" if {code.scalar(meaning.branch.condition)} else None"
    elif meaning.hint:
        outcome = code.scalar(meaning.hint.target)
    elif meaning.halt is not None:
        outcome = f"{code.scalar(meaning.halt)} or None"
    elif meaning.store:
        outcome = code.kept(code.scalar(meaning.store.address))
        code.store(outcome, meaning.store.value)
    if meaning.action:
        code.kept(code.call(meaning.action))
    if meaning.result:
        if meaning.branch:
            outcome = code.kept(outcome)  # `bisl $0,$0` reads its target before it links
        code.write(meaning.result)
    return code.finish(outcome)


@functools.lru_cache(maxsize=1 << 12)
def _addresser(meaning: Meaning) -> Callable[..., Any]:
    access = meaning.store or next(node for node in meaning.nodes if isinstance(node, Load))
    code = NumpyCode()
    return code.finish(code.scalar(access.address))
