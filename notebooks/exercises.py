"""The checks of the course's exercises. Each tries an answer on inputs of its own, and says what it found."""

from __future__ import annotations

import itertools
import struct
from random import Random
from typing import Any

import numpy as np

import spulab
from spulab.exercises import NotYet, call, check, expect
from spulab.kernels import build_kernel

_CBE = spulab.PROCESSORS["cbe"]
_WORD = 2**32


def _random_words(random: Random) -> list[int]:
    return [random.randrange(_WORD) for _ in range(4)]


@check
def check_widen(cell: Any) -> str:
    for data in bytes(range(0xA0, 0xB0)), Random(1).randbytes(16):
        run = call(cell, tuple(data))
        wanted = struct.unpack("<4H", data[:8])
        if run.result == struct.unpack(">4H", data[:8]):
            advice = "The two bytes of each number have to change places."
        elif tuple(word & 0xFFFF for word in run.result) == wanted:
            advice = "The lower halves are right. Which selector gives a zero byte?"
        else:
            advice = "A selector is the number of the byte that it takes, counted from the left."
        expect(f"With the bytes {data.hex(' ')} in $3, the result", run.result, wanted, advice)
    return f"It takes {run.instructions} instructions."


@check
def check_order(cell: Any) -> str:
    random = Random(2)
    a, b, c, d, key, mask = (_random_words(random) for _ in range(6))
    run = call(cell, a, b, c, d, key, mask)
    for number, words in enumerate([a, b, c[1:] + c[:1], d[1:] + d[:1]], 3):
        sums = [(word + addend) % _WORD for word, addend in zip(words, key, strict=True)]
        wanted = [word ^ bits for word, bits in zip(sums, mask, strict=True)] if number < 5 else sums
        advice = "The two instructions on one register must keep their order."
        expect(f"${number}", cell.spu.regs[number].tolist(), wanted, advice)
    if run.stall_cycles:
        raise NotYet(
            f"The results are right, but nothing issues in {run.stall_cycles} of the {run.cycles} cycles. "
            "Put other work between an instruction and the one that reads its result."
        )
    if run.cycles > run.pipes[0] or run.instructions > 8:
        raise NotYet(
            f"Nothing stalls, but it takes {run.cycles} cycles. Add no instruction, and put each odd one "
            "straight after an even one whose address ends in 0 or 8."
        )
    return f"{run.cycles} cycles for {run.pipes[0]} even instructions: no order does better."


@check
def check_maximum(cell: Any) -> str:
    def mispredicts(numbers: list[int]) -> int:
        run = call(cell, b"".join(struct.pack(">I12x", number) for number in numbers), len(numbers))
        if run.value != max(numbers):
            shown = str(numbers[:6])[:-1] + (", ...]" if len(numbers) > 6 else "]")
            raise NotYet(f"For {shown} it gives {run.value}, and the largest is {max(numbers)}.")
        return run.mispredicts

    random = Random(3)
    mispredicts([7])
    mispredicts([1, 2**31, 3])
    for kind, numbers in ("rising", sorted), ("falling", lambda row: sorted(row)[::-1]), ("random", list):
        few, many = (mispredicts(numbers(random.sample(range(1000), count))) for count in (8, 64))
        if many > few:
            raise NotYet(
                f"The results are right, but 8 {kind} numbers cost {few} mispredicts and 64 cost {many}. "
                "Only one hint is active, so the loop can afford only one branch."
            )
    return f"It has {many} mispredicts, however long the row."


_PLAIN_SQUARES = """
        .global squares
squares: hbrr   2f,1f
        lnop
1:      lqd     $7,0($4)
        mpya    $8,$7,$7,$5
        stqd    $8,0($3)
        ai      $4,$4,16
        ai      $3,$3,16
        ai      $6,$6,-1
2:      brnz    $6,1b
        bi      $0
"""


@check
def check_squares(cell: Any) -> str:
    def cycles(count: int) -> int:
        numbers = np.random.default_rng(count).integers(2**15, size=(count, 4), dtype=np.uint32)
        out, addends = np.zeros((count + 4, 4), np.uint32), (1, 2, 3, 4)
        run = call(cell, out, numbers, addends, count)
        for index, wanted in enumerate(numbers**2 + addends):
            advice = "Look at how the loop starts and ends, and at the order of its instructions."
            expect(f"With a count of {count}, out[{index}]", out[index].tolist(), wanted.tolist(), advice)
        if out[count:].any():
            raise NotYet(f"With a count of {count}, it writes past the end of `out`.")
        return run.cycles

    cycles(4)
    pace = (cycles(128) - cycles(64)) / 64
    [loop] = spulab.schedule(_PLAIN_SQUARES, no_alias=True).functions[0].loops
    if pace > loop.before / 2:
        raise NotYet(
            f"The results are right, but a quadword takes {pace:g} cycles and the goal is "
            f"{loop.before / 2:g}. Work on the next quadword while this one's results are on their way."
        )
    return f"{pace:g} cycles a quadword, down from {loop.before:g}. The scheduler gets {loop.after:g}."


