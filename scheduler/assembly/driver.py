"""`spulab.schedule`: reads a file, runs the passes on each function, prints the result and
checks its bytes."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

from spulab.isa.assembler.driver import Assembler, SourceOptions
from spulab.isa.assembler.statements import parse_file
from spulab.isa.processor import ProcessorLike, processor
from spulab.scheduler.assembly.lifting import Lifter, claims_about
from spulab.scheduler.assembly.liveness import MOST_RESULTS
from spulab.scheduler.assembly.output import Printer
from spulab.scheduler.assembly.profiles import apply_profile
from spulab.scheduler.assembly.reading import read
from spulab.scheduler.assembly.report import Scheduled
from spulab.scheduler.assembly.reporting import report_on
from spulab.scheduler.assembly.source import Source, offsets_of
from spulab.scheduler.assembly.variants import fastest
from spulab.scheduler.block.search import effort_of
from spulab.scheduler.check.claims import Counterpart, WrongSchedule, items_of
from spulab.scheduler.check.decoding import Assembled
from spulab.scheduler.check.file import Kept, Restructured, Rewritten, WrongFunction, check_file
from spulab.scheduler.compilation import Settings
from spulab.scheduler.ir.function import Function
from spulab.scheduler.layout.code import as_written
from spulab.scheduler.passes import Dump
from spulab.simulator.profile import Profile
from spulab.support.errors import Location, SpuError, did_you_mean, shorten
from spulab.support.progress import track


def schedule(
    text: str,
    *,
    name: str = "<source>",
    effort: str = "default",
    no_alias: bool = False,
    functions: Iterable[str] | None = None,
    results: int | Mapping[str, int] | None = None,
    profile: Profile | Mapping[str, Any] | None = None,
    pipeline: bool = True,
    repair_hazards: bool = False,
    cpu: ProcessorLike = "cbe",
    executor: Executor | None = None,
    dump: str | None = None,
    include_dirs: Sequence[str | os.PathLike[str]] = (),
    defines: Mapping[str, str | int] | None = None,
    defsyms: Mapping[str, int] | None = None,
    preprocess: bool | None = None,
) -> Scheduled:
    """Rewrites assembly so that it computes the same and runs faster.

    `no_alias` promises that a function's pointer arguments and symbols lead to separate memory. `functions`
    names the only ones to schedule. `results` is how many registers from `$3` global functions return, for
    all or by name. `profile` is a run's. At `effort="best"`, searches run on `executor` if there is one.
    `dump` names the pass after which to keep the IR. The last four arguments are those of `assemble`.
    """
    settings = Settings(processor(cpu), effort_of(effort), pipeline, repair_hazards, executor)
    options = SourceOptions(include_dirs, defines or {}, defsyms or {}, preprocess, settings.cpu.instructions)
    functions = [functions] if isinstance(functions, str) else functions
    return schedule_file(text, Request(name, options, no_alias, functions, results, profile, dump), settings)


@dataclass(frozen=True)
class Request:
    """What is asked for one file."""

    name: str
    options: SourceOptions
    no_alias: bool = False
    functions: Iterable[str] | None = None
    results: int | Mapping[str, int] | None = None
    profile: Profile | Mapping[str, Any] | None = None
    dump: str | None = None
    reserved: frozenset[int] = frozenset()
    lines: Mapping[int, Location] | None = None
    """For a compiler's output, where each line came from."""
    is_part: bool = False
    """Whether `functions` and `profile` are also about other files."""
    measured_by_others: Mapping[str, str] = field(default_factory=dict)
    """The names that other files count on from, each with that file's name."""
    left_alone: Collection[str] = ()


def read_source(text: str, request: Request) -> Source:
    file = parse_file(text, request.name, request.options, symbolic_registers=True)
    if lines := request.lines:
        moved = (replace(s, location=lines.get(s.location.line, s.location)) for s in file.statements)
        file = file._replace(statements=list(moved))
    return read(file)


