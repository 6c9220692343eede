"""Pictures as SVG inside `<img>`, which needs no script, outlives sanitisers, and cannot touch the page.

Each has a background of its own, so it is legible even where it guesses the theme wrongly. Whatever a colour
says, a letter, a pattern or a label says too.
"""

from __future__ import annotations

import base64
import html
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spulab.explore.listing import as_written
from spulab.jupyter.markup import Html, number
from spulab.simulator.run import Run
from spulab.simulator.timing.step import Stall
from spulab.simulator.trace import Executed
from spulab.support.errors import counted, shorten

_MOST_INSTRUCTIONS, _MOST_CYCLES, _TASTE = 40, 120, 24
_ROW, _LETTER, _MARGIN = 17, 7.3, 10
_PLOT_WIDTH = 560
_MOST_BINS = 140
_PIPES = ("even", "odd")
_STYLE = """
svg{--paper:#fff;--ink:#1b1f24;--faint:#59636e;--rule:#dde1e6;--even:#0b62b8;--odd:#a85400}
@media(prefers-color-scheme:dark){
svg{--paper:#15181c;--ink:#e8ebef;--faint:#a3adb8;--rule:#363c44;--even:#6cb2f7;--odd:#f2a94f}}
text{font:12px Menlo,Consolas,'DejaVu Sans Mono',monospace;fill:var(--ink);white-space:pre}
.paper{fill:var(--paper)}.faint{fill:var(--faint)}.rule{fill:var(--rule)}.even{fill:var(--even)}
.odd{fill:var(--odd)}.latency{opacity:.45}.wait{fill:url(#hatch);stroke:var(--faint);stroke-width:.5}
text.mark{fill:var(--paper);font-size:10px;font-weight:bold}
"""
_HATCH = (
    '<pattern id="hatch" width="4" height="4" patternUnits="userSpaceOnUse" patternTransform="rotate(45)">'
    '<rect class="faint" width="1" height="4"/></pattern>'
)
_CAUSES = {
    Stall.MISPREDICT: "after a mispredict",
    Stall.HINT: "for its hint",
    Stall.DOUBLE: "after double precision",
    Stall.FP7: "after an FP7",
    Stall.CHANNEL: "for a channel",
    Stall.FETCH: "for instruction fetch",
}


class _Canvas:
    """Grows to hold what is drawn on it."""

    def __init__(self) -> None:
        self._shapes: list[str] = []
        self._width = self._height = 0.0

    def box(self, x: float, y: float, width: float, height: float, kind: str) -> None:
        if width > 0 and height > 0:
            size = f'width="{width:.1f}" height="{height:.1f}"'
            self._add(f'<rect class="{kind}" x="{x:.1f}" y="{y:.1f}" {size}/>', x + width, y + height)

    def text(self, x: float, y: float, text: str, kind: str = "", anchor: str = "start") -> None:
        """In the row whose top is `y`."""
        place = f'x="{x:.1f}" y="{y + 12.5:.1f}" text-anchor="{anchor}"'
        right = x + len(text) * _LETTER * {"start": 1, "middle": 0.5, "end": 0}[anchor]
        self._add(f'<text class="{kind}" {place}>{html.escape(text)}</text>', right, y + _ROW)

    def _add(self, shape: str, right: float, bottom: float) -> None:
        self._shapes.append(shape)
        self._width, self._height = max(self._width, right), max(self._height, bottom)

    def image(self, description: str) -> Html:
        width, height = round(self._width) + 2 * _MARGIN, round(self._height) + 2 * _MARGIN
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}"><style>{_STYLE}</style>{_HATCH}'
            '<rect class="paper" width="100%" height="100%" rx="4"/>'
            f'<g transform="translate({_MARGIN} {_MARGIN})">{"".join(self._shapes)}</g></svg>'
        )
        source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
        return Html(
            f'<div><img src="{source}" alt="{html.escape(description)}" style="max-width:100%"></div>'
        )


class Bar(NamedTuple):
    label: str
    value: float
    kind: str = "faint"
    """"even", "odd", "faint", or "wait" for hatching."""
    remark: str = ""


def bars(title: str, rows: Sequence[Bar]) -> Html:
    canvas = _Canvas()
    labels = [shorten(row.label, 36) for row in rows]
    left = (max(map(len, labels)) + 1) * _LETTER
    scale = 0.7 * _PLOT_WIDTH / (max(row.value for row in rows) or 1)
    canvas.text(0, 0, title, "faint")
    for n, (label, row) in enumerate(zip(labels, rows, strict=True), 1):
        canvas.text(0, n * _ROW, label)
        canvas.box(left, n * _ROW + 3, row.value * scale, _ROW - 5, row.kind)
        canvas.text(left + row.value * scale + 6, n * _ROW, f"{number(row.value)} {row.remark}".rstrip())
    values = "; ".join(f"{label} {number(row.value)}" for label, row in zip(labels, rows, strict=True))
    return canvas.image(f"{title}: {values}")


def first_steps(run: Run) -> list[Executed]:
    """All of the trace if one diagram holds it, and otherwise a taste."""
    steps = itertools.islice(run.trace, _TASTE if run.instructions > _MOST_INSTRUCTIONS else None)
    return [step for step in steps if step.cycle < _MOST_CYCLES]


