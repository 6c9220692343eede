"""Which blocks one machine has decoded, and forgetting them when their bytes change."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from spulab.isa.instruction_set import InstructionSet
from spulab.simulator.blocks import Block, find_block
from spulab.simulator.machine import HOLDS_CODE, Machine

if TYPE_CHECKING:
    from spulab.simulator.reference.engine import BoundStep

_PAGE_BITS = 8
_INSTRUCTIONS_KEPT = 400_000


class Loaded:
    """A block as it stands in one machine."""

    def __init__(self, block: Block, longest: int) -> None:
        self.block = block
        self.key = block.address, longest
        self.steps: list[BoundStep] | None = None
        self.stale = False

    @property
    def pages(self) -> range:
        return _pages(self.block.address, self.block.end)

    @property
    def quadwords(self) -> slice:
        return slice(self.block.address >> 4, self.block.end + 15 >> 4)


def _pages(start: int, end: int) -> range:
    return range(start >> _PAGE_BITS, (end - 1 >> _PAGE_BITS) + 1)


class CodeMap:
    def __init__(self, machine: Machine, known: InstructionSet, dropped: Callable[[Loaded], None]) -> None:
        self.stored_over: set[int] = set()
        """The instructions that were decoded after a store had changed them, with no `sync` between."""
        self.end = 0
        """Of all the code that has been decoded."""
        self._known = known
        self._machine = machine
        self._dropped = dropped
        self._loaded: dict[tuple[int, int], Loaded] = {}
        self._by_page: dict[int, set[Loaded]] = {}
        self._instructions = 0

    def at(self, address: int, longest: int) -> Loaded | None:
        """The block of at most `longest` instructions at `address`. None if the first is undefined."""
        return self._loaded.get((address, longest)) or self._load(address, longest)

    def _load(self, address: int, longest: int) -> Loaded | None:
        block = find_block(self._known, self._machine.bytes, address, longest)
        if block is None:
            return None
        if self._instructions > _INSTRUCTIONS_KEPT:
            self.clear()
        synced, self.end = self._machine.synced, max(self.end, block.end)
        if block.end <= self._machine.synced_end and synced[block.address : block.end] != block.code:
            self.stored_over.update(
                i.address
                for i in block.instructions
                if synced[i.address : i.address + 4] != i.word.to_bytes(4)
            )
        loaded = Loaded(block, longest)
        self._instructions += len(block)
        for page in loaded.pages:
            self._by_page.setdefault(page, set()).add(loaded)
        self._machine.flags[loaded.quadwords] |= HOLDS_CODE
        self._loaded[loaded.key] = loaded
        return loaded

    def _near(self, pages: range) -> set[Loaded]:
        return {loaded for page in pages for loaded in self._by_page.get(page, ())}

    def written(self, start: int, end: int) -> None:
        """Forgets the blocks that a write to this range has changed."""
        store = self._machine.bytes
        for loaded in self._near(_pages(start, end)):
            if store[loaded.block.address : loaded.block.end].tobytes() != loaded.block.code:
                self._drop(loaded)

    def clear(self) -> None:
        for loaded in list(self._loaded.values()):
            self._drop(loaded)

    def _drop(self, loaded: Loaded) -> None:
        loaded.stale = True
        self._dropped(loaded)
        self._loaded.pop(loaded.key, None)
        self._instructions -= len(loaded.block)
        for page in loaded.pages:
            self._by_page[page].discard(loaded)
        self._machine.flags[loaded.quadwords] &= 0xFF ^ HOLDS_CODE
        for other in self._near(loaded.pages):
            self._machine.flags[other.quadwords] |= HOLDS_CODE
