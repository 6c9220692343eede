"""Pins the code that has to keep its size or its address, because the file counts bytes across it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from spulab.isa.assembler.expressions import offsets_in, settle
from spulab.isa.assembler.statements import ASSIGNMENTS, Directive, Operation, Statement
from spulab.isa.instruction_set import OperandKind
from spulab.isa.linking.objects import Offset, Section, align_up
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.scheduler.assembly.references import takes_addresses, transfers
from spulab.scheduler.assembly.source import Source, offsets_of

_SECTION_ALIGNMENT = 128
"""The most that the linker's script puts between two sections."""


def pin_measured_distances(source: Source) -> None:
    used = _used_names(source)
    for statement in source.statements:
        if isinstance(statement, Operation):
            _pin_numeric_address(source, statement)
        if takes_addresses(statement) and _assigned_name(statement) in (None, *used):
            _pin_differences(source, statement)
    by_place = {(s.section, s.offset): s for s in source.statements if s.size}
    for section in source.assembled.sections:
        for fixup in section.fixups if section.loaded else ():
            for value in fixup.values:
                for reference in offsets_in(settle(value)):
                    _pin_offset(
                        source, reference, section, fixup.offset, by_place.get((section, fixup.offset))
                    )


def size_when_linked(source: Source) -> int:
    """At most, if the file is linked first. An address below it may lie in what the file holds."""
    loaded = (section for section in source.assembled.sections if section.loaded and section.data)
    return sum(align_up(len(section.data), max(section.alignment, _SECTION_ALIGNMENT)) for section in loaded)


def _assigned_name(statement: Statement) -> str | None:
    is_assignment = isinstance(statement, Directive) and statement.name in ASSIGNMENTS
    return statement.text.split(maxsplit=1)[1].split(",")[0].strip() if is_assignment else None


def _used_names(source: Source) -> set[str]:
    used = set(source.exported)
    for statement in source.statements:
        if isinstance(statement, Operation) or takes_addresses(statement):
            used |= statement.symbols - {_assigned_name(statement)}
    return used


def _pin_numeric_address(source: Source, statement: Operation) -> None:
    """If anything moved, another instruction or other data would lie at that address."""
    for operand in statement.definition.operands:
        argument = statement.arguments[operand.name]
        if operand.kind is OperandKind.ABSOLUTE:
            number = argument.value
        elif operand.kind is OperandKind.RELATIVE and not argument.symbols.isdisjoint(source.constants):
            number = source.constants.get(argument.text)
        else:
            continue
        if number is not None and number % LOCAL_STORE_SIZE < size_when_linked(source):
            source.pin_all(
                f"'{statement.text}' gives an address in the program as a number", statement.location
            )


def _pin_differences(source: Source, statement: Statement) -> None:
    for expression in _expressions(statement):
        ends: defaultdict[Section, list[int]] = defaultdict(list)
        for name in re.findall(r"[\w.$]+", expression):
            if place := statement if name == "." else source.labels.get(name):
                ends[place.section].append(place.offset)
        for section, offsets in ends.items():
            if min(offsets) < max(offsets):
                # What starts at the later label is not measured.
                measured = [min(offsets), max(offsets) - 1]
                source.pin_between(section, measured, f"'{statement.text}' measures it", statement.location)


def _expressions(statement: Statement) -> Iterator[str]:
    if isinstance(statement, Directive):
        yield from statement.operands.split(",")
    else:
        yield from statement.text.split(maxsplit=1)[-1].split(",")


def _pin_offset(source: Source, reference: Offset, section: Section, at: int, user: Statement | None) -> None:
    """`label+4`, or a place that has no label, named at offset `at` of `section`."""
    if not source.own_address_pairs.isdisjoint([(section, at), (section, at - 4)]):
        return
    if isinstance(reference.base, Section):
        within, target = reference.base, reference.addend
        start = at if within is section else 0
    elif reference.addend and (label := source.labels.get(reference.base.name)):
        within, start, target = label.section, label.offset, label.offset + reference.addend
    else:
        return
    if isinstance(user, Operation) and transfers(user) and within is section:
        spans = (offsets_of(function) for function in source.in_section(section))
        if any(at in span and target in span for span in spans):
            return
    what = f"'{user.text}'" if user else "an address in the file"
    source.pin_between(
        within, [start, target], f"{what} depends on its layout", user.location if user else None
    )
