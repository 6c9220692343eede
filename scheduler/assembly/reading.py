"""From statements to a `Source`: each instruction's operands, and what they pin."""

from __future__ import annotations

import re
from collections.abc import Sequence

from spulab.isa.assembler.statements import Argument, Directive, Label, Operation, Statement
from spulab.isa.instruction_set import Flow, Memory, OperandKind
from spulab.isa.program import SourceLine
from spulab.scheduler.assembly.cutting import cut
from spulab.scheduler.assembly.references import References, takes_addresses, transfers
from spulab.scheduler.assembly.source import FIRST_SYMBOLIC, Function, Source, is_padding
from spulab.scheduler.ir.operations import Op

_NAME = r"\s*[A-Za-z_.$][\w.$]*\s*"
_NAME_OR_DIFFERENCE = re.compile(rf"{_NAME}(-{_NAME})?")


def read(statements: Sequence[Statement]) -> Source:
    source = Source(statements)
    _Reader(source).run()
    source.tables = _jump_tables(source)
    return source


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
                    if written := self.references.operations.get(
                        (function.section, block.offset + 4 * index)
                    ):
                        block.code[index] = self._op(function, written, op.source)
        for statement in self.source.statements:
            if takes_addresses(statement):
                self._pin_what_it_measures(statement)

    def _op(self, function: Function, statement: Operation, source: SourceLine | None) -> Op:
        definition, arguments = statement.definition, statement.arguments

        def register(argument: Argument) -> int:
            if argument.value is not None:
                return argument.value
            return function.symbolic.setdefault(argument.text, FIRST_SYMBOLIC + len(function.symbolic))

        immediates = tuple(
            self._immediate(function, statement, operand.name)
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
                for function in self.source.functions:
                    if function.section is statement.section:
                        function.pin("its section has fixed offsets", statement.location)
        if not plain:
            self._pin_named(statement.symbols, statement)

    def _pin_named(self, names: frozenset[str], statement: Statement) -> None:
        for name in sorted(names & self.source.blocks.keys()):
            self.source.pin_from(name, f"'{statement.text}' depends on its layout", statement.location)
