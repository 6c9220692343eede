"""The displays and the `%%spu` cell, in an IPython shell."""

import base64
import re
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import spulab

LOOP = """
        .global count
count:  hbrr    .Lback,.Lnext
        il      $4,0
.Lnext: mpya    $5,$3,$3,$3
        a       $4,$4,$5
        ai      $3,$3,-1
.Lback: brnz    $3,.Lnext
        lr      $3,$4
        bi      $0
"""
HOSTILE = "<script>alert(1)</script>&amp;\"'"


@pytest.fixture
def shell(tmp_path):
    shell = InteractiveShell(config=Config(HistoryManager={"enabled": False}), ipython_dir=str(tmp_path))
    shell.run_line_magic("load_ext", "spulab")
    return shell


class Shown(HTMLParser):
    """What a reader sees of a value."""

    def __init__(self, shell, value):
        super().__init__()
        self.html = shell.display_formatter.formatters["text/html"](value)
        self.tags, self.pictures, self.rows, self.text, self.outside_code = set(), [], [], "", ""
        self._open = []
        self.feed(self.html)
        assert self._open == []

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            assert dict(attributes)["alt"]
            self.pictures.append(
                ElementTree.fromstring(base64.b64decode(dict(attributes)["src"].split(",")[1]))
            )
            return
        self._open.append(tag)
        if tag == "tr":
            self.rows.append([])
        elif tag in ("td", "th"):
            self.rows[-1].append("")

    def handle_endtag(self, tag):
        assert self._open.pop() == tag

    def handle_data(self, data):
        self.text += data
        self.outside_code += "" if {"code", "pre"} & set(self._open) else data
        if {"td", "th"} & set(self._open):
            self.rows[-1][-1] += data

    def labels(self, picture=0):
        return [" ".join((t.text or "").split()) for t in self.pictures[picture].iterfind(".//{*}text")]


def cell(shell, line, text):
    return shell.run_cell_magic("spu", line, text)


def test_a_plain_import_is_enough_and_loads_nothing_heavy(tmp_path):
    script = f"""
import sys
from IPython.core.interactiveshell import InteractiveShell
shell = InteractiveShell.instance(ipython_dir={str(tmp_path)!r})
import spulab
assert "numpy" not in sys.modules
print(shell.display_formatter.formatters["text/html"](spulab.assemble("lnop")))
"""
    assert "<table" in subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout


def test_a_program_lists_its_instructions(shell):
    program = spulab.assemble("f: a $3,$4,$5 # sum\n bi $0\ng: bi $0")
    shown = Shown(shell, program)
    assert ["0x0", "18014203", "a $3,$4,$5", "even", "FX2", "f: a $3,$4,$5  # sum"] in shown.rows
    assert ["f", "0x0", "8"] in shown.rows
    assert shown.labels()[1:] == ["even pipe", "1", "odd pipe", "2"]
    assert repr(program) == "<Program: 12 bytes, 2 symbols>"


def test_a_traced_run_is_drawn_to_scale_and_says_what_its_colours_say(shell):
    run = spulab.Spu(spulab.assemble("f: mpy $3,$3,$3\n lnop\n a $3,$3,$3\n bi $0")).call("f", trace=True)
    shown = Shown(shell, run)
    assert shown.text.startswith("8 cycles (45 with the call and the return)")
    labels = shown.labels()
    assert labels[labels.index("0 mpy $3,$3,$3") :][:12] == [
        *("0 mpy $3,$3,$3", "E", ""),
        *("4 lnop", "O", "paired"),
        *("8 a $3,$3,$3", "E", "stalls 6 for $3"),
        *("c bi $0", "O", "paired, is mispredicted: no hint"),
    ]
    boxes = [r for r in shown.pictures[0].iterfind(".//{*}rect") if r.get("class") in ("even", "odd")][:4]
    left, pitch = float(boxes[0].get("x")), float(boxes[0].get("width"))
    assert [round((float(box.get("x")) - left) / pitch) for box in boxes] == [0, 0, 7, 7]


def test_an_untraced_run_says_where_its_cycles_went(shell):
    shown = Shown(shell, spulab.Spu(spulab.assemble("f: mpy $3,$3,$3\n lnop\n a $3,$3,$3\n bi $0")).call("f"))
    assert shown.labels()[1:] == [
        *(
            "two instructions issue",
            "2 (25%)",
            "one instruction issues",
            "0 (0%)",
            "stall: operand",
            "6 (75%)",
        )
    ]
    assert "trace=True" in shown.text


def test_a_long_run_is_cut_and_summed_up(shell):
    run = spulab.Spu(spulab.assemble(LOOP)).call("count", 5000, trace=True)
    shown = Shown(shell, run)
    assert re.search(r"the first \d\d of 20,004 instructions", shown.text)
    assert [label for label in shown.labels(1) if "%" in label] == [
        f"{count / run.cycles:.0%}" for count in run.pipes
    ]
    assert len(shown.html) < 100_000


def test_a_long_program_is_cut(shell):
    shown = Shown(shell, spulab.assemble(f".rept 5000\n lnop # {'x' * 5000}\n.endr"))
    assert shown.rows[-1] == ["... and 4,968 more rows"]
    assert len(shown.html) < 50_000


