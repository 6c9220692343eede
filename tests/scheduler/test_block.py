"""One block through the passes. The oracles are the simulator, and brute force for what is optimal."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pytest

import spulab
from spulab.isa.instruction_set import INSTRUCTIONS, Memory
from spulab.isa.processor import CBE
from spulab.scheduler.analysis.bound import recurrence_bound, straight_bound
from spulab.scheduler.analysis.graph import build_graph
from spulab.scheduler.block.exact import solve_windows
from spulab.scheduler.block.search import Effort, search
from spulab.scheduler.check.claims import Claims, Cut, WrongSchedule
from spulab.scheduler.check.function import check_function
from spulab.scheduler.ir.listing import spell
from spulab.scheduler.ir.operations import Block, Op, make
from spulab.scheduler.optimise.balance import balance
from spulab.scheduler.optimise.rewrites import TABLE, bytes_of, pooled, rearranged
from spulab.support.executors import open_executor

DATA = 0x30000
POINTERS, WORKING = (3, 4), range(5, 15)


def block_of(machine_ops, live_out=WORKING, registers=range(5, 40)):
    """Machine code as a block over values, closed by a return."""
    entry = {register: register for register in (0, *POINTERS, *WORKING)}
    held, ops = dict(entry), []
    for value, op in enumerate(machine_ops, 200):
        ops.append(op.renamed(None if op.result is None else value, tuple(held[r] for r in op.sources)))
        held[op.result] = value
    exit = {register: held[register] for register in (0, *POINTERS, *live_out)}
    return Block(tuple(ops), entry, exit, frozenset(registers), make("bi", None, 0))


def check_block(block, code):
    """Every register that is not the block's to use must keep its value."""
    others = {r: 1000 + r for r in range(128) if r not in block.registers and r not in block.entry}
    claims = Claims({0: others | block.entry}, {0: others | block.exit}, spill_area=block.spill_area)
    check_function([Cut(0), *block.ops, block.branch], [Cut(0), *code], claims)


def execute(code, seed=0, *, gap=0):
    constants = {op.immediates[0]: pooled(op) for op in code if pooled(op)}
    data = [f"{label}: .byte {','.join(map(str, content))}" for label, content in constants.items()]
    spu = spulab.Spu(
        spulab.assemble("\n".join(["f:", *map(spell, code), ".data; .align 4", *data])), engine="reference"
    )
    rng = np.random.default_rng(seed)
    spu.regs[5:15] = rng.integers(0, 1 << 32, (10, 4))
    spu.mem_write(DATA, rng.bytes(1024))
    run = spu.call("f", DATA + 256, DATA + 256 + gap)
    return (spu.regs[3:15].tolist(), spu.mem_read(DATA, 1024)), run


def random_ops(rng, count, kinds):
    ops = []
    for _ in range(count):
        mnemonic = rng.choice(kinds)
        definition = INSTRUCTIONS[mnemonic]
        sources = [rng.choice(WORKING) for _ in definition.reads]
        result = rng.choice(WORKING) if definition.writes else None
        immediates = [rng.choice((0, 8, 16, 24, 3, 31)) * (-1 if "m" in mnemonic else 1)] * bool(
            definition.immediates
        )
        if mnemonic.startswith(("and", "il", "fsm")) and immediates:
            immediates = [rng.choice((0xFF, -0x100, -1, 0, 0x80))]
        if definition.memory is not Memory.NONE:
            sources[-1], immediates = rng.choice(POINTERS), [16 * rng.randrange(3)]
        if mnemonic == "addx":
            result = sources[0]
        if mnemonic == "ai":
            result = sources[0] = rng.choice(POINTERS)
            immediates = [rng.choice((-16, -4, 4, 16))]
        ops.append(Op(definition, result, tuple(sources), tuple(immediates)))
    return ops


MIXED = [
    "a",
    "mpya",
    "addx",
    "fa",
    "dfa",
    "shufb",
    "rotqbyi",
    "shli",
    "ori",
    "ai",
    "lqd",
    "lqd",
    "stqd",
    "stqd",
]
BYTE_MOVERS = [
    "shli",
    "rotmi",
    "roti",
    "andi",
    "andhi",
    "or",
    "or",
    "and",
    "selb",
    "il",
    "a",
    "rothmi",
    "ori",
]
RETURN = make("bi", None, 0)


