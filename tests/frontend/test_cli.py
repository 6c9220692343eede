"""What holds for every command, whatever its streams are."""

import os
import subprocess
import sys

import pytest

LOOP = "é: ai $3,$3,-1\n brnz $3,é\n bi $0\n"


def spulab(*arguments, **options):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run([sys.executable, "-m", "spulab", *arguments], timeout=120, check=False, **options)


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    yield writer
    os.close(writer)


@pytest.fixture
def source(tmp_path):
    (tmp_path / "loop.s").write_text(LOOP, "utf-8")
    return tmp_path / "loop.s"


@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_a_closed_pipe_is_quiet_and_not_taken_for_a_verdict(closed_pipe, unbuffered):
    ended = spulab("explain", "a", stdout=closed_pipe, env=os.environ | {"PYTHONUNBUFFERED": unbuffered})
    assert (ended.returncode, ended.stderr) == (141, b"")


@pytest.mark.toolchain
def test_a_programs_own_output_may_meet_a_closed_pipe(closed_pipe, tmp_path):
    (tmp_path / "hello.c").write_text('#include <stdio.h>\nint main() { puts("hello"); return 0; }')
    ended = spulab("run", tmp_path / "hello.c", stdout=closed_pipe)
    assert (ended.returncode, ended.stderr) == (141, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_an_error():
    with open("/dev/full", "w") as full:
        ended = spulab("explain", "a", stdout=full)
    assert (ended.returncode, ended.stderr) == (2, b"spulab: error: No space left on device\n")


def test_streams_may_be_closed(source):
    ended = spulab("run", source, "--call", "é", "--arg", "1", preexec_fn=lambda: os.closerange(0, 2))
    assert ended.returncode == 0 and ended.stderr.startswith(b"returned 0")


def test_what_the_terminal_cannot_show_is_escaped(source):
    ended = spulab("timing", source, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert ended.returncode == 0 and rb"\xe9: 4 cycles" in ended.stdout


def test_short_help(command):
    assert command("run", "-h") == command("run", "--help")


def test_a_mistyped_kernel_in_the_place_of_a_file(command):
    outcome = command("timing", "X25519_paper")
    assert outcome.status == 2 and "did you mean 'x25519-paper'?" in outcome.err


@pytest.mark.parametrize(
    "options",
    [
        ("asm", "-o", "{}"),
        ("schedule", "-o", "{}"),
        ("view", "--call", "é", "--arg", "1", "-o", "{}"),
        ("run", "--call", "é", "--arg", "1", "--perfetto", "{}"),
        ("run", "--call", "é", "--arg", "1", "--dump-mem", "0:16={}"),
        ("run", "--call", "é", "--arg", "1", "--main-mem", "1K", "--dump-main-mem", "0:16={}"),
    ],
)
def test_no_output_replaces_the_source(command, source, options):
    outcome = command(*(option.format(source) for option in options), source)
    assert outcome.status == 2 and "would replace" in outcome.err
    assert source.read_text("utf-8") == LOOP


@pytest.mark.parametrize(
    ("text", "overflows"),
    [
        ("f: stqd $0,16($1); stqd $1,-32($1); ai $1,$1,-32; brsl $0,f; .space 256", True),
        ("f: ai $1,$1,-32; stop 5", False),
        ("f: il $1,-16; stop 5", False),
    ],
)
def test_a_stack_overflow_is_named(command, tmp_path, text, overflows):
    (tmp_path / "a.s").write_text(text)
    outcome = command("run", tmp_path / "a.s", "--call", "f")
    assert (outcome.status, "the stack grew into" in outcome.err) == (2, overflows)


def test_code_that_was_wiped_is_not_a_plain_stop(command, tmp_path):
    (tmp_path / "a.s").write_text("f: il $3,0; stqr $3,1f; sync; .align 4; 1: bi $0")
    outcome = command("run", tmp_path / "a.s", "--call", "f")
    assert outcome.status == 2 and "at 0x10 (f+0x10) has been overwritten with zeros" in outcome.err


@pytest.mark.parametrize("value", ["1e400", "f64:1e400", "doubles:-1e400"])
def test_a_huge_number_does_not_become_infinity(command, source, value):
    outcome = command("run", source, "--call", "é", "--arg", value)
    assert outcome.status == 2 and "too large" in outcome.err
