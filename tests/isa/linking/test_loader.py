"""C, and assembly that came from a compiler or calls the C library."""

import pytest
from helpers import gcc_suites
from helpers.gnu_as import image

from spulab import Spu, SpuError, load

pytestmark = pytest.mark.toolchain

MAIN = """#include <math.h>
#include <stdlib.h>
#include <string.h>
int twice(int);
static int ready;
__attribute__((constructor)) static void prepare(void) { ready /= 50; }
__attribute__((constructor(200))) static void earlier(void) { ready = 100; }
int main(void) {
    volatile double square = 16;
    char *text = strdup("abc");
    return twice(N) + ready + strlen(text) + (int)sqrt(square);
}
"""
TWICE = ".global twice\ntwice: a $3,$3,$3\nbi $0\n"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "main.c").write_text(MAIN)
    (tmp_path / "twice.s").write_text(TWICE)


def status(program):
    return Spu(program).run().code


def test_a_whole_program_of_c_and_assembly():
    program = load("main.c", "twice.s", defines={"N": 10})
    assert status(program) == 29
    assert program.lines[program.symbols["twice"]].location == ("twice.s", 2)
    lines = {program.lines[address] for address in program.functions["main"][::4]}
    assert (("main.c", 10), 'char *text = strdup("abc");') in lines


@pytest.mark.parametrize("flag", ["-S", "-c"])
def test_the_compilers_output_links_with_its_runtime(toolchain, flag):
    toolchain.run("gcc", "-O1", "-DN=1", flag, "main.c", "-o", "made")
    assert status(load("made", "twice.s")) == 11


@pytest.mark.parametrize("flags", ["-O0", "-Os", "-ffunction-sections -Wl,--gc-sections", "-g -gz"])
def test_flags_reach_the_compiler(flags):
    assert status(load("main.c", "twice.s", cflags=f"-DN=3 {flags}")) == 15


def test_a_library_by_name(toolchain):
    toolchain.run("as", "twice.s", "-o", "a_member_with_a_long_name.o")
    toolchain.run("ar", "rcs", "libtwice.a", "a_member_with_a_long_name.o")
    assert status(load("main.c", cflags="-DN=2 -L. -ltwice")) == 13
    with pytest.raises(SpuError, match="cannot find the library for -lthrice"):
        load("main.c", cflags="-DN=2 -lthrice")


def test_functions_without_main_get_the_libraries_but_no_start_up_code(tmp_path):
    (tmp_path / "f.c").write_text("int f(int a, int b) { return ((long long)a << 32) / b >> 8; }")
    program = load("f.c")
    assert program.entry is None
    assert "__divdi3" in program.symbols
    assert Spu(program).call("f", 3, 1000).value == (3 << 32) // 1000 >> 8


def test_line_numbers_do_not_change_the_code():
    assert image(load("main.c", "twice.s", cflags="-DN=1")) == image(
        load("main.c", "twice.s", cflags="-DN=1 -g0")
    )


@pytest.mark.parametrize("flags", [["-g"], ["-gdwarf-2", "-Wl,-q"], ["-g", "-gz"], ["-s"]])
def test_an_executable_from_gnu_ld(toolchain, flags):
    toolchain.run("gcc", "-DN=0", *flags, "main.c", "twice.s", "-lm", "-o", "a.elf")
    program = load("a.elf")
    assert status(program) == 9
    if "-s" not in flags:
        assert program.lines[program.symbols["main"]].location == ("main.c", 8)


def test_a_hand_written_main_may_call_the_c_library(tmp_path):
    (tmp_path / "m.S").write_text("#include <limits.h>\n.global main\nmain: il $3,-CHAR_BIT\nbr abs\n")
    assert status(load("m.S")) == 8


def test_the_compilers_error_names_the_line():
    with pytest.raises(SpuError, match=r"main\.c:11: error: 'N' undeclared"):
        load("main.c")
    with pytest.raises(SpuError, match=r"main\.c: error: undefined symbol 'twice'"):
        load("main.c", defines={"N": 1})


def test_torture_programs_end_as_they_do_when_gnu_ld_links_them(tmp_path, gnu_sources):
    ends = []
    for source in gcc_suites.sources()[3::25]:
        (tmp_path / "a.s").write_bytes(gcc_suites.assembly(source))
        (tmp_path / "a.elf").write_bytes(gcc_suites.executable(source))
        ends.append(status(load("a.s")))
        assert ends[-1] == status(load("a.elf")), source.name
    assert ends.count(0) > 55
