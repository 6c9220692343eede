"""What to know about a block before writing its code: what to guess, and where to check addresses."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

from spulab.isa import lanes
from spulab.isa.instruction_set import Definition, Instruction, Memory, OperandKind
from spulab.simulator.blocks import Block


class Place(NamedTuple):
    """A register, or the address of a quadword."""

    in_memory: bool
    number: int


@functools.cache
def pattern_operand(definition: Definition) -> str | None:
    """The register whose bytes steer a shuffle. Knowing it turns a dozen host instructions into two."""
    for node in definition.meaning.nodes:
        if isinstance(node, lanes.Gather):
            for part in lanes.walk([node.index]):
                match part:
                    case lanes.View(quad=lanes.Register(name=name), bits=8):
                        return name
    return None


def fixed_address(instruction: Instruction) -> int | None:
    """The address of a load or a store, if no register goes into it."""
    meaning = instruction.meaning
    access = meaning.store or meaning.result
    address = getattr(access, "address", None)
    return address.values[0] if isinstance(address, lanes.Constant) else None


def places_to_guess(block: Block) -> set[Place]:
    """Where the block's shuffle patterns are when it is entered."""
    origins: dict[int, Place | None] = {}
    found, stored = set(), set()
    for instruction in block.instructions:
        definition = instruction.definition
        if name := pattern_operand(definition):
            register = instruction.values[name]
            found.add(origins.get(register, Place(False, register)))
        address = None if definition.memory is Memory.NONE else fixed_address(instruction)
        if instruction.write is not None:
            origins[instruction.write] = None if address is None else Place(True, address)
        elif address is not None:
            stored.add(Place(True, address))
    return {place for place in found - stored if place}


@dataclass
class Group:
    """Loads and stores at displacements from one value of a register. One check serves them all."""

    register: int
    ready: int
    """The index of the first instruction before which the register has that value."""
    offsets: dict[int, int] = field(default_factory=dict)
    """By the instruction's index."""
    loads: set[int] = field(default_factory=set)
    stores: set[int] = field(default_factory=set)


@functools.cache
def _displacement(definition: Definition) -> str | None:
    return next((op.name for op in definition.operands if op.kind is OperandKind.DISPLACEMENT), None)


def groups(block: Block) -> list[Group]:
    """Those that are worth a check of their own."""
    ready: dict[int, int] = {}
    found: dict[tuple[int, int], Group] = {}
    for index, instruction in enumerate(block.instructions):
        definition = instruction.definition
        if definition.memory is not Memory.NONE and (name := _displacement(definition)):
            base = instruction.values["ra"]
            key = base, ready.get(base, 0)
            group = found.setdefault(key, Group(*key))
            offset = group.offsets[index] = instruction.values[name]
            (group.stores if definition.memory is Memory.STORE else group.loads).add(offset)
        if instruction.write is not None:
            ready[instruction.write] = index + 1
    return [group for group in found.values() if len(group.stores) >= 2 or len(group.offsets) >= 4]
