"""`spulab bench`, the main job."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from spulab.commands.options.machine import CpuOption
from spulab.support.errors import Location, SpuError
from spulab.support.files import check_outputs


def bench(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[KERNEL]...",
            help="Names, or generators in FILE.py. Default: the X25519 kernels, or --check's.",
        ),
    ] = None,
    cpu: CpuOption = "cbe",
    save: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Store the cycles in this baseline.")
    ] = None,
    check: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Compare the cycles with this baseline.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Generate, schedule, run and check kernels, and compare their cycles with the published ones.

    Exits with 1 if a result is wrong, or if --check finds a regression.
    """
    from spulab.commands.reports import bench as bench_report
    from spulab.isa.processor import processor
    from spulab.kernels.packaging.catalogue import ENTRIES, find_kernel
    from spulab.kernels.packaging.measure import measure
    from spulab.regression import baseline, benchmarks

    # Whatever can be refused is refused before the long work.
    model = processor(cpu)
    if save:
        baseline.read_if_there(save)
        check_outputs([save], updating=True)
    records = baseline.read(check) if check else {}
    if check and not names:
        names = _recorded_kernels(map(baseline.owner_of, records), check)
    kernels = [find_kernel(name) for name in dict.fromkeys(names or [e.name for e in ENTRIES if e.headline])]
    if len({kernel.name for kernel in kernels}) < len(kernels) and (save or check):
        raise SpuError("a baseline cannot tell apart two kernels of one name")

    measurements = [measurement for kernel in kernels for measurement in measure(kernel, model)]
    right = all(measurement.right for measurement in measurements)
    regressions, improvements, incomparable = (
        benchmarks.compare(records, measurements) if check else ([], [], [])
    )
    if as_json:
        changes = {"regressions": regressions + incomparable, "improvements": improvements} if check else {}
        print(json.dumps(bench_report.as_json(measurements, model) | changes, indent=2))
    else:
        bench_report.show(measurements, model)
        if check:
            verdict = f"Against {check}: {len(regressions)} regressed, {len(improvements)} improved."
            if incomparable:
                verdict += f" {len(incomparable)} cannot be compared; --save alone records them anew."
            print("", *improvements, *regressions, *incomparable, verdict, sep="\n")
    if regressions or incomparable or not right:
        if save:
            print(f"spulab: {save} is left as it was, since the run failed", file=sys.stderr)
        raise typer.Exit(1)
    if save:
        benchmarks.save(save, measurements)


def _recorded_kernels(owners: Iterable[str], path: Path) -> list[str]:
    """A baseline can ask only for built-in kernels, never for a file to be run."""
    from spulab.kernels.packaging.catalogue import kernel_names

    names = list(dict.fromkeys(owners))
    if unknown := [name for name in names if name not in kernel_names()]:
        raise SpuError(
            f"'{unknown[0]}' is not a built-in kernel; name the kernels to check", Location(str(path))
        )
    if not names:
        raise SpuError("the baseline is empty; name the kernels to check", Location(str(path)))
    return names
