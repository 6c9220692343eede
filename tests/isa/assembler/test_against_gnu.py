"""The same bytes as GNU as and ld."""

import random
import re

import pytest
from helpers import gcc_suites
from helpers.assembly_samples import PREPROCESSED, SAMPLES
from helpers.gnu_as import assert_same_as_gnu

from spulab import SpuError, assemble
from spulab.isa.assembler.instructions import mnemonics
from spulab.isa.instruction_set import INSTRUCTIONS, OperandKind

pytestmark = pytest.mark.toolchain

SHARDS = 16
TOO_LARGE = ("pr60822.c", "pr79286.c")


def random_operand(rng, operand):
    if operand.kind is OperandKind.RELATIVE:
        distance = rng.choice([operand.low, operand.high, rng.randint(operand.low, operand.high)]) // 4 * 4
        return f".{distance:+}" if rng.random() < 0.7 else str(distance)
    value = rng.choice(
        [operand.low, operand.high, *(rng.randint(operand.low, operand.high) for _ in range(6))]
    )
    return operand.spell(value) if operand.spell(0).startswith("$") else rng.choice([str, hex])(value)


def test_we_know_the_mnemonics_that_gnu_as_knows(gnu_sources):
    listing = (gnu_sources / "binutils/include/opcode/spu-insns.h").read_text()
    assert set(re.findall(r'^APUOP.*?"(\w+)"', listing, re.MULTILINE)) == set(mnemonics(INSTRUCTIONS))


def test_every_mnemonic_with_random_operands(toolchain):
    rng = random.Random(1)
    lines = []
    for mnemonic, definition in mnemonics(INSTRUCTIONS).items():
        for _ in range(100):
            texts = [random_operand(rng, operand) for operand in definition.operands]
            operands = ",".join(texts[:2]) if mnemonic == "lr" else definition.join(texts)
            if texts and definition.operands[0].optional and mnemonic != "stopd" and rng.random() < 0.3:
                operands = operands.partition(",")[2]
            lines.append(f"{mnemonic} {operands}\n")
    assert assert_same_as_gnu(toolchain, "".join(lines)).end == 4 * len(lines)


@pytest.mark.parametrize("name", SAMPLES)
def test_hand_written_source(toolchain, name):
    assert_same_as_gnu(toolchain, SAMPLES[name][0] + "\n")


def test_preprocessed_source(toolchain):
    assert_same_as_gnu(toolchain, PREPROCESSED[0], name="test.S")


def test_the_comparison_can_fail(toolchain):
    """GNU as stores the scale of a conversion without its bias if the symbol is defined later."""
    with pytest.raises(AssertionError):
        assert_same_as_gnu(toolchain, "cflts $3,$3,scale\nscale = 4\n")


def test_the_libraries_assembly_files(toolchain, gnu_sources):
    folders = ("newlib/newlib/libc/machine/spu", "newlib/libgloss/spu", "gcc/libgcc/config/spu")
    files = [file for folder in folders for file in sorted((gnu_sources / folder).glob("*.S"))]
    assert len(files) >= 22
    for file in files:
        for variant in ({}, {"_STD_MAIN": 1, "_PROFILE": 1}):
            assert assert_same_as_gnu(toolchain, file, defines={"__CACHE_SIZE__": 8, **variant}).end


@pytest.mark.parametrize("shard", range(SHARDS))
def test_the_compilers_output_for_the_torture_programs(toolchain, gnu_sources, shard):
    sources = gcc_suites.sources()
    assert len(sources) > 1500
    failures = {}
    compared = 0
    for source in sources[shard::SHARDS]:
        assembly = gcc_suites.assembly(source)
        if assembly is None:
            continue
        try:
            assert_same_as_gnu(toolchain, assembly)
            compared += 1
        except (AssertionError, SpuError) as error:
            if source.name not in TOO_LARGE:
                failures[source.name] = str(error)[:300]
    assert not failures
    assert compared >= len(sources[shard::SHARDS]) - 3


@pytest.mark.parametrize(
    "flags",
    ["-O0 -g", "-O3 -g3 -funroll-loops", "-Os -fpic", "-O2 -ffunction-sections -fdata-sections", "-O2 -pg"],
)
def test_the_compilers_output_with_other_flags(toolchain, gnu_sources, flags):
    for source in gcc_suites.sources()[7::150]:
        assert_same_as_gnu(toolchain, toolchain.run("gcc", "-w", "-S", *flags.split(), source, "-o", "-"))


@pytest.mark.parametrize("name", TOO_LARGE)
def test_gnu_ld_too_refuses_the_programs_that_we_refuse(gnu_sources, name):
    source = next(source for source in gcc_suites.sources() if source.name == name)
    with pytest.raises(SpuError, match="local store"):
        assemble(gcc_suites.assembly(source).decode(), allow_undefined=True)
    with pytest.raises(SpuError, match=r"exceeds local store|relocation truncated"):
        gcc_suites.executable(source)
