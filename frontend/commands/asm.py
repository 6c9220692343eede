"""`spulab asm`: assembles and links files into an ELF executable."""

from __future__ import annotations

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


def asm(
    files: Files,
    output: Annotated[str, typer.Option("--output", "-o", metavar="OUT.elf", help="The file to write.")],
    include: Include = None,
    define: Define = None,
    defsym: Defsym = None,
    cflags: Cflags = None,
) -> None:
    """Assemble and link into an SPU ELF executable."""
    from spulab.isa.linking.elf import write_executable
    from spulab.support.files import write_atomically

    refuse_to_overwrite(output, files)
    write_atomically(output, write_executable(load_program(files, include, define, defsym, cflags)))
