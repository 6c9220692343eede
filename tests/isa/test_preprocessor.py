"""The preprocessor. Each expected text is what spu-gcc gives, which the toolchain's tier confirms."""

from pathlib import Path

import pytest

import spulab
from spulab.isa.preprocessor import predefined
from spulab.isa.preprocessor.driver import preprocess

ID = "#define ID(x) x\n"
CAT = "#define CAT(a,b) a##b\n"
STR = "#define STR(x) #x\n#define XSTR(x) STR(x)\n"
FILES = {
    "guarded.h": "#ifndef G\n#define G\nfirst\n#else\nagain\n#endif\n",
    "once.h": "#pragma once\nonce\n",
    "size.h": "top\n",
    "lib/body.h": '#include "size.h"\n',
    "outer/size.h": "outer\n#include_next <size.h>\n",
    "inner/size.h": "inner __INCLUDE_LEVEL__\n",
}
CASES = {
    "#define A A+B\n#define B A\nA B": "A+A A+B",
    "#define f(a) a*g\n#define g(a) f(a)\nf(2)(9)": "2*9*g",
    ID + "ID(ID)(1) ID(ID(2)) ID\n(3)\nID\nx": "ID(1) 2 3 ID x",
    ID + "ID(a)ID(b) .ID(long) ID(1)f -ID(-1) $ID(3) ID(x)1 \\ID(y)": "a b .long 1 f - -1 $3 x 1 \\ y",
    ID + "ID((a,b)) ID(\n a\n b) [ID()]": "(a,b) a b []",
    CAT
    + "CAT(.L,1) CAT($,3) CAT(1,f) CAT(,x) CAT(y,) CAT(a,.b) CAT(l,:) CAT(<,<)": ".L1 $3 1f x y a.b l: <<",
    CAT + "#define AB 7\n#define A 1\nCAT(A,B) CAT(A,)": "7 1",
    STR + "#define N 4\nSTR(N) XSTR(N) STR( a  \"b\\n\" 'c' ) STR()": '"N" "4" "a \\"b\\\\n\\" \'c\'" ""',
    "#define M(x) # not x\nM(1)": "# not 1",
    "#define V(a,...) f(a,##__VA_ARGS__)\nV(1) V(1,) V(1,2,3)": "f(1) f(1,) f(1,2,3)",
    "#define V(rest...) [rest]\nV() V(a, b)": "[] [a, b]",
    "#define V(a,...) a __VA_OPT__(+ (__VA_ARGS__))\nV(1) V(1,2)": "1 1 + (2)",
    "#define N 5\n$N N$ 0x1e+N 1.N a.N 'N' \"N\" 1N\nx 'N N": "$5 5$ 0x1e+N 1.N a. 5 'N' \"N\" 1N x 'N N",
    "#define E\n#define F() E\n-E- a F() b": "- - a b",
    '#define X 1\n#pragma push_macro("X")\n#undef X\nX\n#pragma pop_macro("X")\nX': "X 1",
    '__LINE__\n#line 70 "z.S"\n__LINE__ __FILE__ __COUNTER__ __COUNTER__': '1 70 "z.S" 0 1',
    "#define A \\\n 1 /* one\n */ 2\nA // three": "1 2",
    "#if 0\n#if garbage(\n#else\nno\n#endif\n#elif 1\nyes\n#elif 1/0\n#else\nno\n#endif": "yes",
    '#include "guarded.h"\n#include "guarded.h"\n#undef G\n#include "guarded.h"': "first again first",
    '#include "once.h"\n#include "./once.h"\n#import "size.h"\n#import "size.h"': "once top",
    '#include "lib/body.h"': "outer inner 3",
    STR + "#define H <size.h>\n#include H\n#include STR(size.h)": "outer inner 2 top",
}
TRUTHS = """
    0xffffffff > 0; -1 > 0u; 0xf000000000000000 > 0; -9 % 4 == -1; -9 / 4 == -2; 0b10 == 2; 010 == 8
    0x2000000000000001 / 1 == 0x2000000000000001; (1 ? 2 : 0 ? 3 : 4) == 2; (1 ? -1 : 0u) > 0; !(0 && 1/0)
    1 || 1/0; -8 >> 1 == -4; 1 << 63 < 0; 8 << -1 == 4; '\\xff' == 255; 'ab' == 0x6162
    ~0u == 18446744073709551615
    IS_SPU; !defined nothing; nothing == 0; __GNUC__ == 9; __has_include(<size.h>); !__has_include("no.h")
    (0, 1)
"""
for truth in TRUTHS.replace("\n", ";").split(";"):
    if truth.strip():
        CASES[f"#define IS_SPU defined(__SPU__)\n#if {truth}\nyes\n#endif"] = "yes"


@pytest.fixture(autouse=True)
def headers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)


def ours(source):
    rows = preprocess(source, "a.S", [Path("outer"), Path("inner")], {})
    return " ".join(" ".join(row for row, _ in rows).split())


@pytest.mark.parametrize("source", CASES)
def test_expansion(source):
    assert ours(source).partition(" # three")[0] == CASES[source]


@pytest.mark.toolchain
@pytest.mark.parametrize("source", CASES)
def test_gcc_agrees(source, toolchain):
    Path("a.S").write_text(source + "\n")
    assert toolchain.run("gcc", "-E", "-P", "-Iouter", "-Iinner", "a.S").split() == CASES[source].split()


@pytest.mark.toolchain
def test_each_of_gccs_macros_is_the_same_or_is_refused(toolchain):
    Path("a.S").write_text("")
    listed = [
        line.removeprefix("#define ").strip()
        for line in toolchain.run("gcc", "-E", "-dM", "a.S").splitlines()
    ]
    known = {
        line for line in listed if not predefined.UNSUPPORTED.match(line) and "__has_include" not in line
    }
    assert {line.strip() for line in predefined.definitions()} == known


@pytest.mark.parametrize(
    "line", ["#assert a(b)", '_Pragma("once")', "#ifdef __FLT_MAX__", "#pragma GCC poison x"]
)
def test_what_it_lacks_is_refused_by_name(line):
    with pytest.raises(spulab.SpuError, match=r"a\.S:1: error: spulab's preprocessor does not have"):
        ours(line)


def test_a_comment_over_two_lines_stays_within_its_statement():
    program = spulab.assemble("f: a $3,$3, /* the second\n   operand */ $4\n bi $0\n")
    assert program.segments[0].data[:4].hex() == "18010183"
