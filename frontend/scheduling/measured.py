"""Scheduling for one run: it is made before and after, and must end the same and be no slower."""

from __future__ import annotations

import dataclasses
import tempfile
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from spulab.commands.options.setup import Setup, require_proper_end
from spulab.isa.processor import Processor
from spulab.isa.program import Program, prototype_at
from spulab.kernels.packaging.build import build
from spulab.kernels.packaging.catalogue import names_a_kernel
from spulab.scheduler.assembly.driver import Request, read_source
from spulab.scheduler.assembly.report import Measured, Scheduled
from spulab.scheduling.subjects import Subject
from spulab.simulator.profile import Profile
from spulab.simulator.run import Run
from spulab.simulator.system.journal import Diverged, Journal
from spulab.support.errors import SpuError

_ATTEMPTS = 3
_WHY = (
    "note: either a promise such as --no-alias or --results is false, or the run depends on where its code "
    "lies or on the time",
)


class _Outcome(NamedTuple):
    run: Run
    seen: dict[str, object]

    @property
    def cycles(self) -> int:
        return self.run.call_cycles or self.run.cycles


def refuse_symbolic_registers(subjects: Sequence[Subject], request: Request) -> None:
    for subject in subjects:
        if names_a_kernel(subject.name):
            continue
        for function in read_source(subject.text, dataclasses.replace(request, name=subject.name)).functions:
            if function.symbolic:
                raise SpuError(
                    f"--call runs the source, which cannot run: {function.name} has symbolic registers",
                    function.location,
                    ("note: schedule it once without --call, which gives them real ones",),
                )


def runnable(files: Sequence[str], load: Callable[[], Program], cpu: Processor) -> Program:
    """The code that is scheduled. Of a kernel, that is its generator's order."""
    if len(files) == 1 and names_a_kernel(files[0]):
        return build(files[0], scheduled=False, cpu=cpu).program
    return load()


def schedule_for_run(
    source: Program,
    setup: Setup,
    schedule: Callable[[Profile, Collection[str]], Scheduled],
    load: Callable[[str], Program],
    results: int | None,
) -> Scheduled:
    """`schedule` is given the run's profile, and the functions to leave as they are."""
    journal = Journal()
    before = _outcome(source, setup, journal, results)
    left: set[str] = set()
    attempts: list[tuple[Scheduled, _Outcome]] = []

    def attempt(left: Collection[str]) -> _Outcome:
        scheduled = schedule(before.run.profile, left)
        journal.rewind()
        try:
            after = _outcome(_loaded(scheduled.text, source, load), setup, journal, results)
        except Diverged:
            raise SpuError("the scheduled code's output differs, so nothing is written", notes=_WHY) from None
        for what in (what for what in before.seen if before.seen[what] != after.seen[what]):
            raise SpuError(f"the scheduled code leaves another {what}, so nothing is written", notes=_WHY)
        attempts.append((scheduled, after))
        return after

    for _ in range(_ATTEMPTS):
        slower = _slower_functions(before.run, attempt(left).run) - left
        if not slower:
            break
        left |= slower
    if min(after.cycles for _, after in attempts) > before.cycles:
        attempt(source.functions.keys())
    scheduled, after = min(attempts, key=lambda each: each[1].cycles)
    return dataclasses.replace(scheduled, measured=Measured(setup.call, before.cycles, after.cycles))


def _slower_functions(before: Run, after: Run) -> set[str]:
    old = before.profile.functions
    return {
        name
        for name, cost in after.profile.functions.items()
        if name is not None and name in old and cost.cycles > old[name].cycles
    }


def _loaded(text: str, source: Program, load: Callable[[str], Program]) -> Program:
    """With the source's prototypes, which its assembly has lost."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scheduled.s")
        path.write_text(text, encoding="utf-8", errors="surrogateescape")
        program = load(str(path))
    shared = program.functions.keys() & source.functions.keys()
    prototypes = {program.symbols[name]: prototype_at(source, source.symbols[name]) for name in shared}
    return dataclasses.replace(program, _prototypes=prototypes.get)


def _outcome(program: Program, setup: Setup, journal: Journal, results: int | None) -> _Outcome:
    spu = setup.machine(program, stdout=None)
    spu.host._files.journal = journal
    run = setup.start(spu)
    require_proper_end(run)
    host = spu.host
    words = run.result if run.reason == "return" and results != 0 else ()
    return _Outcome(
        run,
        {
            "ending": (run.reason, run.code),
            "result": _Words(
                words[:1] if run._prototype and run._prototype.result.size <= 4 else words, program
            ),
            "buffer": [spu.mem_read(span.start, len(span)) for span in run.buffers.values()],
            "main memory": host._memory.digest(),
            "mailbox": (host.mailbox, host.interrupt_mailbox),
        },
    )


@dataclasses.dataclass(eq=False)
class _Words:
    """An address counts as equal if it lies as far from the same symbol."""

    words: tuple[int, ...]
    program: Program

    def __eq__(self, other: object) -> bool:
        assert isinstance(other, _Words)
        pairs = zip(self.words, other.words, strict=True)
        return all(
            ours == theirs or self._place(ours) == other._place(theirs) is not None for ours, theirs in pairs
        )

    def _place(self, word: int) -> tuple[str, int] | None:
        symbols = self.program.symbols
        below = (name for name in symbols if name not in self.program.constants and symbols[name] <= word)
        name = max(below, key=lambda name: (symbols[name], name), default=None)
        return (name, word - symbols[name]) if name and word < self.program.end else None
