"""Both analyses against real runs of random code: what they say of a lane must hold for every input."""

import os
import random

import numpy as np
import pytest
from helpers.integer_oracle import ORACLE, join, random_quad, split

from spulab.isa.contract import Range
from spulab.isa.instruction_set import INSTRUCTIONS
from spulab.prover.bounds.findings import Findings
from spulab.prover.secrecy import bits
from spulab.prover.symbolic.algebra import Algebra
from spulab.prover.symbolic.evaluation import Evaluation, with_constants
from spulab.prover.symbolic.memory import unknown_lane
from spulab.prover.symbolic.products import bounds
from spulab.prover.symbolic.quadwords import constant_value, cut, is_constant
from spulab.prover.symbolic.reading import Reader
from spulab.simulator.reference.interpreter import Interpreter

ROUNDS = int(os.environ.get("SPULAB_TEST_ROUNDS", "1"))
INPUTS, LENGTH, SECRET = 6, 12, 0
COMMON = "a sf ah sfh mpy mpya mpyu mpyhha mpyhhu and andi or xor selb shufb shli rotmi rotmai cg addx"
ENDS = [(0, 1), (-1, 0), (0, 7), (-5, 9), (0, 8191), (-4096, 4095), (100, 40000)]
RANGES = [*map(Range._make, ENDS), None]


def random_code(rng):
    code = []
    for target in range(INPUTS, INPUTS + LENGTH):
        definition = INSTRUCTIONS[rng.choice(rng.choice([COMMON.split(), list(ORACLE)]))]
        values = {name: rng.randrange(target) for name in ("ra", "rb", "rc")} | {"rt": target, "spr": 0}
        for operand in (operand for operand in definition.operands if operand.name == "imm"):
            number = rng.choice([rng.randint(-32, 32), 16, -16, -31, 255, rng.randint(-512, 511)])
            values["imm"] = min(max(number, operand.low), operand.high)
        if "rt" in definition.reads:
            code.append(
                INSTRUCTIONS.decode(INSTRUCTIONS["ori"].encode({"rt": target, "ra": values["rc"], "imm": 0}))
            )
        code.append(INSTRUCTIONS.decode(definition.encode(values)))
    return code


def random_constant(rng):
    pattern = [
        byte for _ in range(8) for at in [rng.choice([*range(0, 32, 2), 0x80])] for byte in (at, at + 1)
    ]
    return rng.choice([join(pattern), join([rng.choice([0xFFFF, 0x1FFF, -8192, 19])] * 4), random_quad(rng)])


def runner(code):
    registers = np.zeros((128, 4), np.uint32)
    steps = list(map(Interpreter(registers, np.zeros(16, np.uint8), None).bind, code))

    def run(quads):
        registers[:INPUTS] = [split(quad, 32) for quad in quads]
        for step in steps:
            step()
        return [join(row) for row in registers[: INPUTS + LENGTH].tolist()]

    return run


def draw(rng, shape):
    if isinstance(shape, int):
        return shape
    ends = [lane or (0, 2**32 - 1) for lane in shape]
    return join([rng.choice([low, high, rng.randint(low, high)]) for low, high in ends])


@pytest.mark.parametrize("batch", range(10 * ROUNDS))
def test_bounds_and_dependence_cover_every_run(batch):
    for seed in range(30 * batch, 30 * batch + 30):
        check_symbolic(seed)


def check_symbolic(seed):
    rng = random.Random(seed)
    code, reader = random_code(rng), Reader(Algebra())
    shapes = [[rng.choice(RANGES)] * rng.choice([4, 4, 8]) for _ in range(4)]
    shapes += [random_constant(rng), random_constant(rng)]
    rows = {
        number: tuple(shape.to_bytes(16))
        if isinstance(shape, int)
        else sum(
            (unknown_lane(lane, 16 // len(shape), secret="key" * (number == SECRET)) for lane in shape), ()
        )
        for number, shape in enumerate(shapes)
    }
    for instruction in code:
        operands = {name: rows[instruction.values[name]] for name in instruction.definition.reads}
        constants = tuple((name, constant_value(row)) for name, row in operands.items() if is_constant(row))
        result = with_constants(instruction.meaning, constants).result
        rows[instruction.write] = Evaluation(reader, operands).quadword(result)

    forms = {
        (number, size, lane): reader.residue(part)
        for number, row in rows.items()
        for size in (32, 16)
        for lane, part in enumerate(cut(row, size // 8))
    }
    findings = Findings(())
    for index, form in enumerate(forms.values()):
        findings.observe(index, [form], "a lane")
    leaking = {finding.address for finding in findings.verdict() if finding.property == "constant time"}

    run = runner(code)
    for _ in range(12):
        inputs = [draw(rng, shape) for shape in shapes]
        results, with_other_secret = run(inputs), run([draw(rng, shapes[SECRET]), *inputs[1:]])
        for index, ((number, size, lane), form) in enumerate(forms.items()):
            value, other = (split(quads[number], size)[lane] for quads in (results, with_other_secret))
            low, high = bounds(form)
            assert (value - low) % 2**size <= high - low, (seed, number, size, lane)
            assert value == other or index in leaking, (seed, number, size, lane)


@pytest.mark.parametrize("batch", range(5 * ROUNDS))
def test_known_and_public_bits_hold_in_every_run(batch):
    for seed in range(60 * batch, 60 * batch + 60):
        check_bits(seed)


def test_a_borrow_is_known_to_be_one_bit():
    instruction = INSTRUCTIONS.decode(INSTRUCTIONS["bgx"].encode({"rt": 0, "ra": 1, "rb": 2}))
    lanes = {"rt": bits.Bits(0), "ra": bits.Bits(2**31, 2**31 - 1), "rb": bits.Bits(0)}
    domain = bits.Domain(lambda number, is_immediate: False)
    evaluation = bits.Evaluation(domain, {name: (lane,) * 4 for name, lane in lanes.items()})
    for word in evaluation.quadword(instruction.meaning.result):
        assert word.value == 0
        assert word.unknown <= 1


def check_bits(seed):
    rng = random.Random(seed)
    code, domain = random_code(rng), bits.Domain(lambda number, is_immediate: False)
    unknown = [rng.choice([0, random_quad(rng), random_quad(rng) & random_quad(rng)]) for _ in range(INPUTS)]
    secret = [mask & rng.choice([0, random_quad(rng)]) for mask in unknown]
    values = [random_constant(rng) & ~mask for mask in unknown]
    rows = {
        number: tuple(map(bits.Bits, *(split(quad, 32) for quad in parts)))
        for number, parts in enumerate(zip(values, unknown, secret, strict=True))
    }
    for instruction in code:
        operands = {name: rows[instruction.values[name]] for name in instruction.definition.reads}
        rows[instruction.write] = bits.Evaluation(domain, operands).quadword(instruction.meaning.result)

    run = runner(code)
    for _ in range(8):
        inputs = [value | random_quad(rng) & mask for value, mask in zip(values, unknown, strict=True)]
        others = [quad ^ random_quad(rng) & mask for quad, mask in zip(inputs, secret, strict=True)]
        for number, (one, other) in enumerate(zip(run(inputs), run(others), strict=True)):
            value, free, hidden = (join([word[part] for word in rows[number]]) for part in range(3))
            assert one & ~free == value, (seed, number)
            assert not (one ^ other) & ~hidden, (seed, number)
