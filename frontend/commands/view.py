"""`spulab view`: runs a program and writes the pipeline viewer's page."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spulab.commands.options import inputs
from spulab.commands.options import machine as options
from spulab.support.errors import SpuError, did_you_mean

if TYPE_CHECKING:
    from spulab.explore.recording import Recording
    from spulab.kernels.packaging.build import Build

_BESIDE = "A second version, side by side"


def view(
    files: inputs.Files,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="OUT.html", help="The page to write.")],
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
    from spulab.explore.page import Page
    from spulab.explore.recording import record
    from spulab.isa.processor import processor
    from spulab.kernels.packaging.build import build
    from spulab.kernels.packaging.catalogue import names_a_kernel

    model = processor(cpu)
    setup = options.Setup(
        call=call,
        arg=arg,
        cpu=model,
        max_cycles=max_cycles,
        set_reg=set_reg,
        set_mem=set_mem,
        main_mem=main_mem,
        mailbox=mailbox,
        signal=signal,
        host_folder=host_folder,
    )

    def recorded(names: Sequence[str], *, scheduled: bool = True) -> Recording:
        title, its_setup = " ".join(names) + ("" if scheduled else ", unscheduled"), setup
        if len(names) == 1 and names_a_kernel(names[0]):
            built = build(names[0], scheduled=scheduled, cpu=model)
            program, its_setup = built.program, _with_arguments(setup, built)
        else:
            program = inputs.load_program(names, include, define, defsym, cflags, cpu=model)
        spu = its_setup.machine(program, stdout=sys.stdout.buffer)
        title = f"{its_setup.call} in {title}" if its_setup.call else title
        return record(title, spu, lambda: its_setup.start(spu, trace=True))

    if against_unscheduled and (against or len(files) > 1 or not names_a_kernel(files[0])):
        raise SpuError("--against-unscheduled needs one kernel, and no --against")
    inputs.refuse_to_overwrite([output], [*files, *(against or ())])
    recordings = [recorded(files)]
    if against or against_unscheduled:
        recordings.append(recorded(against or files, scheduled=not against_unscheduled))
    for recording in recordings:
        options.require_proper_end(recording.run)
    Page(recordings).save(output)


def _with_arguments(setup: options.Setup, built: Build) -> options.Setup:
    from spulab.kernels.packaging.harness import Harness

    exports = {export.name: export for export in built.kernel.exports}
    name = setup.call or next(iter(exports))
    if setup.arg:
        return replace(setup, call=name)
    if name not in exports:
        raise SpuError(f"'{built.kernel.name}' exports no function '{name}'{did_you_mean(name, exports)}")
    _, invocation = Harness(built).check(exports[name])
    arguments = [f"hex:{a.hex()}" if isinstance(a, bytes) else str(a) for a in invocation.before]
    return replace(setup, call=name, arg=arguments)
