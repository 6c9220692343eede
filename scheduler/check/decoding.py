"""Reads assembled bytes back as the checker's items, with every symbol resolved."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from spulab.isa.assembler.expressions import operator_of, settle
from spulab.isa.instruction_set import Definition, InstructionSet, Operand, OperandKind
from spulab.isa.linking.objects import Fixup, ObjectFile, Offset, Section, Value
from spulab.scheduler.check.claims import Cut, Item, WrongSchedule
from spulab.scheduler.ir.operations import FIRST_SYMBOLIC, Op
from spulab.scheduler.ir.own_address import AFTER_THE_PAIR, LINKING_JUMP


class Assembled:
    def __init__(self, file: ObjectFile, instructions: InstructionSet) -> None:
        self.file, self.instructions = file, instructions
        self.labels: dict[str, tuple[Section, int]] = {
            symbol.name: (symbol.value.base, symbol.value.addend)
            for symbol in file.symbols
            if symbol.is_label and isinstance(symbol.value, Offset) and isinstance(symbol.value.base, Section)
        }
        self._fixups = {(section, f.offset): f for section in file.sections for f in section.fixups}

    def decoded(self, planned: Iterable[Item], section: Section, start: int) -> list[Item]:
        """What really lies from `start` on, in place of the planned instructions.

        The plan gives only what bytes cannot say: cuts, regions of memory, and symbolic registers.
        """
        items: list[Item] = []
        offset = start
        for item in planned:
            if isinstance(item, Op):
                items.append(self._instruction(item, section, offset))
                offset += 4
            elif isinstance(item, str):
                if item in self.labels:
                    if self.labels[item] != (section, offset):
                        raise WrongSchedule(f"the label {item} is not where it was laid out")
                    items.append(item)
            else:
                items += [_place_name(offset), item] if isinstance(item, Cut) else [item]
        return items

    def _instruction(self, planned: Op, section: Section, offset: int) -> Op:
        word = section.data[offset : offset + 4]
        found = self.instructions.decode(int.from_bytes(word)) if len(word) == 4 else None
        if found is None:
            raise WrongSchedule(f"there is no instruction at offset {offset:#x} of {section.name}")
        definition, fixup = found.definition, self._fixups.get((section, offset))
        late = dict(zip(fixup.operands, fixup.values, strict=False)) if fixup else {}
        if fixup and not late:
            raise WrongSchedule(f"the word at offset {offset:#x} of {section.name} is data")
        immediates = tuple(
            self._operand(operand, late[operand.name], section)
            if operand.name in late
            else found.values[operand.name]
            for operand in _immediate_operands(definition)
        )
        if self.starts_own_address_pair(section, offset):
            immediates = (AFTER_THE_PAIR,)
        elif planned.definition is LINKING_JUMP and self.starts_own_address_pair(section, offset - 4):
            definition = LINKING_JUMP
            immediates = immediates if late else (_place_name(offset + 4 * (found.word >> 7 & 0xFFFF)),)
        sources, result = found.reads, found.write
        if (
            definition is planned.definition
            and max([planned.result or 0, *planned.sources]) >= FIRST_SYMBOLIC
        ):
            sources, result = planned.sources, planned.result
        return Op(definition, result, sources, immediates, planned.region)

    def starts_own_address_pair(self, section: Section, offset: int) -> bool:
        fixup = self._fixups.get((section, offset))
        value = settle(fixup.values[0]) if fixup and fixup.values else None
        if not isinstance(value, Offset) or value.base is not section or value.addend != offset + 8:
            return False
        pair = (
            self.instructions.decode(int.from_bytes(section.data[at : at + 4])) for at in (offset, offset + 4)
        )
        return [found and found.definition.mnemonic for found in pair] == ["ila", "brsl"]

    def _operand(self, operand: Operand, value: Value, section: Section) -> int | str:
        value = settle(value)
        if isinstance(value, int):
            return value if operand.kind is OperandKind.RELATIVE else _as_decoded(operand, value)
        if isinstance(value, Offset) and operand.name == "target":
            base, offset = self.place_of(value)
            is_plain_label = not isinstance(value.base, Section) and not value.addend
            if base is section and not is_plain_label and offset in section.lines:
                return _place_name(offset)
        return spelt(value)

    def place_of(self, value: Offset) -> tuple[Section | None, int]:
        if isinstance(value.base, Section):
            return value.base, value.addend
        section, offset = self.labels.get(value.base.name, (None, 0))
        return section, offset + value.addend

    def fixups_in(self, section: Section, span: range) -> Iterator[Fixup]:
        return (fixup for fixup in section.fixups if fixup.offset in span)

    def contents(self, section: Section, span: range) -> tuple[bytes, list[tuple[object, ...]]]:
        """The bytes and the fixups, in terms that do not depend on where they lie."""
        fixups: list[tuple[object, ...]] = [
            (
                f.offset - span.start,
                f.size,
                f.operands,
                [spelt(value, section, f.offset) for value in f.values],
            )
            for f in self.fixups_in(section, span)
        ]
        return bytes(section.data[span.start : span.stop]), fixups

    def fingerprint(self, label: str, size: int, callees: Sequence[tuple[str, str]] = ()) -> str:
        """Of the code at a label. `callees` pairs a function's name here with the one to count it under."""
        section, start = self.labels[label]
        names = dict(callees)
        data, _ = self.contents(section, range(start, start + size))
        targets: list[object] = []
        for fixup in self.fixups_in(section, range(start, start + size)):
            for value in map(settle, fixup.values):
                place, offset = self.place_of(value) if isinstance(value, Offset) else (None, 0)
                text = str(spelt(value))
                is_inside = place is section and start <= offset < start + size
                targets.append((fixup.offset - start, offset - start if is_inside else names.get(text, text)))
        return hashlib.sha256(data + repr(targets).encode()).hexdigest()

    def data_at(self, label: str, size: int) -> bytes | None:
        """None unless it starts a quadword, and is complete without the linker."""
        if label not in self.labels:
            return None
        section, start = self.labels[label]
        data, fixups = self.contents(section, range(start, start + size))
        return None if fixups or start % 16 or section.alignment < 16 else data


