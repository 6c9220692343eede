import json

import pytest

from spulab import SpuError
from spulab.simulator import driver

CALLS = """
f:      lr $9,$0
        il $4,3
1:      brsl $0,g
        ai $4,$4,-1
        brnz $4,1b
        bi $9
g:      mpy $3,$3,$3
        a $3,$3,$3
        bi $0
"""


def test_each_stall_names_what_it_waited_for(machine):
    source = """
    f: mpy $3,$4,$5; fa $6,$7,$8; a $9,$3,$6; dfa $10,$4,$4; hbrr 1f,2f
    .rept 8; lnop; .endr
    1: br 2f; 2: br 3f; 3: bi $0"""
    trace = machine(source).call("f", trace=True).trace
    stalled = [(i, e.stall_cycles, e.cause, e.register, e.waited_for) for i, e in enumerate(trace) if e.cause]
    assert stalled == [
        (1, 1, "fp7", None, 0),
        (2, 5, "operand", 6, 1),
        (4, 6, "double", None, 3),
        (6, 9, "hint", None, 4),
        (15, 17, "mispredict", None, 14),
    ]
    assert [(e.taken, e.mispredicted) for e in trace][-4:] == [(0, 0), (1, 0), (1, 1), (1, 1)]
    assert str(trace[-1].instruction) == "bi $0"


def test_the_arrays_say_what_the_entries_say(machine):
    run = machine(CALLS).call("f", trace=True)
    trace = run.trace
    columns = trace.addresses, trace.words, trace.cycles, trace.stall_cycles, trace.taken, trace.mispredicted
    assert list(zip(*columns, strict=True)) == [
        (e.instruction.address, e.instruction.word, e.cycle, e.stall_cycles, e.taken, e.mispredicted)
        for e in trace
    ]
    for index, cycles in enumerate(run.stalls.values()):
        assert trace.stall_cycles[trace.causes == index].sum() == cycles


def test_a_trace_has_a_limit(machine, monkeypatch):
    monkeypatch.setattr(driver, "LONGEST_TRACE", 1000)
    with pytest.raises(SpuError, match="the trace passed its limit of 1,000 instructions"):
        machine("f: ai $3,$3,1; br f").call("f", trace=True)


def test_the_profile(machine):
    run = machine(CALLS).call("f")
    profile, start = run.profile, run.program.symbols["f"]
    for table in (profile.functions, profile.lines, profile.blocks, profile.instructions):
        assert sum(cost.cycles for cost in table.values()) == run.cycles
        assert sum(cost.stalls["operand"] for cost in table.values()) == run.stalls["operand"]
    g = profile.functions["g"]
    assert (g.entries, g.instructions, g.cycles) == (3, 9, 3 * (18 + 7 + 1))
    assert (g.stalls["mispredict"], g.stalls["operand"]) == (3 * 17, 3 * 6)
    assert profile.lines["t.s", 9].cycles == 3 * 7
    blocks = [(address - start, cost.size, cost.entries) for address, cost in profile.blocks.items()]
    assert blocks == [(0, 2, 1), (8, 1, 3), (12, 2, 3), (20, 1, 1), (24, 3, 3)]


def test_run_shows_the_profile(command, tmp_path):
    source = tmp_path / "calls.s"
    source.write_text(CALLS)
    report = command("run", source, "--call", "f", "--profile").err
    assert [line.split()[0] for line in report.splitlines() if line.endswith(("  g", "a $3,$3,$3"))] == [
        "78",
        "21",
    ]

    profile = json.loads(command("run", source, "--call", "f", "--profile", "--json").out)["profile"]
    assert (profile["format"], profile["version"]) == ("spulab-profile", 1)
    branches = [
        (b["function"], b["offset"], b["line"], b["entries"], b["taken"]) for b in profile["branches"]
    ]
    assert branches == [("f", 8, 4, 3, 3), ("f", 16, 6, 3, 2), ("f", 20, 7, 1, 1), ("g", 8, 10, 3, 3)]
