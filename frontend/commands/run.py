"""`spulab run`: runs a program, or calls one of its functions, and reports the cycles."""

from __future__ import annotations

import contextlib
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spulab.commands.options import inputs
from spulab.commands.options import machine as options
from spulab.support.errors import SpuError, reader_has_gone
from spulab.support.files import write_all_atomically, write_atomically

if TYPE_CHECKING:
    from spulab.commands.options.setup import Outcome, Setup
    from spulab.commands.reports.dumps import Dumps
    from spulab.simulator.cell import Cell
    from spulab.simulator.spu import Spu

_AFTERWARDS, _TRACE = "After the run", "Tracing"
_FAILED = 2

DumpRegOption = Annotated[
    list[str] | None,
    typer.Option(
        "--dump-reg", metavar="N", help="Show registers, such as 3 or 3-6,80.", rich_help_panel=_AFTERWARDS
    ),
]
DumpMemOption = Annotated[
    list[str] | None,
    typer.Option(
        "--dump-mem",
        metavar="ADDRESS:SIZE",
        help="Show part of the local store, or with =FILE save it.",
        rich_help_panel=_AFTERWARDS,
    ),
]
DumpMainMemOption = Annotated[
    list[str] | None,
    typer.Option(
        "--dump-main-mem",
        metavar="ADDRESS:SIZE",
        help="Show part of main memory, or with =FILE save it.",
        rich_help_panel=_AFTERWARDS,
    ),
]


def run(
    files: inputs.Files,
    call: options.CallOption = None,
    arg: options.ArgOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report alone, as JSON.")] = False,
    profile: Annotated[
        bool, typer.Option("--profile", help="Show cycles and stalls by function and by source line.")
    ] = False,
    check: Annotated[
        bool,
        typer.Option("--check", help="Check the call as the pytest fixture does: the ABI, bounds and more."),
    ] = False,
    trace: Annotated[
        bool,
        typer.Option(
            "--trace", help="Print each instruction, its cycle and its result.", rich_help_panel=_TRACE
        ),
    ] = False,
    trace_cycles: Annotated[
        str | None,
        typer.Option(metavar="FIRST:LAST", help="Trace only these cycles.", rich_help_panel=_TRACE),
    ] = None,
    trace_last: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, help="Trace only the last N instructions.", rich_help_panel=_TRACE),
    ] = None,
    lanes: Annotated[
        str,
        typer.Option(
            metavar="FORMAT", help="words, halfwords, bytes, ints, floats or doubles.", rich_help_panel=_TRACE
        ),
    ] = "words",
    spus: options.SpusOption = None,
    cpu: options.CpuOption = "cbe",
    engine: options.EngineOption = "auto",
    max_cycles: options.MaxCyclesOption = None,
    set_reg: options.SetRegOption = None,
    set_mem: options.SetMemOption = None,
    main_mem: options.MainMemOption = None,
    mailbox: options.MailboxOption = None,
    signal: options.SignalOption = None,
    host_folder: options.HostFolderOption = None,
    dump_reg: DumpRegOption = None,
    dump_mem: DumpMemOption = None,
    dump_main_mem: DumpMainMemOption = None,
    perfetto: Annotated[
        Path | None,
        typer.Option(
            metavar="OUT.json",
            help="Write the calls, stalls and transfers for Perfetto.",
            rich_help_panel=_AFTERWARDS,
        ),
    ] = None,
    include: inputs.Include = None,
    define: inputs.Define = None,
    defsym: inputs.Defsym = None,
    cflags: inputs.Cflags = None,
) -> None:
    """Run a program, or call one of its functions, and count the cycles.

    The program's output goes to standard output, and its status becomes the exit status.
    """
    from spulab.commands.options import values
    from spulab.commands.options.setup import Setup, blame
    from spulab.commands.reports.dumps import dumps_for
    from spulab.commands.reports.trace import trace_lines
    from spulab.debug.lanes import lanes_named
    from spulab.debug.rerun import Rerun, spus_of
    from spulab.isa.processor import processor

    model, spell = processor(cpu), lanes_named(lanes)
    with blame("--trace-cycles", trace_cycles or ""):
        cycles = None if trace_cycles is None else values.cycles(trace_cycles)
    trace = trace or cycles is not None or trace_last is not None
    if check and (call is None or spus or trace):
        raise SpuError("--check needs --call, and goes with neither --spus nor --trace")
    setup = Setup(
        call=call,
        arg=arg,
        cpu=model,
        engine=engine,
        max_cycles=max_cycles,
        set_reg=set_reg,
        set_mem=set_mem,
        main_mem=main_mem,
        mailbox=mailbox,
        signal=signal,
        host_folder=host_folder,
        spus=spus,
    )
    program = inputs.load_program(files, include, define, defsym, cflags, cpu=model)
    machine = setup.machine_or_cell(program, stdout=None if as_json else getattr(sys.stdout, "buffer", None))
    dumps = dumps_for(spus_of(machine), dump_reg, dump_mem, dump_main_mem)
    outputs = [perfetto, *(file for own in dumps for file in own.files)]
    inputs.refuse_to_overwrite_with_reports(outputs, files)
    if check:
        outcome = _checked(setup, spus_of(machine)[0])
    else:
        setup.prepare(machine, trace=perfetto is not None)
        rerun = Rerun(machine) if trace else None
        with rerun.recording() if rerun else contextlib.nullcontext():
            outcome = setup.finish(machine)
        if rerun:
            for number, each in enumerate(outcome.runs):
                for line in trace_lines(rerun, number, each, cycles, trace_last, spell):
                    print(f"SPU {number}  {line}" if spus else line, file=sys.stderr)
    if outcome.error and reader_has_gone(outcome.error):
        raise outcome.error
    if outcome.error:
        print(outcome.error if outcome.error.location else f"spulab: {outcome.error}", file=sys.stderr)
    if as_json:
        print(json.dumps(_as_json(machine, outcome, dumps, profile), indent=2))
    else:
        print(*_as_text(machine, outcome, dumps, profile), sep="\n", file=sys.stderr)
    if outcome.error:
        raise typer.Exit(_FAILED)
    inputs.refuse_to_overwrite_with_reports(outputs, files)  # An --arg may have read one of them.
    write_all_atomically({file: data for own in dumps for file, data in own.contents().items()})
    if perfetto:
        from spulab.explore.perfetto import perfetto_json

        write_atomically(perfetto, perfetto_json(outcome.runs))
    for each in outcome.runs:
        if each.reason == "exit" and each.code:
            # A PS3's status has 32 bits. One that is not zero must not become a success.
            raise typer.Exit(each.code & 0xFF or 1)


