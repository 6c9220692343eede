import pickle
import tomllib
from pathlib import Path

import pytest

import spulab
from spulab import PROCESSORS, Spu, SpuError

CASES = tomllib.loads(Path(__file__).with_name("timing.toml").read_text())
CBE = PROCESSORS["cbe"]


def run(source, **options):
    return Spu(spulab.assemble(f"f: {source}"), **options).call("f", trace=True)


@pytest.mark.parametrize("engine", ["reference", "jit"])
@pytest.mark.parametrize("name", CASES)
def test_worked_example(name, engine):
    case = CASES[name]
    result = run(case["source"], engine=engine)
    assert result.issue_cycles == case["issue_cycles"]
    assert (result.cycles, result.call_cycles) == (case["cycles"], case["call_cycles"])
    assert result.instructions == len(case["issue_cycles"]) == sum(result.pipes)
    assert result.dual_issues == result.instructions - len(set(case["issue_cycles"]))
    assert (
        result.stall_cycles == sum(result.stalls.values()) == case["cycles"] - len(set(case["issue_cycles"]))
    )


@pytest.mark.parametrize(
    ("name", "stalls"),
    [
        ("second_not_ready", {"operand": 5}),
        ("fp7_then_fp6", {"fp7": 1}),
        ("double", {"double": 12, "operand": 5}),
        ("hinted_return", {"hint": 9}),
        ("unhinted_loop", {"operand": 3, "mispredict": 17}),
        ("hinted_falls_through", {"hint": 8, "mispredict": 16}),
        ("sync", {"mispredict": 17}),
    ],
)
def test_stalls_by_cause(name, stalls):
    assert {cause: n for cause, n in run(CASES[name]["source"]).stalls.items() if n} == stalls


def test_a_stall_goes_whole_to_the_cause_that_clears_last_and_ties_go_in_order():
    assert run("dfa $3,$4,$5; a $6,$3,$3; bi $0").stalls["operand"] == 12
    tie = run("dfa $3,$4,$5; a $6,$3,$3; bi $0", cpu=CBE.changed(latency={"FPD": 7}))
    assert (tie.stalls["double"], tie.stalls["operand"]) == (6, 0)


def test_sync_clears_the_hint():
    body = "hbr 1f,$0; {}; .rept 8; lnop; .endr; 1: bi $0"
    assert [run(body.format(middle)).mispredicts for middle in ("dsync", "sync")] == [0, 1]


def test_doubles_are_pipelined_and_pair_on_the_powerxcell():
    source = "dfa $3,$4,$5; lnop; dfa $6,$4,$5; lnop; dfceq $7,$3,$5; bi $0"
    assert run(source, cpu="powerxcell8i").issue_cycles == [0, 0, 1, 1, 9, 9]
    with pytest.raises(SpuError, match="'dfceq' exists only on the powerxcell8i, at 0x"):
        run(source)


@pytest.mark.parametrize(
    ("name", "changes", "issue_cycles", "call_cycles"),
    [
        ("mpya_chain", {"latency": {"FP7": 5}}, [0, 5, 10, 10], 48),
        ("pair", {"dual_issue": False}, [0, 1, 2, 3], 41),
        ("branch_to_next_word", {"mispredict_penalty": 10}, [0, 10], 32),
        ("hint_too_close", {"hint_distance": 7, "hint_delay": 11}, [0, 1, 7, 8, 9, 10, 11, 12, 13], 33),
        ("fp7_then_fp6", {"fp7_to_fp6": 1}, [0, 1, 2, 2], 40),
    ],
)
def test_what_if(name, changes, issue_cycles, call_cycles):
    result = run(CASES[name]["source"], cpu=CBE.changed(**changes))
    assert (result.issue_cycles, result.call_cycles) == (issue_cycles, call_cycles)
    assert run(CASES[name]["source"]).issue_cycles == CASES[name]["issue_cycles"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"mispredict_penalti": 3}, "did you mean 'mispredict_penalty'"),
        ({"latency": {"FP8": 3}}, "unknown unit or mnemonic 'FP8'"),
        ({"latency": {"FP7": 0}}, "the latency of FP7 must be a whole number from 1"),
        ({"hint_delay": 1.5}, "hint_delay must be a whole number"),
    ],
)
def test_a_bad_figure_is_refused(changes, message):
    with pytest.raises(SpuError, match=message):
        CBE.changed(**changes)


def test_processors_compare_by_value_and_cross_process_borders():
    changed = CBE.changed(latency={"LS": 4})
    assert pickle.loads(pickle.dumps(changed)) == changed != CBE.changed(latency={"LS": 5})


def hazards(source, **options):
    program = spulab.assemble(f"f: {source}")
    warnings = Spu(program, **options).call("f").warnings
    return [(warning.kind, (warning.address - program.symbols["f"]) // 4) for warning in warnings]


HINTED = "hbrr 1f,2f; .rept 8; lnop; .endr; 1: br 2f; 2: "


def repeat(count, text="lnop"):
    return f".rept {count}; {text}; .endr; "


@pytest.mark.parametrize(
    ("source", "found"),
    [
        (repeat(15, "lqd $3,0($1)"), []),
        (repeat(16, "lqd $3,0($1)"), [15]),
        (repeat(40, "lqd $3,0($1)"), [15]),
        (repeat(16, "nop; stqd $3,-16($1)"), [31]),
        (repeat(10, "lqd $3,0($1)") + "hbrp; " + repeat(10, "lqd $3,0($1)"), []),
        (repeat(20, "lqd $3,0($3)"), []),
    ],
)
def test_fetch_starvation(source, found):
    assert hazards(source + "bi $0") == [("fetch-starvation", index) for index in found]


@pytest.mark.parametrize(
    ("source", "found"),
    [
        (HINTED + repeat(46), []),
        (HINTED + repeat(60), [57]),
        (HINTED + repeat(5) + "hbrp; " + repeat(15) + "hbrp; " + repeat(60), []),
        (HINTED + repeat(6) + "hbrp; hbrp; " + repeat(60), [57]),
        (HINTED + repeat(5) + "hbrp; " + repeat(16) + "hbrp; " + repeat(60), [57]),
        (repeat(60), []),
        ("br 1f; 1: " + repeat(60), []),
        ("brsl $5,1f; 1: " + repeat(60), []),
    ],
)
def test_the_hinted_branch_erratum(source, found):
    assert hazards(source + "bi $0") == [("hint-erratum", index) for index in found]
    assert hazards(source + "bi $0", cpu="powerxcell8i") == []
