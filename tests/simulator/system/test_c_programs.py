"""C programs that spu-gcc compiles against newlib's stubs and the real intrinsics."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import spulab
from spulab.simulator import blocks

pytestmark = pytest.mark.toolchain

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture
def build(toolchain, tmp_path):
    def compiled(name, *flags):
        toolchain.run("gcc", "-O2", *flags, PROGRAMS / name, "-lm", "-o", tmp_path / "program.elf")
        return spulab.load(tmp_path / "program.elf")

    return compiled


def test_the_c_library_does_what_the_hosts_does(build, tmp_path):
    typed = b" 77 words 2.5 -123456789012\nthe rest of a line\nA"
    native, simulated = tmp_path / "native", tmp_path / "simulated"
    native.mkdir(), simulated.mkdir()
    subprocess.run(["cc", "-w", PROGRAMS / "library.c", "-lm", "-o", tmp_path / "a.out"], check=True)
    expected = subprocess.run([tmp_path / "a.out"], cwd=native, input=typed, capture_output=True, check=False)
    host = spulab.Host(stdin=typed, folder=simulated)
    run = spulab.Spu(build("library.c"), host=host).run()
    assert (host.stdout.decode(), host.stderr) == (expected.stdout.decode(), expected.stderr)
    assert (run.reason, run.code) == ("exit", expected.returncode) == ("exit", 42)
    assert (simulated / "folder/moved").read_bytes() == (native / "folder/moved").read_bytes()


def test_the_time_of_day_follows_the_cycles(build):
    spu = spulab.Spu(build("clock.c"))
    spu.run()
    now, slept, waited = map(int, spu.host.stdout.split())
    assert now == 1_163_203_200
    assert 2_000_000 <= slept <= 2_000_002
    assert 313 <= waited <= 315  # a million cycles at 3,192 MHz


@pytest.mark.parametrize("careless", [False, True])
def test_double_buffered_dma(build, careless):
    numbers = np.arange(4096, dtype=">f4")
    array, counter = numbers.copy(), np.full(32, 5, ">u4")
    host = spulab.Host(memory={0x12_0000_0000: array, 0x8000: counter})
    spu = spulab.Spu(build("stream.c", *["-DCARELESS"] * careless), host=host)
    assert spu.run(9, 0x12_0000_0000, 0x8000).reason == "blocked"
    host.send(4)
    run = spu.resume()
    assert (run.reason, run.code, host.mailbox) == ("exit", 0, [9])
    assert (array == numbers**2).all()
    assert counter[0] == 5 + numbers[::4].sum()
    assert any("a load from the buffer of a get" in warning for warning in run.warnings) == careless
    assert careless or not [warning for warning in run.warnings if warning.kind == "system"]


def test_gccs_accurate_division_gives_the_exact_quotient_truncated(build):
    rng = np.random.default_rng(0)
    a, b = (rng.uniform(-1000, 1000, 1500).astype(np.float32) for _ in range(2))
    a[:500], b[:500] = np.arange(1, 501) * 7, np.arange(1, 501)
    quotients = np.zeros_like(a)
    spulab.Spu(build("divide.c")).call("divide", quotients, a, b, len(a))
    # A double's 53 bits cannot round a quotient of two singles up to the next single.
    exact = (a.astype(np.float64) / b).view(np.uint64) >> 29 << 29
    assert (quotients == exact.view(np.float64)).all()


def test_fenv_sets_the_rounding_mode_and_sees_the_flags(build):
    total = np.zeros(1)
    run = spulab.Spu(build("divide.c")).call("add_rounding_up", total, np.float64(1), np.float64(1e-30))
    assert (total[0], run.value) == (np.nextafter(1, 2), 1)


def test_the_code_that_printf_writes_is_decoded_only_once(tmp_path, monkeypatch):
    (tmp_path / "say.c").write_text('#include <stdio.h>\nint main(void) { return printf("%d", 7); }')
    program = spulab.load(tmp_path / "say.c")
    blocks.forget_all()
    spulab.Spu(program, engine="reference").run()
    monkeypatch.setattr(blocks, "_decode", lambda *_: pytest.fail("a block is decoded again"))
    assert spulab.Spu(program, engine="reference").run().code == 1
