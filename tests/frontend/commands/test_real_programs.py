"""Several SPUs, C++ and link-time optimisation, from the command line."""

import json
import subprocess
from pathlib import Path

import pytest

import spulab

FETCH = """
f:      ila $4,0x10000; wrch $MFC_LSA,$4; wrch $MFC_EAL,$3; il $4,16384; wrch $MFC_Size,$4
        il $4,0x40; wrch $MFC_Cmd,$4
        il $4,1; wrch $MFC_WrTagMask,$4; wrch $MFC_WrTagUpdate,$4; rdch $4,$MFC_RdTagStat
        lqa $3,0x10000
        bi $0
"""
SHAPES = """
#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <vector>

struct Shape { virtual int area() const = 0; virtual ~Shape() {} };
struct Square : Shape { int side; Square(int s) : side(s) {} int area() const { return side * side; } };
static Square constructed(7);
int other(int);
template <class T> __attribute__((noinline)) T twice(T x) { return x + x; }

int main() {
    std::vector<int> row = {3, 1, twice(1)};
    std::sort(row.begin(), row.end());
    const Shape *volatile shape = &constructed;
    try { throw std::runtime_error("caught"); } catch (const std::exception &e) { std::puts(e.what()); }
    std::printf("%d%d%d %d %d\\n", row[0], row[1], row[2], shape->area(), other(4));
}
"""
OTHER = """
template <class T> __attribute__((noinline)) T twice(T x) { return x + x; }
int other(int x) { return twice(x) + 1; }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("fetch.s").write_text(FETCH)


def test_each_spu_gets_its_own_values_and_its_share_of_the_bus(command):
    options = (
        "--call",
        "f",
        "--arg",
        "16384*{spu}",
        "--main-mem",
        "96K",
        "--main-mem",
        "16384*{spu}=words:1{spu}",
    )
    alone, six = (json.loads(command("run", "fetch.s", "--spus", n, *options, "--json").out) for n in (1, 6))
    assert [spu["result"][0] for spu in six["spus"]] == [10, 11, 12, 13, 14, 15]
    assert (alone["spus"][0]["dma"]["limit"], six["spus"][0]["dma"]["limit"]) == ("DMA", "the bus")
    assert 24 < sum(spu["dma"]["gb_per_second"] for spu in six["spus"]) < 25.6


def test_perfetto_has_each_spu_and_its_transfer(command):
    command("run", "fetch.s", "--spus", 3, "--call", "f", "--main-mem", "16K", "--perfetto", "out.json")
    events = json.loads(Path("out.json").read_text())["traceEvents"]
    gets = [event for event in events if event["name"].startswith("get")]
    assert len({event["pid"] for event in gets}) == 3


def test_an_spu_that_waits_for_its_lines_on_the_bus_is_not_stuck():
    cell = spulab.Cell(
        [spulab.assemble(f"g: {FETCH.replace('bi $0', 'br g')}")] * 2, host=spulab.Host(memory=1 << 16)
    )
    cell.start(call="f")
    with pytest.raises(spulab.SpuError, match="polls"):
        cell.wait_for_stop(0)


@pytest.mark.parametrize("spus", [0, 9])
def test_a_chip_has_one_to_eight_spus(command, spus):
    assert command("run", "fetch.s", "--call", "f", "--spus", spus).status == 2


@pytest.mark.toolchain
def test_cpp_with_constructors_exceptions_and_a_template_in_two_files(command):
    Path("shapes.cpp").write_text(SHAPES)
    Path("other.cc").write_text(OTHER)
    outcome = command("run", "shapes.cpp", "other.cc")
    assert (outcome.status, outcome.out) == (0, "caught\n123 49 9\n")


@pytest.mark.toolchain
def test_a_cpp_function_is_called_and_scheduled_by_its_plain_name(command):
    Path("other.cc").write_text(OTHER)
    assert "returned 11" in command("run", "other.cc", "--call", "other", "--arg", 5).err
    outcome = command("schedule", "other.cc", "--call", "other", "--arg", 5, "-o", "out.s")
    assert outcome.status == 0, outcome.err
    assert "with the same results" in outcome.out


@pytest.mark.toolchain
def test_link_time_optimisation_inlines_across_files(command, toolchain):
    Path("a.c").write_text("int triple(int); int main(void) { return triple(5); }")
    Path("b.c").write_text("int triple(int x) { return 3 * x; }")
    gcc = toolchain.gcc.with_name("spu-gcc")
    subprocess.run([gcc, "-O2", "-flto", "a.c", "b.c", "-o", "a.elf"], check=True)
    assert "triple" not in spulab.load("a.elf").functions
    assert command("run", "a.elf").status == 15
    assert command("run", "a.c", "b.c", "--cflags", "-flto").status == 15
