"""GCC's own self-checking programs vouch for the instructions, floating point and the host calls.

docs/running.md says why each program that is named here cannot pass on an SPU.
"""

import tempfile
from pathlib import Path

import pytest
from helpers import gcc_suites
from helpers.gcc_suites import IEEE, TARGET, TORTURE

import spulab
from spulab.isa.linking.elf import read_executable

pytestmark = pytest.mark.toolchain

REFUSED_BY_THE_TOOLCHAIN = {
    "990413-2": "unknown register name",
    "pr80692": "decimal floating point",
    "loop-2f": "undefined reference to `mmap'",
    "loop-2g": "undefined reference to `mmap'",
    "pr60822": "exceeds local store range",
    "pr79286": "relocation truncated",
}
ABORTING = {"20030222-1", "pr39228", "pr67929_1"}
OVERFLOWING_THE_STACK = {"pr28982b"}
NOT_PASSING = {*REFUSED_BY_THE_TOOLCHAIN, *ABORTING, *OVERFLOWING_THE_STACK}

PASSED, ABORTED = ("exit", 0), ("exit", 6)


def each_of(suite):
    sources = gcc_suites.sources(suite)
    return pytest.mark.parametrize("source", sources, ids=[source.stem for source in sources])


def outcome(source, *flags, cpu="cbe"):
    program = read_executable(gcc_suites.executable(source, *flags), source.name)
    with tempfile.TemporaryDirectory() as folder:  # A few write a file and read it back.
        run = spulab.Spu(program, cpu=cpu, host=spulab.Host(folder=folder)).run(max_cycles=2 * 10**9)
    return run.reason, run.code


@each_of(TORTURE)
def test_torture(source):
    if source.stem in REFUSED_BY_THE_TOOLCHAIN:
        with pytest.raises(spulab.SpuError, match=REFUSED_BY_THE_TOOLCHAIN[source.stem]):
            gcc_suites.executable(source)
    elif source.stem in OVERFLOWING_THE_STACK:
        with pytest.raises(spulab.SpuError, match="the stack grew into the program"):
            outcome(source)
    else:
        assert outcome(source) == (ABORTED if source.stem in ABORTING else PASSED)


@pytest.mark.parametrize(("cpu", "flags"), [("cbe", []), ("powerxcell8i", ["-march=celledp"])])
@each_of(IEEE)
def test_ieee_programs_fail_just_where_gcc_says_that_an_spu_does(source, cpu, flags):
    exceptions = source.with_suffix(".x")
    excused = exceptions.exists() and "spu-*-*" in exceptions.read_text()
    assert outcome(source, *flags, cpu=cpu) == (ABORTED if excused else PASSED)


@each_of(TARGET)
def test_intrinsics_and_the_abi(source):
    assert outcome(source) == PASSED


def test_the_manual_counts_the_programs_and_explains_each_failure(gnu_sources):
    manual = (Path(__file__).parents[2] / "docs/running.md").read_text()
    names = {source.stem for source in gcc_suites.sources(TORTURE)}
    assert len(names - NOT_PASSING) >= 1500
    assert f"| {len(names - NOT_PASSING):,} of {len(names):,} |" in manual
    assert [name for name in NOT_PASSING if f"`{name}`" not in manual] == []
