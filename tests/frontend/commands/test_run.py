import io
import json
import struct
import subprocess
import sys

import pytest

ADD = ".global f\nf: a $3,$3,$4\nbi $0\n"
RETURN = "f: bi $0\n.data\n.align 4\ntable: .long 1,2,3,4\n"
HELLO = """
_start: stop 0x2100
    .long 25 << 24 | 0x1000
    stop 0x2007
    .org 0x1000
    .long text, 0, 0, 0
text: .asciz "hello"
"""
COPY = """
_start: rdch $7, $SPU_RdInMbox
    rdch $8, $SPU_RdSigNotify2
    wrch $SPU_WrOutMbox, $8
    rotqbyi $3, $3, 4
    ila $9, 0x10000
    wrch $MFC_LSA, $9
    wrch $MFC_EAL, $3
    wrch $MFC_Size, $7
    il $10, 0x40
    wrch $MFC_Cmd, $10
    il $11, 0
    wrch $MFC_EAL, $11
    il $10, 0x22
    wrch $MFC_Cmd, $10
    stop
"""


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_source(text, *options, name="p.s"):
        (tmp_path / name).write_text(text)
        return command("run", name, *options)

    return run_source


@pytest.fixture
def report(run):
    def parsed(text, *options):
        status, out, err = run(text, "--json", *options)
        assert (status, err) == (0, "")
        return json.loads(out)

    return parsed


def test_the_report_of_a_call(run):
    assert run(ADD, "--call", "f", "--arg", "20", "--arg", "-22", "--dump-reg", "4") == (
        0,
        "",
        "returned -2: $3 = fffffffe 00000000 00000000 00000000\n"
        "cycles          1  0.000 us on the model of cbe\n"
        "call_cycles    38  with the call and the return\n"
        "instructions    2  even pipe 1 (100%), odd pipe 1 (100%)\n"
        "dual issues     1  100% of cycles\n"
        "stall cycles    0\n"
        "branches        1  1 mispredicted: no hint 1\n"
        "stack           0  bytes at its peak\n"
        "$4    ffffffea 00000000 00000000 00000000\n",
    )


def test_output_and_status_are_the_programs(run):
    status, out, err = run(HELLO)
    assert (status, out) == (7, "hello\n")
    assert err.startswith("exit with status 7\ncycles")


def test_json_stands_alone_and_holds_the_output(run):
    status, out, _ = run(HELLO, "--json")
    found = json.loads(out)
    assert (status, found["version"], found["reason"], found["code"], found["output"]) == (
        7,
        1,
        "exit",
        7,
        "hello\n",
    )


def test_output_before_an_error_is_not_lost(run):
    status, out, err = run(HELLO.replace("stop 0x2007", "1: br 1b"), "--json", "--max-cycles", "1e3")
    report = json.loads(out)
    assert (status, report["reason"], report["output"]) == (2, "error", "hello\n")
    assert err.startswith("p.s:4: error: the run passed its limit of 1,000 cycles")


def test_standard_input_and_the_host_folder(run, tmp_path, monkeypatch):
    getchar = HELLO.replace("25 <<", "20 <<").replace(
        "stop 0x2007", "lqa $3, 0x1000\nwrch $ch28, $3\nstop 0x102"
    )
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"A")))
    assert run(getchar).status == 65
    (tmp_path / "hello").touch()
    remove = HELLO.replace("25 <<", "26 <<")
    assert "warning: at 0x0 (_start): the program was refused 'hello'" in run(remove).err
    assert (tmp_path / "hello").exists()
    run(remove, "--host-folder", ".")
    assert not (tmp_path / "hello").exists()


def test_a_ps3_status_that_is_not_zero_never_becomes_success(run):
    assert run("_start: il $3, 256\nwrch $ch28, $3\nstop 0x102").status == 1


