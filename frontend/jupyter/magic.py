"""The `%%spu` cell."""

from __future__ import annotations

import argparse
import re
import shlex
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from spulab.commands.options.setup import Setup, require_proper_end
from spulab.debug.lanes import LANES
from spulab.isa.assembler import assemble
from spulab.isa.processor import Processor, processor
from spulab.jupyter.cell import Cell
from spulab.simulator.hooks import Hook
from spulab.simulator.spu import Spu
from spulab.support.errors import SpuError, shorten

_COMMENT = re.compile(r"""(\\.|'[^']*'|"(?:[^"\\]|\\.)*")|(?<!\S)#.*""")
"""As in a shell, only a `#` that starts a word outside quotes."""
_FILE = "cell"
_MAX_CYCLES = "1000000"
"""An endless loop is a beginner's usual slip, and should not keep them waiting."""


class CellError(SpuError):
    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback."""
        return str(self).splitlines()


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise SpuError(message, notes=("note: `%%spu?` lists the options",))


def _parser() -> _Parser:
    parser = _Parser(
        prog="%%spu",
        description="Assembles the cell, runs it until it returns or reaches its end, and draws the run.",
        add_help=False,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("name", nargs="?", metavar="NAME", help="a variable that gets .run, .spu, .program and .source")
    add("--call", metavar="SYMBOL", help="start here, not at _start or the first instruction")
    add("--arg", action="append", metavar="VALUE", help="the next argument: 7, 1.5, 1,2,3,4, zeros:64, ...")
    add("--set-reg", action="append", metavar="N=VALUE", help="set a register")
    add("--set-mem", action="append", metavar="ADDRESS=DATA", help="write the local store")
    add("--lanes", choices=LANES, help="how to show values")
    add(
        "--cpu",
        default="cbe",
        metavar="NAME|FILE",
        help="the processor to model: its name, its file or a variable",
    )
    add("--max-cycles", default=_MAX_CYCLES, metavar="N", help="give up after N cycles (%(default)s)")
    return parser


def register_magic(shell: Any) -> None:
    def spu(line: str, cell: str) -> Cell:
        source = "\n" + cell
        try:
            return _execute(line, source, shell.user_ns)
        except SpuError as error:
            place, lines = error.location, source.split("\n")
            in_cell = place is not None and place.file == _FILE and 0 < place.line <= len(lines)
            quoted = [f"    {shorten(lines[place.line - 1].strip(), 100)}"] if place and in_cell else []
            raise CellError(error.cause, place, tuple(dict.fromkeys([*quoted, *error.notes]))) from None

    spu.__doc__ = _parser().format_help()
    shell.register_magic_function(spu, "cell")


def _options(line: str) -> argparse.Namespace:
    try:
        words = shlex.split(_COMMENT.sub(lambda found: found[1] or "", line))
    except ValueError as error:
        raise SpuError(f"the options cannot be read: {str(error).lower()}") from None
    # argparse would take the value of `--arg -1,2,3,4` for an option.
    joined: list[str] = []
    for word in words:
        joined.append(f"{joined.pop()}={word}" if joined[-1:] == ["--arg"] else word)
    options = _parser().parse_args(joined)
    if options.name is not None and not options.name.isidentifier():
        raise SpuError(f"'{shorten(options.name)}' cannot be the name of a Python variable")
    return options


def _execute(line: str, source: str, variables: dict[str, Any]) -> Cell:
    options = _options(line)
    if options.name and isinstance(variables.get(options.name), Cell | None):
        # If this version fails, the cells below must not go on with the one before.
        variables[options.name] = None
    named = variables.get(options.cpu)
    cpu = named if isinstance(named, Processor) else processor(options.cpu)
    program = assemble(source, name=_FILE, cpu=cpu)
    if not program.lines:
        raise SpuError("the cell has no instructions")
    start = options.call if options.call or program.entry is not None else str(min(program.lines))
    setup = Setup(
        call=start,
        arg=options.arg,
        cpu=cpu,
        max_cycles=options.max_cycles,
        set_reg=options.set_reg,
        set_mem=options.set_mem,
    )
    spu = setup.machine(program, stdout=None)
    spu.add_breakpoint(max(program.lines) + 4)
    initial: NDArray[np.uint32] = spu.regs.copy()

    def at_first_instruction(spu: Spu, *_: object) -> None:
        initial[:] = spu.regs
        spu.hook_del(handle)

    handle = spu.hook_add(Hook.CODE, at_first_instruction)
    run = setup.start(spu, trace=True)
    require_proper_end(run)
    if run.reason == "breakpoint":
        run.message = "reached the end of the cell"
    cell = Cell(source, spu, run, initial, options.lanes)
    if options.name:
        variables[options.name] = cell
    return cell
