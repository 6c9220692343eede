"""`spulab debug`, fed its commands as a script would."""

import io
import json
import re
import sys

import pytest
from helpers.channel_code import GET, MACROS

LOST_LINK = """\
sum:    il    $5,0
again:  brsl  $0,add
        ai    $3,$3,-1
        brnz  $3,again
        bi    $0
add:    a     $5,$5,$3
        stqr  $5,total
        bi    $0
        .data
        .balign 16
total:  .long 0,0,0,0
"""
SUM = LOST_LINK.replace("il    $5,0", "il $5,0; lr $9,$0").replace("bi    $0\nadd", "lr $3,$5; bi $9\nadd")
CALL = ("--call", "sum", "--arg", "4")


@pytest.fixture
def debug(command, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def session(source, script, *options, name="a.s", status=0):
        (tmp_path / name).write_text(source)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(script.replace(";", "\n").encode())))
        outcome = command("debug", name, *options)
        assert outcome.status == status, outcome.err
        return (outcome.out + outcome.err).splitlines()[1:]

    return session


def places(lines):
    return [found[1] for line in lines if (found := re.match(r"\[.*?\] (\S+:\d+):", line))]


def test_it_goes_back_to_what_overwrote_the_link_register(debug):
    lines = debug(LOST_LINK, "run; watch $0; rc", *CALL, "--max-cycles", "400")
    assert "passed its limit of 400 cycles" in lines[0]
    assert "Watchpoint 1: $0, written by a.s:2" in lines
    assert places(lines)[-1] == "a.s:2"


@pytest.mark.parametrize("place", ["add", "a.s:6", "6", "*0x1c"])
def test_a_breakpoint_by_symbol_line_or_address(debug, place):
    lines = debug(SUM, f"break {place}; run; continue 2; p/d $5; bt", *CALL)
    assert places(lines) == ["a.s:6"] * 2
    assert lines[-3].startswith("$5 = 7 ")
    assert lines[-2].endswith("(add) at a.s:6")
    assert lines[-1].endswith("at a.s:2")


def test_steps_by_instruction_line_and_call(debug):
    lines = debug(SUM, "si; si; next; next; next; step; finish; rs; rsi; rsi", *CALL)
    assert [int(place[4:]) for place in places(lines)] == [1, 2, 3, 4, 2, 6, 3, 8, 7, 6]


def test_a_watchpoint_on_memory_shows_both_values_either_way(debug):
    lines = debug(SUM, "watch total; c; c; delete; c; watch total; rc; x/1dw total", *CALL)
    assert [line.split()[1] for line in lines if line.startswith("  new:")] == [
        f"{n:08x}" for n in (4, 7, 10)
    ]
    assert lines[-1].split()[1:] == ["9"]


FORMS = {"x": "3f800000 fffffffe", "d": "1065353216 -2", "xb": "3f 80 00 00 ff", "dh": "16256 0 -1", "f": "1"}


@pytest.mark.parametrize(("form", "shown"), FORMS.items())
def test_print_in_lanes(debug, form, shown):
    assert debug("f: bi $0", f"p/{form} $3", "--call", "f", "--arg", "0x3f800000,-2,0,0")[0].startswith(
        f"$3 = {shown}"
    )


@pytest.mark.parametrize(
    "script", ["c", "si 7; rsi 3; b add; c; c; rc; info; d; watch $5; c 2; d; goto 9; c"]
)
@pytest.mark.parametrize("engine", ["reference", "jit"])
def test_debugging_changes_no_cycle(debug, command, script, engine):
    last = debug(SUM, script, *CALL, "--engine", engine)[-1]
    cycles = json.loads(command("run", "a.s", *CALL, "--json").out)["cycles"]
    assert last.endswith(f"after {cycles} cycles")


def test_it_shows_the_stall_the_hint_and_the_transfers(debug):
    source = f"""{MACROS}
        f: dma {GET}, 0x10000, 0, 128, 5; hbr 1f,$0; mpy $3,$3,$3; a $3,$3,$3
        here: lnop; 1: bi $0"""
    text = "\n".join(debug(source, "b here; c; info", "--call", "f", "--main-mem", "4K"))
    assert re.search(r"'a \$3,\$3,\$3' issued in cycle \d+, after it waited 6 cycles for \$3", text)
    assert re.search(r"hint.*here\+0x4", text)
    assert re.search(r"get.*128 bytes.*tag 5|tag 5.*get.*128 bytes", text)


