"""`spulab emit`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def emit(
    kernel: Annotated[
        str, typer.Argument(metavar="KERNEL", help="A kernel's name, or a generator in FILE.py.")
    ],
    folder: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write to.")],
    unscheduled: Annotated[
        bool, typer.Option("--unscheduled", help="Leave the instructions in the generator's order.")
    ] = False,
    prefix: Annotated[
        str,
        typer.Option(
            metavar="NAME", help="Put this before each symbol, so that kernels can be linked together."
        ),
    ] = "",
) -> None:
    """Write a kernel's assembly, its C header, a self-test and a Makefile for spu-gcc."""
    from spulab.kernels.packaging.build import build
    from spulab.kernels.packaging.emit import emit as write_files

    for path in write_files(build(kernel, scheduled=not unscheduled), folder, prefix=prefix):
        print(path)
