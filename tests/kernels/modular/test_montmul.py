import functools
import itertools
from random import Random

import pytest
from helpers.four_streams import apply, extremes, fours, in_fours, numbers, to_memory
from helpers.kernel_rules import assert_rules, built
from hypothesis import given, settings
from hypothesis import strategies as st

from spulab.kernels import LimbOverflow
from spulab.kernels.packaging.build import FREE_FROM, build
from spulab.kernels.packaging.harness import Harness
from spulab.kernels.suites.modular import montmul
from spulab.kernels.suites.modular.layouts import MONTGOMERY, Layout

CYCLES = {
    64: (165, 2310, 201, 201),
    192: (551, 17_242, 587, 587),
    224: (756, 23_811, 792, 792),
    256: (903, 30_098, 939, 939),
    384: (1717, 67_002, 1754, 1754),
    512: (2765, 118_598, 2802, 2802),
    1024: (9356, 466_334, 9392, 9392),
}
"""Of montmul_x4, montmul_setup_x4, to_mont_x4 and from_mont_x4."""
GOALS = {192: 150, 224: 200, 256: 250, 384: 510, 512: 860}
"""Cycles for each stream."""

some_sizes = pytest.mark.parametrize("size", CYCLES)


class Streams:
    """A kernel that is set up for four moduli. Every product is checked as it is made."""

    def __init__(self, call, moduli):
        defines = call.built.kernel.defines
        self.call, self.moduli, self.size, self.r = call, moduli, defines["BITS"], 2 ** defines["R_BITS"]
        context = bytearray(defines["CTX_BYTES"])
        self.status = call("montmul_setup_x4", context, to_memory(moduli, self.size))
        self.context = bytes(context)

    def run(self, function, *operands):
        return apply(self.call, function, self.size, *operands, context=self.context)

    def multiply(self, a, b):
        results = self.run("montmul_x4", a, b)
        for result, x, y, m in zip(results, a, b, self.moduli, strict=True):
            assert result % m == x * y * pow(self.r, -1, m) % m, f"{x:#x} * {y:#x} modulo {m:#x}"
        return results

    def assert_conversions(self, a):
        pairs = list(zip(a, self.moduli, strict=True))
        assert self.run("from_mont_x4", a) == [x * pow(self.r, -1, m) % m for x, m in pairs]
        assert self.run("from_mont_x4", self.run("to_mont_x4", a)) == [x % m for x, m in pairs]


@functools.cache
def harness(size):
    return Harness(built(f"montmul-{size}"))


def assert_edge_cases(call, limb_bits, *, all_pairs):
    size = call.built.kernel.defines["BITS"]
    patterns = extremes(size, limb_bits)
    # With the largest modulus, a tiny one and 1; the low limbs give the quotient's multiplier both its ends.
    for (moduli,) in in_fours(zip([3, 2**size - 3, *sorted({pattern | 1 for pattern in patterns})])):
        streams = Streams(call, moduli)
        assert streams.status == 0
        operands = [[m - 1 for m in moduli], moduli, *([pattern] * 4 for pattern in patterns)]
        for a, b in itertools.combinations_with_replacement(operands, 2):
            if all_pairs or a is b:
                streams.multiply(a, b)
        for a in operands[:5]:
            streams.assert_conversions(a)


@some_sizes
@pytest.mark.long
def test_edge_cases(size):
    assert_edge_cases(harness(size), MONTGOMERY[size].bits, all_pairs=size <= 256)


@some_sizes
@settings(max_examples=8)
@given(data=st.data())
def test_random_numbers_and_runs_of_ones(size, data):
    moduli, a, b = (data.draw(fours(numbers(size))) for _ in range(3))
    streams = Streams(harness(size), [m | 1 for m in moduli])
    streams.assert_conversions(streams.multiply(a, b))


@some_sizes
def test_results_are_inputs_again(size):
    random = Random(size)
    moduli = [2**size - 1, 3, random.getrandbits(size) | 1, random.getrandbits(size // 2) | 1]
    streams, bases = Streams(harness(size), moduli), [random.getrandbits(size) for _ in moduli]
    powers = factors = streams.run("to_mont_x4", bases)
    for _ in range(12):
        powers = streams.multiply(streams.multiply(powers, powers), factors)
    expected = [pow(base, 2**13 - 1, m) for base, m in zip(bases, moduli, strict=True)]
    assert streams.run("from_mont_x4", powers) == expected


@pytest.mark.parametrize("even", range(16))
def test_setup_says_which_moduli_are_even(even):
    moduli = [m - (even >> 3 - stream & 1) for stream, m in enumerate([1, 3, 2**63 + 1, 2**64 - 1])]
    assert Streams(harness(64), moduli).status == even


@pytest.mark.parametrize("size", [size for size in CYCLES if size <= 512])
@pytest.mark.long
def test_the_rules_of_kernels(size):
    # Tracing a long setup takes long, so the slow test does that.
    assert_rules(f"montmul-{size}", *["montmul_x4"] * (size > 192))


@some_sizes
def test_cycles(size):
    call = harness(size)
    cycles = tuple(call.check(export)[1].call_cycles for export in call.built.kernel.exports)
    assert size not in GOALS or cycles[0] <= 4 * GOALS[size]
    assert cycles == CYCLES[size]


@pytest.mark.slow
@pytest.mark.parametrize("size", range(64, 1025, 32))
def test_every_size(size):
    call = harness(size)
    assert_rules(call.built)
    assert build(call.built.kernel, scheduled=False).program.end <= FREE_FROM
    assert call.built.kernel.defines["CTX_BYTES"] <= 4096
    assert_edge_cases(call, MONTGOMERY[size].bits, all_pairs=False)


@pytest.mark.parametrize(
    "layout", [Layout(10), Layout(12, (3, 2)), Layout(13, (4,), centred=True), Layout(14, (3,), centred=True)]
)
def test_the_layout_is_a_parameter(layout):
    call = Harness(build(montmul.kernel(160, layout=layout), scheduled=False))
    assert_edge_cases(call, layout.bits, all_pairs=False)


@pytest.mark.parametrize(
    ("size", "layout", "cause"),
    [
        (256, Layout(13, (2, 2, 2), centred=True), "does not fit 16 signed bits"),
        (64, Layout(15), "the quotient's last digit is too wide"),
        (1024, Layout(10), "the context exceeds 4096 bytes"),
    ],
)
def test_a_layout_that_cannot_work_is_refused(size, layout, cause):
    with pytest.raises(LimbOverflow, match=cause):
        montmul.kernel(size, layout=layout).generate()


@pytest.mark.parametrize("name", ["montmul-32", "montmul-100", "montmul-1056", "montmul-0256", "montmul"])
def test_a_size_that_is_not_offered_names_those_that_are(command, name):
    status, _, error = command("bench", name)
    assert status == 2
    assert "N is a multiple of 32 from 64 to 1024" in error


def test_bench_shows_the_published_figure_and_ibms_library(command):
    status, output, _ = command("bench", "montmul-192")
    assert status == 0
    assert all(text in output for text in ("159", "Bos", "1,188", "877", "MPM"))
