"""Checks a scheduled file against its source, both assembled: each new function, and all
that lies between."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from spulab.isa.assembler.expressions import offsets_in, settle
from spulab.isa.instruction_set import Flow
from spulab.isa.linking.objects import Binding, Fixup, Offset, Section
from spulab.scheduler.check.claims import Claims, Counterpart, Item, WrongSchedule
from spulab.scheduler.check.decoding import Assembled, spelt
from spulab.scheduler.check.function import check_function
from spulab.scheduler.ir.operations import Op, target_of
from spulab.scheduler.optimise.rewrites import POOL_SECTION, pooled


class Kept(NamedTuple):
    """A stretch of the source that is said to be in the result as it was."""

    section: Section
    span: range
    new_start: int


class Restructured(NamedTuple):
    """The function between the source and the result, if its blocks were changed."""

    items: Sequence[Item]
    counterparts: Mapping[int, Counterpart]
    claims: Claims


class Rewritten(NamedTuple):
    name: str
    section: Section
    span: range
    new_span: range
    source: Sequence[Item]
    result: Sequence[Item]
    claims: Claims
    restructured: Restructured | None = None


class WrongFunction(WrongSchedule):
    def __init__(self, name: str, fault: WrongSchedule) -> None:
        super().__init__(str(fault))
        self.name = name


def check_file(old: Assembled, new: Assembled, kept: Sequence[Kept], rewritten: Sequence[Rewritten]) -> None:
    """Raises `WrongSchedule` unless the new file, linked with anything, does what the old one does."""
    sections = dict(zip(old.file.sections, new.file.sections, strict=False))
    _check_sections(old, new, sections)
    for section in filter(lambda section: section.loaded, sections):
        own_kept = [run for run in kept if run.section is section]
        own_functions = [function for function in rewritten if function.section is section]
        for run in own_kept:
            _check_kept(old, new, run, sections[section])
        _check_gaps(old, section, [run.span for run in own_kept] + [f.span for f in own_functions])
        if section.name != POOL_SECTION:
            moved = [range(run.new_start, run.new_start + len(run.span)) for run in own_kept]
            _check_gaps(new, sections[section], moved + [function.new_span for function in own_functions])
    _check_symbols(old, new)
    entries = _check_references(old, new, kept, rewritten, sections)
    for function in rewritten:
        try:
            if unknown := entries[function.name] - function.claims.entries:
                raise WrongSchedule(f"other code may come to {min(unknown)}")
            source = old.decoded(function.source, function.section, function.span.start)
            result = new.decoded(function.result, sections[function.section], function.new_span.start)
            check_pooled_constants(new, result)
            if between := function.restructured:
                from spulab.scheduler.check.restructured import check_restructured

                items = _spelt_as(source, function.source, between.items)
                check_restructured(source, items, between.counterparts, function.claims)
                check_function(items, result, between.claims)
            else:
                check_function(source, result, function.claims)
        except WrongSchedule as fault:
            raise WrongFunction(function.name, fault) from fault


def _spelt_as(decoded: Sequence[Item], planned: Sequence[Item], items: Sequence[Item]) -> list[Item]:
    """With the values that the assembler gave the source's expressions. A wrong guess can only be refused."""
    ops = ([item for item in row if isinstance(item, Op)] for row in (planned, decoded))
    values = {(old.definition, old.immediates): new.immediates for old, new in zip(*ops, strict=True)}
    labels = {item for item in items if isinstance(item, str)}
    return [
        replace(item, immediates=values.get((item.definition, item.immediates), item.immediates))
        if isinstance(item, Op) and target_of(item) not in labels
        else item
        for item in items
    ]


def check_pooled_constants(file: Assembled, items: Sequence[Item]) -> None:
    """The checker takes their content from their labels."""
    for op in items:
        if (
            isinstance(op, Op)
            and (content := pooled(op))
            and file.data_at(str(op.immediates[0]), 16) != content
        ):
            raise WrongSchedule(f"{op.immediates[0]} does not hold the constant that it names")


def _check_sections(old: Assembled, new: Assembled, sections: Mapping[Section, Section]) -> None:
    def kind(section: Section) -> tuple[object, ...]:
        flags = section.loaded, section.executable, section.writable, section.zero_filled
        return section.name, section.group, flags

    added = new.file.sections[len(old.file.sections) :]
    if len(sections) < len(old.file.sections) or any(section.name != POOL_SECTION for section in added):
        raise WrongSchedule("the sections are not the source's")
    for before, after in sections.items():
        if kind(before) != kind(after) or after.alignment < before.alignment:
            raise WrongSchedule(f"the section {before.name} has changed")


