"""The passes that change which instructions there are, judged by running the code before and after."""

import pytest
from helpers.random_programs import DATA, assert_same

import spulab

OUT, IN = DATA + 0x1000, DATA + 0x4000
WORK = "lqd $7,0($4); a $7,$7,$6; stqd $7,0($3); ai $3,$3,16; ai $4,$4,16"


def looping(body, test="ai $5,$5,-1; end: brnz $5,top", before=""):
    return f".global f; f: {before} hbrr end,top; lnop; top: {body}; {test}; bi $0"


def scheduled(text):
    result = spulab.schedule(text, no_alias=True, results=1)
    return result.text, result.functions[0].loops[0]


def same(text, new, *arguments, seed=0):
    return assert_same(text, new, *arguments, seed=seed, results=1)


COUNTS = {
    "down to zero": looping(WORK),
    "up to a limit": looping(WORK, "ai $9,$9,1; cgt $8,$5,$9; end: brnz $8,top", "il $9,0;"),
    "to an end pointer": looping(WORK, "ceq $8,$4,$9; end: brz $8,top", "shli $9,$5,4; a $9,$9,$4;"),
}


@pytest.mark.parametrize("shape", COUNTS)
def test_an_unrolled_loop_beats_the_bound_of_its_source_and_is_right_for_every_count(shape):
    new, loop = scheduled(COUNTS[shape])
    assert loop.after < 3.5
    for count in range(1, 50):
        same(COUNTS[shape], new, OUT, IN, count, seed=count)


def test_invariants_are_hoisted_and_dead_and_repeated_work_is_removed():
    invariant = "mpy $10,$6,$6; shli $10,$10,3; xor $10,$10,$6; a $10,$10,$10"
    wasted = "mpy $11,$7,$7; xor $12,$7,$10; xor $13,$7,$10; a $7,$12,$13"
    text = looping(f"lqd $7,0($4); {invariant}; {wasted}; stqd $7,0($3); ai $3,$3,16; ai $4,$4,16")
    new, loop = scheduled(text)
    assert loop.after <= 5
    for count in (1, 2, 3, 17, 40):
        same(text, new, OUT, IN, count)


def test_a_short_branch_becomes_a_select_and_the_loop_is_pipelined():
    body = "lqd $7,0($4); cgt $8,$7,$6; brz $8,1f; a $7,$7,$7; 1: stqd $7,0($3); ai $3,$3,16; ai $4,$4,16"
    new, loop = scheduled(looping(body))
    assert "selb" in new and loop.stages > 1 and loop.after <= 8
    for count in range(1, 25):
        same(looping(body), new, OUT, IN, count, 0, seed=count)


def test_a_wipe_is_no_dead_work():
    text = """.global f; f: lqd $75,0($3); stqd $75,-16($1); mpy $3,$75,$75
        il $75,0; il $76,0; stqd $76,-16($1); bi $0"""
    spu = spulab.Spu(spulab.assemble(spulab.schedule(text, results=1).text))
    secret = bytes(range(1, 17))
    spu.call("f", secret)
    assert secret not in spu.regs.astype(">u4").tobytes()
    assert spu.mem_read(0, 0x40000).count(secret) == 1


@pytest.mark.long
def test_a_loop_that_is_short_of_registers_reloads_its_invariants():
    loads = "".join(f"lqd ${10 + n},{16 * n}($6); " for n in range(66))
    sums = "; ".join(f"mpya $7,$7,${10 + 2 * n},${11 + 2 * n}" for n in range(33))
    text = looping(f"lqd $7,0($4); {sums}; stqd $7,0($3); ai $3,$3,16; ai $4,$4,16", before=loads)
    new, loop = scheduled(text)
    assert loop.after < loop.before / 3
    for count in (1, 2, 9, 20):
        same(text, new, OUT, IN, count, DATA)


SHORT_INNER = f""".global f; f: 1: il $8,2; 2: {WORK.replace("a $7", "fm $7")}
    ai $8,$8,-1; brnz $8,2b; ai $3,$3,-32; ai $4,$4,-32; ai $5,$5,-1; brnz $5,1b; bi $0"""


@pytest.mark.parametrize("text", [SHORT_INNER, *COUNTS.values()], ids=["short inner loop", *COUNTS])
@pytest.mark.parametrize("count", [1, 3, 60])
@pytest.mark.long
def test_with_a_profile_that_run_is_never_slower(text, count):
    before = spulab.Spu(spulab.assemble(text)).call("f", OUT, IN, count)
    new = spulab.schedule(text, no_alias=True, profile=before.profile).text
    assert spulab.Spu(spulab.assemble(new)).call("f", OUT, IN, count).call_cycles <= before.call_cycles


@pytest.mark.parametrize("offset", [4, 28, -4])
def test_the_bits_that_an_offset_loses_are_not_folded_into_another(offset):
    text = looping(f"lqd $8,{offset}($4); stqd $8,0($3); ai $3,$3,4; ai $4,$4,4")
    new = spulab.schedule(text, no_alias=True).text
    for count in (1, 8, 19):
        assert_same(text, new, OUT, IN + 12, count)
