"""When code is translated, what guards it, and how it is stopped."""

import gc
import random
import signal
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers.engines import interpreted_blocks, observe

import spulab
from spulab import Hook, Spu, SpuError
from spulab.simulator import blocks, machine
from spulab.simulator.jit import compiler, exits

COUNTDOWN = "f: ai $3,$3,-1; ai $4,$4,3; brnz $3,f; bi $0"


@pytest.fixture
def translated(monkeypatch):
    """The recipes that are compiled, in a process that knows no block."""
    blocks.forget_all()
    recipes, compile_ = [], compiler.Compiler.compile
    monkeypatch.setattr(
        compiler.Compiler, "compile", lambda self, new: recipes.extend(new) or compile_(self, new)
    )
    return recipes


def python(script):
    prelude = f"import spulab, sys; spu = spulab.Spu(spulab.assemble({COUNTDOWN!r}))\n"
    return subprocess.run(
        [sys.executable, "-c", prelude + script], capture_output=True, text=True, check=True
    )


def test_only_a_long_run_loads_llvm():
    script = "for passes in 500, 100_000: spu.call('f', passes); print('llvmlite' in sys.modules)"
    assert python(script).stdout.split() == ["False", "True"]


def test_without_llvm_auto_interprets_and_jit_says_why(monkeypatch):
    blocks.forget_all()
    monkeypatch.setitem(sys.modules, compiler.__name__, None)
    program = spulab.assemble(COUNTDOWN)
    assert Spu(program).call("f", 6000).instructions == 18_001
    with pytest.raises(SpuError, match="the jit engine cannot run here"):
        Spu(program, engine="jit").call("f", 1)


def test_auto_translates_only_what_is_hot_and_machines_share_it(translated):
    program = spulab.assemble(COUNTDOWN)
    first = Spu(program).call("f", 10**6)
    assert [recipe.block.address for recipe in translated] == [program.symbols["f"]]
    other = Spu(spulab.assemble(COUNTDOWN), cpu=spulab.PROCESSORS["cbe"].changed(mispredict_penalty=8))
    assert first.cycles - other.call("f", 10**6).cycles == 10 * (10**6 - 1)
    assert (len(translated), interpreted_blocks(other)) == (1, 1)


def test_a_hook_elsewhere_leaves_code_translated():
    spu = Spu(
        spulab.assemble("f: lqd $5,0($1); stqd $5,-16($1); ai $3,$3,-1; brnz $3,f; g: bi $0"), engine="jit"
    )
    seen = []
    spu.hook_add(Hook.MEM_READ | Hook.MEM_WRITE, lambda *_: seen.append("memory"), begin=0x100, end=0x30000)
    spu.hook_add(Hook.CODE, lambda *_: seen.append("code"), begin="g")
    spu.call("f", 1000)
    assert (seen, interpreted_blocks(spu)) == (["code"], 1)


SHUFFLE = """
f:  stqd $4,0($5)
    lqr $7,pattern
    shufb $3,$3,$3,$7
    shufb $3,$3,$3,$6
    bi $0
    .data; .align 4
pattern: .byte 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
"""
SAME, SWAPPED = list(range(16)), [*range(8, 16), *range(8)]


@pytest.mark.parametrize("change", ["register", "mem_write", "store"])
def test_a_guessed_pattern_is_guarded(translated, change):
    spu = Spu(spulab.assemble(SHUFFLE), engine="jit")
    assert spu.call("f", (1, 2, 3, 4), SWAPPED, 0x30000, SAME).result == (1, 2, 3, 4)
    assert len(translated[0].guesses) == 2
    if change == "mem_write":
        spu.mem_write("pattern", bytes(SWAPPED))
    arguments = "pattern" if change == "store" else 0x30000, SWAPPED if change == "register" else SAME
    for _ in range(3):
        assert spu.call("f", (1, 2, 3, 4), SWAPPED, *arguments).result == (3, 4, 1, 2)
    assert ([len(recipe.guesses) for recipe in translated], interpreted_blocks(spu)) == ([2, 1], 1)


def test_a_bail_undoes_the_blocks_stores():
    source = """
    f:  lqd $5,0($3); ai $5,$5,1; stqd $5,0($3)
        lqx $5,$3,$6; ai $5,$5,1; stqx $5,$3,$6
        heqi $4,1
        bi $0"""
    spu = Spu(spulab.assemble(source), engine="jit")
    with pytest.raises(SpuError, match="halted"):
        spu.call("f", 0x30000, 1)
    assert spu.mem_read(0x30000, 16) == b"\0\0\0\2" * 4


