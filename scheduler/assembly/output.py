"""Prints the new file, and notes for the checker where each part of the source is said to have gone."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Container

from spulab.isa.assembler.statements import Label, Operation, Statement
from spulab.isa.instruction_set import Flow
from spulab.isa.linking.objects import Section, align_up
from spulab.isa.processor import Processor
from spulab.scheduler.analysis.paths import Clock
from spulab.scheduler.assembly.source import Source, is_padding, plain_alignment
from spulab.scheduler.check.file import Kept
from spulab.scheduler.ir.function import Function
from spulab.scheduler.ir.listing import spell_for_gnu
from spulab.scheduler.ir.operations import Op, target_of
from spulab.scheduler.layout.code import Fragment, Layout
from spulab.scheduler.optimise.rewrites import POOL_SECTION, pooled
from spulab.simulator.timing.step import LINE

_HEADER = (
    "# Scheduled by spulab. After each instruction: its cycle since the last label, and its source line."
)
_COMMENT_COLUMN = 34


class Printer:
    """All but the functions that are given a layout passes through, at the place in a line that it had."""

    def __init__(self, source: Source, name: str, cpu: Processor) -> None:
        self.source, self.name, self.cpu = source, name, cpu
        self.kept: list[Kept] = []
        self._lines = [_HEADER]
        self._next = 0
        """The index of the first statement that has not been printed."""
        self._offsets: defaultdict[Section, int] = defaultdict(int)
        self._open: dict[Section, int] = {}
        """The index in `kept` of the stretch that each section is in, if it is in one."""
        self._changed: set[Section] = set()
        self._constants: dict[str, bytes] = {}

    def advance_to(self, function: Function) -> int:
        """Prints what comes before it, and gives the offset that its section has reached."""
        extent = self.source.extents[function]
        self._pass_through(extent.statements.start)
        return self._offsets[extent.section]

    def replace(self, function: Function, layout: Layout) -> range:
        """Prints the layout in place of the function that was advanced to, and gives its offsets."""
        section = self.source.extents[function].section
        if section not in self._changed:
            self._changed.add(section)
            self._lines.append(f"\t.balign {LINE},,1\t# adds nothing, but starts the section on a line")
        self._open.pop(section, None)
        self._pad(section, (layout.addresses[0] - self._offsets[section]) % LINE)
        start = self._offsets[section]
        self._function(section, layout)
        self._offsets[section] += layout.size
        self._next = self.source.extents[function].statements.stop
        return range(start, start + layout.size)

    def finish(self) -> str:
        self._pass_through(len(self.source.statements))
        missing = {label: data for label, data in self._constants.items() if label not in self.source.labels}
        if missing:
            self._lines += [f'\t.section {POOL_SECTION},"a",@progbits', "\t.align 4"]
        for label, data in sorted(missing.items()):
            words = (f"0x{data[at : at + 4].hex()}" for at in range(0, 16, 4))
            self._lines += [f"{label}:", f"\t.long {', '.join(words)}"]
        return "\n".join(self._lines) + "\n"

    def _pass_through(self, stop: int) -> None:
        starts = {extent.statements.start for extent in self.source.extents.values()}
        for index in range(self._next, stop):
            self._keep(self.source.statements[index], starts_function=index in starts)
        self._next = stop

    def _keep(self, statement: Statement, *, starts_function: bool = False) -> None:
        section = statement.section
        if section not in self._open and (starts_function or self._needs_its_place(statement)):
            self._pad(section, (statement.offset - self._offsets[section]) % max(LINE, section.alignment))
            self._open[section] = len(self.kept)
            self.kept.append(Kept(section, range(statement.offset, statement.offset), self._offsets[section]))
        if section in self._open:
            stretch = self.kept[self._open[section]]
            span = range(stretch.span.start, statement.offset + statement.size)
            self.kept[self._open[section]] = stretch._replace(span=span)
            self._offsets[section] += statement.size
        elif is_padding(statement):
            self._offsets[section] = align_up(self._offsets[section], plain_alignment(statement) or 1)
        self._lines.append(_statement(statement))

    def _needs_its_place(self, statement: Statement) -> bool:
        if isinstance(statement, Label):
            return not statement.name.startswith(".L") or statement.name in self.source.address_taken
        return plain_alignment(statement) is None if is_padding(statement) else statement.size > 0

    def _pad(self, section: Section, size: int) -> None:
        words = size // 4
        if words % 2:
            self._lines.append("\tlnop" if self._offsets[section] % 8 else "\tnop")
        if words > 1:
            self._lines.append(f"\t.rept {words // 2}; nop; lnop; .endr")
        self._offsets[section] += size

    def _function(self, section: Section, layout: Layout) -> None:
        ops = [op for fragment in layout.fragments for op in fragment.code]
        used = {immediate for op in ops for immediate in op.immediates}
        targets = {target_of(op) for op in ops}
        present = {op.source for op in ops}
        self._constants |= {str(op.immediates[0]): data for op in ops if (data := pooled(op))}
        clock = Clock(self.cpu)
        for fragment, lines in zip(layout.fragments, layout.lines, strict=True):
            if targets.intersection(fragment.names) or fragment.is_new or fragment.note:
                clock = Clock(self.cpu)
            self._heading(section, fragment, used, present)
            for position, (op, line) in enumerate(zip(fragment.code, lines, strict=True), 1):
                if position == len(fragment.code):
                    self._lines += (f"{label}:" for label in fragment.branch_labels if label in used)
                clock.issue(line)
                self._lines.append(self._instruction(op, clock.cycle))
            if fragment.flow in (Flow.JUMP, Flow.CALL):
                clock = Clock(self.cpu)

    def _instruction(self, op: Op, cycle: int) -> str:
        remarks = [f"{cycle:>3}"]
        if op.source:
            place = op.source.location
            file = "line " if place.file == self.name else f"{os.path.basename(place.file)}:"
            remarks += [_comment(f"{file}{place.line}"), _comment(op.source.text)]
        return f"\t{spell_for_gnu(op):<{_COMMENT_COLUMN}} # {'  '.join(remarks)}".rstrip()

    def _heading(
        self, section: Section, fragment: Fragment, used: set[int | str], present: Container[object]
    ) -> None:
        for block in fragment.carries:
            for statement in block.prelude:
                if statement.section is section:
                    self._lines.append(_statement(statement))
                else:
                    self._keep(statement)
            # A label that only marked the branch is put back there if a hint needs it.
            labels = (statement for statement in block.branch_prelude if isinstance(statement, Label))
            self._lines += (label.text for label in labels if label.name not in used)
            for op in block.ops:
                if op.source and op.source.text and op.source not in present:
                    self._lines.append(
                        f"\t# (line {op.source.location.line} is gone) {_comment(op.source.text)}"
                    )
        if fragment.note:
            self._lines.append(f"\t# {fragment.note}")
        self._lines += (f"{label}:" for label in fragment.labels if label in used)


def _comment(text: str) -> str:
    return " ".join(text.split())


def _statement(statement: Statement) -> str:
    if isinstance(statement, Label):
        return statement.text
    text, remark = statement.text, statement.comment
    if isinstance(statement, Operation) and not statement.definition.built_in and not statement.symbols:
        word = statement.section.data[statement.offset : statement.offset + 4]
        text, remark = f".long 0x{word.hex()}", f"{text} {remark}"
    comment = f"# {_comment(remark)}" if remark else ""
    return f"\t{text}\t{comment}".rstrip() if text else f"\t{comment}"
