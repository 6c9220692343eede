"""Hints, profiles, the two hazards, and the promise that nothing gets slower."""

import pytest
from helpers.random_programs import DATA, assert_same, observe

import spulab

CHAIN = "; ".join(["a $7,$7,$7"] * 12)
SKIPPING = f""".global f; f: top: andi $8,$3,15; {CHAIN}; brnz $8,usual; stqd $3,-16($1)
    usual: {CHAIN}; ai $3,$3,-1; brnz $3,top; {CHAIN}; bi $0"""


def test_hints_a_loop_a_call_and_both_returns():
    text = f".global f; f: {CHAIN}; brsl $75,g; {CHAIN}; 1: {CHAIN}; ai $3,$3,-1; brnz $3,1b; {CHAIN}; bi $0"
    text += f"; g: {CHAIN}; bi $75"
    old, new = assert_same(text, spulab.schedule(text).text, 10)
    assert (old.mispredicts, new.mispredicts) == (12, 1)
    assert not new.warnings


def test_a_profile_gets_a_forward_branch_its_hint():
    profile = observe(SKIPPING, 64)[0].profile.to_dict()
    guessed, profiled = (spulab.schedule(SKIPPING, profile=each).text for each in (None, profile))
    assert assert_same(SKIPPING, guessed, 64)[1].mispredicts == 60 + 1
    assert assert_same(SKIPPING, profiled, 64)[1].mispredicts == 4 + 1


def test_a_profile_of_other_code_is_refused():
    profile = observe(SKIPPING, 4)[0].profile.to_dict()
    with pytest.raises(spulab.SpuError, match="the profile is of other code"):
        spulab.schedule(SKIPPING.replace("top:", "nop; top:"), profile=profile)
    with pytest.raises(spulab.SpuError, match="has version 99"):
        spulab.schedule(SKIPPING, profile=profile | {"version": 99})


def test_a_computed_hint_still_predicts_both_ways():
    text = f""".global f; f: ila $8,odd; ila $9,even; andi $10,$3,1; ceqi $11,$10,0; selb $8,$8,$9,$11
        hbr test,$8
        {CHAIN}; mpy $5,$5,$5; mpy $5,$5,$5; il $8,0; il $9,0; test: brnz $10,odd
        even: {CHAIN}; bi $0; odd: {CHAIN}; ai $3,$3,1; bi $0"""
    scheduled = spulab.schedule(text).text
    for argument in (0, 1):
        old, new = assert_same(text, scheduled, argument)
        assert new.mispredicts == 0 and new.call_cycles < old.call_cycles


@pytest.mark.parametrize("length", [0, 1, 3, 7, 12, 30])
def test_a_straight_function_is_no_slower_by_either_count(length):
    text = "; ".join(
        [".global f; f:", *(f"a ${11 + n},$3,$4; lqd ${41 + n},0($1)" for n in range(length)), "bi $0"]
    )
    scheduled = spulab.schedule(text)
    old, new = assert_same(text, scheduled.text)
    assert new.cycles <= old.cycles and new.call_cycles <= old.call_cycles
    report = scheduled.functions[0]
    assert (report.before, report.after) == (old.call_cycles, new.call_cycles)
    assert report.bound <= report.after


LOADS = "; ".join(f"lqd ${11 + n},{16 * n}($3)" for n in range(30))
LONG = "; ".join(f"a $5,$5,$5; xor ${11 + n},$3,$4" for n in range(30))


@pytest.mark.parametrize(("code", "hazard"), [(LOADS, "fetch-starvation"), (LONG, "hint-erratum")])
def test_hazards_of_the_source_are_reported_and_repaired_on_request(code, hazard):
    text = f".global f; f: {code}; bi $0"
    plain, repaired = (spulab.schedule(text, repair_hazards=repair) for repair in (False, True))
    assert plain.functions[0].hazards == (f"{hazard} at <source>:1",)
    (old, new), (_, safe) = (assert_same(text, each.text, DATA) for each in (plain, repaired))
    assert bool(old.warnings) == (hazard == "fetch-starvation") and not safe.warnings
    report = repaired.functions[0]
    assert report.repaired and report.after == plain.functions[0].after
    assert report.repair_cost == safe.call_cycles - new.call_cycles


def test_adds_no_hazard_where_the_source_had_none():
    stalled = "; ".join(f"lqd $5,{16 * n}($3); stqd $5,{16 * n}($4)" for n in range(20))
    text = f".global f; f: hbrp; hbrp; top: {stalled}; {LONG}; ai $6,$6,-1; brnz $6,top; bi $0"
    for pipeline in (False, True):
        scheduled = spulab.schedule(text, no_alias=True, pipeline=pipeline)
        old, new = assert_same(text, scheduled.text, DATA, DATA + 0x1000, 1, 5)
        assert new.cycles < old.cycles and not old.warnings and not new.warnings
