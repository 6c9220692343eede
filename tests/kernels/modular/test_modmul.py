import functools
import itertools
from random import Random

import pytest
from helpers.four_streams import apply, extremes, fours, in_fours, numbers
from helpers.kernel_rules import assert_rules, built
from hypothesis import given, settings
from hypothesis import strategies as st

from spulab.kernels import Export, Kernel, LimbOverflow
from spulab.kernels.packaging.build import build
from spulab.kernels.packaging.harness import Harness
from spulab.kernels.suites.modular import modmul
from spulab.kernels.suites.modular.folding import Folding
from spulab.kernels.suites.modular.layouts import FOLDING, Layout

# As FIPS 186 and RFC 7748 print them.
PRIMES = {
    192: 6277101735386680763835789423207666416083908700390324961279,
    224: 26959946667150639794667015087019630673557916260026308143510066298881,
    255: 0x7FFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFED,
    256: 0xFFFFFFFF00000001000000000000000000000000FFFFFFFFFFFFFFFFFFFFFFFF,
    384: int("f" * 63 + "effffffff0000000000000000ffffffff", 16),
    521: int("1" + "f" * 130, 16),
}
SIZES = {bits: 256 if bits == 255 else bits for bits in PRIMES}
CYCLES = {
    192: {"modmul_x4": 357, "canonical_x4": 54},
    224: {"modmul_x4": 432, "canonical_x4": 58},
    255: {"modmul_x4": 540, "canonical_x4": 94},
    256: {"modmul_x4": 612, "canonical_x4": 62},
    384: {"modmul_x4": 1051, "canonical_x4": 78},
    521: {"modmul_x4": 1673, "canonical_x4": 99},
}
GOALS = {192: 100, 224: 130, 255: 150, 256: 165, 384: 320, 521: 500}
"""Cycles for each stream."""

every_prime = pytest.mark.parametrize("bits", PRIMES)


@functools.cache
def harness(bits):
    return Harness(built(f"modmul-p{bits}"), engine="reference")


def assert_products(call, p, size, pairs):
    for a, b in in_fours(pairs):
        results = apply(call, "modmul_x4", size, a, b)
        assert [r % p for r in results] == [x * y % p for x, y in zip(a, b, strict=True)]
        assert max(results) < 2**size


def edge_pairs(p, size, limb_bits):
    return itertools.product([p - 1, p, *extremes(size, limb_bits)], repeat=2)


def pairs_with_small_products(p, size):
    """Only a product with a small residue folds to 2^size or more, and needs the last correction."""
    random, gap = Random(size), 2**size % p
    for residue in (0, 1, gap - 1, gap, gap + 1, 2 * gap, gap + 2**32, gap + 2**64 - 1, p >> 20, p - 1):
        for _ in range(4):
            a = random.randrange(1, p)
            yield a, residue * pow(a, -1, p) % p


@every_prime
def test_edge_cases(bits):
    p, size = PRIMES[bits], SIZES[bits]
    assert_products(harness(bits), p, size, edge_pairs(p, size, FOLDING[bits].bits))


@every_prime
def test_products_next_to_a_multiple_of_the_prime(bits):
    p, size = PRIMES[bits], SIZES[bits]
    assert_products(harness(bits), p, size, pairs_with_small_products(p, size))


@every_prime
@settings(max_examples=25)
@given(data=st.data())
def test_random_numbers_and_runs_of_ones(bits, data):
    size = SIZES[bits]
    pairs = data.draw(fours(st.tuples(numbers(size), numbers(size))))
    assert_products(harness(bits), PRIMES[bits], size, pairs)


@every_prime
def test_results_are_inputs_again(bits):
    p, size, call = PRIMES[bits], SIZES[bits], harness(bits)
    powers = bases = [2**size - 1, p - 1, 3, Random(bits).getrandbits(size)]
    for _ in range(20):
        powers = apply(call, "modmul_x4", size, apply(call, "modmul_x4", size, powers, powers), bases)
    assert apply(call, "canonical_x4", size, powers) == [pow(base, 2**21 - 1, p) for base in bases]


@every_prime
def test_canonical_reduces_fully(bits):
    p, size = PRIMES[bits], SIZES[bits]
    near_multiples = [k * p + step for k in (1, 2) for step in (-1, 0, 1) if k * p + step < 2**size]
    for (a,) in in_fours(zip(near_multiples + extremes(size, 16))):
        assert apply(harness(bits), "canonical_x4", size, a) == [x % p for x in a]


@every_prime
def test_the_rules_of_kernels(bits):
    assert_rules(f"modmul-p{bits}")


@every_prime
def test_cycles(bits):
    call = harness(bits)
    cycles = {export.name: call.check(export)[1].call_cycles for export in call.built.kernel.exports}
    assert cycles["modmul_x4"] <= 4 * GOALS[bits]
    assert cycles == CYCLES[bits]


def test_only_the_figure_that_bos_gives_is_called_published():
    published = {bits: modmul.kernel(bits).exports[0].published for bits in PRIMES}
    assert {bits: figure.cycles for bits, figure in published.items() if figure} == {255: 180}


@pytest.mark.parametrize(
    ("p", "size", "layout"),
    [
        (PRIMES[192], 192, Layout(11)),
        (PRIMES[224], 224, Layout(13, (2, 3), centred=True)),
        (2**89 - 1, 89, Layout(15, centred=True)),
        (2**130 - 5, 132, Layout(14, (2,))),
        (2**256 - 2**32 - 977, 256, Layout(13, (3,))),
        (2**448 - 2**224 - 1, 448, Layout(13, (5,))),
    ],
)
def test_the_prime_and_the_layout_are_parameters(p, size, layout):
    export = Export("void modmul_x4(uint32_t *r, uint32_t *a, uint32_t *b)", "", lambda *_: False)
    call = Harness(build(Kernel("other", "", Folding(p, size, layout).functions, [export]), scheduled=False))
    pairs = [
        *zip(extremes(size, layout.bits), itertools.repeat(2**size - 1)),
        *pairs_with_small_products(p, size),
    ]
    assert_products(call, p, size, pairs)


def test_a_prime_with_no_special_form_is_refused():
    with pytest.raises(LimbOverflow, match="too far below a power of two"):
        Folding(3**80 + 136, 127, Layout(13)).functions()


def test_a_prime_that_is_not_offered_names_those_that_are(command):
    status, _, error = command("bench", "modmul-p257")
    assert status == 2
    assert "192, 224, 255, 256, 384, 521" in error
