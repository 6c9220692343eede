"""`spulab toolchain`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from spulab.support.errors import SpuError


def toolchain(
    install_packages: Annotated[
        bool, typer.Option("--install-packages", help="apt-get what the host lacks.")
    ] = False,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A Debian mirror to use beside the machine's own.")
    ] = None,
    sources: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Download nothing: the source archives are in this folder."),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Compilers to run at once. Default: one a core.")
    ] = None,
    keep_sources: Annotated[
        bool, typer.Option("--keep-sources", help="Keep all sources and build folders.")
    ] = False,
) -> None:
    """Build spu-gcc, spu-g++ and binutils in spulab's cache. After an interruption it goes on."""
    from spulab.support.toolchain_build.steps import build_toolchain

    if mirror and sources:
        raise SpuError("give --mirror or --sources, not both")
    programs = build_toolchain(
        jobs=jobs, mirror=mirror, folder=sources, install_packages=install_packages, keep_sources=keep_sources
    )
    print(f"The SPU toolchain is in {programs}.")
