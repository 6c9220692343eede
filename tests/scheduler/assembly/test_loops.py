"""Software pipelining, judged by running the code before and after."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers.random_programs import DATA, assert_same, observe

import spulab

OUT, IN = DATA + 0x1000, DATA + 0x4000
SCALE = "lqd $7,0($4); fm $7,$7,$6; fa $7,$7,$9; cflts $7,$7,0; stqd $7,0($3); ai $3,$3,16; ai $4,$4,16"


def counted(body):
    return f".global f; f: hbrr end,top; top: {body}; ai $5,$5,-1; end: brnz $5,top; bi $0"


SHAPES = {
    "test at the bottom": counted(SCALE),
    "test at the top": f".global f; f: top: brz $5,done; {SCALE}; ai $5,$5,-1; br top; done: bi $0",
    "entered at its test": f".global f; f: br test; top: {SCALE}; test: ai $5,$5,-1; brnz $5,top; bi $0",
    "two exits": f""".global f; f: top: lqd $10,0($4); andi $10,$10,7; brz $10,early; {SCALE}
        ai $5,$5,-1; brnz $5,top; bi $0; early: lr $3,$5; bi $0""",
    "sliding window": counted(
        "lqd $7,0($4); mpya $10,$7,$8,$9; lr $9,$8; lr $8,$7; stqd $10,0($3); ai $3,$3,16"
    ),
    "swapped pair": counted(f"lr $10,$6; lr $6,$9; lr $9,$10; {SCALE}"),
    "two copies of one value": counted(f"xor $10,$8,$9; {SCALE}; lr $8,$7; lr $9,$7"),
    "carry chain": counted(
        "lqd $7,0($4); mpy $7,$7,$7; addx $8,$7,$6; stqd $8,0($3); ai $3,$3,16; ai $4,$4,16"
    ),
    "double precision": counted("lqd $7,0($4); dfm $7,$7,$6; dfma $8,$7,$7; stqd $7,0($3); ai $3,$3,16"),
    "computed hint": f""".global f; f: ila $11,top; ila $12,done
        top: ceqi $13,$5,1; selb $13,$11,$12,$13; hbr end,$13; {SCALE}
        ai $5,$5,-1; end: brnz $5,top; done: bi $0""",
}


def only_loop(scheduled):
    (loop,) = scheduled.functions[0].loops
    return loop


def per_pass(text, **options):
    short, long = (observe(text, OUT, IN, count, **options)[0].cycles for count in (20, 140))
    return (long - short) / 120


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.long
def test_is_right_for_every_pass_count_and_makes_no_other_store(shape):
    scheduled = spulab.schedule(SHAPES[shape], no_alias=True)
    loop = only_loop(scheduled)
    assert loop.stages > 1 and loop.after < loop.before
    assert loop.after <= loop.bound + 1
    for count in range(1, loop.stages + 2 * loop.unrolling + 1):
        _, run = assert_same(SHAPES[shape], scheduled.text, OUT, IN, count, seed=count)
        assert not run.warnings


def test_the_report_agrees_with_the_simulator():
    # A test that no count predicts keeps the loop from being unrolled.
    text = counted(SCALE).replace("end: brnz $5", "andi $11,$5,255; end: brnz $11")
    scheduled = spulab.schedule(text, no_alias=True)
    loop = only_loop(scheduled)
    assert (loop.before, loop.after, loop.bound, loop.limit) == (33, 6, 6, "even pipe")
    assert (per_pass(text), per_pass(scheduled.text)) == (loop.before, loop.after)
    losses = [
        new.call_cycles - old.call_cycles
        for n in range(1, 16)
        for old, new in [assert_same(text, scheduled.text, OUT, IN, n)]
    ]
    assert loop.break_even == 1 + sum(loss > 0 for loss in losses)
    assert max(loss + 27 * n for n, loss in enumerate(losses, 1)) == pytest.approx(loop.setup, abs=6)


@pytest.mark.parametrize("distance", [-32, -16, -4, 0, 4, 16, 32])
def test_pointers_that_may_overlap_keep_their_order(distance):
    scheduled = spulab.schedule(counted(SCALE))
    assert only_loop(scheduled).limit == "loads and stores that may overlap"
    assert_same(counted(SCALE), scheduled.text, IN + distance, IN, 9)


@pytest.mark.parametrize(("ahead", "cycles"), [(0, 5), (16, 21), (32, 11), (48, 8)])
def test_one_pointer_overlaps_passes_as_far_as_its_offsets_allow(ahead, cycles):
    text = counted(f"lqd $7,0($3); mpy $7,$7,$6; mpy $7,$7,$7; stqd $7,{ahead}($3); ai $3,$3,16")
    scheduled = spulab.schedule(text)
    assert only_loop(scheduled).after <= cycles
    assert_same(text, scheduled.text, OUT, IN, 13)


def test_no_alias_does_not_part_two_copies_of_one_pointer():
    text = counted(SCALE).replace("f: ", "f: ai $4,$3,-16; ")
    assert_same(text, spulab.schedule(text, no_alias=True).text, OUT, IN, 9)


def test_no_alias_follows_a_pointer_through_memory_and_through_shifts():
    for copy in ("stqd $3,-16($1); lqd $4,-16($1)", "rotmi $4,$3,-4; shli $4,$4,4; a $4,$4,$10"):
        text = counted(SCALE).replace("f: ", f"f: {copy}; ai $3,$3,16; ")
        assert_same(text, spulab.schedule(text, no_alias=True).text, OUT, IN, 9, 1, 2, 3, 4, 0)


def test_floating_point_does_not_run_ahead_and_raise_flags():
    text = counted("lqd $7,0($4); fm $7,$7,$7; fm $7,$7,$7; stqd $7,0($3); ai $3,$3,16; ai $4,$4,16")
    for source in (text, spulab.schedule(text, no_alias=True).text):
        spu = spulab.Spu(spulab.assemble(source))
        spu.mem_write(IN, bytes.fromhex("3f800000") * 32 + bytes.fromhex("7e000000") * 32)
        spu.call("f", OUT, IN, 8)
        assert not any(spu.fpscr)
        spu.call("f", OUT, IN, 9)
        assert any(spu.fpscr)


def test_a_search_loop_loads_ahead_of_its_exit():
    text = ".global f; f: lqd $7,0($4); ai $4,$4,16; ceqbi $7,$7,0; gbb $7,$7; brz $7,f; lr $3,$4; bi $0"
    scheduled = spulab.schedule(text)
    assert only_loop(scheduled).after <= 4
    for seed in range(6):
        assert_same(text, scheduled.text, OUT, IN, seed=seed)


def test_moves_work_to_the_idle_pipe():
    rounds = "; ".join(f"roti $8,$7,8; a $7,$7,$8; rotmi $8,$7,-{bits}; xor $7,$7,$8" for bits in (8, 16, 24))
    text = counted(f"lqd $7,0($4); {rounds}; stqd $7,0($3); ai $3,$3,16; ai $4,$4,16")
    scheduled = spulab.schedule(text, no_alias=True)
    assert "shufb" in scheduled.text and only_loop(scheduled).after <= 11
    assert_same(text, scheduled.text, OUT, IN, 11)


@pytest.mark.parametrize(
    ("body", "note"),
    [
        ("rchcnt $7,$ch29", "it has a 'rchcnt'"),
        ("brsl $0,elsewhere", "it makes a call"),
        ("brz $6,1f; stqd $7,0($9); 1:", "it has branches within it"),
    ],
)
def test_says_why_a_loop_is_not_pipelined(body, note):
    assert only_loop(spulab.schedule(counted(f"{body}; {SCALE}"))).note.startswith(note)


def test_a_known_pass_count_is_not_made_slower_and_pipelining_can_be_turned_off():
    once = counted(SCALE).replace("f: ", "f: il $5,1; ")
    old, new = assert_same(once, spulab.schedule(once, no_alias=True).text, OUT, IN)
    assert new.call_cycles <= old.call_cycles
    assert only_loop(spulab.schedule(counted(SCALE), no_alias=True, pipeline=False)).stages == 1


def test_times_for_the_chosen_processor():
    text = SHAPES["double precision"]
    scheduled = spulab.schedule(text, no_alias=True, cpu="powerxcell8i")
    assert only_loop(scheduled).after == per_pass(scheduled.text, cpu="powerxcell8i") == 9


@pytest.mark.long
def test_the_best_effort_proves_an_interval_above_the_bound_and_needs_no_executor():
    # The circle takes 21 cycles for 3 passes, but at 7 a pass the two multiplies would need the same slot.
    text = counted("lqd $7,0($3); mpy $7,$7,$6; mpy $7,$7,$7; stqd $7,48($3); ai $3,$3,16")
    assert not only_loop(spulab.schedule(text)).optimal
    alone = spulab.schedule(text, effort="best")
    with ThreadPoolExecutor(3) as executor:
        assert spulab.schedule(text, effort="best", executor=executor) == alone
    assert (only_loop(alone).bound, only_loop(alone).after, only_loop(alone).optimal) == (7, 7.125, True)
    assert_same(text, alone.text, OUT, IN, 7)
