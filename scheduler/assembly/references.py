"""Which instructions a file's operands name, and for what."""

from __future__ import annotations

from spulab.isa.assembler.statements import Directive, Operation, Statement
from spulab.isa.instruction_set import Flow
from spulab.isa.linking.objects import Section
from spulab.scheduler.assembly.source import EXPORTS, Source

_DESCRIPTIONS = (*EXPORTS, ".type", ".size", ".hidden", ".protected", ".internal", ".local", ".extern")

Place = tuple[Section, int]


class References:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.operations = {(s.section, s.offset): s for s in source.statements if isinstance(s, Operation)}
        self.entries = source.exported | source.typed
        """The names that begin a function."""
        self.targets: set[Place] = set()
        """Of branches, calls and hints."""
        self.jumped_to: set[Place] = set()
        self.hinted: set[Place] = set()
        for statement in source.statements:
            if isinstance(statement, Operation) and transfers(statement):
                self._note_transfer(statement)
            elif takes_addresses(statement):
                source.address_taken |= statement.symbols

    def place(self, statement: Operation, operand: str) -> Place | None:
        """The instruction that an operand names, if it names one in this file."""
        argument = statement.arguments.get(operand)
        if argument is None or argument.target is None:
            return None
        name, addend = argument.target
        base = statement if name == "." else self.source.labels.get(name)
        place = base and (base.section, base.offset + addend)
        return place if place in self.operations else None

    def _note_transfer(self, statement: Operation) -> None:
        if target := self.place(statement, "target"):
            self.targets.add(target)
            if statement.definition.flow is Flow.CALL:
                self.entries |= statement.symbols
            elif statement.definition.flow is not Flow.HINT:
                self.jumped_to.add(target)
        elif "target" in statement.arguments:
            self.source.address_taken |= statement.arguments["target"].symbols
        if branch := self.place(statement, "branch"):
            self.hinted.add(branch)


def transfers(statement: Operation) -> bool:
    return statement.definition.flow.is_branch or statement.definition.flow is Flow.HINT


def takes_addresses(statement: Statement) -> bool:
    if isinstance(statement, Operation):
        return bool(statement.symbols) and not transfers(statement)
    if not isinstance(statement, Directive) or statement.name in _DESCRIPTIONS:
        return False
    # What is not loaded is for debuggers, but an assignment counts wherever it stands.
    return statement.section.loaded or statement.name in (".set", ".equ", ".equiv", ".eqv")
