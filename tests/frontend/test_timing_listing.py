import json
import tomllib
from pathlib import Path

import pytest

import spulab

CASES = tomllib.loads((Path(__file__).parents[1] / "simulator" / "timing.toml").read_text())
STRAIGHT = [name for name, case in CASES.items() if "br" not in case["source"].replace("hbr ", "")]


def loop_of(source):
    (function,) = spulab.timing(spulab.assemble(source)).to_dict()["functions"]
    (loop,) = function["loops"]
    return loop


def test_the_layout_is_that_of_spu_timing():
    program = spulab.assemble("mpy $3,$4,$5\nlnop\na $6,$4,$5\nrotqbyi $7,$3,4")
    assert str(spulab.timing(program)).splitlines()[:4] == [
        "0D 0123456       mpy      $3,$4,$5",
        "1D 0             lnop",
        "0d  12           a        $6,$4,$5",
        "1d  ------7890   rotqbyi  $7,$3,4",
    ]


@pytest.mark.parametrize("name", STRAIGHT)
def test_straight_code_is_listed_with_the_cycles_of_a_run(name):
    (function,) = spulab.timing(spulab.assemble(CASES[name]["source"])).to_dict()["functions"]
    assert [row["cycle"] for row in function["instructions"]] == CASES[name]["issue_cycles"]


def test_columns_wrap_after_fifty_cycles():
    lines = str(spulab.timing(spulab.assemble("mpy $3,$3,$3\n" * 8))).splitlines()
    assert lines[7][:53] == "0  012345" + " " * 37 + "------9"


HINTED = "f: hbrr 2f,1f; lnop\n1: {}\n2: brnz $3,1b; bi $0"
COUNT = "ai $3,$3,-1; "


@pytest.mark.parametrize(
    ("source", "cycles", "bound", "limit"),
    [
        (HINTED.format(COUNT + "a $4,$5,$5; " * 6), 7, 7, "even pipe"),
        (HINTED.format(COUNT + "rotqbyi $4,$5,1; " * 6), 7, 7, "odd pipe"),
        (HINTED.format(COUNT + "lnop; mpy $4,$4,$5; lnop; addx $4,$6,$7"), 9, 9, "recurrence"),
        ("f: lnop; lnop\n1: " + COUNT + "lnop; brnz $3,1b; bi $0", 20, 2, "missing hint"),
        (
            "f: lnop; lnop\n1: " + COUNT + "hbrr 2f,1b; " + "a $4,$5,$5; " * 9 + "2: brnz $3,1b; bi $0",
            18,
            10,
            "late hint",
        ),
        (HINTED.format(COUNT + "a $4,$5,$5; rotqbyi $6,$5,1; " * 4), 10, 5, "misaligned pair"),
    ],
)
def test_a_loop_has_the_pace_of_a_run_and_its_limit_is_named(source, cycles, bound, limit):
    loop = loop_of(source)
    spu = spulab.Spu(spulab.assemble(source))
    assert loop["cycles"] == (spu.call("f", 30).cycles - spu.call("f", 20).cycles) / 10 == cycles
    assert (loop["bound"], loop["limit"]) == (bound, limit)


def test_the_command_takes_undefined_symbols_and_shows_the_chain(command, tmp_path):
    source = (
        "f: lqr $5,elsewhere\nagain: fm $4,$4,$5 # decay\nfa $4,$4,$6\nbrnz $3,again\nbr other\ng: bi $0\n"
    )
    (path := tmp_path / "a.s").write_text(source)
    status, out, _ = command("timing", path, "--function", "f")
    assert status == 0
    assert "lqr      $5,elsewhere" in out
    assert "g:" not in out
    assert [" ".join(line.split()) for line in out.splitlines()[-6:]] == [
        "bound 12: even pipe 2, odd pipe 1, recurrence 12",
        "limited by: missing hint",
        f"missing hint at {path}:4",
        "the recurrence, with each latency:",
        f"6 fm $4,$4,$5 # decay {path}:2",
        f"6 fa $4,$4,$6 {path}:3",
    ]
    assert [f["name"] for f in json.loads(command("timing", path, "--json").out)["functions"]] == ["f", "g"]


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("first: bi $0", ["--function", "frist"], "no function 'frist'; did you mean 'first'?"),
        (".data; .long 1", [], "no instructions"),
        ("dfceq $3,$4,$5", [], "a.s:1: error: only powerxcell8i has 'dfceq'"),
    ],
)
def test_bad_input(command, tmp_path, source, options, message):
    (tmp_path / "a.s").write_text(source)
    status, out, err = command("timing", tmp_path / "a.s", *options)
    assert (status, out) == (2, "")
    assert message in err


def functions_of(text):
    listing = spulab.timing(spulab.assemble(text, allow_undefined=True)).to_dict()
    return {f["name"]: [i["text"] for i in f["instructions"]] for f in listing["functions"]}


def test_a_branch_to_an_undefined_symbol_joins_no_functions():
    assert list(functions_of("f: brz $3,elsewhere; bi $0; g: bi $0; h: bi $0")) == ["f", "g", "h"]


@pytest.mark.parametrize("label", ["table", ".Ltable"])
def test_a_table_among_the_code_is_not_listed(label):
    text = f"f: nop\n.long 0x18010183\nbi $0\n{label}: .long 0x18010183, 0x78610183\ng: bi $0"
    assert functions_of(text) == {"f": ["nop", "a $3,$3,$4", "bi $0"], "g": ["bi $0"]}


def test_a_table_is_not_mistaken_for_the_next_function():
    with pytest.raises(spulab.SpuError, match="'table' has no instructions"):
        spulab.timing(spulab.assemble("f: bi $0\ntable: .long 0\ng: bi $0"), function="table")


def test_a_comment_may_hold_any_character():
    assert functions_of("N = 4\nf: il $5,N # n = 4; a\\b") == {"f": ["il $5,N # n = 4; a\\b"]}


def test_an_alias_and_any_comment_stay_as_written():
    listing = spulab.timing(spulab.assemble("f: lr $3,$4\n brz $3,f # x = 0; again\n bi $0"))
    assert "lr       $3,$4" in repr(listing)
    assert "brz      $3,f  # x = 0; again" in repr(listing)
