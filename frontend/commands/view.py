"""`spulab view`: runs a program and writes the pipeline viewer's page."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from spulab.commands.options import inputs
from spulab.commands.options import machine as options
from spulab.support.errors import SpuError

_WATCHED_CYCLES = "10000000"
"""An endless loop must not keep the next save waiting."""
_BESIDE = "A second version, side by side"


def view(
    files: inputs.Files,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="OUT.html", help="The page to write.")
    ] = None,
    watch: Annotated[
        bool, typer.Option("--watch", help="Serve the page to this machine, and renew it at each save.")
    ] = False,
    port: Annotated[
        int, typer.Option(metavar="N", min=0, max=65535, help="For --watch. Default: a free one.")
    ] = 0,
    values: Annotated[
        str | None, typer.Option(metavar="FIRST:LAST", help="Also save the register values of these cycles.")
    ] = None,
    call: options.CallOption = None,
    arg: options.ArgOption = None,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="A file of the other program; repeat for more.", rich_help_panel=_BESIDE
        ),
    ] = None,
    against_unscheduled: Annotated[
        bool,
        typer.Option(
            "--against-unscheduled", help="A kernel in its generator's order.", rich_help_panel=_BESIDE
        ),
    ] = False,
    spus: options.SpusOption = None,
    cpu: options.CpuOption = "cbe",
    max_cycles: options.MaxCyclesOption = None,
    set_reg: options.SetRegOption = None,
    set_mem: options.SetMemOption = None,
    main_mem: options.MainMemOption = None,
    mailbox: options.MailboxOption = None,
    signal: options.SignalOption = None,
    host_folder: options.HostFolderOption = None,
    include: inputs.Include = None,
    define: inputs.Define = None,
    defsym: inputs.Defsym = None,
    cflags: inputs.Cflags = None,
) -> None:
    """Run a program, and write one HTML page that shows both pipes cycle by cycle.

    A kernel's function needs no --arg: it gets the arguments that `spulab bench` gives it.
    """
    from spulab.commands.options.setup import Setup, blame
    from spulab.commands.options.subjects import subject
    from spulab.commands.options.values import cycles
    from spulab.debug.rerun import Rerun
    from spulab.explore.page import Page
    from spulab.explore.recording import LONGEST_VIEW, Recording
    from spulab.isa.processor import processor
    from spulab.kernels.packaging.catalogue import names_a_kernel

    if (output is None) != watch:
        raise SpuError("give either -o OUT.html or --watch")
    if against_unscheduled and (against or len(files) > 1 or not names_a_kernel(files[0])):
        raise SpuError("--against-unscheduled needs one kernel, and no --against")
    with blame("--values", values or ""):
        valued = None if values is None else cycles(values)
    setup = Setup(
        call=call,
        arg=arg,
        max_cycles=max_cycles or (_WATCHED_CYCLES if watch else None),
        set_reg=set_reg,
        set_mem=set_mem,
        main_mem=main_mem,
        mailbox=mailbox,
        signal=signal,
        host_folder=host_folder,
        spus=spus,
        reads_stdin=not watch,
    )

    def recorded(names: Sequence[str], *, scheduled: bool = True) -> list[Recording]:
        model = processor(cpu)
        program, own = subject(
            names,
            replace(setup, cpu=model),
            lambda names: inputs.load_program(names, include, define, defsym, cflags, cpu=model),
            scheduled=scheduled,
        )
        machine = own.machine_or_cell(program, stdout=sys.stdout.buffer)
        own.prepare(machine, trace=True)
        rerun = Rerun(machine)
        with rerun.recording():
            runs, error = own.finish(machine, LONGEST_VIEW)
        if error and not all(run.instructions for run in runs):
            raise error
        title = f"{own.call} in " * bool(own.call) + " ".join(names) + ", unscheduled" * (not scheduled)
        return [Recording(title, run, rerun, number, str(error or "")) for number, run in enumerate(runs)]

    def versions() -> list[list[Recording]]:
        if against or against_unscheduled:
            return [recorded(files), recorded(against or files, scheduled=not against_unscheduled)]
        return [recorded(files)]

    if output is None:
        from spulab.explore.server import WatchedPage, serve

        serve(WatchedPage([*files, *(against or ())], versions), port)
        return
    inputs.refuse_to_overwrite_with_reports([output], [*files, *(against or ())])
    recordings = versions()
    Page(recordings, values=valued).save(output)
    if errors := [version[0].error for version in recordings if version[0].error]:
        print(*errors, f"note: {output} shows the run up to there", sep="\n", file=sys.stderr)
        raise typer.Exit(2)
