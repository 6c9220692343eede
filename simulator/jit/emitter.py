"""Writes one block as one LLVM function."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from spulab.isa import lanes
from spulab.isa.abi import STACK_POINTER
from spulab.isa.floating.status import DEFINED_BITS
from spulab.isa.instruction_set import Flow, Instruction, Meaning, Memory, Unit
from spulab.isa.program import LOCAL_STORE_SIZE
from spulab.simulator import machine
from spulab.simulator.blocks import Block, sets_dma_parameter
from spulab.simulator.jit import doubles, exits, plan, singles
from spulab.simulator.jit.channel_code import ChannelCode
from spulab.simulator.jit.exits import ARENA
from spulab.simulator.jit.lowering import Lowering
from spulab.simulator.jit.permutations import permute
from spulab.simulator.jit.plan import Group, Place
from spulab.simulator.jit.products import Products
from spulab.simulator.jit.protocol import Outcome
from spulab.simulator.jit.stack_checks import StackChecks
from spulab.simulator.jit.text import Text, Value, literal, quadword
from spulab.simulator.system.channels import DMA_PARAMETERS

_STATUS = (machine.FPSCR - machine.REGISTERS) // 16
"""The FPSCR follows the registers, and is treated as one more. So are the parameters of DMA."""
_FIRST_DMA_PARAMETER = (machine.DMA_PARAMETERS - machine.REGISTERS) // 16
_STORE = "local store"
_QUADWORD_MASK = LOCAL_STORE_SIZE - 16


class Recipe(NamedTuple):
    """All that a block's code depends on."""

    block: Block
    guesses: Mapping[Place, int]
    grouped: bool
    checks_loads: bool


@functools.lru_cache(maxsize=1 << 12)
def _folded(meaning: Meaning, known: tuple[tuple[str, int], ...]) -> Meaning:
    return meaning.fold({}, dict(known))


