"""What the checker is given: two rows of items, and claims of how they correspond."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from spulab.scheduler.ir.function import SharedPointer
from spulab.scheduler.ir.operations import Op
from spulab.scheduler.layout.code import Layout


class WrongSchedule(Exception):
    """The scheduled code differs from its source. This is a fault of the scheduler, never of the user."""


@dataclass(frozen=True)
class Cut:
    """The start of a block of the source, in the source or in the result."""

    block: int


@dataclass(frozen=True)
class KernelHead:
    """Marks where a pipelined loop starts to repeat."""


Item = Op | str | Cut | KernelHead
"""A string is a label."""


class Slot(NamedTuple):
    """A spill slot, by its offset from `$1`."""

    offset: int


Place = int | Slot
Places = Mapping[Place, int]
"""For registers and slots of the result, the source's register or value that each holds."""


@dataclass(frozen=True)
class Claims:
    at_cut: Mapping[int, Places]
    """These are checked: a wrong one is refused like any other fault."""
    needed_outside: Mapping[int, Places]
    """When control leaves the function, or calls, from the block that starts at each cut."""
    entries: frozenset[str] = frozenset()
    """The labels that other code may come to."""
    spill_area: range = range(0)
    """Offsets from `$1` that nothing but spills uses."""
    frame: int | None = None
    """The source's value that `$1` must hold for that to be so, if not any will do."""
    constants: Mapping[int, Op] = field(default_factory=dict)
    """The source's values that no item defines."""
    shared_pointers: Mapping[int, Mapping[int, SharedPointer]] = field(default_factory=dict)
    """At each cut, in the source's names."""
    known: Mapping[int, Mapping[int, bytes]] = field(default_factory=dict)
    """At each cut, the source's registers that hold a constant. This is checked too."""
    keeps_flags: bool = True
    """Whether floating point whose result is unused must be done all the same."""


class Counterpart(NamedTuple):
    block: int
    """The source's, at whose start the same registers hold the same values."""
    covers: int
    """How often the source comes to the next cut's counterpart, before the new code has got there."""
    assumes: Sequence[Op]
    """Code whose last result is not zero here."""


def items_of(layout: Layout) -> Iterator[Item]:
    for fragment in layout.fragments:
        yield from fragment.names
        if fragment.starts_block:
            yield Cut(fragment.block.index)
        if fragment.starts_kernel:
            yield KernelHead()
        yield from fragment.code
