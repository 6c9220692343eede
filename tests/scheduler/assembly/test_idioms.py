"""Idioms of hand-written assembly on which a rewrite can go wrong in silence."""

import pytest

import spulab

SLOW = "mpy $5,$4,$4; a $5,$5,$5; lqd $7,-16($1); rotqbyi $7,$7,1; il $7,0"


def both(text, **options):
    return [spulab.Spu(spulab.assemble(t)) for t in (text, spulab.schedule(text, **options).text)]


def test_a_branch_to_a_plain_number_leaves_the_file_alone():
    text = f".global f; f: {SLOW}; il $3,2; bra 32; il $3,100; bi $0"
    assert [spu.call("f", 0, 3).value for spu in both(text)] == [2, 2]
    assert spulab.schedule(text).functions[0].left_alone


def test_a_load_from_a_number_within_the_file_leaves_it_alone():
    text = f".global f; f: {SLOW}; il $6,0; lqd $3,0($6); bi $0"
    before, after = (spu.call("f", 0, 3).result for spu in both(text))
    assert before == after
    assert not spulab.schedule(text.replace("il $6,0", "ila $6,0x20000")).functions[0].left_alone


@pytest.mark.parametrize("members", [9, 40, 72])
def test_every_register_that_could_hold_a_result_is_kept(members):
    work = "".join(f"lqa $3,v+{16 * i}; mpy $3,$3,$4; stqa $3,v+{16 * i}\n" for i in range(30))
    before, after = both(f".global f; f: {work} bi $0; .data; v: .space 480")
    runs = [spu.call("f", *range(1, members + 1)) for spu in (before, after)]
    assert (before.regs[3:75] == after.regs[3:75]).all()
    assert runs[1].cycles < runs[0].cycles / 3


def test_a_hint_that_is_added_brings_no_erratum():
    tail = "wrch $SPU_WrOutMbox,$5; " * 60
    text = (
        f".global f; f: 1: {SLOW}; il $6,3; 2: ai $6,$6,-1; brnz $6,2b; {tail} ai $3,$3,-1; brnz $3,1b; bi $0"
    )
    assert [spu.call("f", 3, 3).warnings for spu in both(text)] == [[], []]


def test_without_dual_issue_the_bound_counts_both_pipes():
    pairs = "".join(f"a ${10 + i},${10 + i},$4; rotqby ${30 + i},${30 + i},$4\n" for i in range(10))
    text = f".global f; f: hbrr 2f,1f; lnop; 1: {pairs} a $4,$4,$4; ai $3,$3,-1; 2: brnz $3,1b; bi $0"
    single = spulab.PROCESSORS["cbe"].changed(dual_issue=False)
    assert spulab.schedule(text, cpu=single).functions[0].loops[0].bound == pytest.approx(22, abs=1)


@pytest.mark.parametrize("text", ["f: bi $0\n# spulab: end", "f: bi $0\n# spulab: begin"])
def test_a_marker_after_the_last_instruction_needs_its_partner(text):
    with pytest.raises(spulab.SpuError, match="marked region"):
        spulab.schedule(text)


@pytest.mark.parametrize(("afterwards", "is_followed"), [("", True), ("a $3,$3,$75", False)])
def test_code_that_asks_where_it_lies_is_followed_if_it_uses_only_the_difference(afterwards, is_followed):
    text = f""".global f; f: ila $75,.+8; brsl $74,4; sf $13,$75,$74; il $74,0
        1: mpy $6,$5,$5; a $13,$13,$6; ai $5,$5,-1; brnz $5,1b; lr $3,$13; {afterwards}; bi $0"""
    scheduled = spulab.schedule(text, results=1)
    assert (scheduled.functions[0].left_alone is None) == is_followed
    old, new = (spulab.Spu(spulab.assemble(each)).call("f", 0, 0, 9) for each in (text, scheduled.text))
    assert old.value == new.value


@pytest.mark.parametrize("unreached", ["lnop", "il $6,2"])
def test_code_that_nothing_reaches_may_run_into_a_block_that_uses_a_constant(unreached):
    text = f""".global f; f: il $6,1
        1: mpy $7,$3,$3; ai $4,$4,-1; brnz $4,2f; lr $3,$7; bi $0; {unreached}
        2: a $3,$3,$6; br 1b"""
    assert spulab.Spu(spulab.assemble(spulab.schedule(text).text)).call("f", 3, 5).value == 49