@pytest.mark.parametrize("seed", range(12))
def test_random_blocks_compute_the_same_however_pointers_overlap(seed):
    ops = random_ops(random.Random(seed), 50, MIXED)
    schedule = search(block_of(ops), CBE, effort=Effort.FAST)
    for gap in (0, 4, 16, 28):
        state, run = execute(schedule.ops, seed, gap=gap)
        assert state == execute([*ops, RETURN], seed, gap=gap)[0]
    assert schedule.bound <= run.cycles == schedule.cycles


def test_registers_can_be_exchanged_in_a_cycle():
    block = Block((), {5: 0, 6: 1, 7: 2}, {5: 1, 6: 2, 7: 0, 8: 0}, frozenset(range(5, 9)))
    before, _ = execute([RETURN])
    after, _ = execute([*search(block, CBE).ops, RETURN])
    assert after[0][2:6] == [before[0][i] for i in (3, 4, 2, 2)]


class TestTheCheckerRefuses:
    code = (
        make("lqd", 5, 3, immediate=0),
        make("mpy", 6, 5, 7),
        make("stqd", None, 6, 3, immediate=16),
        make("lqd", 8, 4, immediate=0),
        make("wrch", None, 8, immediate=28),
        make("stqd", None, 9, 3, immediate=32),
        RETURN,
    )
    block = block_of(code[:-1])

    def refusal(self, code):
        check_block(self.block, self.code)
        with pytest.raises(WrongSchedule) as refused:
            check_block(self.block, code)
        return " ".join(str(refused.value).split())

    @pytest.mark.parametrize("first", range(6))
    def test_a_swapped_pair(self, first):
        code = list(self.code)
        code[first : first + 2] = code[first + 1], code[first]
        assert self.refusal(code)

    def test_a_wrong_source_register(self):
        code = [make("mpy", 6, 5, 9) if op.result == 6 else op for op in self.code]
        assert self.refusal(code).startswith("'stqd $6,16($3)' is not done so")

    def test_a_register_that_is_not_the_blocks_to_use(self):
        assert self.refusal([make("il", 90, immediate=1), *self.code]).startswith("$90 has the wrong value")

    def test_a_dropped_store(self):
        assert self.refusal([*self.code[:5], RETURN]) == "the source's 'stqd $9,32($3)' is missing"

    def test_another_branch(self):
        assert "other operands" in self.refusal([*self.code[:-1], make("bi", None, 3)])

    def test_a_spill_outside_its_area(self):
        spill = make("stqd", None, 5, 1, immediate=32, region="spills")
        check_block(replace(self.block, spill_area=range(32, 48, 16)), [spill, *self.code])
        assert "outside the area" in self.refusal([spill, *self.code])


@pytest.mark.parametrize("mnemonic", TABLE)
def test_the_table_of_rewrites_gives_the_simulators_bytes(mnemonic):
    rng, definition = random.Random(mnemonic), INSTRUCTIONS[mnemonic]
    low, high = next(((o.low, o.high) for o in definition.operands if o.name == "imm"), (0, 0))
    numbers = [n for n in (*range(-64, 128, 4), 1, 15, 17, 255, -256, -1, 0xFF00, 0x1234) if low <= n <= high]
    sources = tuple(range(5, 5 + len(definition.reads)))
    ops = (
        [Op(definition, 5, sources, (n,)) for n in numbers]
        if definition.immediates
        else [make(mnemonic, 5, *sources)] * 20
    )
    spu = spulab.Spu(spulab.assemble("\n".join(f"f{i}: {spell(op)}; bi $0" for i, op in enumerate(ops))))
    answered = 0
    for index, op in enumerate(ops):
        contents = [rng.randbytes(16) for _ in sources]
        forms = [bytes_of(i) for i in range(len(sources))]
        if len(sources) > 1 or mnemonic == "iohl":
            choices = (
                range(256) if mnemonic in ("shufb", "iohl") else (0,) if mnemonic == "xor" else (0, 0xFF)
            )
            contents[-1] = bytes(rng.choices(choices, k=16))
            forms[-1] = tuple(contents[-1])
        if form := rearranged(op, forms):
            for register, content in zip(sources, contents, strict=True):
                spu.regs[register] = np.frombuffer(content, ">u4")
            spu.call(f"f{index}")
            expected = bytes(b if isinstance(b, int) else contents[b[0]][b[1]] for b in form)
            assert spu.regs[5].astype(">u4").tobytes() == expected, spell(op)
            answered += 1
    assert answered >= 3


