"""`spulab timing`: the pipeline listing of code that is not run."""

from __future__ import annotations

import json
from typing import Annotated

import typer

from spulab.commands.options import inputs
from spulab.commands.options.machine import CpuOption


def timing(
    files: inputs.Files,
    function: Annotated[str | None, typer.Option(metavar="NAME", help="List only this function.")] = None,
    graph: Annotated[
        str | None, typer.Option(metavar="OUT.dot", help="Also write the dependence graph, for Graphviz.")
    ] = None,
    cpu: CpuOption = "cbe",
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    include: inputs.Include = None,
    define: inputs.Define = None,
    defsym: inputs.Defsym = None,
    cflags: inputs.Cflags = None,
) -> None:
    """List each instruction's cycles without running it, and say what limits each block and loop."""
    from spulab.explore import listing
    from spulab.isa.processor import processor
    from spulab.support.files import write_atomically

    inputs.refuse_to_overwrite_with_reports([graph], files)
    model = processor(cpu)
    program = inputs.load_program(files, include, define, defsym, cflags, cpu=model, allow_undefined=True)
    result = listing.timing(program, function=function, cpu=model)
    if graph:
        write_atomically(graph, result.graph())
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