def _constant(node: lanes.Quad) -> int | None:
    if not (isinstance(node, lanes.Pack) and isinstance(node.value, lanes.Constant)):
        return None
    row = lanes.spread(node.value, 128 // node.bits)
    return int.from_bytes(b"".join((lane % (1 << node.bits)).to_bytes(node.bits // 8) for lane in row))


def emit(name: str, recipe: Recipe, features: frozenset[str]) -> Text:
    text = Text(features)
    text.lines.append(exits.header(name))
    if recipe.block.alone:
        ChannelCode(text, recipe.block).write()
    else:
        _Emitter(text, recipe).block()
    text.lines.append("}")
    return text


class _Emitter:
    def __init__(self, text: Text, recipe: Recipe) -> None:
        self._text, self._recipe = text, recipe
        self._products = Products(text)
        self._instructions = recipe.block.instructions
        self._values: dict[int, Value] = {}
        self._known: dict[int, int] = {}
        self._byte_limits: dict[int, int] = {}
        self._dirty: dict[int, None] = {}
        self._hinted: list[Value] = []
        self._stack = StackChecks(text, recipe.block)
        self._branch: exits.Branch | None = None
        self._bails: set[tuple[Outcome, int]] = set()
        self._logged = 0

        self._groups = plan.groups(recipe.block) if recipe.grouped else []
        self._group_of = {index: group for group in self._groups for index in group.offsets}
        self._bases: dict[int, str] = {}
        self._last_bail = max(
            [group.ready for group in self._groups]
            + [index for index in range(len(self._instructions)) if self._may_bail(index)],
            default=0,
        )
        """Once the instruction at this index has made its checks, the block is sure to finish."""
        pool = [place.number for place in recipe.guesses if place.in_memory]
        self._pool = range(min(pool), max(pool) + 1) if pool else None

    def _may_bail(self, index: int) -> bool:
        instruction = self._instructions[index]
        definition = instruction.definition
        if index in self._stack.places:
            return True
        if self._is_checked(instruction):
            return index not in self._group_of and plan.fixed_address(instruction) is None
        return definition.flow is Flow.HALT or definition.unit is Unit.FPD

    def _is_checked(self, instruction: Instruction) -> bool:
        memory = instruction.definition.memory
        return memory is Memory.STORE or (memory is Memory.LOAD and self._recipe.checks_loads)

    def block(self) -> None:
        self._check_guesses()
        self._check_fixed_addresses()
        last_write = {instruction.write: index for index, instruction in enumerate(self._instructions)}
        ready: dict[int, list[Group]] = {}
        for group in self._groups:
            ready.setdefault(group.ready, []).append(group)
        for index, instruction in enumerate(self._instructions):
            for group in ready.get(index, ()):
                self._check_group(group)
            self._index, self._instruction = index, instruction
            if index in self._stack.places:
                self._execute_on_stack(instruction)
            else:
                self._execute(instruction)
            # Writing a register back as soon as it is final frees a host register.
            if index == self._last_bail:
                self._write_back([n for n in self._dirty if last_write.get(n, index + 1) <= index])
            elif (
                index > self._last_bail
                and instruction.write is not None
                and last_write[instruction.write] == index
            ):
                self._write_back([instruction.write])
        self._write_back(list(self._dirty))
        self._stack.finish()
        self._text.need(*self._hinted, *self._branch or ())
        self._products.pair_up()
        self._text.reorder()
        exits.cut_up(self._text)
        exits.leave(self._text, self._recipe.block, self._branch, self._hinted)
        for outcome, logged in sorted(self._bails):
            exits.give_up(self._text, f"bail_{outcome}_{logged}", outcome, logged)

    # Registers.

    def _register_slot(self, number: int) -> str:
        return self._text.offset(ARENA, machine.REGISTERS + 16 * number)

    def _read(self, number: int) -> Value:
        if number not in self._values:
            self._values[number] = self._text.load(self._register_slot(number), 4, 32, region=number)
        return self._values[number]

    def _write(self, number: int, value: Value | int) -> None:
        self._known.pop(number, None)
        self._byte_limits.pop(number, None)
        if isinstance(value, int):
            self._known[number] = value
        self._values[number] = quadword(value) if isinstance(value, int) else value
        self._dirty.pop(number, None)
        self._dirty[number] = None

    def _write_back(self, numbers: list[int]) -> None:
        for number in numbers:
            self._text.store(self._register_slot(number), self._values[number], region=number)
            del self._dirty[number]

    # Instructions.

    def _execute_on_stack(self, instruction: Instruction) -> None:
        if instruction.write == STACK_POINTER:
            self._execute(instruction)
        self._bail_if(self._stack.needs_a_look(self._index, self._read(STACK_POINTER)), Outcome.RARE_CASE)
        if instruction.write != STACK_POINTER:
            self._execute(instruction)

    def _execute(self, instruction: Instruction) -> None:
        definition, meaning = instruction.definition, instruction.meaning
        operands = list(zip(definition.reads, instruction.reads, strict=True))
        known = tuple((name, self._known[number]) for name, number in operands if number in self._known)
        if known and (len(known) == len(operands) or plan.pattern_operand(definition) in dict(known)):
            meaning = _folded(meaning, known)
        limits = {name: self._byte_limits[number] for name, number in operands if number in self._byte_limits}
        lower = self._lower = Lowering(self._text, self._products, self._leaf, limits)

        if meaning.halt is not None:
            self._bail_if(lower.truth(meaning.halt), Outcome.RARE_CASE)
        elif meaning.store:
            self._store(self._pointer(meaning.store.address), lower.quad(meaning.store.value))
        elif meaning.hint and definition.indirect:
            self._hinted.append(lower.modulo(meaning.hint.target, 32))
        elif meaning.branch:
            target, condition = meaning.branch
            taken = None if condition is None else lower.truth(condition)
            self._branch = exits.Branch(lower.modulo(target, 32), taken)
        elif sets_dma_parameter(instruction):
            index = DMA_PARAMETERS.index(instruction.values["channel"])
            self._write(_FIRST_DMA_PARAMETER + index, self._read(instruction.values["rt"]))
        elif meaning.action:
            self._leaf(meaning.action)
        if meaning.result:
            self._give_result(instruction.values["rt"], meaning.result)

    def _give_result(self, register: int, result: lanes.Quad) -> None:
        value = _constant(result)
        if isinstance(result, lanes.Load) and (address := plan.fixed_address(self._instruction)) is not None:
            value = self._recipe.guesses.get(Place(True, address))
        self._write(register, self._lower.quad(result) if value is None else value)
        if isinstance(result, lanes.Pack) and result.bits == 8 and result.value.low >= 0:
            self._byte_limits[register] = result.value.high

    def _leaf(self, node: lanes.Quad) -> Value:
        if isinstance(node, lanes.Register):
            return self._read(self._instruction.values[node.name])
        if isinstance(node, lanes.Load):
            return self._swapped(self._text.load(self._pointer(node.address), 4, 32, region=_STORE))
        assert isinstance(node, lanes.Opaque)
        arguments = [
            item.values[0] if isinstance(item, lanes.Constant) else self._lower.quad(item)  # type: ignore[arg-type]
            for item in node.arguments
        ]
        return self._floating(node.name, arguments)

    def _floating(self, name: str, arguments: list[Value | int]) -> Value:
        text = self._text
        if name == "fscrwr":
            self._write(_STATUS, text.binary("and", quadword(DEFINED_BITS), arguments[0]))
        if name in ("fscrrd", "fscrwr"):
            return self._read(_STATUS)
        if name in singles.OPERATIONS:
            single = singles.Singles(text)
            result, flags = singles.OPERATIONS[name](single, *arguments), single.flags
        else:
            double = doubles.Doubles(text, self._read(_STATUS))
            result, flags = doubles.OPERATIONS[name](double, *arguments), double.flags
            self._bail_if(text.join("or", double.rare), Outcome.RARE_CASE)
        if flags:
            self._write(_STATUS, text.binary("or", self._read(_STATUS), text.join("or", flags)))
        return result

    # Memory. Every address is masked into the local store, or lies in a range that was checked to be in it.

    def _swapped(self, value: Value) -> Value:
        """Between the local store's byte order and the registers'."""
        return permute(self._text, [(value, position ^ 3) for position in range(16)])

    def _in_store(self, address: Value | int) -> str:
        return self._text.offset(self._text.offset(ARENA, machine.STORE), address)

    def _pointer(self, address: lanes.Lanes) -> str:
        text, instruction = self._text, self._instruction
        if group := self._group_of.get(self._index):
            return text.offset(self._bases[id(group)], group.offsets[self._index])
        assert 0 <= address.low <= address.high <= _QUADWORD_MASK
        value = self._lower.modulo(address, 32)
        if self._is_checked(instruction) and plan.fixed_address(instruction) is None:
            stores = instruction.definition.memory is Memory.STORE
            self._check_flags(value, loads=() if stores else (0,), stores=(0,) if stores else ())
        return self._in_store(value)

    def _store(self, pointer: str, value: Value) -> None:
        text = self._text
        if self._index < self._last_bail:
            entry = machine.UNDO_LOG + 32 * self._logged
            text.store(text.offset(ARENA, entry), Value(text.pure(f"ptrtoint ptr {pointer} to i64"), 1, 64))
            text.store(text.offset(ARENA, entry + 16), text.load(pointer, 4, 32, region=_STORE))
            self._logged += 1
        text.store(pointer, self._swapped(value), region=_STORE)

    # Checks.

    def _bail_if(self, condition: Value, outcome: Outcome) -> None:
        self._bails.add((outcome, self._logged))
        exits.unless(self._text, condition, f"bail_{outcome}_{self._logged}")

    def _check_guesses(self) -> None:
        text, differences = self._text, []
        for place, guess in self._recipe.guesses.items():
            if place.in_memory:
                found = text.load(self._in_store(place.number), 4, 32)
                expected = text.cast(literal(guess.to_bytes(16), 8), 32)
            else:
                found, expected = self._read(place.number), quadword(guess)
                self._values[place.number], self._known[place.number] = expected, guess
            differences.append(text.binary("xor", found, expected))
        if differences:
            self._bail_if(text.any(text.compare("ne", text.join("or", differences), 0)), Outcome.WRONG_GUESS)

    def _check_fixed_addresses(self) -> None:
        accesses: dict[Memory, set[int]] = {Memory.LOAD: set(), Memory.STORE: set()}
        for instruction in filter(self._is_checked, self._instructions):
            if (address := plan.fixed_address(instruction)) is not None:
                accesses[instruction.definition.memory].add(address)
        self._check_flags(literal([0], 32), accesses[Memory.LOAD], accesses[Memory.STORE], near_pool=False)

    def _check_group(self, group: Group) -> None:
        text = self._text
        base = text.binary("and", text.element(self._read(group.register), 0), _QUADWORD_MASK)
        first, last = min(group.offsets.values()), max(group.offsets.values())
        wraps = text.compare("ugt", text.binary("add", base, first), _QUADWORD_MASK - (last - first))
        self._bail_if(wraps, Outcome.ODD_ADDRESSES)
        self._check_flags(base, group.loads if self._recipe.checks_loads else (), group.stores)
        self._bases[id(group)] = self._in_store(base)

    def _check_flags(
        self, base: Value, loads: Iterable[int], stores: Iterable[int], *, near_pool: bool = True
    ) -> None:
        """Bails if any of the quadwords at these offsets is flagged for its kind of access."""
        text, stores = self._text, sorted(stores)
        if stores and self._pool and near_pool:
            distance = text.binary("add", base, stores[-1] - self._pool.start)
            reach = len(self._pool) + stores[-1] - stores[0]
            self._bail_if(text.compare("ult", distance, reach), Outcome.ODD_ADDRESSES)
        wanted: dict[int, int] = dict.fromkeys((offset >> 4 for offset in loads), machine.STOPS_LOADS)
        for offset in stores:
            wanted[offset >> 4] = wanted.get(offset >> 4, 0) | machine.STOPS_STORES
        if not wanted:
            return
        masks: dict[int, int] = {}
        start = min(wanted)
        for index in sorted(wanted):
            start = start if index < start + 8 else index
            masks[start] = masks.get(start, 0) | wanted[index] << 8 * (index - start)
        flags = text.offset(text.offset(ARENA, machine.FLAGS), text.binary("lshr", base, 4))
        bits = 8 if len(wanted) == 1 else 64
        found = [
            text.binary("and", text.load(text.offset(flags, at), 1, bits, aligned=False), mask)
            for at, mask in masks.items()
        ]
        self._bail_if(text.compare("ne", text.join("or", found), 0), Outcome.RARE_CASE)
