"""A call that is held to the ABI, stays inside its buffers, and uses nothing that nothing wrote.

Real SPU code loads unwritten memory all the time: to store one byte is to load its quadword first. So what
counts is whether such bits *matter*. The call is run with three fillings of every unwritten register and
byte, and must end the same way each time. If it does not, bisection between two fillings finds a place that
matters. Only the first of these runs reaches the world outside the machine.
"""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from spulab.isa.abi import FIRST_ARGUMENT, PRESERVED, RED_ZONE
from spulab.isa.program import LOCAL_STORE_SIZE, prototype_at
from spulab.regression import register_use
from spulab.regression.fences import GAP, Breach, Fences, loaded, mask_of, variables
from spulab.regression.replay import Replay
from spulab.simulator.arguments import Argument, Arguments
from spulab.simulator.driver import RETURN_ADDRESS
from spulab.simulator.hooks import Hook, Registered
from spulab.simulator.run import Run
from spulab.simulator.spu import Spu
from spulab.simulator.system.journal import Diverged
from spulab.simulator.system.seam import Topic
from spulab.simulator.watchdog import OUT_OF_TIME
from spulab.support.errors import SpuError

CHECKS = ("abi", "bounds", "registers", "memory", "races")
MOST_INSTRUCTIONS = 10_000_000
_OTHER_LANES = "the result in $3, beside its preferred word,"
_REGISTERS = 128
_CALLERS_FRAME = 32

Filling = NDArray[np.uint8]
"""16 bytes for each place: the registers, and then the quadwords of the local store."""


class Output(bytearray):
    """A buffer that the function must fill, and must not read before it has."""


@dataclass
class _Outcome:
    visible: dict[str, Any] = field(default_factory=dict)
    """All that a caller can see, by how a message names it."""
    run: Run | None = None
    error: SpuError | None = None
    breach: Breach | None = None
    on_entry: NDArray[np.uint32] = field(default_factory=lambda: np.empty(0, np.uint32))
    """The registers."""

    def differs_from(self, other: _Outcome) -> str | None:
        return next((name for name in self.visible if self.visible[name] != other.visible.get(name)), None)


def checked_call(
    spu: Spu,
    function: str | int,
    arguments: Sequence[Argument],
    skip: Collection[str] = (),
    set_registers: Collection[int] = (),
    max_cycles: int | None = None,
) -> Run:
    """As `spu.call`, but a fault is a SpuError at the instruction that has it.

    `skip` are those of `CHECKS` to leave out, and `set_registers` those that the caller has given values.
    """
    skip = [skip] if isinstance(skip, str) else skip
    for name in skip:
        if name not in CHECKS:
            raise SpuError(f"there is no check '{name}'; the checks are {', '.join(CHECKS)}")
    return _CheckedCall(spu, function, arguments, set(CHECKS) - set(skip), set_registers, max_cycles).run()