def pipeline(run: Run, steps: Sequence[Executed]) -> Html:
    """A row for each instruction and a column for each cycle: its wait, its issue, and its latency."""

    def latency(step: Executed) -> int:
        return 1 if step.instruction.write is None else run.cpu.latency_of(step.instruction.definition)

    canvas = _Canvas()
    texts = (as_written(run.program, step.instruction).partition("#")[0].rstrip() for step in steps)
    labels = [
        f"{step.instruction.address:3x}  {shorten(text, 29)}" for step, text in zip(steps, texts, strict=True)
    ]
    left = (max(16, *map(len, labels)) + 2) * _LETTER
    cycles = min(max(step.cycle + latency(step) for step in steps), _MOST_CYCLES + 16)
    pitch = min(16, _PLOT_WIDTH / cycles)
    canvas.text(0, 0, "address", "faint")
    canvas.text(left - _LETTER, 0, "cycle", "faint", "end")
    for cycle in range(cycles + 1):
        if pitch > 10 or cycle % 5 == 0:
            canvas.box(left + cycle * pitch, _ROW, 0.7, len(steps) * _ROW, "rule")
        if cycle % (5 if pitch > 6 else 10) == 0:
            canvas.text(left + (cycle + 0.5) * pitch, 0, str(cycle), "faint", "middle")
    for n, (label, step) in enumerate(zip(labels, steps, strict=True), 1):
        x, y = left + step.cycle * pitch, n * _ROW
        busy = min(latency(step), cycles - step.cycle) * pitch
        canvas.text(0, y, label)
        canvas.box(x - step.stall_cycles * pitch, y + 3, step.stall_cycles * pitch, _ROW - 6, "wait")
        _issue(canvas, x, y, max(pitch, 8), busy, run.cpu.pipe_of(step.instruction.definition))
        remark, before, after = _remark(step), x - step.stall_cycles * pitch - 5, x + max(busy, 8) + 5
        if after + len(remark) * _LETTER > left + _PLOT_WIDTH and before - len(remark) * _LETTER > left:
            canvas.text(before, y, remark, "faint", "end")
        else:
            canvas.text(after, y, remark, "faint")
    _legend(canvas, (len(steps) + 1.5) * _ROW)
    return canvas.image(f"Pipeline diagram of {counted(len(steps), 'instruction')}")


def _issue(canvas: _Canvas, x: float, y: float, width: float, busy: float, side: int) -> None:
    pipe = _PIPES[side]
    canvas.box(x + width, y + 5.5, busy - width, _ROW - 11, f"{pipe} latency")
    canvas.box(x, y + 1.5, width, _ROW - 3, pipe)
    canvas.text(x + width / 2, y, pipe[0].upper(), "mark", "middle")


def _remark(step: Executed) -> str:
    remarks = ["paired"] * step.paired
    if step.cause is not None:
        reason = _CAUSES.get(step.cause, f"for ${step.register}")
        remarks.append(f"stalls {step.stall_cycles} {reason}" if step.stall_cycles else f"waits {reason}")
    if step.mispredict_cause:
        remarks.append(f"is mispredicted: {step.mispredict_cause}")
    return ", ".join(remarks)


def _legend(canvas: _Canvas, y: float) -> None:
    for side, x in enumerate((0, 110)):
        _issue(canvas, x, y, 14, 0, side)
        canvas.text(x + 20, y, f"{_PIPES[side]} pipe", "faint")
    canvas.box(212, y + 5.5, 24, _ROW - 11, "even latency")
    canvas.text(242, y, "result not ready", "faint")
    canvas.box(380, y + 3, 24, _ROW - 6, "wait")
    canvas.text(410, y, "nothing issues", "faint")


def activity(run: Run) -> Html:
    """How busy each pipe is along the whole of a traced run. No-ops do not count."""
    trace = run.trace
    kinds = np.full(int(trace.addresses.max()) // 4 + 1, -1, np.int8)
    for index in np.unique(trace.addresses, return_index=True)[1].tolist():
        instruction = trace[index].instruction
        if not instruction.definition.is_no_op:
            kinds[instruction.address // 4] = run.cpu.pipe_of(instruction.definition)
    pipes = kinds[trace.addresses // 4]
    edges = np.linspace(0, run.cycles, min(run.cycles, _MOST_BINS) + 1).round()
    pitch = _PLOT_WIDTH / run.cycles
    canvas, left, height = _Canvas(), 11 * _LETTER, 2 * _ROW
    canvas.text(0, 0, "How busy each pipe is along the run, no-ops apart", "faint")
    for pipe, name in enumerate(_PIPES):
        top, issues = _ROW + 4 + pipe * (height + 6), trace.cycles[pipes == pipe]
        canvas.text(0, top + _ROW / 2, f"{name} pipe")
        canvas.box(left, top, _PLOT_WIDTH, height, "rule")
        counts = np.diff(np.searchsorted(issues, edges))
        for start, width, count in zip(edges, np.diff(edges), counts, strict=False):
            filled = height * count / width
            canvas.box(left + start * pitch, top + height - filled, width * pitch + 0.3, filled, name)
        canvas.text(left + _PLOT_WIDTH + 6, top + _ROW / 2, f"{len(issues) / run.cycles:.0%}")
    canvas.text(left, _ROW + 2 * height + 12, "cycle 0", "faint")
    canvas.text(left + _PLOT_WIDTH, _ROW + 2 * height + 12, f"{run.cycles:,}", "faint", "end")
    return canvas.image(f"How busy each pipe is along the run's {counted(run.cycles, 'cycle')}")