@check
def check_carries(plan: Any) -> str:
    limbs, most_carries = 20, 30
    if not isinstance(plan, list | tuple | range) or not all(
        isinstance(limb, int) and 0 <= limb < limbs - 1 for limb in plan
    ):
        raise NotYet(f"A plan is a list of the limbs to carry from, each from 0 to {limbs - 2}.")
    largest, depth = [2**31 - 1] * limbs, [0] * limbs
    for limb in plan:
        width = 12 if limb % 4 == 3 else 13
        largest[limb + 1] += largest[limb] >> width
        largest[limb] = min(largest[limb], 2**width - 1)
        depth[limb + 1] = max(depth[limb + 1], depth[limb] + 1)
    for limb, value in enumerate(largest[:-1]):
        if value > 2**13:
            raise NotYet(
                f"Limb {limb} can end as large as {value:,}. Carry from it after the last big carry into it."
            )
    goal = 2 * (limbs - 1) // 3
    if max(depth) > goal:
        raise NotYet(f"The limbs fit, but {max(depth)} carries wait for each other, and the goal is {goal}.")
    if len(plan) > most_carries:
        raise NotYet(f"The limbs fit, but {len(plan)} carries are no fewer than the paper's.")
    return f"{len(plan)} carries, of which at most {max(depth)} wait for each other."


@check
def check_swap(cell: Any) -> str:
    random = Random(6)
    paths = []
    for bit, _ in itertools.product((0, 1), range(4)):
        x, y = _random_words(random), _random_words(random)
        run = call(cell, x, y, [bit, *_random_words(random)[1:]])
        for number, wanted in (3, y if bit else x), (4, x if bit else y):
            advice = "A mask must be all zeros or all ones, and only the preferred word of $5 holds the bit."
            expect(f"With the bit {bit}, ${number}", cell.spu.regs[number].tolist(), wanted, advice)
        paths.append((run.cycles, list(run.profile.instructions)))
    (if_zero, _), (if_one, _) = paths[0], paths[-1]
    if any(path != paths[0] for path in paths):
        raise NotYet(
            f"It swaps, but a branch gives the bit away: {if_zero} cycles for 0, and {if_one} for 1, "
            "by different instructions."
        )
    return f"The same instructions in the same {if_zero} cycles, whatever the bit."


@check
def check_processor(cpu: Any) -> str:
    budget = 4
    if not isinstance(cpu, spulab.Processor):
        raise NotYet("The answer is a processor: cbe.changed(latency={...}).")
    if cpu.changed(latency=_CBE.latency, name=_CBE.name) != _CBE:
        raise NotYet("Change only latencies.")
    spent = sum(max(_CBE.latency[unit] - cycles, 0) for unit, cycles in cpu.latency.items())
    if spent > budget:
        raise NotYet(f"That takes {spent} cycles off the latencies, and the budget is {budget}.")
    program = build_kernel("x25519-paper", scheduled=False).program

    def cycles(model: spulab.Processor) -> int:
        return spulab.Spu(program, cpu=model).call("fe_mul", bytearray(80), bytes(80), bytes(80)).cycles

    integer_units = {u: n for u, n in _CBE.latency.items() if u.name in ("FX2", "FX3", "FP7", "SHUF", "LS")}
    choices = (
        {unit: latency - cuts.count(unit) for unit, latency in integer_units.items()}
        for cuts in itertools.combinations_with_replacement(integer_units, budget)
    )
    best = min(cycles(_CBE.changed(latency=choice)) for choice in choices if min(choice.values()) > 0)
    before, after = cycles(_CBE), cycles(cpu)
    if before - after < 0.97 * (before - best):
        raise NotYet(
            f"That saves {before - after} of {before:,} cycles, and {before - best} can be saved. "
            "Does a cycle off a latency do more for a long stall than for a short one?"
        )
    return f"{before:,} cycles become {after:,}. The best use of the budget gives {best:,}."