def schedule_file(text: str, request: Request, settings: Settings) -> Scheduled:
    name, dumped = request.name, None if request.dump is None else Dump(request.dump)
    source = read_source(text, request)
    _select(source, request)
    if request.profile is not None:
        apply_profile(request.profile, source, lenient=request.is_part)
    lifter = Lifter(source, _result_counts(source, request.results), settings.cpu)
    printer = Printer(source, name, settings.cpu)

    reports, rewritten = [], []
    for function in track(source.functions, "Scheduling"):
        if not function.symbolic and not any(block.selected for block in function.blocks):
            continue
        lifter.lift(function, no_alias=request.no_alias, reserved=request.reserved)
        compilation = fastest(function, settings, printer.advance_to(function), dumped)
        reports.append(report_on(compilation, lifter.liveness.results(function)))
        if layout := compilation.layout:
            spans = offsets_of(function), printer.replace(function, layout)
            items = list(items_of(as_written(function))), list(items_of(layout))
            claims, between = claims_about(function), _restructured(compilation.function)
            rewritten.append(
                Rewritten(function.name, source.extents[function].section, *spans, *items, claims, between)
            )
    output = printer.finish()
    _check(source, output, printer.kept, rewritten, settings, name)
    return Scheduled(text=output, cpu=settings.cpu.name, functions=tuple(reports), dump=str(dumped or ""))


def _restructured(function: Function) -> Restructured | None:
    if function.original is None:
        return None
    counterparts = {
        block.index: Counterpart(block.stands_for, block.covers, block.assumes)
        for block in function.blocks
        if block.stands_for is not None
    }
    return Restructured(list(items_of(as_written(function))), counterparts, claims_about(function))


def _check(
    source: Source, output: str, kept: list[Kept], rewritten: list[Rewritten], settings: Settings, name: str
) -> None:
    instructions = settings.cpu.instructions
    try:
        assembled = Assembler("the scheduled code", SourceOptions(instructions=instructions)).run(output)
    except SpuError as error:
        advice = ["Pipelined loops take more room; try without them, or with fewer functions."]
        notes = tuple(advice if settings.pipeline else ())
        raise SpuError(
            f"the scheduled code does not assemble: {error.cause}", Location(name), notes
        ) from None
    try:
        check_file(
            Assembled(source.assembled, instructions), Assembled(assembled, instructions), kept, rewritten
        )
    except WrongSchedule as fault:
        what, place = "the text", Location(name)
        if isinstance(fault, WrongFunction):
            what = f"the schedule of {fault.name}"
            place = next(function.location for function in source.functions if function.name == fault.name)
        raise SpuError(f"the checker refused {what}, which is a fault of spulab's: {fault}", place) from fault


def _result_counts(source: Source, results: int | Mapping[str, int] | None) -> dict[Function, int]:
    if results is None:
        return {}
    by_name = results if isinstance(results, Mapping) else {f.name: results for f in source.functions}
    for count in results.values() if isinstance(results, Mapping) else [results]:
        if count not in range(MOST_RESULTS + 1):
            raise SpuError(f"a function returns from 0 to {MOST_RESULTS} registers, not {count}")
    counts = {}
    for function in source.functions:
        # A function with several global entries returns for each.
        names = {function.name} | {
            name for b in function.blocks for name in b.names if name in source.exported
        }
        if not isinstance(results, Mapping):
            counts[function] = by_name[function.name]
        elif names <= by_name.keys():
            counts[function] = max(by_name[name] for name in names)
    return counts


def _select(source: Source, request: Request) -> None:
    for name in sorted(request.measured_by_others.keys() & source.blocks.keys() & source.exported):
        source.pin_from(name, f"{request.measured_by_others[name]} counts on from the address of {name}")
    for name in sorted(source.blocks.keys() & request.left_alone):
        source.blocks[name].function.pin("the run was no faster with it scheduled")
    if request.functions is None:
        return
    chosen: set[Function] = set()
    for name in request.functions:
        if name in source.blocks:
            chosen.add(source.blocks[name].function)
        elif not request.is_part:
            known = [function.name for function in source.functions]
            cause = f"there is no function '{shorten(name)}'{did_you_mean(name, known)}"
            raise SpuError(cause, Location(request.name))
    for block in source.all_blocks():
        block.selected &= block.function in chosen