def test_it_switches_between_spus(debug):
    options = ("--call", "sum", "--arg", "1{spu}", "--spus", "2")
    lines = debug(SUM, "spu 1; p/d $3; si; spu 0; p/d $3; c; info spus; spu 1", *options)
    assert [line.split()[2] for line in lines if line.startswith("$3")] == ["11", "10"]
    assert lines[-1].startswith("[SPU 1, ended] returned 66")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("brake", "break"),
        ("b nowhere", "nowhere"),
        ("p $128", "128"),
        ("x/4q", "error"),
        ("spu 3", "3"),
        ("d 9", "9"),
    ],
)
def test_a_wrong_command_is_told_and_the_session_goes_on(debug, line, message):
    *_, ended, error = debug(SUM, f"{line}; c", *CALL, status=2)
    assert (message in error, "returned 10" in ended) == (True, True)


WRITER = """\
#include <stdio.h>
#include <spu_mfcio.h>
static char line[128] __attribute__((aligned(128)));
__attribute__((noinline)) void fetch(int size) { mfc_get(line, 0, size, 0, 0, 0); }
int main(void) {
    FILE *log = fopen("log", "a"); fputs("once", log); fclose(log);
    puts("hello"); fflush(stdout);
    fetch(24);
    return 0;
}
"""


@pytest.mark.toolchain
def test_going_back_repeats_no_output_and_an_error_keeps_the_state(debug, tmp_path):
    options = ("--host-folder", tmp_path, "--main-mem", "4K")
    lines = debug(WRITER, "run; bt; p/d $3; b main; rc; c; run; c", *options, name="a.c")
    assert (lines.count("hello"), (tmp_path / "log").read_text()) == (1, "once")
    assert [line.split()[-1] for line in lines if line.startswith("#")][:2] == ["a.c:4", "a.c:8"]


@pytest.mark.toolchain
def test_an_error_in_c_starts_at_the_users_line(command, tmp_path):
    (tmp_path / "a.c").write_text(WRITER)
    status, _, err = command("run", tmp_path / "a.c", "--host-folder", tmp_path, "--main-mem", "4K")
    assert (status, re.findall(r"a\.c:(\d+): (error|note)", err)) == (2, [("4", "error"), ("8", "note")])


class TestAFailedRun:
    @pytest.fixture(autouse=True)
    def source(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        (tmp_path / "lost.s").write_text(LOST_LINK)
        (tmp_path / "sum.s").write_text(SUM)

    def traced(self, command, *options):
        lines = command("run", "sum.s", *CALL, "--lanes", "ints", *options).err.splitlines()
        return [line for line in lines if re.match(r" *\d+  sum\.s", line)]

    def test_it_still_shows_what_was_asked_for(self, command):
        wanted = ("--dump-reg", "0", "--dump-mem", "total:16", "--profile", "--trace-last", "2")
        status, _, err = command("run", "lost.s", *CALL, "--max-cycles", "400", *wanted)
        assert (status, "passed its limit" in err.splitlines()[2]) == (2, True)
        assert err.index("passed its limit") < err.index("$0    00000008") < err.index("lost.s:2: no hint")

    def test_a_trace_has_every_instruction_with_its_cycle_and_result(self, command):
        report = json.loads(command("run", "sum.s", *CALL, "--json").out)
        lines = self.traced(command, "--trace")
        assert len(lines) == report["instructions"]
        sums = [re.search(r"\$5 = +(\d+)", line)[1] for line in lines if "sum.s:6" in line]
        assert sums == ["4", "7", "9", "10"]
        some = self.traced(command, "--trace-cycles", "30:90")
        assert [line.split() for line in some] == [
            line.split() for line in lines if 30 <= int(line.split()[0]) <= 90
        ]

    def test_check_finds_a_broken_abi(self, command, tmp_path):
        (tmp_path / "abi.s").write_text("f: il $80,1\nbi $0")
        assert command("run", "abi.s", "--call", "f").status == 0
        status, _, err = command("run", "abi.s", "--call", "f", "--check")
        assert (status, "abi.s:1" in err, "$80" in err) == (2, True, True)
        assert command("run", "sum.s", *CALL, "--check").status == 0


def test_run_starts_anew_after_a_change_by_hand_but_keeps_one_made_at_the_start(debug):
    lines = debug(SUM, "si 2; set $3 = 2; c; run; start; set $3 = 3; run", *CALL)
    assert [int(found[1]) for line in lines if (found := re.search(r"returned (\d+)", line))] == [3, 10, 6]
