"""Which instructions a file's operands name, and for what."""

from __future__ import annotations

from spulab.isa.assembler.statements import Directive, Operation, Statement
from spulab.isa.instruction_set import Flow
from spulab.isa.linking.objects import Section
from spulab.scheduler.assembly.source import EXPORTS, Source, is_skip
from spulab.scheduler.ir.own_address import AFTER_THE_PAIR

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
        self.jumped_to: dict[Place, list[int]] = {}
        """With the offsets of the jumps."""
        source.own_address_pairs = {place for place in self.operations if self._finds_own_address(*place)}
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

    def _finds_own_address(self, section: Section, offset: int) -> bool:
        """Whether the pair of `ir.own_address` starts here, and its results go only into their difference."""
        first, call = self.operations[section, offset], self.operations.get((section, offset + 4))
        if call is None or (first.definition.mnemonic, call.definition.mnemonic) != ("ila", "brsl"):
            return False
        if first.text.split(",")[-1].strip() != AFTER_THE_PAIR or self.place(call, "target") != (
            section,
            offset + 8,
        ):
            return False
        linked, loaded = (statement.arguments["rt"].value for statement in (first, call))
        if linked is None or loaded is None or linked == loaded:
            return False
        return self._are_only_subtracted((section, offset + 8), linked, loaded)

    def _are_only_subtracted(self, start: Place, linked: int, loaded: int) -> bool:
        """Along every direct path, until other values have replaced them."""
        both = frozenset([linked, loaded])
        waiting, seen, is_subtracted = [(start, both)], set(), False
        while waiting:
            place, raw = visit = waiting.pop()
            later = self.operations.get(place)
            if later is None or not raw or visit in seen:
                continue
            seen.add(visit)
            definition = later.definition
            reads = [later.arguments[name].value for name in definition.reads]
            if definition.mnemonic == "sf" and reads == [linked, loaded] and raw == both:
                is_subtracted = True
            elif raw.intersection(reads):
                return False
            if definition.writes:
                raw = raw - {later.arguments["rt"].value}
            if definition.flow is not Flow.JUMP:
                waiting.append(((place[0], place[1] + 4), raw))
            if definition.flow in (Flow.JUMP, Flow.CONDITIONAL) and (target := self.place(later, "target")):
                waiting.append((target, raw))
        return is_subtracted

    def _note_transfer(self, statement: Operation) -> None:
        if target := self.place(statement, "target"):
            self.targets.add(target)
            is_real_call = (statement.section, statement.offset - 4) not in self.source.own_address_pairs
            if statement.definition.flow is Flow.CALL and is_real_call:
                self.entries |= statement.symbols
            elif statement.definition.flow is not Flow.HINT:
                self.jumped_to.setdefault(target, []).append(statement.offset)
        elif "target" in statement.arguments:
            self.source.address_taken |= statement.arguments["target"].symbols
        if branch := self.place(statement, "branch"):
            self.hinted.add(branch)


def transfers(statement: Operation) -> bool:
    return statement.definition.flow.is_branch or statement.definition.flow is Flow.HINT


def takes_addresses(statement: Statement) -> bool:
    if isinstance(statement, Operation):
        return bool(statement.symbols) and not transfers(statement)
    if not isinstance(statement, Directive) or statement.name in _DESCRIPTIONS or is_skip(statement):
        return False
    # What is not loaded is for debuggers, but an assignment counts wherever it stands.
    return statement.section.loaded or statement.name in (".set", ".equ", ".equiv", ".eqv")