@pytest.mark.parametrize("offsets", [(-8192, -16, 0, 16, 8176), (-64, -48, -32, -16), (16, 32, 48, 64)])
@pytest.mark.parametrize(
    "base", [0, 0x20, 0x40, 0x1FF0, 0x2000, 0x3E000, 0x3E010, 0x3FFB0, 0x3FFC0, -1, 2**31]
)
def test_no_address_reaches_outside_the_local_store(base, offsets):
    accesses = [f"lqd ${10 + n},{offset}($3); stqd $4,{offset}($3)" for n, offset in enumerate(offsets)]
    program = spulab.assemble("; ".join([".space 0x8000; f: lqx $9,$3,$3", *accesses, "bi $0"]))
    blocks.forget_all()
    seen = []
    for engine in ("reference", "jit"):
        spu = Spu(program, engine=engine)
        spu.mem_write(0, random.Random(1).randbytes(0x8000))
        seen.append(observe(spu, lambda spu=spu: spu.call("f", base, (5, 6, 7, 8))))
        seen[-1] += (spu._machine.arena[machine.FLAGS : machine.STORE].tobytes(),)
    assert seen[0] == seen[1]


@pytest.mark.parametrize("seed", range(4))
def test_random_words_do_on_both_engines_what_they_do_on_one(seed):
    rng = random.Random(seed)
    words = [
        word
        for word in (rng.getrandbits(32) for _ in range(3000))
        if spulab.isa.instruction_set.INSTRUCTIONS.decode(word)
    ]
    image = b"".join(word.to_bytes(4) for word in rng.choices(words, k=0x10000))
    registers = [[rng.getrandbits(32) for _ in range(4)] for _ in range(128)]
    seen = []
    for engine in ("reference", "jit"):
        spu = Spu(spulab.assemble("bi $0"), engine=engine, max_cycles=150)
        spu.mem_write(0, image)
        spu.regs[:] = registers
        seen.append([observe(spu, lambda spu=spu, at=at: spu.call(at)) for at in range(0, 0x4000, 0x1000)])
    assert seen[0] == seen[1]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
def test_ctrl_c_stops_translated_code():
    spu = Spu(spulab.assemble(COUNTDOWN), engine="jit", max_cycles=10**15)
    spu.call("f", 5, 0)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    try:
        with pytest.raises(KeyboardInterrupt):
            spu.call("f", 0, 0)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    spu.regs[3] = 1
    assert spu.resume().reason == "return"


def test_ten_billion_cycles_add_nothing_to_any_table():
    spu = Spu(
        spulab.assemble(COUNTDOWN), engine="jit", cpu=spulab.PROCESSORS["cbe"].changed(mispredict_penalty=997)
    )
    run = spu.call("f", 10**7, 0, max_cycles=10**11)
    assert (run.cycles, run.instructions, spu.regs[4, 0]) == (999 * 10**7 - 995, 3 * 10**7 + 1, 3 * 10**7)
    assert len(spu._driver.fast._links._nodes) <= 4


def test_machine_code_is_freed_with_the_last_block_that_has_it(translated):
    spu = Spu(spulab.assemble(COUNTDOWN), engine="jit")
    spu.call("f", 5)
    code = weakref.ref(*translated[0].block.translations.code.values())
    blocks.forget_all()
    translated.clear()
    gc.collect()
    assert spu.call("f", 5).instructions == 16
    del spu
    gc.collect()
    assert code() is None


def test_threads_run_their_own_machines():
    blocks.forget_all()
    program = spulab.assemble(COUNTDOWN)

    def count(passes):
        spu = Spu(program, engine="jit")
        return spu.call("f", passes, 0).instructions, spu.regs[4, 0]

    with ThreadPoolExecutor(4) as pool:
        counts = range(100_000, 100_008)
        assert list(pool.map(count, counts)) == [(3 * n + 1, 3 * n) for n in counts]


@pytest.mark.parametrize("piece", range(2, 9))
def test_a_block_can_be_cut_into_pieces_anywhere(monkeypatch, piece):
    blocks.forget_all()
    monkeypatch.setattr(exits, "_LONGEST_PIECE", piece)
    spu = Spu(spulab.assemble("f: .rept 3; ai $3,$3,1; stqx $3,$4,$5; heqi $3,0; .endr; bi $0"), engine="jit")
    assert (spu.call("f", 1, 0x30000).value, interpreted_blocks(spu)) == (4, 0)
