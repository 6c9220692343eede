"""`spulab.schedule`: the row of passes over a whole file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from spulab.isa.assembler.driver import SourceOptions
from spulab.isa.assembler.statements import read_statements
from spulab.isa.processor import Processor, processor
from spulab.scheduler.assembly.blocks import Settings
from spulab.scheduler.assembly.calls import CallGraph
from spulab.scheduler.assembly.expectations import Expectations, read_profile
from spulab.scheduler.assembly.function import FunctionScheduler
from spulab.scheduler.assembly.liveness import MOST_RESULTS, Liveness
from spulab.scheduler.assembly.loops import find_loops
from spulab.scheduler.assembly.origins import Tracker, assign_regions, pin_measured_code
from spulab.scheduler.assembly.output import write_file
from spulab.scheduler.assembly.reading import is_constant, read
from spulab.scheduler.assembly.report import Scheduled
from spulab.scheduler.assembly.source import Function, Source
from spulab.scheduler.block.driver import Effort
from spulab.scheduler.check.block import WrongSchedule
from spulab.scheduler.layout.code import Layout
from spulab.support.errors import Location, SpuError, did_you_mean, shorten
from spulab.support.progress import track


def schedule(
    text: str,
    *,
    name: str = "<source>",
    effort: str = "default",
    no_alias: bool = False,
    functions: Iterable[str] | None = None,
    results: int | None = None,
    profile: Mapping[str, Any] | None = None,
    pipeline: bool = True,
    repair_hazards: bool = False,
    cpu: Processor | str = "cbe",
    executor: Executor | None = None,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    defines: Mapping[str, str | int] | None = None,
    defsyms: Mapping[str, int] | None = None,
    preprocess: bool | None = None,
) -> Scheduled:
    """Rewrites assembly so that it computes the same and runs faster.

    `no_alias` promises that a function's pointer arguments and symbols lead to separate memory. `functions`
    names the only ones to schedule. `results` is how many registers from `$3` global functions return.
    `profile` is a run's `profile.to_dict()`. At `effort="best"`, searches run on `executor` if there is one.
    The last four arguments are those of `assemble`.
    """
    if effort not in list(Effort):
        raise SpuError(f"unknown effort '{effort}'; choose from {', '.join(Effort)}")
    if results is not None and results not in range(MOST_RESULTS + 1):
        raise SpuError(f"a function returns from 0 to {MOST_RESULTS} registers, not {results}")
    settings = Settings(processor(cpu), Effort(effort), pipeline, repair_hazards, executor)
    options = SourceOptions(include_dirs, defines or {}, defsyms or {}, preprocess)
    source = read(read_statements(text, name, options, symbolic_registers=True))
    _select(source, [functions] if isinstance(functions, str) else functions, name)
    tallies = {} if profile is None else read_profile(profile, source)

    graph = CallGraph(source)
    trackers = {function: Tracker(function, graph) for function in source.functions}
    pin_measured_code(list(trackers.values()), graph)
    liveness = Liveness(graph, trackers, results)
    read_only = _read_only(source, trackers.values())
    layouts: dict[Function, Layout] = {}
    reports = []
    for function in track(source.functions, "Scheduling"):
        if not function.symbolic and not any(block.selected for block in function.blocks):
            continue
        expected = Expectations(function, graph, tallies)
        loops = find_loops(function, graph, expected.likely)
        groups = [loop.blocks for loop in loops if loop.innermost]
        in_loops = {block for blocks in groups for block in blocks}
        groups += ((block,) for block in function.blocks if block not in in_loops)
        assign_regions(trackers[function], groups, read_only, no_alias=no_alias)
        try:
            layout, report = FunctionScheduler(function, loops, graph, liveness, expected, settings).run()
        except WrongSchedule as fault:
            raise _refusal(f"the schedule of {function.name}", fault, function.location) from fault
        layouts |= {function: layout} if layout else {}
        reports.append(report)
    try:
        output = write_file(source, layouts, name, settings.cpu)
    except WrongSchedule as fault:
        raise _refusal("the text", fault, Location(name)) from fault
    except SpuError as error:
        advice = ("Pipelined loops take more room; try without them, or with fewer functions.",) * pipeline
        raise SpuError(
            f"the scheduled code does not assemble: {error.cause}", Location(name), advice
        ) from None
    return Scheduled(text=output, cpu=settings.cpu.name, functions=tuple(reports))


def _refusal(what: str, fault: WrongSchedule, location: Location) -> SpuError:
    return SpuError(f"the checker refused {what}, which is a fault of spulab's: {fault}", location)


def _select(source: Source, names: Iterable[str] | None, file: str) -> None:
    if names is None:
        return
    chosen: set[Function] = set()
    for name in names:
        if name not in source.blocks:
            known = [function.name for function in source.functions]
            raise SpuError(
                f"there is no function '{shorten(name)}'{did_you_mean(name, known)}", Location(file)
            )
        chosen.add(source.blocks[name].function)
    for block in source.all_blocks():
        block.selected &= block.function in chosen


def _read_only(source: Source, trackers: Iterable[Tracker]) -> set[str]:
    """The labels of constant data, in sections that no instruction is seen to store to."""
    stored = {source.labels[name].section for t in trackers for name in t.stored_to if name in source.labels}
    return {
        name for name, label in source.labels.items() if is_constant(label) and label.section not in stored
    }