@pytest.mark.parametrize("seed", range(10))
def test_balanced_blocks_compute_the_same(seed):
    kinds = BYTE_MOVERS if seed % 2 else ["shlqbyi", "rotqbyi", "fsmbi", "shufb", "il", "lqd", "rotqmbyi"]
    ops = random_ops(random.Random(seed), 60, kinds)
    block = block_of(ops)
    balanced = balance(block, CBE)
    assert balanced is not block
    schedule = search(balanced, CBE, effort=Effort.FAST)
    check_block(block, schedule.ops)
    assert execute(schedule.ops, seed)[0] == execute([*ops, RETURN], seed)[0]


def test_a_chain_of_shifts_and_masks_becomes_one_shuffle():
    ops = []
    for r in WORKING:
        ops += [make("rotmi", 20, r, immediate=-8), make("andi", 20, 20, immediate=255)]
        ops += [make("shli", 21, r, immediate=24), make("or", r, 20, 21)]
    plain, balanced = search(block_of(ops), CBE), search(balance(block_of(ops), CBE), CBE)
    assert execute(balanced.ops)[0] == execute([*ops, RETURN])[0]
    assert (plain.cycles, balanced.cycles) == (40, 15)


def shortest_by_brute_force(graph):
    best = 1000
    for permutation in itertools.permutations(range(len(graph) - 1)):
        times, taken = {}, set()
        for node in (*permutation, len(graph) - 1):
            if any(other not in times for other, _ in graph.predecessors[node]):
                break
            time = max((times[other] + cycles for other, cycles in graph.predecessors[node]), default=0)
            while (graph.pipes[node], time) in taken:
                time += 1
            taken.add((graph.pipes[node], time))
            times[node] = time
        else:
            best = min(best, time + 1)
    return best


@pytest.mark.parametrize("seed", range(8))
def test_the_bound_is_one_and_best_effort_reaches_the_optimum(seed):
    block = block_of(
        random_ops(random.Random(seed), 7, ["a", "mpy", "shufb", "shli", "lqd", "stqd"]), live_out=()
    )
    graph = build_graph([*block.ops, block.branch], CBE)
    schedule = search(block, CBE, effort=Effort.BEST)
    assert straight_bound(graph) <= shortest_by_brute_force(graph) == schedule.cycles
    assert schedule.optimal


def test_a_recurrence_may_span_several_passes():
    ops = [make("mpy", 10, 0, 0), make("addx", 11, 1, 5, 5), make("mpy", 12, 2, 2), make("mpy", 13, 12, 12)]
    assert recurrence_bound(ops[:2], {0: 10, 1: 11}, CBE) == 7
    assert recurrence_bound(ops[1:], {1: 13, 2: 11}, CBE) == (2 + 14) // 2


SHORT = ["a", "a", "shufb", "shli", "rotqbyi"]


def test_cp_sat_proves_optimal_what_the_simple_bound_cannot():
    block = block_of(random_ops(random.Random(0), 30, SHORT), registers=range(5, 70))
    default, best = (search(block, CBE, effort=effort) for effort in (Effort.DEFAULT, Effort.BEST))
    assert (default.cycles, default.bound, best.cycles, best.bound) == (21, 20, 21, 21)


def test_windows_shorten_a_poor_order_alike_on_any_executor():
    from distributed import LocalCluster

    graph = build_graph(block_of(random_ops(random.Random(5), 220, SHORT)).ops, CBE)
    poor = []
    for edges in graph.predecessors:
        poor.append(max([poor[-1] + 1 if poor else 0, *(poor[other] + cycles for other, cycles in edges)]))
    times = solve_windows(graph, poor, None)
    assert max(times) < 0.7 * max(poor)
    assert len(set(zip(graph.pipes, times, strict=True))) == len(graph)
    assert all(
        times[n] >= times[o] + cycles for n in range(len(graph)) for o, cycles in graph.predecessors[n]
    )
    with open_executor(workers=2) as processes:
        assert solve_windows(graph, poor, processes) == times
    options = {"processes": False, "host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, **options) as local,
        open_executor(cluster=local.scheduler_address) as dask,
    ):
        assert solve_windows(graph, poor, dask) == times
