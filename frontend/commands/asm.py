"""`spulab asm`: assembles and links files into an ELF executable."""

from __future__ import annotations

import os
from typing import Annotated

import typer

from spulab.commands.options.inputs import (
    Cflags,
    Define,
    Defsym,
    Files,
    Include,
    load_program,
    refuse_to_overwrite,
)
from spulab.commands.options.machine import CpuOption
from spulab.support.errors import Location, SpuError


def asm(
    files: Files,
    output: Annotated[str, typer.Option("--output", "-o", metavar="OUT.elf", help="The file to write.")],
    cpu: CpuOption = "cbe",
    include: Include = None,
    define: Define = None,
    defsym: Defsym = None,
    cflags: Cflags = None,
) -> None:
    """Assemble and link into an SPU ELF executable."""
    from spulab.isa.linking.elf import is_elf, write_executable
    from spulab.support.files import is_stream, write_atomically

    refuse_to_overwrite([output], files)
    if os.path.isfile(output) and not is_stream(output):
        with open(output, "rb") as file:
            start = file.read(4)
        if start and not is_elf(start):
            raise SpuError(
                "this is not an ELF file, so it may be a source; asm does not replace it", Location(output)
            )
    write_atomically(output, write_executable(load_program(files, include, define, defsym, cflags, cpu=cpu)))
