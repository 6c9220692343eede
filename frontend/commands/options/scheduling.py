"""The options that steer the scheduler, in the commands that share them."""

from __future__ import annotations

from typing import Annotated

import typer

_SEARCH = "Searching"

DumpOption = Annotated[
    str | None,
    typer.Option("--dump", metavar="PASS", help="Print the IR after this pass, such as values or layout."),
]
EffortOption = Annotated[
    str,
    typer.Option("--effort", metavar="fast|default|best", help="best adds CP-SAT.", rich_help_panel=_SEARCH),
]
WorkersOption = Annotated[
    int | None,
    typer.Option(
        "--workers",
        metavar="N",
        min=1,
        help="Processes to use. Default: one a core.",
        rich_help_panel=_SEARCH,
    ),
]
ClusterOption = Annotated[
    str | None,
    typer.Option("--cluster", metavar="ADDRESS", help="Use this Dask cluster.", rich_help_panel=_SEARCH),
]
