import random

import numpy as np
import pytest
from helpers.integer_oracle import ORACLE, join, random_quad, signed, slot, split

from spulab.isa.instruction_set import INSTRUCTIONS, Flow, Memory
from spulab.isa.lanes import Constant, spread
from spulab.simulator.reference.interpreter import Interpreter


class Machine:
    def __init__(self, **operations):
        self.regs = np.zeros((128, 4), np.uint32)
        self.memory = np.zeros(0x40000, np.uint8)
        self.interpreter = Interpreter(self.regs, self.memory, operations.__getitem__)

    def __setitem__(self, register, quad):
        self.regs[register] = split(quad, 32)

    def __getitem__(self, register):
        return join(self.regs[register].tolist())

    def run(self, mnemonic, at=0x100, **values):
        return self.interpreter.bind(INSTRUCTIONS.decode(INSTRUCTIONS[mnemonic].encode(values, at), at))()


def random_instruction(mnemonic, rng):
    """Its registers are among four, so that they often coincide."""
    definition = INSTRUCTIONS[mnemonic]
    values = dict(
        INSTRUCTIONS.decode(definition.opcode | rng.getrandbits(32) & ~definition.opcode_mask).values
    )
    return INSTRUCTIONS.decode(
        definition.opcode
        | sum(
            operand.encode(rng.randrange(4)) if operand.name[0] == "r" else raw(operand, values[operand.name])
            for operand in definition.operands
        )
    )


def raw(operand, value):
    return value << operand.fields[0].shift & operand.mask


def test_the_oracle_covers_every_instruction_that_only_computes():
    computing = {
        name
        for name, definition in INSTRUCTIONS.items()
        if definition.writes
        and not definition.opaque
        and (definition.flow, definition.memory) == (Flow.NONE, Memory.NONE)
    }
    assert computing == set(ORACLE)


@pytest.mark.parametrize("mnemonic", ORACLE)
def test_a_meaning_agrees_with_python_integers(mnemonic):
    rng, machine = random.Random(mnemonic), Machine()
    for _ in range(16):
        instruction = random_instruction(mnemonic, rng)
        step = machine.interpreter.bind(instruction)
        for _ in range(8):
            quads = [random_quad(rng) for _ in range(4)]
            for register, quad in enumerate(quads):
                machine[register] = quad
            inputs = {name: quads[instruction.values.get(name, 0)] for name in ("ra", "rb", "rc", "rt")}
            quads[instruction.write] = ORACLE[mnemonic](*inputs.values(), instruction.values.get("imm"))
            assert step() is None
            assert [machine[register] for register in range(4)] == quads, str(instruction)

        folded = instruction.meaning.fold({}, inputs).result
        assert isinstance(folded.value, Constant)
        assert join(spread(folded.value, 128 // folded.bits)) == quads[instruction.write]


def test_shufb_with_each_control_byte():
    machine = Machine()
    machine[1], machine[2] = join(range(0x20, 0x30)), join(range(0x30, 0x40))
    expected = [*range(0x20, 0x40)] * 4 + [0] * 64 + [0xFF] * 32 + [0x80] * 32
    for first in [*range(0, 256, 16)] * 2:
        machine[3] = join(range(first, first + 16))
        machine.run("shufb", rt=4, ra=1, rb=2, rc=3)
        assert split(machine[4], 8) == expected[first : first + 16]


def test_addresses_wrap_and_lose_their_low_bits():
    machine = Machine()
    machine[3] = quad = join(range(16))
    assert machine.run("stqd", rt=3, ra=0, imm=-16) == 0x3FFF0
    assert machine.memory[0x3FFF0:].tolist() == list(range(16))
    machine[1], machine[2] = join([0xFFFFFFF7, 1, 2, 3]), join([0x40008, 4, 5, 6])
    machine.run("lqa", rt=10, target=0x3FFFC)
    machine.run("lqr", rt=11, target=-4)
    machine.run("lqx", rt=12, ra=1, rb=2)
    machine.run("lqd", rt=13, ra=2, imm=-16)
    assert [machine[register] for register in range(10, 14)] == [quad] * 4
    assert machine.run("stqx", rt=3, ra=2, rb=2) == 0x10
    assert machine.run("stqa", rt=3, target=0x2C) == 0x20
    assert machine.run("stqr", rt=3, target=0x34) == 0x30
    assert machine.memory[:0x50].tolist() == [0] * 16 + [*range(16)] * 3 + [0] * 16


def test_an_address_can_be_had_without_the_access():
    machine = Machine()
    machine[4] = join([0x1234, 1, 1, 1])
    for mnemonic in ("lqd", "stqd"):
        instruction = INSTRUCTIONS.decode(INSTRUCTIONS[mnemonic].encode({"rt": 4, "ra": 4, "imm": 32}))
        assert machine.interpreter.bind_address(instruction)() == 0x1250
    assert slot(machine[4]) == 0x1234
    assert not machine.memory.any()


@pytest.mark.parametrize("mnemonic", ["brsl", "brasl", "bisl"])
def test_a_call_links_with_zeros_in_the_other_words(mnemonic):
    machine = Machine()
    machine[0] = join([0x40203, 7, 7, 7])
    assert machine.run(mnemonic, at=0x3FFFC - 8, rt=0, ra=0, target=0x200) == 0x200
    assert split(machine[0], 32) == [0x3FFF8, 0, 0, 0]


@pytest.mark.parametrize("word", [0, 1, 0x10000, 0x80000000, 0xFFFF])
def test_conditional_branches_look_at_the_preferred_slot(word):
    machine = Machine()
    machine[3], machine[4] = join([word, 5, 0, 5]), join([0x202, 0, 0, 0])
    half = word % 65536
    for condition, taken in {"z": word == 0, "nz": word != 0, "hz": half == 0, "hnz": half != 0}.items():
        for kind in ("br", "bi"):
            assert machine.run(kind + condition, rt=3, ra=4, target=0x200) == (0x200 if taken else None)


def test_jumps_and_hints_give_their_target():
    machine = Machine(srr0=lambda: 0x200 << 96)
    machine[4] = join([0x201, 0, 0, 0])
    for mnemonic in ("br", "bra", "bi", "iret", "hbr", "hbra", "hbrr"):
        assert machine.run(mnemonic, ra=4, target=0x200, branch=0x140) == 0x200


@pytest.mark.parametrize("left", [0, 5, -5, 511, -512])
@pytest.mark.parametrize("right", [0, 5, -5])
def test_halts(left, right):
    machine = Machine()
    machine[3], machine[4] = join([left, 1, 2, 3]), join([right, 3, 2, 1])
    halts = {"heq": left == right, "hgt": signed(left, 32) > right, "hlgt": left % 2**32 > right % 2**32}
    for mnemonic, fires in halts.items():
        assert bool(machine.run(mnemonic, ra=3, rb=4)) == fires
        assert bool(machine.run(mnemonic + "i", ra=3, imm=right)) == fires


def test_opaque_operations_see_quadwords_as_integers():
    written = []
    machine = Machine(
        rdch=lambda channel: channel << 96 | 9, wrch=lambda *arguments: written.append(arguments)
    )
    machine.run("rdch", rt=3, channel=29)
    machine.run("wrch", rt=3, channel=28)
    assert written == [(28, 29 << 96 | 9)]
