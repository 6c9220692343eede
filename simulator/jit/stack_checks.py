"""Translated code's share of `simulator.stack`: it keeps the lowest address, and hands over near a limit."""

from __future__ import annotations

from spulab.isa.abi import STACK_POINTER
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator import machine
from spulab.simulator.blocks import Block
from spulab.simulator.jit.exits import ARENA
from spulab.simulator.jit.text import Text, Value
from spulab.simulator.stack import Mark, offset_below_stack, steps_stack


class StackChecks:
    def __init__(self, text: Text, block: Block) -> None:
        self._text, self._block = text, block
        self.places = _places(block)
        """By an instruction's index, the offset from the stack pointer that is checked there."""
        self._lowest: Value | None = None

    def needs_a_look(self, index: int, pointer: Value) -> Value:
        """The condition under which the reference engine must run the block."""
        text, instruction = self._text, self._block.instructions[index]
        address, room = (self._word(pointer, word, self.places[index]) for word in (0, 1))
        lowest = self._lowest or self._mark(Mark.LOWEST)
        following = text.compare("ne", self._mark(Mark.FOLLOWING), 0)
        is_lower = text.binary("and", text.compare("slt", address, lowest), following)
        if instruction.write == STACK_POINTER and not steps_stack(instruction):
            is_outside = text.binary("and", text.compare("sgt", address, LOCAL_STORE_SIZE), following)
            return text.binary("or", is_lower, is_outside)
        self._lowest = text.select(is_lower, address, lowest)
        in_program = text.compare("slt", address, self._mark(Mark.LEAST_ADDRESS))
        return text.binary("or", in_program, text.compare("slt", room, self._mark(Mark.LEAST_ROOM)))

    def finish(self) -> None:
        if self._lowest:
            self._text.store(self._place(Mark.LOWEST), self._lowest, region="stack marks")

    def _word(self, pointer: Value, word: int, offset: int) -> Value:
        text = self._text
        signed = Value(text.pure(f"sext {text.element(pointer, word)} to i64"), 1, 64)
        return text.binary("add", signed, offset)

    def _place(self, mark: Mark) -> str:
        return self._text.offset(ARENA, machine.STACK_MARKS + 8 * mark)

    def _mark(self, mark: Mark) -> Value:
        return self._text.load(self._place(mark), 1, 64, region="stack marks")


def _places(block: Block) -> dict[int, int]:
    """Each write to `$1` that may lower it, and for each value of `$1` the first store below it."""
    places: dict[int, int] = {}
    positive: set[int | None] = set()
    first_store = None
    for index, instruction in enumerate(block.instructions):
        mnemonic = instruction.definition.mnemonic
        adds_positive = mnemonic in ("il", "ai") and instruction.immediates[0] >= 0
        if offset := offset_below_stack(instruction):
            first_store = index if first_store is None else first_store
            places[first_store] = min(places.get(first_store, 0), offset)
        elif instruction.write == STACK_POINTER:
            first_store = None
            rises = adds_positive or (mnemonic == "a" and not positive.isdisjoint(instruction.reads))
            if not (steps_stack(instruction) and rises):
                places[index] = 0
        positive.discard(instruction.write)
        if mnemonic == "il" and adds_positive:
            positive.add(instruction.write)
    return places
