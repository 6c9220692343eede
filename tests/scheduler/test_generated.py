"""Generated routines, scheduled and run, against the same arithmetic on Python integers."""

import random
import struct

import pytest

import spulab
from spulab.kernels.builder import Function, finish
from spulab.scheduler.block.search import Effort
from spulab.scheduler.compilation import Settings
from spulab.scheduler.generated.driver import compile_routine

MASK = 0xFFFFFFFF
INPUT, OUTPUT = 0x30000, 0x34000
OPERATIONS = {
    "a": (2, lambda a, b: a + b),
    "xor": (2, lambda a, b: a ^ b),
    "mpyu": (2, lambda a, b: (a & 0xFFFF) * (b & 0xFFFF)),
    "addx": (3, lambda a, b, t: a + b + (t & 1)),
    "mpyhhau": (3, lambda a, b, t: (a >> 16) * (b >> 16) + t),
    "selb": (3, lambda a, b, c: a & ~c | b & c),
}


def program_of(*functions, **options):
    routines = [compile_routine(finish(function), Settings(**options)) for function in functions]
    lines = []
    for routine in routines:
        lines += [".align 7", *["nop; lnop"] * (routine.origin // 8), f"{routine.name}:", *routine.lines]
    lines.append(".data; .align 4")
    for label, content in {k: v for routine in routines for k, v in routine.data.items()}.items():
        lines.append(f"{label}: .byte {','.join(map(str, content))}")
    return spulab.assemble("\n".join(lines)), routines[0]


def call(program, name, inputs, output_count, *arguments):
    spu = spulab.Spu(program, engine="reference")
    spu.mem_write(INPUT, b"".join(struct.pack(">4I", *[word] * 4) for word in inputs))
    for register in range(80, 128):
        spu.regs[register] = (register, 1, 2, 3)
    run = spu.call(name, OUTPUT, INPUT, *arguments)
    assert [tuple(spu.regs[r]) for r in range(80, 128)] == [(r, 1, 2, 3) for r in range(80, 128)]
    assert not run.warnings
    return list(struct.unpack(f">{4 * output_count}I", spu.mem_read(OUTPUT, 16 * output_count))[::4]), run


def random_plan(rng, width, depth):
    """Steps over a row of variables: operations, memory traffic, exchanges, calls and loops."""
    plan = []
    for _ in range(rng.randrange(1, 4 * width if rng.random() < 0.7 else 4)):
        places, roll = [rng.randrange(width) for _ in range(4)], rng.random()
        if roll < 0.8:
            plan.append((rng.choice(list(OPERATIONS)), places))
        else:
            plan.append((rng.choice(["constant", "exchange", "copy", "store", "load", "rotate"]), places))
    for _ in range(rng.randrange(3) if depth else 0):
        kind = rng.choice(["loop", "loop", "counted", "call"])
        carried = sorted(rng.sample(range(width), rng.randint(1, width)))
        step = (kind, (rng.randint(1, 3), carried, random_plan(rng, width, depth - 1)))
        plan.insert(rng.randrange(len(plan) + 1), step)
    return plan


def follow(plan, row, memory, count, f=None):
    """Runs the plan on integers, or writes it into the function `f`."""
    for kind, details in plan:
        if kind in ("loop", "counted"):
            passes, carried, body = details
            if f:
                with f.loop(passes if kind == "loop" else count) as loop:
                    heads = {i: loop.carry(row[i]) for i in carried}
                    inner = follow(body, [heads.get(i, v) for i, v in enumerate(row)], memory, count, f)
                    for i, head in heads.items():
                        loop.update(head, inner[i])
                row = [loop.final(heads[i]) if i in heads else v for i, v in enumerate(row)]
            else:
                for _ in range(passes if kind == "loop" else count):
                    inner = follow(body, list(row), memory, count)
                    row = [inner[i] if i in carried else v for i, v in enumerate(row)]
        elif kind == "call":
            first, last = details[1][0], details[1][-1]
            row[first] = f.call("twice", row[last]) if f else 2 * row[last] & MASK
        elif kind in OPERATIONS:
            arity, meaning = OPERATIONS[kind]
            operands = [row[i] for i in details[1 : 1 + arity]]
            row[details[0]] = f.op(kind, *operands) if f else meaning(*operands) & MASK
        else:
            i, j = details[:2]
            if kind == "constant":
                row[i] = f.constant(j * 0x1234567 & MASK) if f else j * 0x1234567 & MASK
            elif kind == "exchange":
                row[i], row[j] = row[j], row[i]
            elif kind == "store":
                memory[j % 4] = row[i]
            elif kind == "load":
                row[i] = memory[j % 4]
            else:
                row[i] = f.rotqbyi(row[j], 4) if f and kind == "rotate" else row[j]
    return row


@pytest.mark.parametrize(
    ("seed", "width", "depth"),
    [(seed, 6, 2) for seed in range(12)]
    + [(seed, 70, 1) for seed in range(4)]
    + [(seed, 150, seed % 3) for seed in range(5)],
)
def test_random_routines_compute_what_they_say(seed, width, depth):
    rng = random.Random(seed)
    plan = random_plan(rng, width, depth)
    twice = Function("twice")
    twice.returns(twice.scalar("x") << 1)
    f = Function("f")
    r, a, count = f.pointer("r", 16 * width, writes=True), f.pointer("a", 16 * width), f.scalar("count")
    local = f.local(4 if seed % 2 else 600)
    local.store([0] * 4)
    r.store(follow(plan, a.load(width), local, count, f))
    inputs = [rng.getrandbits(32) for _ in range(width)]
    for scheduled in (True, False):
        program, _ = program_of(f, twice, effort=Effort.FAST, reorder=scheduled)
        for passes in (0, 2):
            assert call(program, "f", inputs, width, passes)[0] == follow(plan, list(inputs), [0] * 4, passes)


def convolution(limbs):
    f = Function("f")
    r, a = f.pointer("r", 32 * limbs, writes=True), f.pointer("a", 32 * limbs)
    x, y = a.load(limbs), (a + 16 * limbs).load(limbs)
    for k in range(2 * limbs - 1):
        first, *others = range(max(0, k - limbs + 1), min(k, limbs - 1) + 1)
        column = f.mpy(x[first], y[k - first])
        for i in others:
            column = f.mpya(x[i], y[k - i], column)
        r[k] = column
    return f


@pytest.mark.parametrize(
    ("limbs", "bound", "cycles", "has_frame"), [(20, 413, 416, False), (48, 2317, 2321, True)]
)
@pytest.mark.long
def test_a_product_comes_close_to_its_bound(limbs, bound, cycles, has_frame):
    program, routine = program_of(convolution(limbs))
    inputs = list(range(2 * limbs))
    columns, run = call(program, "f", inputs, 2 * limbs - 1)
    pairs = [(i, j) for i in range(limbs) for j in range(limbs)]
    assert columns == [sum(i * (limbs + j) for i, j in pairs if i + j == k) for k in range(2 * limbs - 1)]
    assert (program_of(convolution(limbs), reorder=False)[1].block_bounds[0][0], run.cycles) == (
        bound,
        cycles,
    )
    assert run.call_cycles == cycles + 19, "the return is hinted"
    assert bool(routine.contract.frame_size) == has_frame