def _check_kept(old: Assembled, new: Assembled, run: Kept, new_section: Section) -> None:
    shift = run.new_start - run.span.start
    moved = range(run.new_start, run.span.stop + shift)
    place = f"offset {run.span.start:#x} of {run.section.name}"
    if old.contents(run.section, run.span) != new.contents(new_section, moved):
        raise WrongSchedule(f"the code or data from {place} on has changed")
    # A load drops the low four bits of its address, so data must keep them.
    if shift % max(16, run.section.alignment):
        raise WrongSchedule(f"the code or data from {place} on has lost its alignment")


def _check_gaps(file: Assembled, section: Section, spans: Sequence[range]) -> None:
    """Whatever no claim covers must be padding."""
    end = 0
    for span in (*sorted(spans, key=lambda span: (span.start, span.stop)), range(len(section.data), 0)):
        data, fixups = file.contents(section, range(end, span.start))
        if section.executable and end % 4 == 0:
            words = (
                file.instructions.decode(int.from_bytes(data[at : at + 4])) for at in range(0, len(data), 4)
            )
            is_padding = all(word and word.definition.is_no_op for word in words)
        else:
            is_padding = section.executable or not any(data)
        if span.start < end or fixups or not is_padding:
            raise WrongSchedule(f"what lies at offset {end:#x} of {section.name} is not accounted for")
        end = span.stop


def _check_symbols(old: Assembled, new: Assembled) -> None:
    def exports(file: Assembled) -> dict[str, tuple[object, ...]]:
        return {
            s.name: (s.binding, s.type, s.is_label or (s.value is not None and spelt(s.value)))
            for s in file.file.symbols
            if s.binding is not Binding.LOCAL
        }

    if exports(old) != exports(new):
        raise WrongSchedule("the global symbols are not the source's")


def _check_references(
    old: Assembled,
    new: Assembled,
    kept: Sequence[Kept],
    rewritten: Sequence[Rewritten],
    sections: Mapping[Section, Section],
) -> dict[str, set[str]]:
    """Every address that the source takes must still lead to the same thing. Gives each
    function's entries."""
    entries: dict[str, set[str]] = {function.name: set() for function in rewritten}
    changed = {function.section for function in rewritten}
    for reference, base in _references(old, rewritten):
        section, offset = old.place_of(reference)
        if section not in changed:
            continue
        assert section is not None
        name = None if isinstance(reference.base, Section) else reference.base.name
        owner = (
            next((f for f in rewritten if f.section is section and name in f.source), None) if name else None
        )
        if name and owner and not reference.addend:
            entries[owner.name].add(name)
            continue
        run = next((r for r in kept if r.section is section and r.span.start <= base <= r.span.stop), None)
        between = range(min(base, offset), max(base, offset) + (1 if base != offset else 0))
        crosses = any(f.section is section and _overlap(f.span, between) for f in rewritten)
        if run is None or crosses:
            raise WrongSchedule(f"{spelt(reference)} depends on the layout of code that has changed")
        if name and new.labels.get(name) != (sections[section], base + run.new_start - run.span.start):
            raise WrongSchedule(f"the label {name} has moved")
    return entries


def _overlap(one: range, other: range) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def _references(file: Assembled, rewritten: Sequence[Rewritten]) -> Iterator[tuple[Offset, int]]:
    """Each with the offset that it is counted from. A function's own branches and hints are
    checked with it."""
    for symbol in file.file.symbols:
        if symbol.binding is not Binding.LOCAL and symbol.name in file.labels:
            yield Offset(symbol, 0), file.labels[symbol.name][1]
    for section in file.file.sections:
        spans = [function.span for function in rewritten if function.section is section]
        for fixup in section.fixups if section.loaded else ():
            own = next((span for span in spans if fixup.offset in span), range(0))
            for reference in (found for value in fixup.values for found in offsets_in(settle(value))):
                place, offset = file.place_of(reference)
                if own and file.starts_own_address_pair(section, fixup.offset):
                    continue
                if own and _is_hint_or_local_jump(file, section, fixup, place is section and offset in own):
                    continue
                yield reference, fixup.offset if reference.base is section else offset - reference.addend


def _is_hint_or_local_jump(file: Assembled, section: Section, fixup: Fixup, is_local: bool) -> bool:
    found = file.instructions.decode(int.from_bytes(section.data[fixup.offset : fixup.offset + 4]))
    flow = found.definition.flow if found else Flow.NONE
    return flow is Flow.HINT or (flow.is_branch and is_local)
