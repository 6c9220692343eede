"""Each instruction's translation against the reference engine."""

import os
import random
import struct

import pytest
from helpers.engines import COMPUTING, interpreted_blocks, random_instruction, random_word

import spulab
from spulab import Spu
from spulab.isa.instruction_set import Unit

ROUNDS = int(os.environ.get("SPULAB_TEST_ROUNDS", "1"))
TRANSLATED = [definition for definition in COMPUTING if not definition.powerxcell_only]


def random_double(rng, extreme):
    exponents = (0, 1023, 1023, 1024, 1022, 970, 1076, 896, 897, 880, 1150, 1151)
    exponents += (1, 100, 500, 1500, 2046, 2047) * extreme
    fraction = rng.choice((0, 1, 2**51, 2**52 - 1, rng.getrandbits(52), rng.getrandbits(20) << 32))
    bits = rng.getrandbits(1) << 63 | rng.choice(exponents) << 52 | fraction
    if rng.random() < 0.05:
        bits |= 2047 << 52 | 1
    return struct.unpack(">II", bits.to_bytes(8))


def machines(lines):
    program = spulab.assemble("\n".join(["f:", *lines, "bi $0"]))
    return Spu(program, engine="reference"), Spu(program, engine="jit")


def agree(pair, registers, status=(0, 0, 0, 0)):
    states = []
    for spu in pair:
        spu.regs[3:7], spu.fpscr[:] = registers, status
        spu.call("f")
        states.append((spu.regs.tolist(), spu.fpscr.tolist()))
    assert states[0] == states[1], [[hex(word) for word in row] for row in registers]


@pytest.mark.parametrize("definition", TRANSLATED, ids=lambda definition: definition.mnemonic)
def test_instruction(definition, target):
    rng = random.Random(definition.mnemonic)
    # Each result is moved aside, so that all copies see the same operands.
    copies = 6 * ROUNDS if definition.immediates else 1
    lines = []
    for copy in range(copies):
        rt = 7 + copy % 120
        lines += [f"lr ${rt},$6", random_instruction(rng, definition, [3], rt=rt, ra=3, rb=4, rc=5)]
    pair = machines(lines)
    for _ in range((150 if definition.opaque else 20) * ROUNDS):
        registers = [[random_word(rng) for _ in range(4)] for _ in range(4)]
        if definition.unit is Unit.FPD and definition.mnemonic != "fesd":
            registers = [[*random_double(rng, False), *random_double(rng, False)] for _ in range(4)]
        if rng.random() < 0.2:
            registers[1] = [word ^ rng.choice((0, 1, 2**31)) for word in registers[0]]
        agree(pair, registers)
    if "fma" in _features(target) or not definition.mnemonic.startswith("df"):
        # A pattern that changes is guessed wrongly once, and a product of doubles may be tiny.
        assert interpreted_blocks(pair[1]) <= 3 * ROUNDS * definition.mnemonic.startswith(("shufb", "df"))


def _features(target):
    from spulab.simulator.jit.compiler import compiler

    return compiler(target).features


@pytest.mark.parametrize("mnemonic", [d.mnemonic for d in TRANSLATED if d.unit is Unit.FPD and d.reads])
def test_doubles_at_the_ends_of_the_range_and_in_every_rounding_mode(mnemonic):
    rng = random.Random(mnemonic)
    pair = machines([f"{mnemonic} $6,$3" + ",$4" * mnemonic.startswith("df")])
    for _ in range(200 * ROUNDS):
        registers = [[*random_double(rng, True), *random_double(rng, rng.random() < 0.3)] for _ in range(4)]
        agree(pair, registers, (rng.choice((0, 0, 0, rng.randrange(16))) << 8, 0, 0, 0))


@pytest.mark.parametrize(("multiply", "cancel"), [("fm", "fnms $7,$3,$4,$6"), ("dfm", "dfms $6,$3,$4")])
def test_a_product_less_its_rounded_self(multiply, cancel):
    rng = random.Random(multiply)
    pair = machines([f"{multiply} $6,$3,$4", "il $8,0", "fscrwr $8", cancel])
    for _ in range(100 * ROUNDS):
        agree(pair, [[0x3F000000 | rng.getrandbits(rng.choice((3, 24))) for _ in range(4)] for _ in range(4)])


@pytest.mark.parametrize("known", [False, True])
def test_shufb_with_each_control_byte(known, target):
    """A pattern that the translator knows takes another path than one that it does not."""
    pool = bytes(range(100, 132))
    for first in range(0, 256, 16):
        controls = bytes(range(first, first + 16))
        fetch = "lqr $5,pattern" if known else "lqd $5,0($5)"
        source = f"f: {fetch}; shufb $3,$3,$4,$5; bi $0; .align 4; pattern: .byte {str(list(controls))[1:-1]}"
        expected = [{4: 0, 5: 0, 6: 0xFF, 7: 0x80}.get(c >> 5, pool[c % 32]) for c in controls]
        for engine in ("reference", "jit"):
            run = Spu(spulab.assemble(source), engine=engine).call("f", [*pool[:16]], [*pool[16:]], "pattern")
            assert struct.pack(">4I", *run.result) == bytes(expected)
