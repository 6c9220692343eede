"""A function as both front ends give it to the passes: basic blocks, the edges between them, and loops."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from spulab.isa.abi import STACK_POINTER
from spulab.isa.assembler.statements import Statement
from spulab.isa.instruction_set import Flow
from spulab.scheduler.ir.operations import FIRST_SYMBOLIC, Block, Op, Schedule, ends_block
from spulab.support.errors import Location

_SHORT_RETURN = 12


class Tally(NamedTuple):
    """How often a branch ran, and how often it was taken."""

    executed: int
    taken: int


class Decision(NamedTuple):
    """One step of a route through a function."""

    branch: str
    outcome: bool | str
    """Whether a test finds zero, or the label that a computed jump leads to."""


class Change(Protocol):
    """Of a function's blocks."""

    def translate(self, decisions: Sequence[Decision]) -> list[Decision]:
        """The same route, through the new blocks."""


class SharedPointer(NamedTuple):
    """A pointer that may be taken for `offset` bytes past the pointer of its group, as far as overlaps go.

    Buffers that are either the same or apart give such groups: if they are the same the distance is exact,
    and if they are apart there is no overlap to miss.
    """

    group: int
    offset: int


@dataclass(eq=False)
class BasicBlock:
    function: Function
    index: int
    label: str
    """One of its own, or else one made up."""
    offset: int = 0
    """Where the author's code has it, in its section."""
    selected: bool = True
    """Whether it may change."""
    names: list[str] = field(default_factory=list)
    """The labels that the author gave its start."""
    code: list[Op] = field(default_factory=list)
    """Over registers, in the author's order, with the author's hints and padding. Branches and hints name
    blocks by `label` and `branch_label`."""
    branch_label: str = ""
    prelude: list[Statement] = field(default_factory=list)
    """The labels, directives and comments that go before it."""
    branch_prelude: list[Statement] = field(default_factory=list)

    target: BasicBlock | None = field(default=None, repr=False)
    """Where its direct branch or call leads, if the front end has that code."""
    following: BasicBlock | None = field(default=None, repr=False)
    """Where it runs on to, or where its call returns to."""
    jumps_in: list[BasicBlock] = field(default_factory=list, repr=False)
    """The blocks that jump or branch to it."""
    entered_from_outside: bool = False
    address_taken: bool = False
    hinted_from_outside: bool = False
    """Whether a hinted branch that the passes do not place may lead to it."""

    live_in: frozenset[int] = frozenset()
    live_out: frozenset[int] = frozenset()
    """A call has written its link register by then."""
    needed_outside: frozenset[int] = frozenset()
    """If control leaves the function from it, or calls."""
    shared_pointers: Mapping[int, SharedPointer] = field(default_factory=dict)
    """By register, at the head of a loop."""
    likely: bool = False
    """Whether its branch is expected to be taken."""
    may_hint: bool = True
    """A hint exposes its target to the erratum, so that must be code that expects it or can be mended."""
    tally: Tally | None = None
    entries: int | None = None
    """How often it ran, by a profile."""
    jumps_to_a_label: bool = False
    """Whether it ends in a computed jump that is no return."""

    stands_for: int | None = None
    """In a function whose blocks were changed: the author's block, at whose start the state is the same."""
    covers: int = 1
    """How many of that one's iterations it does."""
    assumes: Sequence[Op] = ()
    """Code whose last result is not zero at its start."""

    simplified: list[Op] | None = None
    values: Block | None = None
    """The same work over values that are written once, with the registers at its ends as parameters."""
    balanced: Block | None = None
    """Another way to do that work, with less for the busier pipe."""
    schedule: Schedule | None = None

    @property
    def branch(self) -> Op | None:
        """The branch or `stop` that ends it."""
        return self.code[-1] if self.code and ends_block(self.code[-1]) else None

    @property
    def flow(self) -> Flow:
        return self.branch.definition.flow if self.branch else Flow.NONE

    @property
    def ops(self) -> list[Op]:
        """What it computes before its branch."""
        return [op for op in self.code if not op.definition.is_filler and not ends_block(op)]

    @property
    def work(self) -> list[Op]:
        """What is left of `ops` to do."""
        return self.ops if self.simplified is None else self.simplified

    @property
    def location(self) -> Location:
        return next((op.source.location for op in self.code if op.source), self.function.location)