@pytest.mark.parametrize(
    "value",
    [
        lambda: spulab.assemble(""),
        lambda: spulab.assemble(".data\n.long 1"),
        lambda: spulab.schedule(""),
        lambda: spulab.Spu(spulab.assemble(LOOP)).call("count", steps=0, trace=True),
        lambda: spulab.Spu(spulab.assemble("f: rdch $3,$ch29")).call("f", trace=True),
    ],
)
def test_what_is_empty_shows_too(shell, value):
    shown = Shown(shell, value())
    assert shown.text and not shown.pictures


def test_a_schedule_shows_its_gain_and_its_code(shell):
    scheduled = spulab.schedule(LOOP, effort="fast")
    [loop] = scheduled.functions[0].loops
    shown = Shown(shell, scheduled)
    figures = [f"{cycles:g}" for cycles in (loop.before, loop.after, loop.bound)]
    assert shown.rows[1] == [".Lnext", "an iteration", *figures, loop.limit]
    assert shown.labels()[2::2] == figures
    assert scheduled.text.splitlines()[-1].expandtabs() in shown.text


def test_users_text_stays_text(shell):
    source = f"f: a $3,$4,$5 /* {HOSTILE} \x01 \udc80 */ # {HOSTILE}\n il $3,1<2&3\n bi $0 # $x$"
    program = spulab.assemble(source, name=HOSTILE)
    cpu = spulab.PROCESSORS["cbe"].changed(name=HOSTILE)
    values = [program, spulab.schedule(source), spulab.Spu(program, cpu=cpu).call("f", trace=True)]
    for value in *values, cell(shell, "", source):
        shown = Shown(shell, value)
        shown.html.encode()
        assert not shown.tags & {"script", "style"} and "$" not in shown.outside_code
        assert not any(picture.findall(".//{*}script") for picture in shown.pictures)
    assert all(HOSTILE in Shown(shell, value).text for value in values)


def test_a_cell_runs_to_its_end_and_shows_its_values(shell):
    shell.user_ns["n"] = 10
    result = cell(shell, "sum --set-reg 9=1,2,3,4 --arg -1,-2,{n},0 --lanes ints", "a $4,$3,$9\n")
    assert shell.user_ns["sum"] is result
    assert (result.run.cycles, result.spu.regs[4].tolist()) == (1, [0, 0, 13, 4])
    assert [[" ".join(text.split()) for text in row] for row in Shown(shell, result).rows[1:]] == [
        ["$3", "before", "-1 -2 10 0"],
        ["$9", "before", "1 2 3 4"],
        ["$4", "after", "0 0 13 4"],
    ]
    assert result.spu.call(0, (5, 5, 5, 5)).cycles == 1
    assert result.spu.regs[4].tolist() == [6, 7, 8, 9]


def test_a_cell_calls_a_function_and_shows_its_buffers(shell):
    text = "other: stop\nput: lqr $4,row\n stqd $4,0($3)\n bi $0\n.align 4\nrow: .space 16"
    result = cell(shell, "--call put --arg zeros:96 --set-mem row=floats:1.5,2,3,4 --lanes floats", text)
    assert result.run.reason == "return"
    rows = Shown(shell, result).rows
    assert [row[2].split() for row in rows if row[0] == "argument 1, +0"] == [["1.5", "2", "3", "4"]]
    assert rows[-1][2] == "... and 2 more quadwords"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("il $3,1\n_start: ai $3,$3,2\n stop", 2),
        ("br 1f\n il $3,1\n1:", 0),
        ("lqr $3,k\n .align 4\nk: .long 7,0,0,0", 7),
        (".long 0\n il $3,5", 5),
    ],
)
def test_where_a_cell_starts_and_ends(shell, text, value):
    assert cell(shell, "", text).run.value == value


@pytest.mark.parametrize(
    ("line", "text", "message"),
    [
        ("", "lnop\n shufbb $3,$3", "cell:3: error: unknown mnemonic 'shufbb'"),
        ("", "il $3,1\n il $200,1", "\n    il $200,1"),
        ("", "# nothing", "no instructions"),
        ("--max-cycles 1000", "x: br x", "1,000 cycles"),
        ("", "bra 0x1000", "ran into zeros"),
        ("--call g", "f: lnop", "no symbol 'g'"),
        ("--set-reg 200=1", "lnop", "--set-reg 200=1: '200' is not a register"),
        ("--lanes nibbles", "lnop", "invalid choice"),
        ("--frobnicate", "lnop", "`%%spu?` lists the options"),
        ("--arg 'open", "lnop", "no closing quotation"),
        ("3x", "lnop", "cannot be the name"),
    ],
)
def test_a_cell_that_fails_shows_a_message_and_no_traceback(shell, capsys, line, text, message):
    outcome = shell.run_cell(f"%%spu {line}\n{text}")
    assert isinstance(outcome.error_in_exec, spulab.SpuError)
    printed = capsys.readouterr().out
    assert printed.count(message) == 1 and "Traceback" not in printed and ".py" not in printed


def test_a_cell_that_fails_takes_back_its_last_result_but_no_other_variable(shell):
    cell(shell, "mine", "lnop")
    shell.user_ns["precious"] = 5
    for name in "mine", "precious":
        with pytest.raises(spulab.SpuError):
            cell(shell, name, "oops")
    assert (shell.user_ns["mine"], shell.user_ns["precious"]) == (None, 5)
