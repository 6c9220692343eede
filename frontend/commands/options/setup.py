"""Sets up a machine as the options say, and starts its program."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, NamedTuple

from spulab.commands.options import values
from spulab.commands.options.spus import for_spu
from spulab.isa.processor import ProcessorLike
from spulab.isa.program import LOCAL_STORE_SIZE, Program, prototype_at
from spulab.simulator.arguments import Argument
from spulab.simulator.cell import Cell
from spulab.simulator.run import Run
from spulab.simulator.spu import Spu
from spulab.simulator.system import Host
from spulab.support.errors import SpuError, shorten

_BITS_AFTER_STOPS_OPCODE = 21


@contextlib.contextmanager
def blame(option: str, text: str) -> Iterator[None]:
    """Names the option in any complaint about its value."""
    try:
        yield
    except SpuError as error:
        raise SpuError(f"{option} {shorten(text)}: {error.cause}", notes=error.notes) from None


def _assignment(text: str, form: str) -> tuple[str, str]:
    target, equals, value = text.partition("=")
    if not equals:
        raise SpuError(f"the form is {form}")
    return target.strip(), value


class Outcome(NamedTuple):
    runs: list[Run]
    """One for each SPU, up to the error if there is one."""
    error: SpuError | None


@dataclass(frozen=True, kw_only=True)
class Setup:
    """The options' values, as Typer gives them."""

    call: str | None = None
    arg: Sequence[str] | None = None
    cpu: ProcessorLike = "cbe"
    engine: str = "auto"
    max_cycles: str | None = None
    set_reg: Sequence[str] | None = None
    set_mem: Sequence[str] | None = None
    main_mem: Sequence[str] | None = None
    mailbox: Sequence[str] | None = None
    signal: Sequence[str] | None = None
    host_folder: Path | None = None
    spus: int | None = None
    reads_stdin: bool = True

    @property
    def limit(self) -> int | None:
        with blame("--max-cycles", self.max_cycles or ""):
            return None if self.max_cycles is None else values.count(self.max_cycles)

    def machine(self, program: Program, *, stdout: BinaryIO | None) -> Spu:
        """A machine that is ready to start. With no `stdout`, its host keeps the program's output."""
        spu = Spu(program, cpu=self.cpu, engine=self.engine, host=self._host(stdout), max_cycles=self.limit)
        self._for_spu(0)._fill(spu)
        return spu

    def cell(self, program: Program, *, stdout: BinaryIO | None) -> Cell:
        programs, host = [program] * (self.spus or 1), self._host(stdout)
        cell = Cell(programs, cpu=self.cpu, engine=self.engine, host=host, max_cycles=self.limit)
        for number, spu in enumerate(cell.spus):
            self._for_spu(number)._fill(spu)
        return cell

    def machine_or_cell(self, program: Program, *, stdout: BinaryIO | None) -> Spu | Cell:
        return (self.machine if self.spus is None else self.cell)(program, stdout=stdout)

    def start(self, spu: Spu, *, trace: bool = False) -> Run:
        """Calls the function, or runs from the entry point, until the program hands back."""
        self.prepare(spu, trace=trace)
        return self._resume(spu)

    def prepare(self, machine: Spu | Cell, *, trace: bool = False) -> None:
        """Leaves each SPU before its first instruction, where --set-reg can override what a call sets up."""
        spus = machine.spus if isinstance(machine, Cell) else [machine]
        setups = [self._for_spu(number) for number in range(len(spus))]
        start, is_entry = self.first_address(spus[0].program), self.call is None
        arguments = [setup.arguments(spus[0].program) for setup in setups]
        if isinstance(machine, Cell):
            machine._begin([(start, own, is_entry) for own in arguments], trace)
        else:
            machine._prepare(start, arguments[0], is_entry, trace)
        for setup, spu in zip(setups, spus, strict=True):
            setup.set_registers(spu)

    def finish(self, machine: Spu | Cell, steps: int | None = None) -> Outcome:
        """After `prepare`. A run that waits for a host to resume it has failed too."""
        for spu in machine.spus if isinstance(machine, Cell) else ():
            spu._driver.last_step = steps
        try:
            runs = machine.finish() if isinstance(machine, Cell) else [self._resume(machine, steps)]
        except SpuError as error:
            return Outcome(machine.runs if isinstance(machine, Cell) else [machine._failed_run()], error)
        try:
            for run in runs:
                require_proper_end(run)
        except SpuError as error:
            return Outcome(runs, error)
        return Outcome(runs, None)

    def first_address(self, program: Program) -> int:
        if self.call is not None:
            with blame("--call", self.call):
                address = values.address(self.call, program)
                if address % 4 or not 0 <= address < LOCAL_STORE_SIZE:
                    raise SpuError(f"{address:#x} is not the address of an instruction")
                return address
        if program.entry is None:
            names = ", ".join(list(program.functions)[:12])
            raise SpuError(
                "the program has no entry point: define _start, or name a function with --call",
                notes=(f"note: it has {names}",) if names else (),
            )
        return program.entry

    def arguments(self, program: Program) -> list[Argument]:
        is_typed = self.call is not None and prototype_at(program, self.first_address(program)) is not None
        arguments = []
        for text in for_spu(self.arg, 0):
            with blame("--arg", text):
                arguments.append(values.argument(text, program, is_typed=is_typed))
        return arguments

    def set_registers(self, spu: Spu) -> list[int]:
        """Gives their numbers, and those of the arguments."""
        given = dict.fromkeys(range(3, 3 + len(self.arg or ())), "--arg")
        for text in for_spu(self.set_reg, 0):
            with blame("--set-reg", text):
                name, value = _assignment(text, "N=VALUE")
                if (number := values.register(name)) in given:
                    raise SpuError(f"{given[number]} has set ${number} already")
                spu.regs[number], given[number] = values.quadword(value, spu.program), "another --set-reg"
        return list(given)

    def _for_spu(self, number: int) -> Setup:
        return replace(
            self,
            arg=for_spu(self.arg, number),
            set_reg=for_spu(self.set_reg, number),
            set_mem=for_spu(self.set_mem, number),
            mailbox=for_spu(self.mailbox, number),
            signal=for_spu(self.signal, number),
        )

    def _resume(self, spu: Spu, steps: int | None = None) -> Run:
        top = int(spu.regs[1, 0])
        run = spu.resume(steps=steps)
        for span in spu._written:
            if max(span.start, top - run.stack_peak) < min(span.stop, top):
                print(
                    f"warning: the stack grew over what --set-mem wrote at {span.start:#x}", file=sys.stderr
                )
        return run

    def _fill(self, spu: Spu) -> None:
        written: dict[range, str] = {}
        for text in self.set_mem or ():
            with blame("--set-mem", text):
                where, content = _assignment(text, "ADDRESS=DATA")
                start, data = values.address(where, spu.program), values.data(content)
                _claim(written, range(start, start + len(data)), f"--set-mem {shorten(text)}")
                spu.mem_write(start, data)
        for text in self.mailbox or ():
            with blame("--mailbox", text):
                spu.host.send(*map(values.integer, text.split(",")))
        for text in self.signal or ():
            with blame("--signal", text):
                spu.host.signal(*map(values.integer, _assignment(text, "1=BITS or 2=BITS")))

    def _host(self, stdout: BinaryIO | None) -> Host:
        host = Host(
            stdin=getattr(sys.stdin, "buffer", b"") if self.reads_stdin else b"",
            stdout=stdout,
            stderr=getattr(sys.stderr, "buffer", None),
            folder=self.host_folder,
        )
        texts = dict.fromkeys(text for spu in range(self.spus or 1) for text in for_spu(self.main_mem, spu))
        written: dict[range, str] = {}
        # Memory that is only given a size comes first, so that data can be laid into it.
        for text in sorted(texts, key=lambda text: ":" in text.replace("zeros:", "")):
            with blame("--main-mem", text):
                where, content = text.split("=", 1) if "=" in text.partition(":")[0] else ("0", text)
                start, data = values.integer(where), values.main_memory(content)
                is_data = ":" in content and not content.startswith("zeros:")
                if is_data:
                    _claim(written, range(start, start + len(data)), f"--main-mem {shorten(text)}")
                if is_data and host._memory.holds(start):
                    host.mem_write(start, bytes(data))
                else:
                    host.mem_map(start, data)
        return host


