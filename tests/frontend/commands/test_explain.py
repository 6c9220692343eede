import json

from spulab.isa.instruction_set import INSTRUCTIONS


def test_an_instruction(command):
    out = command("explain", "ADDX").out
    assert out.startswith("addx rt,ra,rb\n")
    for line in ("rt        register, read and written", "even (0), unit FX2", "latency   2 cycles"):
        assert line in out
    assert "encoding  01101000000 rb:7 ra:7 rt:7" in out
    assert "return ra + rb + (rt & 1)" in out


def test_latency_is_the_chosen_processors(command):
    reports = [command("explain", "dfa", "--json", "--cpu", cpu).out for cpu in ("cbe", "powerxcell8i")]
    assert [json.loads(report)["instructions"][0]["latency"] for report in reports] == [13, 9]


def test_without_a_mnemonic_all_are_listed(command):
    assert [line.split()[0] for line in command("explain").out.splitlines()] == sorted(INSTRUCTIONS)


def test_an_alias_leads_to_its_instruction(command):
    assert "ori rt,ra,imm" in command("explain", "lr").out


def test_a_mistyped_mnemonic_gets_the_nearest(command):
    assert command("explain", "shufbb") == (
        2,
        "",
        "spulab: error: unknown instruction 'shufbb'; did you mean 'shufb'?\n",
    )