class _CheckedCall:
    def __init__(
        self,
        spu: Spu,
        function: str | int,
        values: Sequence[Argument],
        checks: set[str],
        set_registers: Collection[int],
        max_cycles: int | None,
    ) -> None:
        self._max_cycles = max_cycles
        self._spu, self._function, self._checks = spu, function, checks
        self._prototype = prototype_at(spu.program, spu._code_address(function))
        arguments = Arguments(RETURN_ADDRESS - GAP, self._symbol, wide=False, prototype=self._prototype)
        for value in values:
            top = arguments.top
            arguments.add(value)
            arguments.top -= 2 * GAP * (arguments.top != top)
        self._arguments, self._stack = arguments, arguments.top - _CALLERS_FRAME
        if self._stack < spu.program.end:
            raise SpuError("the buffers do not fit in what the program leaves of the local store")
        self._spans = {position + 1: placed.span for position, placed in arguments.buffers.items()}
        placed = arguments.buffers.values()
        self._outputs = mask_of(*(p.span for p in placed if _is_writable(p.buffer)))
        spu._refuse_to_cover(range(self._stack, RETURN_ADDRESS))
        # What the test has written counts as the program's own data.
        written = mask_of(*spu._written) & mask_of(range(spu.program.end, self._stack - RED_ZONE))
        self._variables = variables(spu.program) | written
        inputs = mask_of(*(p.span for p in placed if not isinstance(p.buffer, Output)))
        self._unwritten = ~(
            loaded(spu.program) | written | inputs | mask_of(range(self._stack, self._stack + 16))
        )
        self._given = {0, 1, *set_registers, *range(FIRST_ARGUMENT, FIRST_ARGUMENT + len(values))}
        # This refuses an unknown function, and leaves a call that is paused before its first instruction.
        spu.call(function, *arguments.registers, trace=True, steps=0)
        spu.regs[1] = self._stack, self._stack - spu.program.end, 0, 0
        spu._driver.stack.begin(self._stack)
        for address, content in [(self._stack, bytes(16)), *arguments.contents]:
            spu._machine.write(address, content)
        self._replay = Replay(spu)
        self._start = spu.snapshot()

    def run(self) -> Run:
        noise = np.random.default_rng(0).integers(0, 256, 16 * _REGISTERS + LOCAL_STORE_SIZE, np.uint8)
        with self._replay:
            outcome = self._attempt(noise)
            end = self._spu.snapshot()
            try:
                self._compare_with_other_fillings(noise, outcome)
            finally:
                self._spu.restore(end)
        if outcome.error or outcome.run is None:
            raise outcome.error or AssertionError
        races = [warning for warning in outcome.run.warnings if warning.topic == Topic.DMA_RACE]
        if races and "races" in self._checks:
            raise self._error(races[0].message, races[0].address)
        if "abi" in self._checks:
            self._check_abi(outcome.run, outcome.on_entry)
        for placed in self._arguments.buffers.values():
            placed.copy_back(self._spu._machine)
        outcome.run._buffers = self._arguments.buffers
        return outcome.run

    def _compare_with_other_fillings(self, noise: Filling, outcome: _Outcome) -> None:
        fillings = [np.zeros_like(noise), ~noise]
        for filling in fillings:
            for check, part in (
                ("registers", slice(16 * _REGISTERS)),
                ("memory", slice(16 * _REGISTERS, None)),
            ):
                if check not in self._checks:
                    filling[part] = noise[part]
        others = [self._repeat(filling) for filling in fillings]
        # A stray store goes unseen where it happens to equal the filling, so two of the three convict it.
        for one, another in itertools.combinations((outcome, *others), 2):
            if one.error and one.breach and one.breach == another.breach:
                raise one.error
        differences = [
            (outcome.differs_from(other), filling) for other, filling in zip(others, fillings, strict=True)
        ]
        for difference, filling in differences:
            if difference not in (None, _OTHER_LANES):
                outcome.visible.pop(_OTHER_LANES, None)
                raise self._blame(noise, outcome, filling)
        for difference, filling in differences:
            if difference and outcome.run:
                # A scalar may leave anything there. Without a prototype, only a test that looks tells.
                outcome.run._result_fault = self._blame(noise, outcome, filling)
                return

    def _repeat(self, filling: Filling, watched: Sequence[Registered] = ()) -> _Outcome:
        self._replay.rewind()
        for hook in watched:
            self._spu._driver.hooks.add(hook)
        self._spu._driver.hooks_changed()
        return self._attempt(filling)

    def _attempt(self, filling: Filling) -> _Outcome:
        spu, outcome = self._spu, _Outcome()
        spu.restore(self._start)
        free = [number for number in range(_REGISTERS) if number not in self._given]
        spu.regs[free] = _registers(filling)[free]
        outcome.on_entry = spu.regs.copy()
        spu._machine.write(0, np.where(self._unwritten, filling[16 * _REGISTERS :], self._memory()).tobytes())
        before = self._memory()
        fences = Fences(spu, self._variables, self._spans, self._outputs, self._stack)
        if "bounds" not in self._checks:
            fences.remove()
        try:
            outcome.run = run = spu.resume(steps=MOST_INSTRUCTIONS, max_cycles=self._max_cycles)
            if run.reason == "return" and "bounds" in self._checks:
                fences.look_for_other_writers(before, self._memory())
            if fences.breach:
                outcome.breach = fences.breach
                raise self._error(fences.breach.cause, fences.breach.instruction)
            if run.reason != "return":
                why = (
                    f"{OUT_OF_TIME} {MOST_INSTRUCTIONS:,} instructions"
                    if run.reason == "step"
                    else run.message
                )
                raise self._error(f"{self._function} did not return: {why}", run.pc)
        except SpuError as error:
            outcome.error = error
        finally:
            fences.remove()
        if (
            outcome.run
            and "registers" in self._checks
            and (read := register_use.first_unwritten_operand(outcome.run, self._given))
        ):
            raise self._error(f"this reads ${read[1]}, which nothing wrote", read[0])
        if outcome.error and OUT_OF_TIME in outcome.error.cause:
            raise outcome.error  # Each further attempt would take as long again.
        outcome.visible["the output"] = isinstance(outcome.error, Diverged)
        outcome.visible["how the call ends"] = str(outcome.error)
        if outcome.run and not outcome.error:
            outcome.visible |= self._results(outcome.run, outcome.on_entry)
        return outcome

    def _results(self, run: Run, on_entry: NDArray[np.uint32]) -> dict[str, Any]:
        host, result = self._spu.host, self._spu.regs[FIRST_ARGUMENT].astype(">u4").tobytes()
        declared = self._prototype.result if self._prototype else None
        if declared and declared.kind != "other":
            result, other_lanes = result[: max(declared.size, 4) if declared.size else 0], b""
        else:
            result, other_lanes = (
                (result[:4], result[4:]) if register_use.leaves_a_result(run) else (b"", b"")
            )
        return {
            "the result in $3": result,
            **{f"argument {n}": self._spu.mem_read(span.start, len(span)) for n, span in self._spans.items()},
            "the program's data": self._without_saved_registers(on_entry)[self._variables].tobytes(),
            "what it writes to a mailbox": (tuple(host.mailbox), tuple(host.interrupt_mailbox)),
            "what DMA sends to main memory": host._memory.digest(),
            "the number of cycles": run.cycles,
            _OTHER_LANES: other_lanes,
        }

    def _without_saved_registers(self, on_entry: NDArray[np.uint32]) -> NDArray[np.uint8]:
        """The local store. A function may leave its caller's registers in static memory."""
        memory = self._memory().copy()
        quadwords = memory.view("V16")
        saved = on_entry[PRESERVED.start :].astype(">u4").view("V16").ravel()
        used = np.flatnonzero(self._variables.reshape(-1, 16).any(axis=1))
        quadwords[used[np.isin(quadwords[used], saved)]] = bytes(16)
        return memory

    def _blame(self, filling: Filling, outcome: _Outcome, other: Filling) -> SpuError:
        def mixed(places: int) -> _Outcome:
            return self._repeat(np.concatenate([other[: 16 * places], filling[16 * places :]]))

        places = range(1, len(filling) // 16 + 1)
        place = bisect.bisect_left(places, True, key=lambda count: bool(outcome.differs_from(mixed(count))))
        effect = outcome.differs_from(mixed(place + 1))
        if place < _REGISTERS:
            reader = register_use.first_reader(outcome.run, place) if outcome.run else None
            return self._error(f"{effect} depends on ${place}, which nothing wrote", reader)
        address, readers = 16 * (place - _REGISTERS), list[int]()
        reading = Registered(
            Hook.MEM_READ, lambda spu, *_: readers.append(spu.pc), range(address, address + 1), None
        )
        self._repeat(filling, [reading])
        if not readers and "main memory" in str(effect):
            return self._error(f"DMA sends out bytes that nothing wrote, in {self._describe(address)}", None)
        if not readers:
            return self._error(f"{self._function} does not write {self._describe(address)}", None)
        return self._error(
            f"{effect} depends on bytes that nothing wrote, in {self._describe(address)}", readers[0]
        )

    def _describe(self, address: int) -> str:
        for number, span in self._spans.items():
            if span.start - GAP <= address < span.stop + GAP:
                return (
                    f"the quadword at offset {address - span.start} of argument {number} ({len(span)} bytes)"
                )
        return f"the quadword at {address - self._stack}($1) on entry"

    def _check_abi(self, run: Run, before: NDArray[np.uint32]) -> None:
        registers = self._spu.regs
        changed = [number for number in PRESERVED if (registers[number] != before[number]).any()]
        changed = [1] * (int(registers[1, 0]) != self._stack) + changed
        if changed:
            names = ", ".join(f"${number}" for number in changed)
            cause = f"{self._function} changes {names}, which the ABI has a function preserve"
            raise self._error(cause, register_use.last_writer(run, changed[0]))

    def _memory(self) -> NDArray[np.uint8]:
        return np.frombuffer(self._spu.mem_read(0, LOCAL_STORE_SIZE), np.uint8)

    def _symbol(self, name: str) -> int:
        return self._spu._address(name)

    def _error(self, cause: str, address: int | None) -> SpuError:
        if address is None:
            return SpuError(cause)
        program = self._spu.program
        line = program.lines.get(address)
        return SpuError(f"at {program.describe(address)}: {cause}", line.location if line else None)


def _registers(filling: Filling) -> NDArray[np.uint32]:
    return filling[: 16 * _REGISTERS].view(">u4").astype(np.uint32).reshape(_REGISTERS, 4)


def _is_writable(buffer: Any) -> bool:
    return not memoryview(buffer).readonly
