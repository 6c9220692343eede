"""What the course's checks are written with, for a lecturer's own exercises."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np

from spulab.isa.linking.loader import load
from spulab.isa.program import Program
from spulab.simulator.run import Run
from spulab.simulator.spu import Spu
from spulab.support.errors import Location, SpuError
from spulab.support.files import StrPath, reading_only_within

__all__ = ["NotYet", "call", "check", "expect", "load_answer"]

_Answer = ParamSpec("_Answer")


class NotYet(Exception):
    """What is wrong with an answer."""


def check(judge: Callable[_Answer, str]) -> Callable[_Answer, None]:
    """Decorates a function that returns its praise or raises `NotYet`, so that it prints the verdict."""

    @functools.wraps(judge)
    def verdict(*answer: _Answer.args, **named: _Answer.kwargs) -> None:
        try:
            print(f"✓ Right. {judge(*answer, **named)}")
        except NotYet as fault:
            print(f"✗ Not yet. {fault}")
        except SpuError as error:
            print(f"✗ Not yet. Trying your answer gave:\n{error}")

    return verdict


def call(
    answer: Any,
    *arguments: Any,
    function: str | None = None,
    registers: Mapping[int, Sequence[int]] | None = None,
    max_cycles: int = 100_000,
) -> Run:
    """Runs a `%%spu` cell or a `Program`, from its first instruction unless a function is named.

    Every register that the exercise does not set is random, so that no answer is right by luck.
    """
    spu = Spu(answer) if isinstance(answer, Program) else getattr(answer, "spu", None)
    if not isinstance(spu, Spu):
        raise NotYet("There is no code to check: run the %%spu cell above until it shows no error.")
    spu.regs[:] = np.random.default_rng(0).integers(2**32, size=spu.regs.shape)
    for number, words in (registers or {}).items():
        spu.regs[number] = words
    run = spu.call(function or min(spu.program.lines, default=0), *arguments, max_cycles=max_cycles)
    if run.reason not in ("return", "breakpoint"):
        raise NotYet(f"The code should return or reach its end, but: {run.message}.")
    return run


def expect(what: str, found: Sequence[int], wanted: Sequence[int], advice: str = "") -> None:
    """Raises `NotYet` with both rows of numbers, if they differ."""
    if list(found) != list(wanted):
        is_, should = (" ".join(f"{word:08x}" for word in words) for words in (found, wanted))
        raise NotYet(f"{what} is wrong.\n  it is     {is_}\n  should be {should}\n{advice}".rstrip())


def load_answer(path: StrPath) -> Program:
    """Assembles somebody else's file, which may read nothing outside its own folder."""
    path = Path(path)
    # What spu-gcc reads cannot be confined.
    if path.suffix not in (".s", ".S"):
        raise SpuError("an answer must be assembly, in a .s or .S file", Location(str(path)))
    with reading_only_within(path.parent):
        return load(path)
