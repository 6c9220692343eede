"""`spulab kernels`."""

from __future__ import annotations

import json
from typing import Annotated, Any

import typer

JSON_VERSION = 1


def kernels(
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[KERNEL]...", help="List only these. FILE.py works too.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """List the kernels and their functions."""
    from spulab.kernels.packaging.catalogue import ENTRIES

    if names:
        listed = [_describe(name) for name in names]
    else:
        # A family with many sizes is shown once, by its smallest.
        listed = [
            {**_describe(name), "family": f"{entry.pattern}, where {entry.offer}", "sizes": list(entry.sizes)}
            if isinstance(entry.sizes, range)
            else _describe(name)
            for entry in ENTRIES
            for name in (entry.names[:1] if isinstance(entry.sizes, range) else entry.names)
        ]
    if as_json:
        print(json.dumps({"version": JSON_VERSION, "kernels": listed}, indent=2))
    else:
        print("\n\n".join(map(_text, listed)))


def _describe(name: str) -> dict[str, Any]:
    from spulab.kernels.packaging.catalogue import find_kernel

    kernel = find_kernel(name)
    functions = [
        {"name": e.name, "declaration": e.declaration, "description": e.description, "streams": e.streams}
        for e in kernel.exports
    ]
    return {"name": kernel.name, "description": kernel.description, "functions": functions}


def _text(kernel: dict[str, Any]) -> str:
    family = [f"{kernel['family']}. For example:"] if "family" in kernel else []
    functions = [f"    {f['declaration']}\n        {f['description']}" for f in kernel["functions"]]
    return "\n".join([*family, f"{kernel['name']}: {kernel['description']}", *functions])
