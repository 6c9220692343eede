"""A file of users' assembly, as functions and basic blocks. `reading` builds it.

A function here is a stretch of code that control does not fall into or out of. Whatever depends on where
its instructions lie *pins* it: it then passes through as it was written.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from spulab.isa.assembler.statements import Directive, Label, Statement
from spulab.isa.instruction_set import Flow, Unit
from spulab.isa.linking.objects import Section
from spulab.scheduler.ir.operations import STACK, Op, is_pure
from spulab.support.errors import Location

FIRST_SYMBOLIC = 128
EXPORTS = (".global", ".globl", ".weak", ".xdef")
_SHORT = 12
_ALIGNMENTS = (".align", ".p2align", ".balign")


@dataclass(eq=False)
class BasicBlock:
    function: Function
    index: int
    offset: int
    label: str
    """One of its own, or else one made up."""
    selected: bool
    prelude: list[Statement] = field(default_factory=list)
    """The labels, directives and comments that go before it."""
    code: list[Op] = field(default_factory=list)
    """As written, with hints and padding. Branches and hints name blocks by `label` and `branch_label`."""
    branch_label: str = ""
    branch_prelude: list[Statement] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [statement.name for statement in self.prelude if isinstance(statement, Label)]

    @property
    def branch(self) -> Op | None:
        """The branch or `stop` that ends it."""
        return self.code[-1] if self.code and ends_block(self.code[-1]) else None

    @property
    def ops(self) -> list[Op]:
        """What it computes before its branch."""
        return [op for op in self.code if not is_filler(op) and not ends_block(op)]

    @property
    def location(self) -> Location:
        return next((op.source.location for op in self.code if op.source), self.function.location)


@dataclass(eq=False)
class Function:
    name: str
    location: Location
    section: Section
    span: range
    """Its statements, from its first label to its last instruction."""
    blocks: list[BasicBlock] = field(default_factory=list)
    symbolic: dict[str, int] = field(default_factory=dict)
    """The number that stands for each symbolic register."""
    alignment: int = 8
    """The largest that a directive within it asks for."""
    pinned: str | None = None
    """Why it must stay as it is."""
    falls_into: Function | None = None

    def pin(self, reason: str, location: Location | None = None) -> None:
        self.pinned = self.pinned or (f"{reason} ({location})" if location else reason)

    @property
    def end(self) -> int:
        return self.blocks[-1].offset + 4 * len(self.blocks[-1].code)


def ends_block(op: Op) -> bool:
    return op.definition.flow.is_branch or op.definition.flow is Flow.STOP


def is_filler(op: Op) -> bool:
    """Whether it is there only for timing."""
    return op.definition.unit in (Unit.NOP, Unit.LNOP, Unit.HINT)


def target_of(op: Op) -> str | None:
    """Of a direct branch or hint."""
    direct = (op.definition.flow.is_branch or op.definition.flow is Flow.HINT) and not op.definition.indirect
    return str(op.immediates[-1]) if direct else None


def is_padding(statement: Statement) -> bool:
    """An alignment that fills with no-ops, if it fills at all."""
    if not isinstance(statement, Directive) or statement.name not in _ALIGNMENTS:
        return False
    return statement.offset % 4 == 0 and not "".join(statement.operands.split(",")[1:2]).strip()


class Source:
    def __init__(self, statements: Sequence[Statement]) -> None:
        self.statements = statements
        self.labels = {s.name: s for s in statements if isinstance(s, Label)}
        directives = [s for s in statements if isinstance(s, Directive)]
        self.exported = {name for s in directives if s.name in EXPORTS for name in s.symbols}
        typings = [s for s in directives if s.name == ".type" and "function" in s.operands.lower()]
        self.typed = {name for s in typings for name in s.symbols}
        """The names that `.type` calls functions."""
        self.address_taken: set[str] = set()
        self.tables: dict[str, frozenset[str]] = {}
        """For each label of constant data that is nothing but a list of code labels, those."""
        self.functions: list[Function] = []
        self.blocks: dict[str, BasicBlock] = {}
        """By each of their labels."""
        self.branches: dict[str, BasicBlock] = {}
        """By the label of their branch."""
        self._taken_names = {name for s in statements for name in s.symbols} | self.labels.keys()
        self._made_up = 0

    def new_label(self) -> str:
        while (name := f".Ls{self._made_up}") in self._taken_names:
            self._made_up += 1
        self._taken_names.add(name)
        return name

    def all_blocks(self) -> Iterator[BasicBlock]:
        return (block for function in self.functions for block in function.blocks)

    def target(self, block: BasicBlock) -> BasicBlock | None:
        """Where its direct branch leads, if that is in this file."""
        return self.blocks.get(target_of(block.branch) or "") if block.branch else None

    def following(self, block: BasicBlock) -> BasicBlock | None:
        """Where it runs on to, or where its call returns to."""
        function = block.function
        if block.branch and block.branch.definition.flow is Flow.JUMP:
            return None
        if block.index + 1 < len(function.blocks):
            return function.blocks[block.index + 1]
        return function.falls_into.blocks[0] if function.falls_into else None

    def short_return(self, block: BasicBlock) -> BasicBlock | None:
        """The block that comes next, if it ends in `bi` and does only a little, in registers, before that."""
        for other in block.function.blocks[block.index :]:
            if other.ops or other.branch:
                is_short = len(other.ops) <= _SHORT and all(
                    is_pure(op.definition) and op.result != STACK for op in other.ops
                )
                ends = other.branch is not None and other.branch.definition.mnemonic == "bi"
                return other if is_short and ends and other.selected else None
        return None

    def pin_from(self, name: str, reason: str, location: Location | None = None) -> None:
        """An offset from a label may lead past its function's end, so unmarked code after it stays too."""
        first = self.blocks[name].function
        first.pin(reason, location)
        for function in self.functions[self.functions.index(first) + 1 :]:
            if function.section is first.section:
                if function.name in self.typed:
                    break
                function.pin(reason, location)