@check
def check_caller(cell: Any) -> str:
    random = Random(8)
    for _ in range(3):
        a, b = ([random.randrange(2**15) for _ in range(4)] for _ in range(2))
        kept = {number: _random_words(random) for number in range(80, 128)}
        try:
            run = call(cell, a, b, registers=kept, max_cycles=5000)
        except spulab.SpuError as error:
            raise NotYet(f"Did it keep the link register and the stack pointer?\n{error}") from None
        wanted = [x * x + y * y for x, y in zip(a, b, strict=True)]
        expect("The result", run.result, wanted, "`square` may change any register from $3 to $79.")
        for number, words in kept.items():
            expect(f"${number}", cell.spu.regs[number].tolist(), words, "A function must preserve it.")
    if not run.stack_peak or run.stack_peak % 16:
        raise NotYet("Make a frame: lower $1 by a multiple of 16, and raise it again before the return.")
    return f"It takes {run.cycles} cycles and {run.stack_peak} bytes of stack."


@check
def check_tail(cell: Any) -> str:
    for length in (5, 0, 1, 15, 16, 17, 32, 43):
        data = bytearray(Random(length).randbytes(64))
        wanted = bytes(byte ^ 0xFF for byte in data[:length]) + data[length:]
        run = call(cell, data, length)
        if data[:length] != wanted[:length]:
            raise NotYet(f"With a length of {length}, some of the bytes are not inverted.")
        if data != wanted:
            raise NotYet(f"With a length of {length}, it changes bytes past the end.")
    if run.instructions > 40:
        raise NotYet(f"It is right, but 43 bytes take {run.instructions} instructions. Work on quadwords.")
    return f"43 bytes take {run.instructions} instructions."


@check
def check_average(cell: Any) -> str:
    for count in (4, 1, 2, 7):
        random = np.random.default_rng(count)
        a, b = random.integers(_WORD, size=(2, count, 4), dtype=np.uint32)
        out = np.zeros((count + 2, 4), np.uint32)
        kept = {number: _random_words(Random(number)) for number in range(80, 128)}
        call(cell, out, a, b, count, registers=kept)
        for index, wanted in enumerate((a.astype(np.uint64) + b) // 2):
            advice = "Try the largest numbers, and watch the sum."
            expect(f"With a count of {count}, out[{index}]", out[index].tolist(), wanted.tolist(), advice)
        if out[count:].any():
            raise NotYet(f"With a count of {count}, it writes past the end of `out`.")
        for number, words in kept.items():
            expect(f"${number}", cell.spu.regs[number].tolist(), words, "A function must preserve it.")
    return "All three faults are gone."


@check
def check_clamp(program: Any) -> str:
    if not isinstance(program, spulab.Program):
        raise NotYet("There is no code to check: run the cell above until it shows no error.")

    def cycles(count: int) -> int:
        numbers = np.random.default_rng(count).integers(-500, 500, size=(count, 4), dtype=np.int32)
        out = np.zeros_like(numbers)
        run = call(program, out, numbers, count, function="clamp", max_cycles=1_000_000)
        if not np.array_equal(out, numbers.clip(0, 255)):
            raise NotYet(f"With a count of {count}, a number is not limited to 0..255.")
        return run.cycles

    cycles(1)
    pace = (cycles(128) - cycles(64)) / 64
    if pace > 20:
        raise NotYet(f"The results are right, but four numbers take {pace:g} cycles, and the goal is 20.")
    return f"{pace:g} cycles for four numbers."


@check
def check_overlap(source: Any) -> str:
    if not isinstance(source, str):
        raise NotYet("There is no code to check: run the cell above.")
    chunks, size = 16, 4096
    numbers = np.random.default_rng(12).integers(_WORD, size=(chunks * size // 16, 4), dtype=np.uint32)
    host = spulab.Host(memory=(chunks + 1) * size)
    host.mem_write(0, numbers.astype(">u4").tobytes())
    run = spulab.Spu(spulab.assemble(source), host=host).call("total", 0, chunks, max_cycles=1_000_000)
    if run.warnings:
        raise NotYet(str(run.warnings[0]))
    expect("The sum", run.result, numbers.sum(axis=0, dtype=np.uint32).tolist())
    waiting = run.stalls["channel"] / run.cycles
    if waiting > 0.1:
        raise NotYet(f"The sum is right, but the SPU waits {waiting:.0%} of its time; the goal is 10%.")
    return f"{run.cycles:,} cycles, of which it waits for {waiting:.0%}."
