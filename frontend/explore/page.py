"""The pipeline viewer: recordings as one page that needs nothing else."""

from __future__ import annotations

import base64
import hashlib
import html
import os
import zlib
from collections.abc import Sequence
from importlib import resources
from typing import Any

import jinja2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from spulab.explore.recording import LONGEST_VIEW, Recording, record
from spulab.explore.structure import Structure
from spulab.simulator.arguments import Argument
from spulab.simulator.spu import Spu
from spulab.simulator.timing.hints import Miss
from spulab.support.errors import SpuError
from spulab.support.files import write_atomically

_SMALLEST_FOLD = 200
"""Instructions."""
_MOST_VALUES = 100_000
"""Values do not compress, so only those of the instructions first on show are in the page."""
_SCRIPTS = ("view_run.js", "view_timeline.js", "view_panes.js", "view_main.js")


class Page:
    """The viewer's page. In Jupyter it shows itself."""

    def __init__(self, recordings: Sequence[Recording]) -> None:
        self.html: str = _render(recordings)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, self.html)

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" title="SPU pipeline" style="width:100%;height:40em;border:0"'
        note = "<p><small>The viewer needs a trusted notebook: run the cell if it is missing.</small></p>"
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>{note}'


def view(spu: Spu, function: str | int, *arguments: Argument, against: Spu | None = None) -> Page:
    """Calls the function as `spu.call` does, and shows the run; with `against`, beside that machine's."""
    machines = [spu] if against is None else [spu, against]
    if not all(isinstance(machine, Spu) for machine in machines):
        raise SpuError("view takes a spulab.Spu, and so does its `against`")
    # The first call writes its buffers back, and the second must start from the same contents.
    copies = [a.copy() if isinstance(a, bytearray | np.ndarray) else a for a in arguments]

    def recorded(machine: Spu, given: Sequence[Argument]) -> Recording:
        return record(str(function), machine, lambda: machine.call(function, *given, trace=True))

    return Page([recorded(*pair) for pair in zip(machines, (arguments, copies), strict=False)])


def _render(recordings: Sequence[Recording]) -> str:
    folder = resources.files("spulab.explore") / "templates"
    style, template, *scripts = (
        (folder / n).read_text("utf-8") for n in ("view.css", "view.html.j2", *_SCRIPTS)
    )
    script = "\n".join(scripts)
    page = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(template)
    return page.render(
        title=" against ".join(recording.title for recording in recordings).encode(errors="replace").decode(),
        runs=[_describe(recording) for recording in recordings],
        style=style,
        script=script,
        style_hash=_base64(hashlib.sha256(style.encode()).digest()),
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
    )


def _describe(recording: Recording) -> dict[str, Any]:
    run = recording.run
    trace, program, structure = run.trace, run.program, Structure(run)
    indexes = np.arange(len(trace))
    folds = _folds(recording, structure)
    path, path_cycles = structure.critical_path
    misses = np.full(len(trace), -1)
    misses[list(trace.mispredict_causes)] = list(map(list(Miss).index, trace.mispredict_causes.values()))
    valued = _valued(structure, folds)
    labels = {span.start: name for name, span in program.functions.items()}
    code = []
    for item in structure.code:
        line = program.lines.get(item.address)
        code.append(
            [
                *(item.address, str(item), item.definition.summary),
                *(run.cpu.pipe_of(item.definition), run.cpu.latency_of(item.definition)),
                *(item.reads, item.write, labels.get(item.address)),
                *((str(line.location), line.text) if line else (None, None)),
            ]
        )
    return {
        "title": recording.title,
        "report": run.to_dict(),
        "cut": run.reason == "hook" and len(trace) == LONGEST_VIEW,
        "causes": list(run.stalls),
        "misses": [miss.value for miss in Miss],
        "criticalCycles": path_cycles,
        "code": code,
        "folds": folds,
        # Differences repeat from pass to pass, so a loop compresses to almost nothing.
        "columns": {
            "which": _packed(np.diff(structure.which, prepend=0)),
            "cycle": _packed(np.diff(trace.cycles, prepend=0)),
            "cause": _packed(trace.causes),
            "miss": _packed(misses),
            "register": _packed(trace.registers),
            "waitsBack": _packed(np.where(trace.waited_for < 0, 0, indexes - trace.waited_for)),
            "critical": _packed(np.isin(indexes, path)),
            "valued": _packed(np.diff(valued, prepend=0)),
            "values": _packed(np.frombuffer(recording.results, np.int32).reshape(-1, 4)[valued]),
            "initial": _packed(np.frombuffer(recording.initial, np.int32)),
        },
    }


def _folds(recording: Recording, structure: Structure) -> list[tuple[int, int, int, str]]:
    """Each loop but for its first two passes, of which the second is a steady one, and its last."""
    folds = []
    names: dict[int, str] = {}
    for address, repeats in structure.loops:
        if len(repeats) > 2 and repeats[-1] - repeats[1] >= _SMALLEST_FOLD:
            name = names.get(address) or names.setdefault(address, recording.run.program.describe(address))
            folds.append((repeats[1], repeats[-1], len(repeats) - 2, name))
    return sorted(folds, key=lambda fold: (fold[0], -fold[1]))


def _valued(structure: Structure, folds: Sequence[tuple[int, int, int, str]]) -> NDArray[np.intp]:
    """The instructions on show that write a register, and the last writers that each fold hides."""
    writes = np.array([-1 if item.write is None else item.write for item in structure.code], int)[
        structure.which
    ]
    wanted = np.ones(len(writes), bool)
    hidden_until = 0
    for start, end, *_ in folds:
        if start >= hidden_until:
            wanted[start:end], hidden_until = False, end
            wanted[end - 1 - np.unique(writes[start:end][::-1], return_index=True)[1]] = True
    return np.flatnonzero(wanted & (writes >= 0))[:_MOST_VALUES]


def _packed(numbers: ArrayLike) -> str:
    """Little-endian words, first all their lowest bytes, then all their second, and so on."""
    planes = np.ascontiguousarray(numbers, "<i4").reshape(-1).view(np.uint8).reshape(-1, 4).T
    return _base64(zlib.compress(planes.tobytes()))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
