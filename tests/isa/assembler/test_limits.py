"""Input past a limit is refused, in a process whose memory and processor time are capped."""

import resource
import subprocess
import sys

import pytest

from spulab import assemble

MEMORY_CAP = 1 << 30
SECONDS_CAP = 60

TOO_LARGE = "too large for the 256 KiB local store"
TOO_DEEP = "deeper than the limit of 100"
TOO_MUCH = "expands to more than the limit"


def doubling(first, step, last, levels=40):
    return "\n".join([first, *(step.format(n + 1, n) for n in range(levels)), last.format(levels)])


CASES = {
    "rept.s": (".rept 1000000000000\nnop\n.endr", TOO_LARGE),
    "space.s": (".space 1<<40", TOO_LARGE),
    "fill.s": (".fill 1<<40,8,1", TOO_LARGE),
    "org.s": (".org 1<<40", TOO_LARGE),
    "comm.s": ("".join(f".comm c{n},200000\n" for n in range(10000)), TOO_LARGE),
    "aligned.s": ("".join(f'.section s{n},"a"\n.align 18\n.byte 1\n' for n in range(10000)), TOO_LARGE),
    "one_more.s": (".space 0x40000\n.data\n.byte 1", TOO_LARGE),
    "macros.s": (doubling(".macro m0\n.octa 0\n.endm", ".macro m{0}\nm{1}\nm{1}\n.endm", "m{}"), TOO_LARGE),
    "recursion.s": (".macro m\nm\n.endm\nm", TOO_DEEP),
    "itself.s": ('.include "itself.s"', TOO_DEEP),
    "itself.S": ('#include "itself.S"', TOO_DEEP),
    "brackets.s": (".long " + "(" * 100000, TOO_DEEP),
    "chain.S": (doubling("#define M0 1", "#define M{0} M{1}", ".long M{}", 500), TOO_DEEP),
    "argument.s": (".macro m x\nm \\x\\x\\x\\x\n.endm\nm a", "limit of"),
    "nothing.s": (".rept 1<<40\n.list\n.endr", TOO_MUCH),
    "calls.s": (
        doubling(".macro m0 a,b,c,d,e,f,g,h\n.endm", ".macro m{0} a,b,c,d,e,f,g,h\nm{1}\nm{1}\n.endm", "m{}"),
        TOO_MUCH,
    ),
    "tokens.S": (
        doubling("#define M0 1,1,1,1,1,1,1,1", "#define M{0} M{1},M{1}", ".long M{}"),
        "expand to more",
    ),
    "shift.S": ("#if 1 << 99999999999\n#endif\n#error shifted", "shift.S:3: error: #error shifted"),
    "line.s": (".byte 0" + ",0" * (3 << 20), "the line is longer than the limit of 4 MiB"),
}

LOAD_EACH = """
import sys, spulab
for name in sys.argv[1:]:
    try:
        spulab.load(name)
        print(name, "was accepted", flush=True)
    except spulab.SpuError as error:
        print(name, str(error).splitlines()[0], flush=True)
"""


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_CAP, MEMORY_CAP))
    resource.setrlimit(resource.RLIMIT_CPU, (SECONDS_CAP, SECONDS_CAP))


def answer(folder, name):
    done = subprocess.run(
        [sys.executable, "-c", LOAD_EACH, name], cwd=folder, preexec_fn=cap, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("name", CASES)
def test_input_past_a_limit_is_refused(tmp_path, name):
    source, cause = CASES[name]
    (tmp_path / name).write_text(source)
    assert cause in answer(tmp_path, name)


def test_a_file_over_64_mib_is_refused(tmp_path):
    with (tmp_path / "big.s").open("wb") as file:
        file.truncate((64 << 20) + 1)
    assert "larger than the limit of 64 MiB" in answer(tmp_path, "big.s")
    assert "larger than the limit of 64 MiB" in answer(tmp_path, "/dev/zero")


def test_a_file_of_just_64_mib_is_read(tmp_path):
    (tmp_path / "big.s").write_bytes((b"#" * 1023 + b"\n") * 1024 * 32 + b"\n" * (32 << 20))
    assert "was accepted" in answer(tmp_path, "big.s")


def test_input_at_the_limits_is_accepted():
    assert assemble(".space 0x3fffc\nbi $0").end == 0x40000
    assert assemble("n = 0\n.macro m\nn = n+1\n.if n < 100\nm\n.endif\n.endm\nm").symbols["n"] == 100
    assert assemble(".rept 1<<60\n# nothing\n.endr\nnop").end == 4


def test_a_long_chain_of_symbols_needs_no_deep_stack():
    chain = "".join(f"s{n} = s{n + 1} + 1\n" for n in range(5000))
    assert assemble(f".long s0\n{chain}s5000 = 0").segments[0].data == (5000).to_bytes(4)


def test_formulas_that_double_at_each_step_are_worked_out_once():
    assert assemble(doubling(".eqv e0,1", ".eqv e{0},e{1}+e{1}", ".quad e{}")).segments[0].data == (
        1 << 40
    ).to_bytes(8)
