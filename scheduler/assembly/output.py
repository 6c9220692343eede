"""Writes the new file, and reads it back to see that it says what was checked."""

from __future__ import annotations

import os
from collections.abc import Container, Iterator, Mapping, Sequence

from spulab.isa.assembler.statements import Comment, Label, Operation, Statement, read_statements
from spulab.isa.instruction_set import Flow, OperandKind
from spulab.isa.processor import Processor
from spulab.scheduler.analysis.paths import Clock
from spulab.scheduler.assembly.source import Function, Source, is_padding, target_of
from spulab.scheduler.check.block import WrongSchedule
from spulab.scheduler.ir.listing import spell
from spulab.scheduler.ir.operations import Op
from spulab.scheduler.layout.code import Layout, Piece
from spulab.scheduler.optimise.rewrites import pooled

_HEADER = (
    "# Scheduled by spulab. After each instruction: its cycle since the last label, and its source line."
)
_COMMENT_COLUMN = 34


def write_file(source: Source, layouts: Mapping[Function, Layout], name: str, cpu: Processor) -> str:
    """Everything but the functions in `layouts` passes through, at the alignment that it had."""
    lines = [_HEADER]
    starts = {function.span.start: function for function in source.functions}
    moved = set()
    """The sections in which what comes next may have been displaced."""
    expected: dict[int, Op] = {}
    index = 0
    while index < len(source.statements):
        statement, function = source.statements[index], starts.get(index)
        if function in layouts:
            assert function is not None
            for text, op in _function(function, layouts[function], name, cpu):
                lines.append(text)
                expected |= {len(lines): op} if op else {}
            moved.add(function.section)
            index = function.span.stop
            continue
        if statement.section in moved and (function or _starts_data(source.statements, index)):
            moved.discard(statement.section)
            others = (
                f.alignment for f in source.functions if f.section is statement.section and f not in layouts
            )
            lines += _realign(statement.offset, max([16, *others]))
        lines.append(_statement(statement))
        index += 1
    constants = {op.immediates[0]: pooled(op) for op in expected.values() if pooled(op)}
    lines += _pool(
        {label: content for label, content in constants.items() if content and label not in source.labels}
    )
    text = "\n".join(lines) + "\n"
    _read_back(text, expected)
    return text


def _starts_data(statements: Sequence[Statement], index: int) -> bool:
    """Whether it is data, or a label of data."""
    while isinstance(statements[index], Label | Comment) and index + 1 < len(statements):
        index += 1
    return bool(statements[index].size) and not is_padding(statements[index])


def _realign(offset: int, alignment: int) -> list[str]:
    words, odd_bytes = divmod(offset % alignment, 4)
    pads = [f"\t{'lnop' if word % 2 else 'nop'}" for word in range(words)]
    return [f"\t.balign {alignment}", *pads, *[f"\t.skip {odd_bytes}"] * bool(odd_bytes)]


def _pool(constants: Mapping[int | str, bytes]) -> Iterator[str]:
    if constants:
        yield from ('\t.section .rodata.spulab,"a",@progbits', "\t.align 4")
    for label, content in sorted(constants.items(), key=lambda item: item[1]):
        yield f"{label}:"
        yield "\t.long " + ", ".join(f"0x{content[at : at + 4].hex()}" for at in range(0, 16, 4))


def _comment(text: str) -> str:
    return " ".join(text.split())


def _statement(statement: Statement) -> str:
    if isinstance(statement, Label):
        return statement.text
    comment = f"# {_comment(statement.comment)}" if statement.comment else ""
    return f"\t{statement.text}\t{comment}".rstrip() if statement.text else f"\t{comment}"


def _function(
    function: Function, layout: Layout, name: str, cpu: Processor
) -> Iterator[tuple[str, Op | None]]:
    ops = [op for piece in layout.pieces for op in piece.code]
    used = {immediate for op in ops for immediate in op.immediates}
    targets = {target_of(op) for op in ops}
    present = {op.source for op in ops}
    yield "\t.align 3", None
    if layout.pieces[0].parity:
        yield "\tnop", None
    clock = Clock(cpu)
    for piece, lines in zip(layout.pieces, layout.lines, strict=True):
        if targets.intersection(piece.names) or piece.note:
            clock = Clock(cpu)
        yield from ((text, None) for text in _heading(piece, used, present))
        for position, (op, line) in enumerate(zip(piece.code, lines, strict=True)):
            if position + 1 == len(piece.code):
                yield from ((f"{label}:", None) for label in piece.branch_labels if label in used)
            clock.issue(line)
            remarks = [f"{clock.cycle:>3}"]
            if op.source:
                place = op.source.location
                file = "line " if place.file == name else f"{os.path.basename(place.file)}:"
                remarks += [_comment(f"{file}{place.line}"), _comment(op.source.text)]
            yield f"\t{spell(op):<{_COMMENT_COLUMN}} # {'  '.join(remarks)}".rstrip(), op
        if piece.flow in (Flow.JUMP, Flow.CALL):
            clock = Clock(cpu)


def _heading(piece: Piece, used: set[int | str], present: Container[object]) -> Iterator[str]:
    for block in piece.carries:
        yield from map(_statement, block.prelude)
        # A label that only marked the branch is put back there if a hint needs it.
        for statement in block.branch_prelude:
            if isinstance(statement, Label) and statement.name not in used:
                yield statement.text
        for op in block.ops:
            if op.source and op.source.text and op.source not in present:
                yield f"\t# (line {op.source.location.line} is gone) {_comment(op.source.text)}"
    if piece.note:
        yield f"\t# {piece.note}"
    yield from (f"{label}:" for label in piece.labels if label in used)


def _read_back(text: str, expected: Mapping[int, Op]) -> None:
    found = {
        s.location.line: s for s in read_statements(text, "the scheduled code") if isinstance(s, Operation)
    }
    for line, op in expected.items():
        statement = found.get(line)
        if statement is None or statement.definition is not op.definition:
            raise WrongSchedule(f"'{spell(op)}' does not read back as itself")
        arguments, definition = statement.arguments, op.definition
        registers = [arguments[name].value for name in (*definition.reads, *["rt"] * definition.writes)]
        others = [arguments[o.name] for o in definition.operands if o.kind is not OperandKind.REGISTER]
        same = all(
            immediate in (argument.value, argument.text)
            for immediate, argument in zip(op.immediates, others, strict=False)
        )
        if not same or registers != [*op.sources, *[op.result] * definition.writes]:
            raise WrongSchedule(f"'{spell(op)}' does not read back as itself")
