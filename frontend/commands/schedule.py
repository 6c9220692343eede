"""`spulab schedule`: rewrites assembly so that it runs faster."""

from __future__ import annotations

import contextlib
import json
import sys
from typing import Annotated, Any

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
from spulab.commands.options.scheduling import ClusterOption, DumpOption, EffortOption, WorkersOption
from spulab.support.errors import Location, SpuError

_PROMISES = "What you promise"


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
        bool, typer.Option(help="Overlap the iterations of loops, which takes more room.")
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
    effort: EffortOption = "default",
    workers: WorkersOption = None,
    cluster: ClusterOption = None,
    dump: DumpOption = None,
    include: Include = None,
    define: Define = None,
    defsym: Defsym = None,
    cflags: Cflags = None,
) -> None:
    """Rewrite assembly so that it computes the same and runs faster."""
    from spulab.commands.reports import schedule as schedule_report
    from spulab.scheduler.assembly import driver
    from spulab.scheduling.subjects import read_subject
    from spulab.support.executors import open_executor
    from spulab.support.files import is_stream, write_atomically

    refuse_to_overwrite([output], [file, profile] if profile else [file])
    if effort != "best" and (workers or cluster):
        raise SpuError("--workers and --cluster are for --effort best")
    options = source_options(include, define, defsym)
    subject = read_subject(file, options, cflags, cpu)
    searches = (
        open_executor(workers=workers, cluster=cluster) if effort == "best" else contextlib.nullcontext()
    )
    with searches as executor:
        scheduled = driver.schedule(
            subject.text,
            name=subject.name,
            effort=effort,
            no_alias=no_alias,
            functions=function or None,
            results=subject.results if results is None else results,
            profile=None if profile is None else _read_json(profile),
            pipeline=pipeline,
            repair_hazards=repair_hazards,
            cpu=cpu,
            executor=executor,
            dump=dump,
            include_dirs=options.include_dirs,
            defines=options.defines,
            defsyms=options.defsyms,
        )
    write_atomically(output, scheduled.text)
    stream = sys.stderr if is_stream(output) else sys.stdout
    if dump is not None:
        print(scheduled.dump, file=sys.stderr if as_json else stream)
    if as_json:
        print(json.dumps(scheduled.to_dict(), indent=2), file=stream)
    else:
        print(*schedule_report.lines(scheduled, no_alias=no_alias), sep="\n", file=stream)


def _read_json(path: str) -> Any:
    from spulab.support.files import read_bytes

    try:
        return json.loads(read_bytes(path)) or {}
    except (ValueError, RecursionError) as error:
        raise SpuError(f"the profile is not JSON: {error}", Location(path)) from None
