"""`spulab debug`."""

from __future__ import annotations

import sys
from dataclasses import replace

import typer

from spulab.commands.options import inputs
from spulab.commands.options import machine as options

_NO_LIMIT = 1 << 60
"""The timeline keeps the limit, over all the pieces in which it runs the chip."""


def debug(
    files: inputs.Files,
    call: options.CallOption = None,
    arg: options.ArgOption = None,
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
    include: inputs.Include = None,
    define: inputs.Define = None,
    defsym: inputs.Defsym = None,
    cflags: inputs.Cflags = None,
) -> None:
    """Run a program forwards and backwards, with gdb's commands from standard input. `help` lists them."""
    from spulab.commands.options.setup import Setup
    from spulab.commands.options.subjects import subject
    from spulab.debug.prompt import Prompt
    from spulab.debug.timeline import Timeline
    from spulab.isa.processor import processor

    setup = Setup(
        call=call,
        arg=arg,
        cpu=processor(cpu),
        engine=engine,
        max_cycles=max_cycles,
        set_reg=set_reg,
        set_mem=set_mem,
        main_mem=main_mem,
        mailbox=mailbox,
        signal=signal,
        host_folder=host_folder,
        spus=spus,
        reads_stdin=False,
    )
    program, setup = subject(
        files, setup, lambda names: inputs.load_program(names, include, define, defsym, cflags, cpu=setup.cpu)
    )
    cell = replace(setup, max_cycles=str(_NO_LIMIT)).cell(program, stdout=sys.stdout.buffer)
    setup.prepare(cell)
    prompt = Prompt(Timeline(cell, setup.limit))
    prompt.cmdloop()
    if prompt.has_refused and not prompt.use_rawinput:
        raise typer.Exit(2)
