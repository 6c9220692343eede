"""Cuts a file's statements into functions and blocks. Their instructions get no operands yet."""

from __future__ import annotations

import re
from collections.abc import Sequence

from spulab.isa.abi import LINK, STACK_POINTER
from spulab.isa.assembler.statements import Comment, Label, Operation, Statement
from spulab.isa.instruction_set import Flow
from spulab.isa.program import SourceLine
from spulab.isa.traits import added_constant
from spulab.scheduler.assembly.references import Place, References, takes_addresses
from spulab.scheduler.assembly.source import Extent, Source, is_padding, plain_alignment
from spulab.scheduler.ir.function import BasicBlock, Function
from spulab.scheduler.ir.operations import Op, ends_block, make
from spulab.support.errors import SpuError

_MARKER = re.compile(r"\W*spulab:\s*(begin|end)\W*")


def cut(source: Source, references: References) -> dict[Place, BasicBlock]:
    """Fills in the source's functions, and gives the block of each instruction."""
    cutter = _Cutter(source, references)
    cutter.run()
    return cutter.block_at


class _Cutter:
    def __init__(self, source: Source, references: References) -> None:
        self.source, self.references, self.statements = source, references, source.statements
        self.block_at: dict[Place, BasicBlock] = {}
        self._last_flow = Flow.NONE
        """Of the last instruction read, but for no-ops that nothing can reach."""
        self._computes_jumps = False
        """Whether the function so far has a `bi` through another register than `$0`."""

    def run(self) -> None:
        selected = not any(_marker(statement) for statement in self.statements)
        in_region = False
        function: Function | None = None
        waiting: list[int] = []
        last: Operation | None = None
        moved_marker = False
        for index, statement in enumerate(self.statements):
            if not isinstance(statement, Operation):
                waiting.append(index)
                continue
            between = [self.statements[i] for i in waiting]
            for marker in filter(_marker, between):
                selected = in_region = _cross(marker, in_region)
                moved_marker = True
            if function is None or last is None or self._begins_function(function, last, between, statement):
                function, between = self._open_function(function, last, waiting, index)
                last, self._computes_jumps = None, False
            self._computes_jumps |= _is_computed_jump(statement)
            starts_pair = (statement.section, statement.offset) in self.source.own_address_pairs
            self._extend(
                function, last, between, statement, selected and not starts_pair, moved_marker or starts_pair
            )
            extent = self.source.extents[function]
            extent.statements = range(extent.statements.start, index + 1)
            is_dead = self._last_flow is Flow.JUMP and not any(isinstance(s, Label) for s in between)
            is_dead &= (
                last is not None and (statement.section, statement.offset) not in self.references.targets
            )
            if not is_dead or not statement.definition.is_no_op:
                self._last_flow = statement.definition.flow
            waiting, last, moved_marker = [], statement, False
        if function and last:
            self._close(function, last, waiting)
        for marker in filter(_marker, (self.statements[i] for i in waiting)):
            in_region = _cross(marker, in_region)
        if in_region:
            begin = [statement for statement in self.statements if _marker(statement)][-1]
            raise SpuError("this marked region has no '# spulab: end'", begin.location)

    def _begins_function(
        self, function: Function, last: Operation, between: Sequence[Statement], statement: Operation
    ) -> bool:
        own = [s for s in between if s.section is last.section]
        if statement.section is not last.section or any(s.size and not is_padding(s) for s in own):
            return True
        names = [s.name for s in own if isinstance(s, Label)]
        if self._last_flow in (Flow.JUMP, Flow.CALL, Flow.STOP) and self.references.entries.intersection(
            names
        ):
            return True
        jumps = self.references.jumped_to.get((statement.section, statement.offset), [])
        if self._last_flow is Flow.JUMP and jumps and max(jumps) < function.blocks[0].offset:
            return True  # It is the rest of an earlier function, with this one in its middle.
        unused = not jumps
        cases = self.source.address_taken if self._computes_jumps else ()
        named = any(not name.startswith(".L") and name not in cases for name in names)
        return self._last_flow is Flow.JUMP and unused and named

    def _open_function(
        self, previous: Function | None, last: Operation | None, waiting: list[int], index: int
    ) -> tuple[Function, list[Statement]]:
        statement = self.statements[index]
        own = [i for i in waiting if self.statements[i].section is statement.section]
        after = max((i for i in own if self.statements[i].size or is_padding(self.statements[i])), default=-1)
        labels = [i for i in own if i > after and isinstance(self.statements[i], Label)]
        start = min(labels, default=index)
        between = list(self.statements[start:index])
        # A label ahead of the alignment leads here too.
        data = max(
            (i for i in own if self.statements[i].size and not is_padding(self.statements[i])), default=-1
        )
        early = [s for i in own if data < i < start and isinstance(s := self.statements[i], Label)]
        early = [
            s
            for s in early
            if s.name in self.references.entries
            or (s.section, s.offset) == (statement.section, statement.offset)
        ]
        if early:
            start = self.statements.index(early[0], own[0])
            between = list(self.statements[start:index])
        names = [s.name for s in between if isinstance(s, Label) and s.section is statement.section]
        name = min(
            names,
            key=lambda n: (n not in self.source.exported, n.startswith(".L")),
            default=str(statement.location),
        )
        function = Function(name, self.statements[start].location, self.source.new_label)
        self.source.extents[function] = Extent(statement.section, range(start, index + 1))
        paddings = (self.statements[i] for i in own if i < start and is_padding(self.statements[i]))
        function.keeps_start = any((plain_alignment(padding) or 0) > 8 for padding in paddings)
        if not statement.section.executable:
            function.pin('its section lacks the flag "x"', statement.location)
        if previous and last:
            self._close(previous, last, [i for i in waiting if i < start], function)
        self.source.functions.append(function)
        return function, between

    def _close(
        self, function: Function, last: Operation, after: list[int], following: Function | None = None
    ) -> None:
        if self._last_flow is Flow.JUMP:
            return
        own = (s for i in after if (s := self.statements[i]).section is last.section)
        if data := next((s for s in own if s.size and not is_padding(s)), None):
            function.pin("it runs on into data", data.location)
            if following:
                following.pin("code runs into it through data", data.location)
        elif following and self.source.extents[following].section is last.section:
            self.source.extents[function].falls_into = following
            following.keeps_start = True

    def _extend(
        self,
        function: Function,
        last: Operation | None,
        between: list[Statement],
        statement: Operation,
        selected: bool,
        moved_marker: bool,
    ) -> None:
        """Adds an instruction, and what came before it, to the last block or to new ones."""
        is_open = last is not None and not (_ends_block(last) or self._is_computed_hint(last) or moved_marker)
        pending: list[Statement] = []
        section = statement.section

        def block_for(offset: int, leads: bool) -> BasicBlock:
            nonlocal is_open
            place = (section, offset)
            labels = [s for s in pending if isinstance(s, Label) and s.section is section]
            leads |= place in self.references.targets or any(
                self._is_leader(label, place) for label in labels
            )
            if leads or not is_open:
                label = min(
                    (label.name for label in labels), key=lambda n: n in self.source.exported, default=None
                )
                block = BasicBlock(
                    function, len(function.blocks), label or self.source.new_label(), offset, selected
                )
                block.names = [label.name for label in labels]
                function.blocks.append(block)
                self.block_at[place] = block
                self.source.blocks |= dict.fromkeys([block.label, *(label.name for label in labels)], block)
            is_open = True
            return function.blocks[-1]

        for other in between:
            if other.section is section and is_padding(other):
                for offset in range(other.offset, other.offset + other.size, 4):
                    block = block_for(offset, False)
                    block.prelude += pending
                    block.code.append(make("lnop" if offset % 8 else "nop"))
                    pending = []
            else:
                if other.uses_dot and other.section is section and takes_addresses(other):
                    function.pin("a directive takes an address within it", other.location)
                pending.append(other)
        block = block_for(
            statement.offset, _moves_stack_far(statement) or (last is not None and _moves_stack_far(last))
        )
        comments = []
        for other in pending:
            if (
                block.code
                and isinstance(other, Label)
                and other.section is section
                and _ends_block(statement)
            ):
                block.branch_prelude.append(other)
            elif block.code and isinstance(other, Comment):
                comments.append(other.comment)
            else:
                block.prelude.append(other)
        comment = " ".join([*comments, statement.comment]).strip()
        block.code.append(Op(statement.definition, source=SourceLine(statement.location, comment)))
        self.block_at.setdefault((section, statement.offset), block)
        if _ends_block(statement):
            own = [label.name for label in block.branch_prelude if isinstance(label, Label)]
            block.branch_label = own[0] if own else self.source.new_label()
            self.source.branches[block.branch_label] = block

    def _is_computed_hint(self, statement: Operation) -> bool:
        """Whether it hints at something other than the register that its branch goes through."""
        if statement.definition.flow is not Flow.HINT or not statement.definition.indirect:
            return False
        place = self.references.place(statement, "branch")
        own, branch = (
            statement.arguments["ra"],
            place and self.references.operations[place].arguments.get("ra"),
        )
        return not branch or (branch.text if branch.symbolic else branch.value) != (
            own.text if own.symbolic else own.value
        )

    def _is_leader(self, label: Label, place: Place) -> bool:
        if label.name in self.references.entries or label.name in self.source.address_taken:
            return True
        return not label.name.startswith(".L") and place not in self.references.hinted


def _ends_block(statement: Operation) -> bool:
    return ends_block(Op(statement.definition))


def _marker(statement: Statement) -> str | None:
    match = _MARKER.fullmatch(statement.comment) if isinstance(statement, Comment) else None
    return match and match[1]


def _cross(marker: Statement, in_region: bool) -> bool:
    """Whether what follows a marker is in a region."""
    if (_marker(marker) == "begin") == in_region:
        problem = "begins inside another" if in_region else "ends without having begun"
        raise SpuError(f"this marked region {problem}", marker.location)
    return not in_region


def _is_computed_jump(statement: Operation) -> bool:
    definition = statement.definition
    is_jump = definition.flow is Flow.JUMP and definition.jumps_to_register
    return is_jump and statement.arguments["ra"].value != LINK


def _moves_stack_far(statement: Operation) -> bool:
    """The ABI keeps 2,000 bytes below `$1` safe from interrupts, so accesses may pass only an `ai` of it."""
    definition, arguments = statement.definition, statement.arguments
    if not definition.writes or arguments["rt"].value != STACK_POINTER:
        return False
    immediates = tuple(arguments[name].value or 0 for name in definition.immediates if name in arguments)
    return added_constant(definition, immediates) is None or arguments["ra"].value != STACK_POINTER