@dataclass(frozen=True)
class Path:
    blocks: tuple[BasicBlock, ...]
    outcomes: tuple[bool, ...]
    """For each test in turn, whether it finds zero. Scheduling does not change that."""
    complete: bool = True
    """False for the last one of a search that gave up."""


@dataclass(frozen=True, eq=False)
class Loop:
    blocks: tuple[BasicBlock, ...]
    """From its head to its last branch back."""
    paths: tuple[Path, ...]
    """Every one that an iteration can take, the likeliest first. A loop within it runs once."""
    children: tuple[Loop, ...]

    @property
    def head(self) -> BasicBlock:
        return self.blocks[0]

    @property
    def innermost(self) -> bool:
        return not self.children

    @property
    def is_chain(self) -> bool:
        """Whether every iteration runs straight through its blocks."""
        return len(self.paths) == 1 and self.paths[0].blocks == self.blocks


class Wipe(NamedTuple):
    """What a function must know to leave no secret behind."""

    callees_stack: int
    """The most bytes that the functions which it calls use below its frame."""
    argument_registers: frozenset[int]
    result_registers: frozenset[int]


@dataclass
class Frame:
    """A stack frame that the compiler makes. Users' assembly has made its own."""

    fixed_size: int
    """The header, the locals and the slots of values that outlive a block. Blocks spill above them."""
    full_size: int | None = None
    """Its size, if locals lie beyond the blocks' spill slots."""
    size: int = 0
    """Settled by the frame pass, and 0 if no frame is needed."""


@dataclass(eq=False)
class Function:
    name: str
    location: Location
    new_label: Callable[[], str]
    blocks: list[BasicBlock] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    """All of them, by their heads' order."""
    pinned: str | None = None
    """Why it must stay as it is."""
    keeps_start: bool = False
    """Whether no padding may come before it: code runs on into it, or its author has aligned it."""
    symbolic: dict[str, int] = field(default_factory=dict)
    """The number that stands for each symbolic register."""
    register_of: Mapping[int, int] = field(default_factory=lambda: {r: r for r in range(FIRST_SYMBOLIC)})
    """Where each register is between blocks. A machine register is in itself."""
    spill_area: range = range(0)
    """Offsets from `$1` that nothing but spills may use."""
    borrowable: frozenset[int] = frozenset()
    """Registers that it must keep but never names. They can be used between a save and a restore."""
    early_loads: bool = True
    """Whether a loop may load ahead of the test that decides if the source would have."""
    frame: Frame | None = None
    wipe: Wipe | None = None
    may_borrow: bool = False
    """Whether registers may be saved in the spill area to make room."""
    original: Function | None = field(default=None, repr=False)
    """The author's, if this is a copy with `changes`."""
    changes: list[Change] = field(default_factory=list)

    @property
    def has_baseline(self) -> bool:
        """Whether the author wrote machine code, which stays wherever nothing faster is found."""
        return not self.symbolic and self.frame is None

    @property
    def entries(self) -> frozenset[str]:
        """The labels that other code may come to."""
        return frozenset(name for block in self.blocks if block.entered_from_outside for name in block.names)

    def pin(self, reason: str, location: Location | None = None) -> None:
        self.pinned = self.pinned or (f"{reason} ({location})" if location else reason)


def short_return(block: BasicBlock) -> BasicBlock | None:
    """The block that comes next, if it ends in `bi` and does only a little, in registers, before that."""
    if block.function.frame:
        return None
    other = next((b for b in block.function.blocks[block.index :] if b.ops or b.branch), None)
    if other is None or not other.selected or other.flow is not Flow.JUMP or len(other.ops) > _SHORT_RETURN:
        return None
    last = other.code[-1].definition
    in_registers = all(op.definition.only_computes and op.result != STACK_POINTER for op in other.ops)
    return other if in_registers and last.jumps_to_register and last.interrupts is None else None
