"""Calling a built kernel's functions in the simulator, with Python's bytes as their arguments."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from random import Random
from typing import NamedTuple

from spulab.isa.contract import Pointer
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.kernels.kernel import Export
from spulab.kernels.packaging.build import FREE_FROM, Build
from spulab.simulator.run import Run
from spulab.simulator.spu import Spu
from spulab.support.errors import SpuError, did_you_mean

_GAP = 32
"""Between buffers, so that one may be moved off its alignment, and a stray access meets no other."""
_LEAST_STACK = 0x2000
_GUARD = bytes(range(0xA0, 0xB0))
"""Lies on both sides of each buffer. A check sees only the buffers, and would miss a store beside one."""


@dataclass(frozen=True)
class Invocation:
    """One call. A pointer argument stands as the bytes that it points to."""

    function: str
    before: tuple[int | bytes, ...]
    after: tuple[int | bytes, ...]
    returned: int
    run: Run
    call_cycles: int


class Harness:
    """A `Call` for one kernel. With `trace`, each run keeps its trace."""

    def __init__(self, built: Build, *, engine: str = "auto", trace: bool = False) -> None:
        self.built = built
        self.spu = Spu(built.program, cpu=built.cpu, engine=engine)
        self.latest: dict[str, Invocation] = {}
        """Each function's last call."""
        self._trace = trace

    def __call__(self, function: str, /, *arguments: int | bytes | bytearray) -> int:
        given = [bytes(a) if isinstance(a, bytearray) else a for a in arguments]
        self._check_arguments(function, given)
        guards = list(_guards(given))
        for guard in guards:
            self.spu.mem_write(guard.address, _GUARD)
        invocation = self.invoke(function, given)
        for position, offset, address in guards:
            if (left := self.spu.mem_read(address, len(_GUARD))) != _GUARD:
                offset += next(at for at, byte in enumerate(left) if byte != _GUARD[at])
                raise SpuError(
                    f"{function} writes to offset {offset} of argument {position}, outside the buffer"
                )
        for argument, after in zip(arguments, invocation.after, strict=True):
            if isinstance(argument, bytearray) and isinstance(after, bytes):
                argument[:] = after
        return invocation.returned

    def check(self, export: Export, *, seed: int = 0) -> tuple[bool, Invocation]:
        """Whether the function passes its own check, and the call that stands for it."""
        self.latest.pop(export.name, None)
        right = export.check(self, Random(seed_of(export, seed)))
        if export.name not in self.latest:
            raise SpuError(f"the check of {export.name} never calls it")
        if right not in (True, False):
            raise SpuError(f"the check of {export.name} must return True or False, not {right!r}")
        return bool(right), self.latest[export.name]

    def invoke(
        self, function: str, arguments: Sequence[int | bytes], *, registers: Sequence[int] | None = None
    ) -> Invocation:
        """`registers` are the arguments as the function gets them; `lay_out` gives the default."""
        self._check_arguments(function, arguments)
        registers = lay_out(arguments) if registers is None else registers
        for argument, address in zip(arguments, registers, strict=True):
            if isinstance(argument, bytes):
                self.spu.mem_write(address, argument)
        run = self.spu.call(function, *registers, trace=self._trace)
        if run.call_cycles is None:
            raise SpuError(f"{function} did not return: {run.message}")
        after = tuple(
            self.spu.mem_read(address, len(argument)) if isinstance(argument, bytes) else argument
            for argument, address in zip(arguments, registers, strict=True)
        )
        self.latest[function] = Invocation(function, tuple(arguments), after, run.value, run, run.call_cycles)
        return self.latest[function]

    def _check_arguments(self, function: str, arguments: Sequence[int | bytes]) -> None:
        contracts = self.built.contracts
        if function not in contracts:
            raise SpuError(f"the kernel has no function '{function}'{did_you_mean(function, contracts)}")
        parameters = contracts[function].arguments
        if len(arguments) != len(parameters):
            raise SpuError(f"{function} takes {len(parameters)} arguments, not {len(arguments)}")
        for parameter, argument in zip(parameters, arguments, strict=True):
            which = f"argument '{parameter.name}' of {function}"
            if not isinstance(parameter, Pointer):
                if not isinstance(argument, int) or not -(1 << 31) <= argument < 1 << 32:
                    raise SpuError(f"{which} must be an integer of 32 bits")
            elif not isinstance(argument, bytes):
                raise SpuError(f"{which} must be bytes or a bytearray, not {type(argument).__name__}")
            elif len(argument) < (parameter.size or 0):
                raise SpuError(f"{which} needs {parameter.size} bytes, but has {len(argument)}")


def seed_of(export: Export, number: int = 0) -> str:
    return f"{export.name} {number}"


class _Guard(NamedTuple):
    position: int
    offset: int
    address: int


def _guards(arguments: Sequence[int | bytes]) -> Iterator[_Guard]:
    for position, (argument, address) in enumerate(zip(arguments, lay_out(arguments), strict=True), 1):
        if isinstance(argument, bytes):
            yield from (
                _Guard(position, offset, address + offset) for offset in (-len(_GUARD), len(argument))
            )


def lay_out(arguments: Sequence[int | bytes]) -> list[int]:
    """Each integer, and an aligned address in the kernel's free memory for each buffer."""
    registers, free = [], FREE_FROM + _GAP
    for argument in arguments:
        registers.append(free if isinstance(argument, bytes) else argument)
        if isinstance(argument, bytes):
            free += len(argument) + -len(argument) % 16 + _GAP
    if free > LOCAL_STORE_SIZE - _LEAST_STACK:
        raise SpuError(f"the arguments take {free - FREE_FROM} bytes, which leaves too little for the stack")
    return registers