def _claim(written: dict[range, str], span: range, option: str) -> None:
    for other, its_option in written.items():
        if max(span.start, other.start) < min(span.stop, other.stop):
            raise SpuError(f"it overlaps {its_option}")
    written[span] = option


def require_proper_end(run: Run) -> None:
    """Complains if the program waits for a host to resume it, which the command line cannot be.

    A plain `stop` in the program's own code is how assembly often ends. Empty memory reads as one too.
    """
    if run.reason not in ("stop", "blocked"):
        return
    program = run.program
    notes: tuple[str, ...] = ()
    address = run.pc if run.reason == "blocked" else run.pc - 4
    cause = run.message
    if run.reason == "blocked":
        notes = ("note: --mailbox and --signal give a program its input",) * (run.code in (3, 4, 29))
    elif run.code:
        cause += ", which nothing here answers"
        notes = ("note: `stop 0x2000` exits; from Python, Spu.resume goes on after any stop",)
    elif not (loaded := _code_word(program, address)):
        cause = f"the program left its code and ran into zeros at {address:#x}"
    elif int.from_bytes(loaded) >> _BITS_AFTER_STOPS_OPCODE:
        cause = f"the program's code at {program.describe(address)} has been overwritten with zeros"
    else:
        return
    line = program.lines.get(address)
    raise SpuError(cause, line.location if line else None, notes)


def _code_word(program: Program, address: int) -> bytes:
    """As it was loaded; empty outside the code."""
    for part in program.segments:
        if part.executable and 0 <= (offset := address - part.address) < len(part.data):
            return part.data[offset : offset + 4]
    return b""
