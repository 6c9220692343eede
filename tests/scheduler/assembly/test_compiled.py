"""spu-gcc's own output: the examples, and programs of its test suite built by GNU as and ld."""

import hashlib
import json
import runpy
import statistics
import zlib
from pathlib import Path

import numpy as np
import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from helpers import gcc_suites

import spulab
from spulab.isa.assembler.driver import SourceOptions
from spulab.scheduling.subjects import compiled

pytestmark = pytest.mark.toolchain

BENCHMARK = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "schedule_examples.py"))


def test_the_examples_beat_spu_gcc_and_their_loops_are_near_the_bound():
    assert {path.stem for path in BENCHMARK["EXAMPLES"].glob("*.c")} == set(BENCHMARK["WORKLOADS"])
    speed_ups, far_from_bound = [], 0
    for name in BENCHMARK["WORKLOADS"]:
        trials = [BENCHMARK["trial"](name, flags) for flags in BENCHMARK["FLAGS"]]
        speed_ups.append(min(trial.before for trial in trials) / min(trial.after for trial in trials))
        for loop in (loop for trial in trials for loop in trial.scheduled.functions[0].loops):
            assert loop.after <= loop.before, name
            far_from_bound += loop.after > max(1.05 * loop.bound, loop.bound + 1)
    assert far_from_bound <= 2
    assert statistics.geometric_mean(speed_ups) >= 1.4


def scheduled(name):
    text, _, results, _ = compiled(str(BENCHMARK["EXAMPLES"] / f"{name}.c"), SourceOptions(), ["-O3"])
    return spulab.Spu(spulab.assemble(spulab.schedule(text, no_alias=True, results=results).text))


def test_scheduled_chacha20_is_chacha20():
    key, nonce, message, out = bytes(range(32)), bytes(range(16)), bytes(range(256)) * 2, bytearray(512)
    scheduled("chacha20").call(
        "chacha20", out, message, np.frombuffer(b"expand 32-byte k" + key + nonce, "<u4"), 2
    )
    assert out == Cipher(algorithms.ChaCha20(key, nonce), None).encryptor().update(message)


def test_scheduled_sha256_is_sha256():
    primes = [n for n in range(2, 312) if all(n % d for d in range(2, n))]
    state, constants = (
        np.repeat([int(p ** (1 / root) % 1 * 2**32) for p in primes[:count]], 4).astype(np.uint32)
        for root, count in ((2, 8), (3, 64))
    )
    block = np.repeat(np.frombuffer(b"abc\x80" + bytes(59) + b"\x18", ">u4"), 4)
    scheduled("sha256").call("sha256", state, block, constants, 1)
    assert state[::4].astype(">u4").tobytes() == hashlib.sha256(b"abc").digest()


def test_scheduled_crc32_sort16_and_matmul_are_what_they_say():
    data = bytes(range(160))
    assert scheduled("crc32").call("crc32", data, BENCHMARK["crc_table"](), 10).value == zlib.crc32(data)
    numbers, out = BENCHMARK["words"](448).view(np.int32), np.zeros(112, np.int32)
    scheduled("sort16").call("sort16", out, numbers, 7)
    assert (out.reshape(7, 16) == np.sort(numbers.reshape(7, 16))).all()
    a, b = BENCHMARK["floats"](8192).reshape(2, 32, 32)
    product = np.zeros_like(a)
    scheduled("matmul").call("matmul", product, a, b, 32)
    assert np.allclose(product, a @ b, atol=1e-4)


@pytest.mark.parametrize(
    "flags", [(), ("-O3", "-funroll-loops", "-g"), ("-O0",), ("-Os", "-fPIC")], ids=" ".join
)
def test_gccs_test_programs_end_as_they_did(flags, toolchain, gnu_sources, tmp_path):
    def ending(text):
        (tmp_path / "a.s").write_text(text, errors="surrogateescape")
        toolchain.run("gcc", "a.s", "-lm", "-o", "a.elf", folder=tmp_path)
        run = spulab.Spu(spulab.load(tmp_path / "a.elf"), max_cycles=2_000_000).run()
        return run.reason, run.code

    compared = 0
    for source in gcc_suites.sources()[len("".join(flags)) :: 120]:
        text = (gcc_suites.assembly(source, *flags) or b"").decode(errors="surrogateescape")
        try:
            expected = ending(text)
        except spulab.SpuError:
            continue
        assert ending(spulab.schedule(text, effort="fast").text) == expected, source.name
        compared += 1
    assert compared >= 8


def test_position_independent_code_is_scheduled(command, tmp_path):
    source = """int table[64];
    int f(int n) { int s = 0; for (int i = 0; i < n; i++) s += (table[i & 63] = i) * (short)i; return s; }"""
    (tmp_path / "a.c").write_text(source)
    options = ("--cflags", "-fPIC", "--call", "f", "--arg", 100, "-o", tmp_path / "out.s")
    outcome = command("schedule", tmp_path / "a.c", *options, "--json")
    report = json.loads(outcome.out)
    assert report["functions"][0]["left_alone"] is None
    assert report["measured"]["after"] < 0.8 * report["measured"]["before"]
    assert spulab.Spu(spulab.load(tmp_path / "out.s")).call("f", 100).value == sum(i * i for i in range(100))