@pytest.mark.parametrize(
    ("value", "content"),
    [
        ("7", struct.pack(">i", 7)),
        ("-0x10", struct.pack(">i", -16)),
        ("0x1_0000_0000", struct.pack(">q", 1 << 32)),
        ("i64:-2", struct.pack(">q", -2)),
        ("i32:0b11", struct.pack(">i", 3)),
        ("-1.5e1", struct.pack(">f", -15)),
        ("f32:2", struct.pack(">f", 2)),
        ("f64:0x1.8p1", struct.pack(">d", 3)),
        ("1,-2", struct.pack(">2q", 1, -2)),
        ("1, 2, 3, 4", struct.pack(">4i", 1, 2, 3, 4)),
        ("1.5,2,3,4", struct.pack(">4f", 1.5, 2, 3, 4)),
        ("1.5,2", struct.pack(">2d", 1.5, 2)),
        ("f+8", struct.pack(">i", 8)),
    ],
)
def test_values_in_registers(report, value, content):
    words = list(struct.unpack(">4I", content.ljust(16, b"\0")))
    found = report(RETURN, "--call", "f", "--arg", value, "--set-reg", f"$80={value}", "--dump-reg", "3,80")
    assert found["registers"] == {"3": words, "80": words}


@pytest.mark.parametrize(
    ("value", "content"),
    [
        ("hex:00ff 10", b"\0\xff\x10"),
        ("text:a:b,é", "a:b,é\0".encode()),
        ("words:1,-1", struct.pack(">2i", 1, -1)),
        ("floats:1,0.5", struct.pack(">2f", 1, 0.5)),
        ("doubles:0.1", struct.pack(">d", 0.1)),
        ("zeros:1K", bytes(1024)),
        ("file:p.s", RETURN.encode()),
    ],
)
def test_buffers(report, value, content):
    found = report(RETURN, "--call", "f", "--arg", value)
    assert found["buffers"] == [{"argument": 1, "address": found["result"][0], "hex": content.hex()}]


def test_what_a_function_writes_to_a_buffer_is_shown(run):
    err = run("f: stqd $4, 0($3)\nbi $0", "--call", "f", "--arg", "zeros:16", "--arg", "1,2,3,4").err
    assert "\n  00000001000000020000000300000004\n" in err


def test_a_register_that_is_set_overrides_the_call(report):
    found = report(RETURN, "--call", "f", "--set-reg", "sp=hex:0002", "--dump-reg", "1-2")
    assert (found["registers"], found["cycles"]) == ({"1": [0x20000, 0, 0, 0], "2": [0, 0, 0, 0]}, 1)


def test_setting_showing_and_saving_the_local_store(run, tmp_path):
    options = "--set-mem", "table+4=words:9", "--dump-mem", "table:12", "--dump-mem", "table+4:4=out.bin"
    assert run(RETURN, "--call", "f", *options).err.endswith("  00000001 00000009 00000003\n")
    assert (tmp_path / "out.bin").read_bytes() == b"\0\0\0\x09"


def test_main_memory_mailboxes_and_signals(report):
    host = "--main-mem", "32", "--main-mem", "0x9000=text:a=b", "--mailbox", "4", "--signal", "2=0x11"
    found = report(COPY, "--arg", "0x9000", *host, "--dump-main-mem", "0:6")
    assert found["memory"] == [{"space": "main", "address": 0, "hex": b"a=b\0\0\0".hex()}]
    assert (found["mailbox"], found["reason"]) == ([0x11], "stop")


def test_the_processor_and_the_engine(report):
    code = "f: dfa $3,$3,$3\ndfa $3,$3,$3\nbi $0"
    assert report(code, "--call", "f", "--engine", "reference")["cycles"] == 21
    assert report(code, "--call", "f", "--engine", "jit", "--cpu", "powerxcell8i")["cycles"] == 11


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (COPY, "p.s:2: error: blocked on channel 29 (SPU_RdInMbox): the inbound mailbox is empty"),
        ("_start: nop\nstop 0x33", "p.s:2: error: stop 0x33 at 0x4 (_start+0x4), which nothing here answers"),
        ("_start: bra 0x8000", "the program left its code and ran into zeros at 0x8000"),
        ("_start: .long 0x00800000", "undefined instruction 0x00800000, at 0x0"),
        ("_start: br _start", "p.s:1: error: endless loop"),
        (ADD, "define _start, or name a function with --call\nnote: it has f"),
    ],
)
def test_a_run_that_goes_wrong_names_the_place_and_saves_nothing(run, tmp_path, text, complaint):
    status, _, err = run(text, "--dump-mem", "0:4=out.bin")
    assert (status, complaint in err) == (2, True), err
    assert not (tmp_path / "out.bin").exists()


