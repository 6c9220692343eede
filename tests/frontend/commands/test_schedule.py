import json
from pathlib import Path

import pytest
from helpers.random_programs import DATA, assert_same

import spulab

SCALE = """    .global f
f:  lqd  $7,0($4)
    fm   $7,$7,$6
    stqd $7,0($3)
    ai   $3,$3,16
    ai   $4,$4,16
    ai   $5,$5,-1
    brnz $5,f
    bi   $0
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in.s").write_text(SCALE)


def test_writes_the_file_and_reports(command):
    outcome = command("schedule", "in.s", "-o", "out.s", "--no-alias")
    assert outcome.status == 0
    assert "loop f (line 2): 35 -> 2.29 cycles an iteration, bound 2.29 (odd pipe), optimal" in outcome.out
    assert "breaks even at" in outcome.out
    assert_same(SCALE, Path("out.s").read_text(), DATA, DATA + 0x1000, 10)


def test_suggests_no_alias_where_it_would_help(command):
    assert "say --no-alias" in command("schedule", "in.s", "-o", "out.s").out


def test_reports_as_json(command):
    report = json.loads(command("schedule", "in.s", "-o", "out.s", "--no-alias", "--json").out)
    assert (report["format"], report["version"]) == ("spulab-schedule", 1)
    assert report["functions"][0]["loops"][0]["after"] == 55 / 24


def test_takes_the_profile_that_run_writes(command):
    run = command("run", "in.s", "--call", "f", *("--arg", DATA) * 2, "--arg", 1, "--profile", "--json")
    Path("profile.json").write_text(run.out)
    outcome = command("schedule", "in.s", "-o", "out.s", "--no-alias", "--profile", "profile.json")
    assert "not pipelined: it makes only 1 iteration" in outcome.out


def test_preprocesses_and_keeps_bytes_that_are_not_utf8(command):
    Path("in.S").write_bytes(
        b'.global f\r\nf: il $x,N # caf\xe9\r\nlr $3,$x\r\nbi $0\r\n.data\r\ntext: .ascii "\xe9"'
    )
    assert command("schedule", "in.S", "-o", "out.s", "-D", "N=5").status == 0
    program = spulab.load("out.s")
    spu = spulab.Spu(program)
    assert (spu.call("f").value, spu.mem_read(program.symbols["text"], 1)) == (5, b"\xe9")


def test_the_best_effort_gives_the_same_on_workers_and_on_a_cluster(command):
    distributed = pytest.importorskip("distributed")
    chains = (
        f"mpy $a{n},$3,$4; shufb $a{n},$a{n},$3,$4; fa $b{n},$a{n},$5; stqd $b{n},{16 * n}($6)"
        for n in range(5)
    )
    Path("in.s").write_text("; ".join([".global f; f:", *chains, "bi $0"]))
    best = ("schedule", "in.s", "--effort", "best", "-o")
    assert command(*best, "workers.s", "--workers", 2).status == 0
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": False, "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster:
        assert command(*best, "cluster.s", "--cluster", cluster.scheduler_address).status == 0
    alone = spulab.schedule(Path("in.s").read_text(), name="in.s", effort="best").text
    assert Path("workers.s").read_text() == Path("cluster.s").read_text() == alone


@pytest.mark.toolchain
def test_compiles_c_first(command):
    Path("in.c").write_text("int f(int n) { int s = 0; while (n) s += n * n, n--; return s; }")
    assert command("schedule", "in.c", "-o", "out.s").status == 0
    assert spulab.Spu(spulab.load("out.s")).call("f", 10).value == 385


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.s"], "cannot read the file"),
        (["bad.s"], "bad.s:2: error: unknown mnemonic 'mpyy'"),
        (["a.elf"], "only source can be scheduled"),
        (["out.s"], "would replace one of the input files"),
        (["in.s", "--profile", "in.s"], "the profile is not JSON"),
        (["in.s", "--function", "g"], "there is no function 'g'"),
        (["in.s", "--workers", "2"], "are for --effort best"),
        (["in.s", "--cpu", "z80"], "unknown processor"),
    ],
)
def test_bad_input_leaves_the_output_as_it_was(command, arguments, message):
    Path("out.s").write_text("precious")
    Path("bad.s").write_text("nop\nmpyy $3,$3,$3\n")
    command("asm", "in.s", "-o", "a.elf")
    outcome = command("schedule", *arguments, "-o", "out.s")
    assert outcome.status == 2 and message in outcome.err
    assert Path("out.s").read_text() == "precious"


@pytest.mark.long
def test_a_call_is_measured_before_and_after(command):
    call = ("--call", "f", "--arg", "zeros:1600", "--arg", "zeros:1600", "--arg", 100, "--json")
    measured = json.loads(command("schedule", "in.s", "-o", "out.s", "--no-alias", *call).out)["measured"]
    ran = [json.loads(command("run", file, *call).out)["call_cycles"] for file in ("in.s", "out.s")]
    assert [measured["before"], measured["after"]] == ran and ran[1] < ran[0] / 5


def test_a_call_shows_that_a_promise_is_false(command):
    call = ("--call", "f", "--arg", "data+16", "--arg", "data", "--arg", 60, "--arg", "2.0,2.0,2.0,2.0")
    ending = "lqd $3,-16($3); bi $0; .data; .align 4; data: .float 1,1,1,1; .space 1024"
    Path("in.s").write_text(SCALE.replace("bi   $0", ending))
    outcome = command("schedule", "in.s", "-o", "out.s", "--no-alias", *call)
    assert (outcome.status, "leaves another result" in outcome.err, Path("out.s").exists()) == (
        2,
        True,
        False,
    )


def test_every_file_that_is_given_is_examined(command):
    Path("in.s").write_text(".global f; f: il $3,100; mpy $5,$4,$4; a $5,$5,$5; ai $3,$4,7; bi $0")
    Path("main.s").write_text(".global g; g: br f+12")
    assert command("schedule", "in.s", "main.s", "-o", "out.s").status == 0
    assert spulab.Spu(spulab.load("out.s")).call("g", 1, 3).value == 10


def test_the_chain_that_sets_a_bound_is_named_and_drawn(command):
    Path("in.s").write_text('.global f\nf: mpy $3,$3,$3\nil $4,1 # "]; x\nmpy $3,$3,$3\nmpy $3,$3,$4\nbi $0')
    assert "the dependence chain runs through in.s:2" in command("schedule", "in.s", "-o", "out.s").out
    assert command("timing", "in.s", "--graph", "g.dot").status == 0
    graph = Path("g.dot").read_text()
    assert graph.startswith("digraph") and graph.count("->") == 4 and '"]; x' not in graph.replace('\\"', "")


def test_a_call_of_symbolic_registers_says_why_it_cannot_run(command):
    Path("in.s").write_text(".global f\nf: ai $x,$3,1\n lr $3,$x\n bi $0\n")
    outcome = command("schedule", "in.s", "-o", "out.s", "--call", "f")
    assert outcome.status == 2
    assert "in.s:2: error: --call runs the source, which cannot run: f has symbolic registers" in outcome.err
