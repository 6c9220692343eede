"""What must survive in real code: registers, links, computed branches, and code whose layout matters."""

import re

import pytest
from helpers.random_programs import DATA, assert_same

import spulab

# Renaming gains much here, so the scheduler takes any register that it believes to be free.
WORK = "; ".join(f"lqd $5,{16 * n}($4); mpy $5,$5,$5; a $5,$5,$5; stqd $5,{16 * n}($4)" for n in range(80))
ARGUMENTS = (7, DATA + 0x100)


def registers_after(text, *arguments):
    spu = spulab.Spu(spulab.assemble(text), engine="reference")
    spu.regs[2:] = [[number, 1, 2, 3] for number in range(2, 128)]
    spu.call("f", *arguments)
    return spu.regs.tolist()


def changed(text, **options):
    scheduled = spulab.schedule(text, effort="fast", **options)
    before, after = (registers_after(source, *ARGUMENTS) for source in (text, scheduled.text))
    return {number for number in range(2, 128) if before[number] != after[number]}


def test_a_global_function_takes_only_scratch_registers():
    taken = changed(f".global f; f: {WORK}; bi $0")
    assert taken and taken <= {2, *range(11, 80)}


def test_a_function_that_is_not_global_keeps_every_register():
    text = f"f: {WORK}; il $6,1; il $7,2; bi $0"
    assert changed(text) == set()
    assert spulab.schedule(text, effort="fast").functions[0].results == "all"


@pytest.mark.parametrize(
    ("code", "kept"),
    [
        ("il $40,1; stqd $40,0($4)", {40}),
        ("il $40,1", set(range(3, 41))),
        ("stqd $30,0($4)", set(range(3, 31))),
    ],
)
def test_whatever_may_be_a_result_is_kept(code, kept):
    assert not changed(f".global f; f: {code}; {WORK}; bi $0") & kept


def test_the_user_may_say_how_many_results_there_are():
    text = f".global f; f: {WORK}; bi $0"
    assert changed(text, results=72) <= {2, *range(75, 80)}
    assert changed(text, results=1) & set(range(3, 11)) >= {6, 7}
    assert 3 not in changed(text, results=1)


@pytest.mark.parametrize("link", ["$0", "$75", "$9"])
@pytest.mark.parametrize("exported", ["", ".global helper"])
def test_a_helper_keeps_what_its_caller_goes_on_to_read(link, exported):
    kept = range(11, 70)
    text = f""".global f; {exported}; f: lr $78,$0; brsl {link},helper
        {"; ".join(f"xor $3,$3,${n}" for n in kept)}; xor $3,$3,$79; bi $78
        helper: {WORK}; il $79,5; bi {link}"""
    assert not changed(text) & {3, *kept}


@pytest.mark.parametrize(
    "transfer",
    [
        "ila $75,back; br helper",
        "ila $0,back; br helper",
        "ila $76,helper; bisl $75,$76",
        "lqr $76,table; bisl $75,$76",
    ],
)
def test_calls_that_cannot_be_followed_keep_everything(transfer):
    link = "$0" if "$0" in transfer else "$75"
    text = f""".global f; f: lr $78,$0; {transfer}
        back: {"; ".join(f"xor $3,$3,${n}" for n in range(11, 75))}; bi $78
        helper: {WORK}; il $6,0; il $7,0; bi {link}
        .data; .align 4; table: .long {"helper" if "table" in transfer else 0}"""
    assert 3 not in changed(text)


@pytest.mark.parametrize("case", range(3))
def test_a_jump_table_in_the_middle_of_a_function(case):
    text = f""".global f; f: il $20,5; ila $6,table; shli $3,$3,2; lqx $7,$6,$3; rotqby $7,$7,$3; bi $7
        .section .rodata; .align 4; table: .long .La,.Lb,.Lc; .text
        .La: {WORK}; ai $20,$20,1; .Lb: mpy $20,$20,$20; .Lc: lr $3,$20; il $6,0; il $7,0; bi $0"""
    old, new = assert_same(text, spulab.schedule(text, effort="fast").text, case, DATA)
    assert new.call_cycles < old.call_cycles + (0 if case == 0 else 3)


