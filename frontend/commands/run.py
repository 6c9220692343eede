"""`spulab run`: runs a program, or calls one of its functions, and reports the cycles."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spulab.commands.options import inputs
from spulab.commands.options import machine as options
from spulab.support.files import write_atomically

if TYPE_CHECKING:
    from spulab.simulator.run import Run

_AFTERWARDS = "After the run"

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
            metavar="OUT.json", help="Write the calls and stalls for Perfetto.", rich_help_panel=_AFTERWARDS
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
    from spulab.commands.reports.dumps import Dumps
    from spulab.commands.reports.profile import profile_lines
    from spulab.isa.processor import processor
    from spulab.simulator.run import grouped

    model = processor(cpu)
    setup = options.Setup(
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
    )
    program = inputs.load_program(files, include, define, defsym, cflags, cpu=model)
    spu = setup.machine(program, stdout=None if as_json else getattr(sys.stdout, "buffer", None))
    dumps = Dumps(spu, dump_reg or (), dump_mem or (), dump_main_mem or ())
    inputs.refuse_to_overwrite([perfetto, *dumps.files], files)
    try:
        outcome = setup.start(spu, trace=perfetto is not None)
    except BaseException:
        # There will be no report to carry what the program has printed so far.
        sys.stderr.buffer.write(spu.host.stdout)
        raise
    if as_json:
        output = spu.host.stdout.decode("utf-8", "backslashreplace")
        report = outcome.to_dict() | dumps.to_dict(outcome) | {"output": output}
        print(json.dumps(report | ({"profile": outcome.profile.to_dict()} if profile else {}), indent=2))
    else:
        print(*grouped(outcome.warnings), *_report(outcome), *dumps.lines(outcome), sep="\n", file=sys.stderr)
        if profile:
            print(*profile_lines(outcome), sep="\n", file=sys.stderr)
    options.require_proper_end(outcome)
    inputs.refuse_to_overwrite([perfetto, *dumps.files], files)  # An --arg may have read one of them.
    dumps.save()
    if perfetto:
        from spulab.explore.perfetto import perfetto_json

        write_atomically(perfetto, perfetto_json(outcome))
    if outcome.reason == "exit" and outcome.code:
        # A PS3's status has 32 bits. One that is not zero must not become a success.
        raise typer.Exit(outcome.code & 0xFF or 1)


def _report(run: Run) -> Iterator[str]:
    from spulab.commands.reports.dumps import quadword

    def row(name: str, count: int, remark: str) -> str:
        width = len(f"{max(run.call_cycles or run.cycles, run.stack_peak):,}") + 2
        return f"{name:<13}{count:>{width},}  {remark}".rstrip()

    def share(count: int) -> str:
        return f"{count / max(run.cycles, 1):.0%}"

    if run.reason == "return":
        yield f"returned {run.returned}: $3 = {quadword(run.result)}"
    else:
        yield run.message
    yield row(
        "cycles", run.cycles, f"{run.cycles / run.cpu.clock_mhz:,.3f} us on the model of {run.cpu.name}"
    )
    if run.call_cycles is not None:
        yield row("call_cycles", run.call_cycles, "with the call and the return")
    even, odd = run.pipes
    yield row(
        "instructions",
        run.instructions,
        f"even pipe {even:,} ({share(even)}), odd pipe {odd:,} ({share(odd)})",
    )
    yield row("dual issues", run.dual_issues, f"{share(run.dual_issues)} of cycles")
    causes = ", ".join(f"{cause} {cycles:,}" for cause, cycles in run.stalls.items() if cycles)
    yield row("stall cycles", run.stall_cycles, causes)
    misses = ", ".join(f"{cause} {count:,}" for cause, count in run.mispredict_causes.items() if count)
    yield row("branches", run.branches, f"{run.mispredicts:,} mispredicted" + (misses and f": {misses}"))
    yield row("stack", run.stack_peak, "bytes at its peak")
