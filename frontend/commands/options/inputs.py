"""How every command turns its FILE arguments, and the options that go with them, into a Program."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from spulab.support.errors import Location, SpuError, shorten
from spulab.support.files import SOURCE_SUFFIXES, check_outputs, note_inputs

if TYPE_CHECKING:
    from spulab.isa.assembler.driver import SourceOptions
    from spulab.isa.processor import ProcessorLike
    from spulab.isa.program import Program

_PANEL = "Reading source"

Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...", help="Assembly (.s, .S), C, .o or .a files; an ELF executable; or a kernel."
    ),
]
Include = Annotated[
    list[str] | None,
    typer.Option("-I", metavar="DIR", help="Search DIR for included files.", rich_help_panel=_PANEL),
]
Define = Annotated[
    list[str] | None,
    typer.Option(
        "-D", metavar="NAME=VALUE", help="Define a macro for .S and .c files.", rich_help_panel=_PANEL
    ),
]
Defsym = Annotated[
    list[str] | None,
    typer.Option(
        "--defsym", metavar="NAME=VALUE", help="Define an assembler symbol.", rich_help_panel=_PANEL
    ),
]
Cflags = Annotated[
    str | None,
    typer.Option("--cflags", metavar="FLAGS", help="Flags for spu-gcc, after -O2.", rich_help_panel=_PANEL),
]


def load_program(
    files: Sequence[str],
    include: Sequence[str] | None = None,
    define: Sequence[str] | None = None,
    defsym: Sequence[str] | None = None,
    cflags: str | None = None,
    *,
    cpu: ProcessorLike = "cbe",
    allow_undefined: bool = False,
) -> Program:
    from spulab.kernels.packaging.loading import load_with_kernels

    options = source_options(include, define, defsym)
    return load_with_kernels(
        files,
        include_dirs=options.include_dirs,
        defines=options.defines,
        defsyms=options.defsyms,
        cflags=cflags or "",
        cpu=cpu,
        allow_undefined=allow_undefined,
    )


def refuse_to_overwrite(outputs: Sequence[str | os.PathLike[str] | None], files: Sequence[str]) -> None:
    """Before any long work. A file that is read later is caught when the output is written."""
    note_inputs(name for name in files if os.path.isfile(name))
    check_outputs(outputs)


def refuse_to_overwrite_with_reports(
    outputs: Sequence[str | os.PathLike[str] | None], files: Sequence[str]
) -> None:
    """A page, a graph or a dump is never meant to take a source file's place, even if that was not read."""
    refuse_to_overwrite(outputs, files)
    for output in (os.fspath(path) for path in outputs if path):
        if output.lower().endswith((*SOURCE_SUFFIXES, ".py")) and os.path.isfile(output):
            raise SpuError("the output would replace what seems to be a source file", Location(output))


def source_options(
    include: Sequence[str] | None, define: Sequence[str] | None, defsym: Sequence[str] | None
) -> SourceOptions:
    from spulab.isa.assembler.driver import SourceOptions

    macros = (text.partition("=") for text in define or ())
    symbols: dict[str, int] = {}
    for text in defsym or ():
        name, value = _symbol(text, symbols)
        symbols[name] = value
    return SourceOptions(
        include or (), {name: value if equals else "1" for name, equals, value in macros}, symbols
    )


def _symbol(text: str, earlier: dict[str, int]) -> tuple[str, int]:
    from spulab.isa.assembler.unit import Unit

    name, equals, value = (part.strip() for part in text.partition("="))
    try:
        if not name or not equals:
            raise SpuError("expected NAME=VALUE")
        return name, Unit("--defsym", (), earlier).constant(value)
    except SpuError as error:
        raise SpuError(f"--defsym {shorten(text)}: {error.cause}") from None
