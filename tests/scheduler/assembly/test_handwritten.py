import random

import pytest
from helpers.handwritten import handwritten

import spulab

SEEDS = range(30)


def outcomes(program):
    found = []
    for turn in range(4):
        data = bytearray(random.Random(turn).randbytes(512))
        spu = spulab.Spu(program, engine="reference", max_cycles=100_000)
        found.append((spu.call("f", data, 1 + 3 * turn).result, data))
    return found


@pytest.mark.parametrize("seed", SEEDS)
def test_it_computes_the_same(seed):
    text = handwritten(seed)
    scheduled = spulab.schedule(text, effort="fast")
    assert outcomes(spulab.assemble(scheduled.text)) == outcomes(spulab.assemble(text))
    assert seed % 3 or any(not function.left_alone for function in scheduled.functions)


@pytest.mark.toolchain
@pytest.mark.parametrize("seed", SEEDS)
def test_also_when_gnu_as_assembles_it(seed, toolchain, tmp_path):
    def built(text):
        (tmp_path / "a.s").write_text(text)
        toolchain.run("as", "a.s", "-o", "a.o", folder=tmp_path)
        toolchain.run("ld", "a.o", "-e0", "-o", "a.elf", folder=tmp_path)
        return spulab.load(tmp_path / "a.elf")

    text = handwritten(seed)
    assert outcomes(built(spulab.schedule(text, effort="fast").text)) == outcomes(built(text))
