"""`Spu`: one simulated processor with a program in its local store."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from spulab.isa.abi import FIRST_ARGUMENT, MOST_ARGUMENTS
from spulab.isa.processor import Processor, ProcessorLike, processor
from spulab.isa.program import LOCAL_STORE_SIZE, Program, prototype_at, symbol_named
from spulab.simulator.arguments import Argument, Arguments, Placed
from spulab.simulator.driver import RETURN_ADDRESS, Driver, Ending
from spulab.simulator.hooks import Greeting, Hook, Registered
from spulab.simulator.run import Run
from spulab.simulator.snapshot import Snapshot
from spulab.simulator.system import Host
from spulab.simulator.system.chip import Chip
from spulab.simulator.system.seam import Topic
from spulab.support.errors import SpuError

ENGINES = ("auto", "reference", "jit")

_FRAME = 32
"""The caller's frame: a back chain, and the slot in which the callee saves `$0`."""
_ENTRY_ARGUMENTS = 4
_WRITES_KEPT = 1024
_INTEGERS = int, np.integer


class Spu:
    """A machine keeps its registers and memory from one run to the next.

    `engine` is "auto", "reference" or "jit"; all give the same results and cycles. `max_cycles` is the limit
    of each run that sets none.
    """

    def __init__(
        self,
        program: Program,
        *,
        cpu: ProcessorLike = "cbe",
        engine: str = "auto",
        host: Host | None = None,
        max_cycles: int | None = None,
        _chip: Chip | None = None,
    ) -> None:
        if not isinstance(program, Program):
            raise SpuError(f"Spu takes a program from spulab.assemble or spulab.load, not {_kind(program)}")
        if engine not in ENGINES:
            raise SpuError(f"unknown engine '{engine}'; choose from {', '.join(ENGINES)}")
        if not isinstance(host, Host | None):
            raise SpuError(f"host must be a spulab.Host, not {_kind(host)}")
        if program.end > LOCAL_STORE_SIZE:
            raise SpuError(f"the program ends at {program.end:#x}, beyond the 256 KiB local store")
        self._engine = engine
        self._max_cycles = _count("max_cycles", max_cycles)
        cpu = processor(cpu)
        cpu.check_runs(program)
        host = Host() if host is None else host
        self._driver = Driver(self, program, cpu, host, engine, _chip or Chip(host._memory))
        self._machine = self._driver.machine
        self._program_end = program.end
        self._buffers: Mapping[int, Placed] = {}
        self._written: dict[range, bool] = {}
        """The latest ranges given to `mem_write`, and whether that was since the last run began."""
        for segment in program.segments:
            self._machine.write(segment.address, segment.data)

    @property
    def program(self) -> Program:
        return self._driver.program

    @property
    def cpu(self) -> Processor:
        return self._driver.cpu

    @property
    def engine(self) -> str:
        return self._engine

    @property
    def host(self) -> Host:
        """Main memory, mailboxes, signals and standard streams."""
        return self._driver.system.host

    @property
    def regs(self) -> NDArray[np.uint32]:
        """128 rows of 4 words, to read and write. Word 0 is the preferred slot."""
        return self._machine.regs

    @property
    def fpscr(self) -> NDArray[np.uint32]:
        """The floating-point status and control register: 4 words, to read and write."""
        return self._machine.fpscr

    @property
    def pc(self) -> int:
        """The next instruction, or in a hook the current one. Setting it makes the run go on there."""
        return self._driver.pc

    @pc.setter
    def pc(self, where: int | str) -> None:
        driver = self._driver
        address = self._code_address(where)
        if address != driver.pc:
            driver.pc, driver.redirected, driver.greeted = address, True, Greeting.NOTHING
        driver.resumable = True

    @property
    def cycles(self) -> int:
        """The cycles of the current run so far, or of the last one."""
        return self._driver.cycles + self._driver.reference.cycles_into_block()

    def mem_read(self, address: int | str, size: int) -> bytes:
        """Reads the local store, at an address or a symbol."""
        return self._machine.read(self._span(address, whole_number("the size", size)), size)

    def mem_write(self, address: int | str, data: bytes | bytearray | memoryview) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise SpuError(f"mem_write takes bytes, not {_kind(data)}")
        content = bytes(data)
        start = self._span(address, len(content))
        self._machine.write(start, content)
        self._written[range(start, start + len(content))] = True

    def call(
        self,
        function: str | int,
        *arguments: Argument,
        trace: bool = False,
        max_cycles: int | None = None,
        steps: int | None = None,
    ) -> Run:
        """Calls a function, by name or address, with its arguments in `$3`, `$4` and on.

        A C function's prototype sets each number's type. Without one, an int goes in a word, or in 64 bits
        if it needs them or is a `numpy.uint64`; a float is a single, and a `numpy.float64` a double.
        A tuple or list is a vector; a str is a symbol's address.
        Bytes, bytearrays and arrays are copied above the stack and passed as pointers, and the writable
        ones are copied back. `steps` pauses the run after that many instructions.
        """
        return self._start(self._code_address(function), arguments, False, trace, max_cycles, steps)

    def run(
        self,
        *arguments: Argument,
        start: str | int | None = None,
        trace: bool = False,
        max_cycles: int | None = None,
        steps: int | None = None,
    ) -> Run:
        """Runs the program from its entry point, or from `start`, with 64-bit arguments in `$3` to `$6`."""
        return self._start(self._entry(start), arguments, True, trace, max_cycles, steps)

    def resume(self, *, max_cycles: int | None = None, steps: int | None = None) -> Run:
        """Goes on with a run that paused, passed its limit or was interrupted. The limits count from here."""
        self._must_be_idle("resume")
        if not self._driver.resumable:
            raise SpuError(
                "there is no run to resume; begin one with call or run (steps=0 pauses it at once)"
            )
        return self._go(_count("max_cycles", max_cycles), _count("steps", steps))

    def step(self, count: int = 1) -> Run:
        """Executes `count` more instructions of a paused run."""
        return self.resume(steps=count)

    def add_breakpoint(self, where: int | str) -> None:
        """Makes runs pause before the instruction at an address or a symbol."""
        self._driver.hooks.breakpoints.add(self._code_address(where))
        self._driver.hooks_changed()

    def remove_breakpoint(self, where: int | str) -> None:
        address = self._code_address(where)
        if address not in self._driver.hooks.breakpoints:
            raise SpuError(f"there is no breakpoint at {self.program.describe(address)}")
        self._driver.hooks.breakpoints.remove(address)
        self._driver.hooks_changed()

    def hook_add(
        self,
        kinds: Hook,
        callback: Callable[..., Any],
        *,
        user_data: object = None,
        begin: int | str = 0,
        end: int | str = LOCAL_STORE_SIZE - 1,
    ) -> int:
        """Calls back for the addresses from `begin` to `end`, both included. Gives a handle to delete."""
        if not isinstance(kinds, Hook) or not kinds or not callable(callback):
            raise SpuError("hook_add takes a spulab.Hook and a function")
        first, last = self._span(begin, 1), self._span(end, 1)
        span = range(first, last + 1) if first <= last else range(LOCAL_STORE_SIZE)  # as in Unicorn
        handle = self._driver.hooks.add(Registered(kinds, callback, span, user_data))
        self._driver.hooks_changed()
        return handle

    def hook_del(self, handle: int) -> None:
        if self._driver.hooks.registered.pop(handle, None) is None:
            raise SpuError(f"there is no hook with the handle {handle!r}")
        self._driver.hooks_changed()

    def emu_stop(self) -> None:
        """Pauses the run: from a code hook before the instruction, and from any other hook after it."""
        self._driver.stop_asked = True

    def snapshot(self) -> Snapshot:
        """The registers, the local store, the pipeline, the channels, the host's side and the paused run."""
        self._must_be_idle("take a snapshot")
        return Snapshot(self._driver, self._buffers)

    def restore(self, snapshot: Snapshot) -> None:
        """Goes back to a snapshot. Hooks and breakpoints stay as they are."""
        self._must_be_idle("restore a snapshot")
        if not isinstance(snapshot, Snapshot):
            raise SpuError(f"restore takes what snapshot gave, not {_kind(snapshot)}")
        self._buffers = snapshot._restore(self._driver)

    def _start(
        self,
        pc: int,
        values: Sequence[Argument],
        wide: bool,
        trace: bool,
        max_cycles: int | None,
        steps: int | None,
    ) -> Run:
        self._must_be_idle("start a run")
        max_cycles, steps = _count("max_cycles", max_cycles), _count("steps", steps)
        self._prepare(pc, values, wide, trace)
        return self._go(max_cycles, steps)

    def _entry(self, start: str | int | None) -> int:
        entry = self.program.entry if start is None else start
        if entry is None:
            raise SpuError("the program has no entry point: define _start, or name a function to call")
        return self._code_address(entry)

    def _prepare(self, pc: int, values: Sequence[Argument], wide: bool, trace: bool) -> None:
        """`wide` is for an entry point, whose arguments have 64 bits."""
        what, most = ("an entry point", _ENTRY_ARGUMENTS) if wide else ("a call", MOST_ARGUMENTS)
        if len(values) > most:
            raise SpuError(f"{what} takes at most {most} arguments")
        prototype = None if wide else prototype_at(self.program, pc)
        arguments = Arguments(RETURN_ADDRESS, self._address, wide=wide, prototype=prototype)
        for value in values:
            arguments.add(value)
        machine, stack = self._machine, arguments.top - _FRAME
        free = stack - self._program_end
        if free < 0 and (arguments.buffers or not wide):
            what = "the buffers and a stack frame need" if arguments.buffers else "a stack frame needs"
            raise SpuError(f"{what} {-free:,} bytes more than the program leaves of the local store")
        if self._written:
            self._refuse_to_cover(range(stack, RETURN_ADDRESS) if free >= 0 else range(0))
        if free >= 0:
            machine.write(stack, bytes(_FRAME) + arguments.image)
            machine.set_registers(0, ((RETURN_ADDRESS, 0, 0, 0), (stack, free, 0, 0)))
        machine.set_registers(FIRST_ARGUMENT, arguments.registers)
        self._driver.begin(pc, traced=trace)
        self._driver.prototype = prototype
        self._driver.stack.begin(stack if free >= 0 else None)
        self._driver.resumable, self._buffers = True, arguments.buffers

    def _go(self, max_cycles: int | None, steps: int | None) -> Run:
        return self._report(
            self._driver.advance(self._max_cycles if max_cycles is None else max_cycles, steps)
        )

    def _failed_run(self) -> Run:
        """Up to the error that the run has just raised."""
        return self._report(Ending("error", None, f"failed at {self.program.describe(self.pc)}"))

    def _report(self, ending: Ending) -> Run:
        self._driver.resumable = ending.reason not in ("return", "exit")
        for position, placed in self._buffers.items():
            placed.copy_back(self._machine)
            if (offset := placed.overrun(self._machine)) is not None:
                place = f"offset {offset} of argument {position + 1}"
                cause = f"the call wrote to {place}, past its {len(placed.span)} bytes"
                self._driver.tally.note_once(self._driver.start, Topic.OVERRUN, cause)
        return Run(self._driver, ending, self._buffers)

    def _refuse_to_cover(self, needed: range) -> None:
        """What was written for this run must not vanish under its arguments, unless it fills their room."""
        for span, is_new in self._written.items():
            overlaps = max(span.start, needed.start) < min(span.stop, needed.stop)
            if is_new and overlaps and not span.start <= needed.start <= needed.stop <= span.stop:
                raise SpuError(
                    f"the call's buffers and frame, from {needed.start:#x} up, would overwrite "
                    f"the {len(span):,} bytes that were written at {span.start:#x}"
                )
        recent = list(self._written)[-_WRITES_KEPT:]
        self._written = dict.fromkeys(recent, False)

    def _must_be_idle(self, action: str) -> None:
        if self._driver.chip.is_shared:
            raise SpuError(f"cannot {action} on one SPU of a Cell; the Cell does that for all of them")
        if self._driver.running:
            raise SpuError(f"cannot {action} while the machine runs; call emu_stop first")

    def _address(self, where: int | str) -> int:
        if not isinstance(where, str):
            return whole_number("an address", where)
        return symbol_named(self.program, where)

    def _span(self, where: int | str, size: int) -> int:
        address = self._address(where)
        if address + size > LOCAL_STORE_SIZE:
            raise SpuError(f"{size:,} bytes at {address:#x} do not lie within the 256 KiB local store")
        return address

    def _code_address(self, where: int | str) -> int:
        address = self._span(where, 4)
        if address % 4:
            raise SpuError(f"{address:#x} is not the address of an instruction: it is not a multiple of 4")
        return address


def _kind(value: object) -> str:
    return f"a value of type {type(value).__name__}"


def whole_number(what: str, value: SupportsIndex) -> int:
    if not isinstance(value, _INTEGERS) or value < 0:
        raise SpuError(f"{what} must be a whole number that is not negative, not {value!r}")
    return operator.index(value)


def _count(what: str, value: int | None) -> int | None:
    return None if value is None else whole_number(what, value)