def test_a_jump_among_known_labels_leaves_registers_free_before_it():
    loop = "1: lqd $6,0($4); fm $6,$6,$6; fm $6,$6,$6; stqd $6,0($4); ai $4,$4,16; ai $5,$5,-1; brnz $5,1b"
    cases = "lqr $6,table; bi $6; .La: il $6,1; bi $0; .section .rodata; .align 4; table: .long .La"
    assert spulab.schedule(f".global f; f: {loop}; {cases}").functions[0].loops[0].after == 4
    assert spulab.schedule(f".global f; f: {loop}; bi $7").functions[0].loops[0].after > 4


def test_stubs_at_fixed_distances_all_stay_in_place():
    stubs = "; ".join(f"stub{n}: nop; lnop; il $3,{n}; bi $0" for n in range(3))
    text = f".global f; f: ila $6,stub0; shli $3,$3,4; a $6,$6,$3; bi $6; {stubs}; .global g; g: nop; bi $0"
    spu = spulab.Spu(spulab.assemble(spulab.schedule(text, results=1).text))
    assert [spu.call("f", n).value for n in range(3)] == [0, 1, 2]


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("ila $6,row; ai $6,$6,4; bi $6; row: ai $3,$3,1; ai $3,$3,2", "computes with the address of row"),
        ("ila $6,row+4; bi $6; row: ai $3,$3,1; ai $3,$3,2", "depends on its layout"),
        ("lqr $6,row; stqr $6,row; sync; row: ai $3,$3,1", "depends on its layout"),
        ("ila $6,.+12; bi $6; ai $3,$3,1; ai $3,$3,2", "depends on its own address"),
        ("brsl $11,.+4; ai $11,$11,12; bi $11; ai $3,$3,1", "reads its own address"),
        ("brsl $75,skip; ai $3,$3,1; ai $3,$3,2", "computes with its return address"),
        ("ai $3,$3,1; .long 0x1c004183; ai $3,$3,2", "runs on into data"),
    ],
)
def test_code_whose_layout_matters_is_left_alone_with_a_reason(code, reason):
    text = (
        f".global f; f: {WORK[:150].rpartition(';')[0]}; {code}; il $6,0; bi $0; skip: ai $75,$75,4; bi $75"
    )
    scheduled = spulab.schedule(text)
    assert reason in scheduled.functions[0].left_alone
    assert_same(text, scheduled.text, *ARGUMENTS)


def test_branches_by_distance_are_followed():
    text = f".global f; f: brz $3,.+8; ai $3,$3,1; br 8; ai $3,$3,2; {WORK}; bi $0"
    scheduled = spulab.schedule(text, effort="fast")
    assert scheduled.functions[0].left_alone is None
    for first in (0, 1):
        assert_same(text, scheduled.text, first, DATA)


def order_of(text, **options):
    scheduled = spulab.schedule(f".global f; f: {text}; mpy $3,$5,$5; mpy $3,$3,$3; bi $0", **options)
    return re.findall(r"^\t(lqd|stqd|rdch|wrch|d?sync|stop)\b", scheduled.text, re.MULTILINE)


SLOW_STORE = "mpy $7,$7,$7; stqd $7,0($4)"


def test_a_load_stays_behind_a_store_that_it_may_overlap():
    assert order_of(f"{SLOW_STORE}; lqd $5,0($6)") == ["stqd", "lqd"]
    assert order_of(f"{SLOW_STORE}; ai $6,$4,4; lqd $5,0($6)", no_alias=True) == ["stqd", "lqd"]


def test_a_load_passes_a_store_that_is_elsewhere():
    assert order_of(f"{SLOW_STORE}; lqd $5,16($4)") == ["lqd", "stqd"]
    assert order_of(f"{SLOW_STORE}; lqd $5,0($6)", no_alias=True) == ["lqd", "stqd"]


@pytest.mark.parametrize("barrier", ["wrch $ch21,$8", "rdch $8,$ch24", "sync", "dsync", "stop 1"])
def test_channels_stop_and_sync_keep_their_order_against_memory(barrier):
    order = order_of(f"{SLOW_STORE}; {barrier}; lqd $5,0($6); mpy $9,$9,$9; mpy $10,$9,$9", no_alias=True)
    assert order == ["stqd", barrier.split()[0], "lqd"]
