"""Schedules several files with each other in mind, into one."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from spulab.isa.assembler.driver import SourceOptions
from spulab.scheduler.assembly.driver import Request, read_source, schedule_file
from spulab.scheduler.assembly.joining import joined
from spulab.scheduler.assembly.lifting import measured_names
from spulab.scheduler.assembly.report import Scheduled
from spulab.scheduler.compilation import Settings
from spulab.scheduling.subjects import Subject
from spulab.support.errors import SpuError, shorten


def schedule_together(subjects: Sequence[Subject], request: Request, settings: Settings) -> Scheduled:
    requests = [
        replace(
            request,
            name=subject.name,
            results=subject.results if request.results is None else request.results,
            lines=subject.lines,
            is_part=request.is_part or len(subjects) > 1,
        )
        for subject in subjects
    ]
    measured: dict[str, str] = {}
    if any(each.is_part for each in requests):
        sources = [read_source(subject.text, each) for subject, each in zip(subjects, requests, strict=True)]
        for subject, source in zip(subjects, sources, strict=True):
            measured |= dict.fromkeys(measured_names(source), subject.name)
        for name in request.functions or ():
            if not any(name in source.blocks for source in sources):
                raise SpuError(f"there is no function '{shorten(name)}'")
    parts = {
        subject.name: schedule_file(subject.text, replace(each, measured_by_others=measured), settings)
        for subject, each in zip(subjects, requests, strict=True)
    }
    options = SourceOptions(instructions=settings.cpu.instructions)
    return Scheduled(
        text=joined({name: part.text for name, part in parts.items()}, options),
        cpu=settings.cpu.name,
        functions=tuple(function for part in parts.values() for function in part.functions),
        dump="\n\n".join(part.dump for part in parts.values()),
    )
