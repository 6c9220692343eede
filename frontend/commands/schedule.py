"""`spulab schedule`: rewrites assembly so that it runs faster."""

from __future__ import annotations

import contextlib
import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spulab.commands.options.inputs import (
    Cflags,
    Define,
    Defsym,
    Include,
    refuse_to_overwrite,
    source_options,
)
from spulab.commands.options.machine import CpuOption
from spulab.support.errors import Location, SpuError

if TYPE_CHECKING:
    from spulab.isa.assembler.driver import SourceOptions

_PROMISES, _SEARCH = "What you promise", "Searching"


def schedule(
    file: Annotated[str, typer.Argument(metavar="FILE", help="Assembly (.s, .S), C, or a kernel.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="OUT.s", help="The file to write.")],
    function: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Schedule only this function. May be repeated.")
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Place hints by `spulab run --profile --json`'s output."),
    ] = None,
    pipeline: Annotated[
        bool, typer.Option(help="Overlap the passes of loops, which takes more room.")
    ] = True,
    repair_hazards: Annotated[
        bool, typer.Option("--repair-hazards", help="Add the hbrp that the source lacks.")
    ] = False,
    cpu: CpuOption = "cbe",
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    no_alias: Annotated[
        bool,
        typer.Option(
            "--no-alias",
            help="Different pointer arguments and symbols lead to separate memory, as with restrict.",
            rich_help_panel=_PROMISES,
        ),
    ] = False,
    results: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            help="Functions return at most N registers from $3, which frees the others.",
            rich_help_panel=_PROMISES,
        ),
    ] = None,
    effort: Annotated[
        str, typer.Option(metavar="fast|default|best", help="best adds CP-SAT.", rich_help_panel=_SEARCH)
    ] = "default",
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help="Processes for CP-SAT. Default: one a core.", rich_help_panel=_SEARCH
        ),
    ] = None,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run CP-SAT on this Dask cluster.", rich_help_panel=_SEARCH),
    ] = None,
    include: Include = None,
    define: Define = None,
    defsym: Defsym = None,
    cflags: Cflags = None,
) -> None:
    """Rewrite assembly so that it computes the same and runs faster."""
    from spulab.commands.reports import schedule as schedule_report
    from spulab.scheduler.assembly import driver
    from spulab.support.executors import open_executor
    from spulab.support.files import write_atomically

    refuse_to_overwrite(output, [file, profile] if profile else [file])
    if effort != "best" and (workers or cluster):
        raise SpuError("--workers and --cluster are for --effort best")
    options = source_options(include, define, defsym)
    text, name = _assembly(file, options, cflags)
    searches = (
        open_executor(workers=workers, cluster=cluster) if effort == "best" else contextlib.nullcontext()
    )
    with searches as executor:
        scheduled = driver.schedule(
            text,
            name=name,
            effort=effort,
            no_alias=no_alias,
            functions=function or None,
            results=results,
            profile=None if profile is None else _read_json(profile),
            pipeline=pipeline,
            repair_hazards=repair_hazards,
            cpu=cpu,
            executor=executor,
            include_dirs=options.include_dirs,
            defines=options.defines,
            defsyms=options.defsyms,
        )
    write_atomically(output, scheduled.text)
    if as_json:
        print(json.dumps(scheduled.to_dict(), indent=2))
    else:
        print(*schedule_report.lines(scheduled, no_alias=no_alias), sep="\n")


def _assembly(file: str, options: SourceOptions, cflags: str | None) -> tuple[str, str]:
    """The text to schedule, and the name that its lines are counted under."""
    from spulab.isa.assembler.source import decode_source
    from spulab.isa.linking.elf import is_elf
    from spulab.isa.linking.loader import compile_c, split_flags
    from spulab.kernels.packaging.catalogue import names_a_kernel
    from spulab.support.files import read_bytes
    from spulab.support.toolchain import require_toolchain

    if names_a_kernel(file):
        from spulab.kernels.packaging.build import build

        built = build(file, scheduled=False)
        return built.assembly(), f"{built.kernel.name}.s"
    data = read_bytes(file)
    if is_elf(data) or data.startswith(b"!<arch>"):
        raise SpuError(
            "only source can be scheduled: machine code does not say which words are addresses",
            Location(file),
        )
    if file.endswith(".c"):
        toolchain = require_toolchain("a C file", Location(file))
        data = compile_c(toolchain, [file], options, ["-g0", *split_flags(cflags or ""), "-S"])
        file = f"{file.removesuffix('.c')}.s"
    return decode_source(data, file), file


def _read_json(path: str) -> Any:
    from spulab.support.files import read_bytes

    try:
        return json.loads(read_bytes(path)) or {}
    except (ValueError, RecursionError) as error:
        raise SpuError(f"the profile is not JSON: {error}", Location(path)) from None