def spelt(value: Value, section: Section | None = None, dot: int = 0) -> int | str:
    """Equal for equal values. A place in `section` that has no label counts from `dot`."""
    value = settle(value)
    if isinstance(value, int):
        return value
    if not isinstance(value, Offset):
        return f"({spelt(value.left, section, dot)} {operator_of(value)} {spelt(value.right, section, dot)})"
    if value.base is section:
        return f"(.{value.addend - dot:+d})"
    name = f"{value.base.name}$start" if isinstance(value.base, Section) else value.base.name
    return f"{name}{value.addend:+d}" if value.addend else name


def _place_name(offset: int) -> str:
    return f"offset {offset}"


def _immediate_operands(definition: Definition) -> list[Operand]:
    return [operand for operand in definition.operands if operand.kind is not OperandKind.REGISTER]


def _as_decoded(operand: Operand, value: int) -> int:
    if 1 << 31 <= value < 1 << 32:
        value -= 1 << 32
    return operand.decode(operand.encode(value))


def as_decoded(op: Op) -> Op:
    """With its immediates spelt as they would be after decoding: -1 and 0xffff can be one operand."""
    immediates = _decoded_immediates(op.definition, op.immediates)
    return op if immediates == op.immediates else replace(op, immediates=immediates)


@functools.lru_cache(maxsize=1 << 12)
def _decoded_immediates(definition: Definition, immediates: tuple[int | str, ...]) -> tuple[int | str, ...]:
    return tuple(
        _as_decoded(operand, value) if isinstance(value, int) else value.removesuffix("+0")
        for operand, value in zip(_immediate_operands(definition), immediates, strict=True)
    )
