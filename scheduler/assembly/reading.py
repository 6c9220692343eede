"""From statements to a `Source`: each instruction's operands, and what they pin."""

from __future__ import annotations

import re

from spulab.isa.assembler.statements import Argument, Directive, Label, Operation, SourceFile, Statement
from spulab.isa.instruction_set import Flow, Memory, OperandKind
from spulab.isa.operands import Operand
from spulab.isa.program import SourceLine
from spulab.scheduler.assembly.cutting import cut
from spulab.scheduler.assembly.distances import pin_measured_distances
from spulab.scheduler.assembly.references import References, takes_addresses, transfers
from spulab.scheduler.assembly.source import Source, is_padding
from spulab.scheduler.ir.function import Function
from spulab.scheduler.ir.operations import FIRST_SYMBOLIC, Op, target_of
from spulab.scheduler.ir.own_address import AFTER_THE_PAIR, LINKING_JUMP

_NAME = r"\s*[A-Za-z_.$][\w.$]*\s*"
_NAME_OR_DIFFERENCE = re.compile(rf"{_NAME}(-{_NAME})?")


def read(file: SourceFile) -> Source:
    source = Source(file)
    _Reader(source).run()
    _add_edges(source)
    source.tables = _jump_tables(source)
    pin_measured_distances(source)
    return source


def _add_edges(source: Source) -> None:
    for function in source.functions:
        falls_into = source.extents[function].falls_into
        after_last = falls_into.blocks[0] if falls_into else None
        for block, following in zip(function.blocks, [*function.blocks[1:], after_last], strict=True):
            block.following = None if block.flow is Flow.JUMP else following
            block.target = source.blocks.get(target_of(block.branch) or "") if block.branch else None
            block.address_taken = not source.address_taken.isdisjoint(block.names)
            if block.target and block.flow is not Flow.CALL:
                block.target.jumps_in.append(block)


def is_constant(label: Label) -> bool:
    return label.section.name.startswith(".rodata") and not label.section.writable


def _jump_tables(source: Source) -> dict[str, frozenset[str]]:
    """A table runs from its label to the next."""
    tables: dict[str, frozenset[str]] = {}
    name, entries = None, frozenset[str]()
    for statement in source.statements:
        if isinstance(statement, Label):
            name, entries = statement.name if is_constant(statement) else None, frozenset()
        elif name and statement.size and not is_padding(statement):
            parts = statement.operands.split(",") if isinstance(statement, Directive) else [""]
            entries |= {part.strip() for part in parts}
            tables[name] = entries
    return {name: entries for name, entries in tables.items() if entries <= source.blocks.keys()}


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source, self.references = source, References(source)
        self._block_at = cut(source, self.references)

    def run(self) -> None:
        for function in self.source.functions:
            for block in function.blocks:
                for index, op in enumerate(block.code):
                    place = self.source.extents[function].section, block.offset + 4 * index
                    if written := self.references.operations.get(place):
                        block.code[index] = self._op(function, written, op.source)
        for statement in self.source.statements:
            if takes_addresses(statement):
                self._pin_what_it_measures(statement)

    def _op(self, function: Function, statement: Operation, source: SourceLine | None) -> Op:
        definition, arguments = statement.definition, statement.arguments
        pairs = self.source.own_address_pairs
        if (statement.section, statement.offset) in pairs:
            return Op(definition, arguments["rt"].value, (), (AFTER_THE_PAIR,), source=source)
        if (statement.section, statement.offset - 4) in pairs:
            following = self._block_at[statement.section, statement.offset + 4]
            return Op(LINKING_JUMP, arguments["rt"].value, (), (following.label,), source=source)

        def register(argument: Argument) -> int:
            if argument.value is not None:
                return argument.value
            return function.symbolic.setdefault(argument.text, FIRST_SYMBOLIC + len(function.symbolic))

        immediates = tuple(
            _as_encoded(operand, self._immediate(function, statement, operand.name))
            for operand in definition.operands
            if operand.kind is not OperandKind.REGISTER
        )
        sources = tuple(register(arguments[name]) for name in definition.reads)
        result = register(arguments["rt"]) if definition.writes else None
        if statement.offset % 4:
            function.pin("it is not on a word boundary", statement.location)
        return Op(definition, result, sources, immediates, source=source)

    def _immediate(self, function: Function, statement: Operation, operand: str) -> int | str:
        argument = statement.arguments[operand]
        if not argument.movable:
            function.pin(f"'{statement.text}' computes with a symbol that is set again", statement.location)
        place = self.references.place(statement, operand) if transfers(statement) else None
        if place is None:
            if argument.uses_dot or operand == "branch":
                function.pin(f"'{statement.text}' depends on its own address", statement.location)
            if transfers(statement) and (argument.target is None or argument.target[1]):
                self._pin_named(argument.symbols, statement)
            return argument.text if argument.value is None else argument.value
        block = self._block_at[place]
        exact = argument.target is not None and argument.target[0] != "." and not argument.target[1]
        if block.function is not function and (operand == "branch" or not exact):
            for involved in (function, block.function):
                involved.pin(f"'{statement.text}' reaches into another function", statement.location)
        if operand == "branch":
            if not self.references.operations[place].definition.flow.is_branch:
                function.pin(f"'{statement.text}' names no branch", statement.location)
            return block.branch_label
        if statement.definition.flow is Flow.CALL and place == (statement.section, statement.offset + 4):
            function.pin("it reads its own address", statement.location)
        return argument.target[0] if exact and argument.target else block.label

    def _pin_what_it_measures(self, statement: Statement) -> None:
        """A code label's address may be taken, but not read from, stored to or counted on from."""
        if isinstance(statement, Operation):
            plain = statement.definition.memory is Memory.NONE and all(
                re.fullmatch(rf"{_NAME}(@[hl])?", argument.text)
                for argument in statement.arguments.values()
                if argument.symbols
            )
        else:
            assert isinstance(statement, Directive)
            parts = [
                part
                for part in statement.operands.split(",")
                if self.source.blocks.keys() & set(re.findall(r"[\w.$]+", part))
            ]
            plain = all(map(_NAME_OR_DIFFERENCE.fullmatch, parts))
            if statement.name == ".org" or (
                statement.uses_dot and statement.name == ".set" and statement.size
            ):
                for function in self.source.in_section(statement.section):
                    function.pin("its section has fixed offsets", statement.location)
        if not plain:
            self._pin_named(statement.symbols, statement)

    def _pin_named(self, names: frozenset[str], statement: Statement) -> None:
        for name in sorted(names & self.source.blocks.keys()):
            self.source.pin_from(name, f"'{statement.text}' depends on its layout", statement.location)


def _as_encoded(operand: Operand, immediate: int | str) -> int | str:
    """An offset loses its lowest bits before it is added, so no pass may count on those."""
    if operand.kind is OperandKind.DISPLACEMENT and isinstance(immediate, int):
        return immediate - immediate % operand.scale
    return immediate