@pytest.mark.parametrize(
    ("option", "value", "complaint"),
    [
        ("--call", "tabel", "no symbol 'tabel'; did you mean 'table'?"),
        ("--call", "2", "not the address of an instruction"),
        ("--arg", "", "no symbol ''"),
        ("--arg", "12x", "--arg 12x: '12x' is not a number"),
        ("--arg", "9" * 5000, "is not an integer"),
        ("--arg", "0x1" + "0" * 16, "does not fit in 64 bits"),
        ("--arg", "i32:0x100000000", "does not fit in 32 bits"),
        ("--arg", "1.0e39", "too large for single precision"),
        ("--arg", "010", "leading zero"),
        ("--arg", "1e3", "could be an integer or a float"),
        ("--arg", "f32:0x3f800000", "0x3f800000"),
        ("--arg", "floats:1e39", "too large for single precision"),
        ("--arg", "f64:one", "not a floating-point number"),
        ("--arg", "1,2,3", "a vector is 2, 4, 8 or 16 integers"),
        ("--arg", "hex:123", "pairs of hexadecimal digits"),
        ("--arg", "str:x", "'str' is no kind of value"),
        ("--arg", "zeros:9G", "more than the limit of 262,144 bytes"),
        ("--arg", "zeros:256K", "more than the program leaves"),
        ("--arg", "file:none", "--arg file:none: cannot read the file"),
        ("--set-reg", "128=1", "not a register"),
        ("--set-reg", "5", "the form is N=VALUE"),
        ("--set-reg", "5=zeros:17", "holds 16 bytes"),
        ("--set-mem", "0x3ffff=hex:0000", "do not lie within the 256 KiB local store"),
        ("--set-mem", "-4=hex:00", "not negative"),
        ("--set-mem", "0=5", "data must begin with one of hex:"),
        ("--main-mem", "2G", "more than the limit"),
        ("--main-mem", "x=16", "'x' is not an integer"),
        ("--mailbox", "0x100000000", "32-bit integer"),
        ("--signal", "3=1", "are 1 and 2"),
        ("--host-folder", "none", "none: error: the host folder is not a folder"),
        ("--max-cycles", "-1", "the count must be a whole number"),
        ("--max-cycles", "1e999", "too large"),
        ("--cpu", "cell", "unknown processor 'cell'"),
        ("--engine", "fast", "unknown engine 'fast'"),
        ("--dump-reg", "5-3", "must go upward"),
        ("--dump-mem", "table", "the form is ADDRESS:SIZE"),
        ("--dump-mem", "0:-1", "cannot be negative"),
        ("--dump-mem", "0:4=.", "cannot write the file"),
        ("--dump-main-mem", "0:4", "outside main memory"),
    ],
)
def test_bad_options(run, option, value, complaint):
    status, out, err = run(RETURN, "--call", "f", option, value)
    assert (status, out, complaint in err) == (2, "", True), err


@pytest.mark.toolchain
def test_c_runs_as_it_is(run):
    source = '#include <stdio.h>\nint main(long long id) { printf("%lld %g\\n", id, N / 8.0); return 3; }'
    assert run(source, "--arg", "5", "-D", "N=1", name="p.c")[:2] == (3, "5 0.125\n")


def test_a_closed_standard_output_is_no_error(tmp_path):
    (tmp_path / "p.s").write_text(HELLO)
    closed = ["sh", "-c", '"$0" -m spulab run p.s >&-', sys.executable]
    assert subprocess.run(closed, cwd=tmp_path, capture_output=True, check=False).returncode == 7


def test_equal_rows_of_a_buffer_are_shown_once(command, tmp_path):
    (tmp_path / "f.s").write_text("f: bi $0")
    report = command("run", tmp_path / "f.s", "--call", "f", "--arg", f"hex:{'00' * 96}{'11' * 32}").err
    assert report.endswith(f"  {'00' * 32}  (3 times)\n  {'11' * 32}\n")


def test_a_report_does_not_replace_a_source_that_was_not_read(run, tmp_path):
    (tmp_path / "other.s").write_text("mine")
    status, _, err = run(HELLO, "--perfetto", tmp_path / "other.s")
    assert (status, (tmp_path / "other.s").read_text()) == (2, "mine") and "a source file" in err
