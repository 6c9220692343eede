"""Decides what to translate, enters translated code, and deals with why it came back."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from spulab.simulator import machine as layout
from spulab.simulator.blocks import Block
from spulab.simulator.hooks import Greeting
from spulab.simulator.jit import protocol
from spulab.simulator.jit.direct_dma import DirectDma, is_translatable
from spulab.simulator.jit.links import Links, Node
from spulab.simulator.jit.protocol import Outcome
from spulab.simulator.jit.translation import Translations
from spulab.simulator.timing.traversals import Traversal
from spulab.support.errors import SpuError

if TYPE_CHECKING:
    from spulab.simulator.driver import Driver
    from spulab.simulator.jit.compiler import Code, Compiler

_LEFT, _UNTRANSLATED = Outcome.LEFT.value, Outcome.UNTRANSLATED.value
_SLICE = 20_000_000
"""Cycles after which translated code comes back, so that Ctrl-C and the watchdog get their turn."""
CYCLES_FOR_A_UNIT_OF_WORK = 1000
_WORK_TO_LOAD_LLVM = 30_000
_LARGEST_BATCH = 200


class _Process:
    work = 0
    """Spent in the interpreter by all machines that could have translated."""


class FastEngine:
    def __init__(self, driver: Driver, *, eager: bool) -> None:
        """An eager engine translates each block when it first meets it."""
        self._driver = driver
        self._machine = driver.machine
        self._eager = eager
        self._variant = os.environ.get("SPULAB_JIT_TARGET", "host"), False
        self._links: Links | None = None
        self._warming: dict[Block, Translations] = {}
        self._counted = False
        self._direct_dma: DirectDma | None = None
        self._arena: int = driver.machine.arena.ctypes.data
        self._mail = driver.machine.arena[layout.MAILBOX : layout.STACK_MARKS].data.cast("q")

    def takes(self, block: Block) -> bool:
        return not block.alone or (self._direct_dma is not None and is_translatable(block))

    def run(self, block: Block, cycles: int, most_cycles: float, one_block: bool) -> int:
        """Runs from `block` until more than `cycles` are spent or there is no code. Gives the work done.

        It never takes more than `most_cycles`, which the first block must fit.
        If the driver then finds `must_interpret` set, the block at its `pc` is the reference engine's to run.
        """
        driver, links = self._driver, self._links
        node = links.node(block.address, driver.state) if links and not links.full else None
        if node is None or node.block is not block:
            node = self._prepare(block)
            if node is None:
                driver.must_interpret = True
                return 0
            links = self._links
        assert links is not None and node.code is not None
        budget = -1 if one_block else int(max(min(cycles, _SLICE, most_cycles - links.longest), -1))
        direct_dma = self._direct_dma
        if direct_dma and (one_block or not direct_dma.open(budget)):
            direct_dma = None
        if block.alone and not direct_dma:
            driver.must_interpret = True
            return 0
        self._counted = True
        self._mail[protocol.MAIL_PLACE] = 0
        try:
            node.code.enter(self._arena, node.pointer, budget)
        finally:
            # Ctrl-C is raised as soon as the call returns, and the machine must still learn where it is.
            spent = self._come_back(links, budget, one_block) if self._mail[protocol.MAIL_PLACE] else 0
            if direct_dma:
                direct_dma.close()
        return 1 + spent // CYCLES_FOR_A_UNIT_OF_WORK

    def _come_back(self, links: Links, budget: int, one_block: bool) -> int:
        driver, mail = self._driver, self._mail
        outcome, place = mail[protocol.MAIL_OUTCOME], mail[protocol.MAIL_PLACE]
        spent = budget - mail[protocol.MAIL_BUDGET]
        if outcome == _LEFT:
            pc = mail[protocol.MAIL_PC]
            taken, refund = links.followed(place, pc)
            spent -= refund
            driver.pc, driver.state = pc, taken.after
            if one_block:
                driver.note(taken)
        else:
            node = links.node_at(place)
            driver.pc, driver.state = node.pc, node.state
            if outcome != _UNTRANSLATED:
                self._bailed(links, node, outcome)
        driver.cycles += spent
        driver.greeted = Greeting.NOTHING
        return spent

    def _bailed(self, links: Links, node: Node, outcome: int) -> None:
        arena = self._machine.arena.data
        for index in reversed(range(self._mail[protocol.MAIL_UNDO])):
            entry = layout.UNDO_LOG + 32 * index
            at = int.from_bytes(arena[entry : entry + 8], "little") - self._arena
            arena[at : at + 16] = arena[entry + 16 : entry + 32]
        self._driver.must_interpret = True
        if outcome == Outcome.RARE_CASE:
            return
        assert node.block is not None and node.block.translations is not None
        translations = node.block.translations
        # Another machine may have learnt the same lesson already.
        if translations.code.get(self._variant) is node.code:
            if outcome == Outcome.WRONG_GUESS:
                translations.guessed_wrong(node.block, self._machine)
            else:
                translations.met_odd_addresses()
        links.detach(node.pc)

    def _prepare(self, block: Block) -> Node | None:
        """The node for a block at the current state, with code, if the block has code or deserves it."""
        if block.translations is None:
            block.translations = Translations(block)
        code = block.translations.code.get(self._variant) or self._translate_if_hot(block, block.translations)
        if code is None:
            return None
        if self._links is None or self._links.full:
            self.unlink()
            self._links = Links(self._compiler().untranslated, self._arena + layout.HINT_TARGETS, self._count)
            self._mail[protocol.MAIL_SLOTS] = self._links.slots_pointer
        node = self._links.node(block.address, self._driver.state)
        self._links.attach(node, block, code)
        return node

    def _translate_if_hot(self, block: Block, translations: Translations) -> Code | None:
        translations.observe(block, self._machine)
        _Process.work += translations.work
        batch = {block: translations}
        if not self._eager:
            if translations.warm:
                self._warming[block] = translations
            if (
                not (translations.hot or len(self._warming) > _LARGEST_BATCH)
                or _Process.work < _WORK_TO_LOAD_LLVM
            ):
                return None
            batch |= {
                other: known for other, known in self._warming.items() if self._variant not in known.code
            }
            self._warming.clear()
        try:
            compiler = self._compiler()
        except SpuError:
            if self._eager:
                raise
            self._driver.fast = None
            return None
        from spulab.simulator.jit.emitter import Recipe

        recipes = [
            Recipe(b, known.guesses or {}, known.grouped, self._variant[1]) for b, known in batch.items()
        ]
        codes = compiler.compile(recipes)
        for known, code in zip(batch.values(), codes, strict=True):
            known.code[self._variant] = code
        return codes[0]

    def _compiler(self) -> Compiler:
        try:
            from spulab.simulator.jit.compiler import compiler

            return compiler(self._variant[0])
        except (ImportError, OSError, RuntimeError) as error:
            raise SpuError(f"the jit engine cannot run here: {error}") from None

    def _count(self, traversal: Traversal, count: int) -> None:
        self._driver.tally.add(traversal, count)

    def settle(self) -> None:
        """Moves what translated code has counted to the run's tally."""
        if self._links and self._counted:
            self._counted = False
            self._driver.tally.add_all(*self._links.take_counts())

    def forget(self, address: int) -> None:
        if self._links:
            self._links.detach(address)

    def unlink(self) -> None:
        """Forgets every node. The blocks keep their code."""
        self.settle()
        self._links = None

    def expect_dma(self) -> None:
        self.check_loads()
        if self._direct_dma is None and not self._driver.chip.is_shared:
            self._direct_dma = DirectDma(self._driver)
            self._mail[protocol.MAIL_DIRECT_DMA] = self._direct_dma.pointer

    def check_loads(self) -> None:
        """From now on, uses code that tests the flags for loads too."""
        if not self._variant[1]:
            self._variant = self._variant[0], True
            self.unlink()
