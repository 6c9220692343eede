"""The options with which a command sets up a machine and starts its program."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import typer

from spulab.support.errors import SpuError, shorten

if TYPE_CHECKING:
    from spulab.isa.processor import ProcessorLike
    from spulab.isa.program import Program
    from spulab.simulator.run import Run
    from spulab.simulator.spu import Spu
    from spulab.simulator.system import Host

_DATA = "hex:00ff, text:abc, words:1,2, floats:1.5, doubles:1.5, zeros:SIZE or file:PATH"
_BITS_AFTER_STOPS_OPCODE = 21
_MACHINE, _HOST = "The machine", "The host"

CallOption = Annotated[
    str | None, typer.Option("--call", metavar="SYMBOL", help="Call this function, not the entry point.")
]
ArgOption = Annotated[
    list[str] | None,
    typer.Option(
        "--arg",
        metavar="VALUE",
        help=f"The next argument: 7, i64:7, 1.5, f64:1.5, a vector 1,2,3,4, a symbol, or a buffer: {_DATA}.",
    ),
]
CpuOption = Annotated[
    str,
    typer.Option(
        "--cpu",
        metavar="NAME|FILE",
        help="The processor to model: cbe, powerxcell8i, or a .toml or .py file.",
    ),
]
EngineOption = Annotated[
    str,
    typer.Option(
        "--engine", metavar="auto|reference|jit", help="All give the same results.", rich_help_panel=_MACHINE
    ),
]
MaxCyclesOption = Annotated[
    str | None,
    typer.Option("--max-cycles", metavar="N", help="Give up after N cycles.", rich_help_panel=_MACHINE),
]
SetRegOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set-reg",
        metavar="N=VALUE",
        help="Set a register to a number, a vector or a symbol.",
        rich_help_panel=_MACHINE,
    ),
]
SetMemOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set-mem",
        metavar="ADDRESS=DATA",
        help="Write a buffer, as for --arg, at an address or a symbol in the local store.",
        rich_help_panel=_MACHINE,
    ),
]
MainMemOption = Annotated[
    list[str] | None,
    typer.Option(
        "--main-mem",
        metavar="ADDRESS=DATA",
        help="Give DMA main memory: a buffer, as for --arg, or a size such as 1M.",
        rich_help_panel=_HOST,
    ),
]
MailboxOption = Annotated[
    list[str] | None,
    typer.Option(
        "--mailbox", metavar="WORD,...", help="Queue words for the inbound mailbox.", rich_help_panel=_HOST
    ),
]
SignalOption = Annotated[
    list[str] | None,
    typer.Option("--signal", metavar="1|2=BITS", help="Send a signal before the run.", rich_help_panel=_HOST),
]
HostFolderOption = Annotated[
    Path | None,
    typer.Option(
        "--host-folder",
        metavar="DIR",
        help="Let the program read and write files inside this folder.",
        rich_help_panel=_HOST,
    ),
]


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

    def machine(self, program: Program, *, stdout: BinaryIO | None) -> Spu:
        """A machine that is ready to start. With no `stdout`, its host keeps the program's output."""
        from spulab.commands.options import values
        from spulab.simulator.spu import Spu

        with blame("--max-cycles", self.max_cycles or ""):
            limit = None if self.max_cycles is None else values.count(self.max_cycles)
        spu = Spu(program, cpu=self.cpu, engine=self.engine, host=self._host(stdout), max_cycles=limit)
        written: dict[range, str] = {}
        for text in self.set_mem or ():
            with blame("--set-mem", text):
                where, content = _assignment(text, "ADDRESS=DATA")
                start, data = values.address(where, program), values.data(content)
                for span, other in written.items():
                    if max(start, span.start) < min(start + len(data), span.stop):
                        raise SpuError(f"it overlaps --set-mem {shorten(other)}")
                spu.mem_write(start, data)
                written[range(start, start + len(data))] = text
        return spu

    def start(self, spu: Spu, *, trace: bool = False) -> Run:
        """Calls the function, or runs from the entry point, until the program hands back."""
        from spulab.commands.options import values
        from spulab.isa.program import prototype_at

        program, arguments, function = spu.program, [], None
        if self.call is not None:
            with blame("--call", self.call):
                function = values.address(self.call, program)
        is_typed = function is not None and prototype_at(program, function) is not None
        for text in self.arg or ():
            with blame("--arg", text):
                arguments.append(values.argument(text, program, is_typed=is_typed))
        # Pausing before the first instruction lets --set-reg override what a call sets up.
        steps = 0 if self.set_reg or self.set_mem else None
        if function is not None:
            run = spu.call(function, *arguments, trace=trace, steps=steps)
        elif program.entry is None:
            names = ", ".join(list(program.functions)[:12])
            raise SpuError(
                "the program has no entry point: define _start, or name a function with --call",
                notes=(f"note: it has {names}",) if names else (),
            )
        else:
            run = spu.run(*arguments, trace=trace, steps=steps)
        if steps is None:
            return run
        given = dict.fromkeys(range(3, 3 + len(arguments)), "--arg")
        for text in self.set_reg or ():
            with blame("--set-reg", text):
                name, value = _assignment(text, "N=VALUE")
                if (number := values.register(name)) in given:
                    raise SpuError(f"{given[number]} has set ${number} already")
                spu.regs[number], given[number] = values.quadword(value, program), "another --set-reg"
        top = int(spu.regs[1, 0])
        run = spu.resume()
        for span in spu._written:
            if max(span.start, top - run.stack_peak) < min(span.stop, top):
                print(
                    f"warning: the stack grew over what --set-mem wrote at {span.start:#x}", file=sys.stderr
                )
        return run

    def _host(self, stdout: BinaryIO | None) -> Host:
        from spulab.commands.options import values
        from spulab.simulator.system import Host

        host = Host(
            stdin=getattr(sys.stdin, "buffer", b""),
            stdout=stdout,
            stderr=getattr(sys.stderr, "buffer", None),
            folder=self.host_folder,
        )
        for text in self.main_mem or ():
            with blame("--main-mem", text):
                where, content = text.split("=", 1) if "=" in text.partition(":")[0] else ("0", text)
                host.mem_map(values.integer(where), values.main_memory(content))
        for text in self.mailbox or ():
            with blame("--mailbox", text):
                host.send(*map(values.integer, text.split(",")))
        for text in self.signal or ():
            with blame("--signal", text):
                host.signal(*map(values.integer, _assignment(text, "1=BITS or 2=BITS")))
        return host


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