def _checked(setup: Setup, spu: Spu) -> Outcome:
    from spulab.commands.options.setup import Outcome
    from spulab.regression.checked_call import checked_call

    assert setup.call is not None
    function = setup.call if setup.call in spu.program.symbols else setup.first_address(spu.program)
    arguments, set_registers = setup.arguments(spu.program), setup.set_registers(spu)
    try:
        return Outcome([checked_call(spu, function, arguments, set_registers=set_registers)], None)
    except SpuError as error:
        return Outcome([spu._failed_run()], error)


def _as_json(machine: Spu | Cell, outcome: Outcome, dumps: Sequence[Dumps], profile: bool) -> dict[str, Any]:
    from spulab.simulator.cell import Cell

    reports = [
        run.to_dict() | own.to_dict(run) | ({"profile": run.profile.to_dict()} if profile else {})
        for run, own in zip(outcome.runs, dumps, strict=True)
    ]
    report = machine.to_dict() | {"spus": reports} if isinstance(machine, Cell) else reports[0]
    report["output"] = machine.host.stdout.decode("utf-8", "backslashreplace")
    return report | ({"error": str(outcome.error)} if outcome.error else {})


def _as_text(machine: Spu | Cell, outcome: Outcome, dumps: Sequence[Dumps], profile: bool) -> Iterator[str]:
    from spulab.commands.reports.profile import profile_lines
    from spulab.commands.reports.run import chip_line, run_lines
    from spulab.simulator.cell import Cell
    from spulab.simulator.run import grouped

    for number, (run, own) in enumerate(zip(outcome.runs, dumps, strict=True)):
        if isinstance(machine, Cell):
            yield f"SPU {number}:"
        yield from (*grouped(run.warnings), *run_lines(run), *own.lines(run))
        if profile:
            yield from profile_lines(run)
        if isinstance(machine, Cell):
            yield ""
    if isinstance(machine, Cell):
        yield chip_line(machine)
