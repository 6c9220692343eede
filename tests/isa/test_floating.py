"""Floating point against exact rational arithmetic, and against the host's IEEE 754 where the two agree."""

import bisect
import itertools
import math
import random
import struct
from fractions import Fraction

import numpy as np
import pytest

from spulab.isa.floating import OPERATIONS
from spulab.isa.instruction_set import INSTRUCTIONS, Unit

OVERFLOW, UNDERFLOW, DIFFERS = 4, 2, 1
D_OVERFLOW, D_UNDERFLOW, INEXACT, INVALID, NAN, DENORMAL = 0x2000, 0x1000, 0x800, 0x400, 0x200, 0x100
NEAREST, TOWARD_ZERO, UP, DOWN = range(4)
SIGN, INFINITY, DEFAULT_NAN = 1 << 63, 0x7FF << 52, 0x7FF8 << 48
TWO = Fraction(2)


def join(lanes):
    return int.from_bytes(b"".join(lane.to_bytes(16 // len(lanes)) for lane in lanes))


def words(quadword):
    return list(struct.unpack(">4I", quadword.to_bytes(16)))


def doubles(quadword):
    return list(struct.unpack(">2Q", quadword.to_bytes(16)))


def bits_of(number):
    return int.from_bytes(struct.pack(">d", number))


def float_of(bits):
    return struct.unpack(">d", bits.to_bytes(8))[0]


def on_singles(name, *operands, immediate=()):
    result, status = OPERATIONS[name](0, *(join([word] * 4) for word in operands), *immediate)
    return words(result)[0], words(status)[0]


def on_doubles(name, *operands, mode=NEAREST, immediate=()):
    status = join([mode << 10, 0, 0, 0])
    result, status = OPERATIONS[name](status, *(join([bits] * 2) for bits in operands), *immediate)
    return doubles(result)[0], words(status)[1]


def single_value(word):
    exponent = word >> 23 & 255
    magnitude = (1 + Fraction(word % 2**23, 2**23)) * TWO ** (exponent - 127) if exponent else Fraction(0)
    return -magnitude if word >> 31 else magnitude


def truncated(exact):
    """The largest single that is no larger, found by search."""
    word = bisect.bisect_right(range(2**31), abs(exact), key=single_value) - 1
    if word < 2**23:
        return 0, (UNDERFLOW | DIFFERS) * (exact != 0)
    flags = OVERFLOW * (abs(exact) >= 2**129) | DIFFERS * (word >> 23 == 255)
    return word | (exact < 0) << 31, flags


def some_fraction(rng, bits):
    sparse = rng.getrandbits(4) << rng.randrange(bits - 3)
    return rng.choice([0, 1, 2**bits - 1, sparse, 2**bits - 1 - sparse, rng.getrandbits(bits)])


def some_single(rng):
    exponent = rng.choice([0, 1, 2, 63, 64, 103, 126, 127, 127, 128, 150, 191, 254, 255, rng.randrange(256)])
    return rng.getrandbits(1) << 31 | exponent << 23 | some_fraction(rng, 23)


def some_double(rng):
    exponent = rng.choice(
        [1, 2, 511, 512, 870, 897, 970, 1022, 1023, 1023, 1150, 1535, 2046, rng.randrange(1, 2047)]
    )
    return rng.getrandbits(1) << 63 | exponent << 52 | some_fraction(rng, 52)


def test_every_floating_point_instruction_has_an_operation():
    floats = {name for name, definition in INSTRUCTIONS.items() if definition.unit in (Unit.FP6, Unit.FPD)}
    assert floats < set(OPERATIONS) < set(INSTRUCTIONS)


SINGLE_FORMULAS = {
    "fa": lambda a, b: a + b,
    "fs": lambda a, b: a - b,
    "fm": lambda a, b: a * b,
    "fma": lambda a, b, c: a * b + c,
    "fms": lambda a, b, c: a * b - c,
    "fnms": lambda a, b, c: c - a * b,
}


@pytest.mark.parametrize("name", SINGLE_FORMULAS)
def test_single_arithmetic_is_exact_and_then_truncated_in_each_slot(name):
    rng, formula = random.Random(name), SINGLE_FORMULAS[name]
    for _ in range(120):
        operands = [[some_single(rng) for _ in range(4)] for _ in range(formula.__code__.co_argcount)]
        result, status = OPERATIONS[name](0, *map(join, operands))
        for word, flags, inputs in zip(
            words(result), words(status), zip(*operands, strict=True), strict=True
        ):
            expected, expected_flags = truncated(formula(*map(single_value, inputs)))
            unusual = any(0 < x % 2**31 < 2**23 or x >> 23 & 255 == 255 for x in inputs)
            assert (word, flags) == (expected, expected_flags | DIFFERS * unusual), [hex(x) for x in inputs]


@pytest.mark.parametrize(
    ("name", "operands", "result"),
    [
        ("fs", (0x3F800000, 0x00800000), 0x3F7FFFFF),  # the least taken from 1 still truncates downward
        ("fa", (0x7F000000, 0x7F000000), 0x7F800000),  # 2^128 is a number
        ("fs", (0x7F800000, 0x7F800000), 0),  # so this is no NaN
        ("fm", (0xFFFFFFFF, 0x40000000), 0xFFFFFFFF),
        ("fm", (0x80000000, 0x3F800000), 0),
        ("fm", (0x007FFFFF, 0x7F000000), 0),
        ("fms", (0x3F800001, 0x3F800001, 0x3F800002), 0x28800000),  # fused: 2^-46 is left
    ],
)
def test_where_singles_leave_ieee_754(name, operands, result):
    assert on_singles(name, *operands)[0] == result


def test_single_compares():
    rng = random.Random(1)
    for _ in range(600):
        a = some_single(rng)
        b = rng.choice([a, a ^ 2**31, a ^ 1, some_single(rng)])
        x, y = single_value(a), single_value(b)
        for name, holds in {
            "fceq": x == y,
            "fcgt": x > y,
            "fcmeq": abs(x) == abs(y),
            "fcmgt": abs(x) > abs(y),
        }.items():
            assert on_singles(name, a, b) == (0xFFFFFFFF * holds, 0)


def test_conversions_scale_truncate_and_saturate():
    rng = random.Random(2)
    for _ in range(400):
        word, scale = some_single(rng), rng.choice([0, 1, 31, 32, 127, rng.randrange(128)])
        integer = math.trunc(single_value(word) * 2**scale)
        assert on_singles("cfltu", word, immediate=[scale]) == (min(max(integer, 0), 2**32 - 1), 0)
        assert on_singles("cflts", word, immediate=[scale]) == (
            min(max(integer, -(2**31)), 2**31 - 1) % 2**32,
            0,
        )
        word >>= rng.choice([0, 0, 8, 31])
        assert on_singles("cuflt", word, immediate=[scale]) == truncated(Fraction(word, 2**scale))
        assert on_singles("csflt", word, immediate=[scale]) == truncated(
            Fraction(word - (word >> 31 << 32), 2**scale)
        )


def test_all_ones_is_a_large_negative_number_and_no_nan():
    assert on_singles("cfltu", 0xFFFFFFFF, immediate=[0])[0] == 0
    assert on_singles("cflts", 0xFFFFFFFF, immediate=[0])[0] == 0x80000000


def each_line_of_the_estimates():
    for exponent, line, rest in itertools.product((1, 2, 126, 127, 251), range(32), (0, 2**17, 2**18 - 1)):
        yield exponent << 23 | line << 18 | rest


def test_estimates_are_good_to_twelve_bits():
    for word in each_line_of_the_estimates():
        for sign in (0, 2**31):
            x = word | sign
            reciprocal = single_value(on_singles("fi", x, on_singles("frest", x)[0])[0])
            assert abs(reciprocal * single_value(x) - 1) < TWO**-12
            root = single_value(on_singles("fi", x, on_singles("frsqest", x)[0])[0])
            assert root > 0
            assert (1 - TWO**-12) ** 2 < root**2 * single_value(word) < (1 + TWO**-12) ** 2


def test_one_newton_step_brings_a_reciprocal_to_within_one_unit():
    for x in each_line_of_the_estimates():
        guess = on_singles("fi", x, on_singles("frest", x)[0])[0]
        error = on_singles("fnms", x, guess, 0x3F800000)[0]
        assert abs(on_singles("fma", error, guess, guess)[0] - truncated(1 / single_value(x))[0]) <= 1


@pytest.mark.parametrize("name", ["frest", "frsqest"])
def test_an_estimate_for_zero_is_huge_and_raises_the_flag_of_its_slot(name):
    result, status = OPERATIONS[name](0, join([0x3F800000, 0, 0x3F800000, 1]))
    assert [word >> 23 for word in words(result)] == [126, 255, 126, 255]
    assert words(status) == [0, 0, 0, 0x500]


def test_the_reciprocal_of_the_largest_numbers_is_zero():
    assert on_singles("fi", 0x7F000000, on_singles("frest", 0x7F000000)[0])[0] == 0


def rounded(exact, mode, precision=53, least=-1022, greatest=1023):
    """IEEE 754's rounding of a number that is not zero, as a Python float, with its flags."""
    power = abs(exact.numerator).bit_length() - exact.denominator.bit_length()
    power -= abs(exact) < TWO**power
    unit = TWO ** (max(power, least) - precision + 1)
    result = (round, math.trunc, math.ceil, math.floor)[mode](exact / unit) * unit
    sign = -1.0 if exact < 0 else 1.0
    if abs(result) >= TWO ** (greatest + 1):
        largest = float(TWO ** (greatest + 1) * (1 - TWO**-precision))
        stays_finite = mode in (TOWARD_ZERO, UP if exact < 0 else DOWN)
        return sign * (largest if stays_finite else math.inf), D_OVERFLOW | INEXACT
    return math.copysign(float(result), sign), (result != exact) * (INEXACT | D_UNDERFLOW * (power < least))


DOUBLE_FORMULAS = {
    "dfa": (lambda a, b: a + b, 1),
    "dfs": (lambda a, b: a - b, 1),
    "dfm": (lambda a, b: a * b, 1),
    "dfma": (lambda a, b, c: a * b + c, 1),
    "dfms": (lambda a, b, c: a * b - c, 1),
    "dfnma": (lambda a, b, c: a * b + c, -1),
    "dfnms": (lambda a, b, c: a * b - c, -1),
}


@pytest.mark.parametrize("name", DOUBLE_FORMULAS)
def test_double_arithmetic_rounds_once_in_the_mode_of_each_slot(name):
    rng, (formula, sign) = random.Random(name), DOUBLE_FORMULAS[name]
    for _ in range(800):
        modes = rng.randrange(4), rng.randrange(4)
        operands = [[some_double(rng) for _ in modes] for _ in range(formula.__code__.co_argcount)]
        result, status = OPERATIONS[name](
            join([modes[0] << 10 | modes[1] << 8, 0, 0, 0]), *map(join, operands)
        )
        for slot, mode in enumerate(modes):
            exact = formula(*(Fraction(float_of(operand[slot])) for operand in operands))
            expected, flags = rounded(exact, mode) if exact else (-0.0 if mode == DOWN else 0.0, 0)
            assert (doubles(result)[slot], words(status)[1 + slot]) == (bits_of(sign * expected), flags)


@pytest.mark.parametrize("name", DOUBLE_FORMULAS)
def test_zeros_infinities_and_nans_behave_as_on_the_host_but_the_nan_is_the_default(name):
    formula, sign = DOUBLE_FORMULAS[name]
    specials = [0.0, -0.0, 1.5, -1.5, math.inf, -math.inf, float_of(SIGN | DEFAULT_NAN | 5)]
    for operands in itertools.product(specials, repeat=formula.__code__.co_argcount):
        expected = formula(*operands)
        result, flags = on_doubles(name, *map(bits_of, operands))
        assert result == (DEFAULT_NAN if math.isnan(expected) else bits_of(sign * expected))
        if any(map(math.isnan, operands)):
            assert flags & NAN
        else:
            assert flags == INVALID * math.isnan(expected)


def test_a_signalling_nan_is_invalid_and_a_quiet_one_is_not():
    assert on_doubles("dfa", INFINITY | 1, 0) == (DEFAULT_NAN, NAN | INVALID)
    assert on_doubles("dfa", DEFAULT_NAN | 1, 0) == (DEFAULT_NAN, NAN)


def test_a_denormal_double_can_be_a_result_but_counts_as_zero_as_an_operand():
    assert on_doubles("dfm", 1 << 52, bits_of(0.5)) == (1 << 51, 0)
    assert on_doubles("dfm", SIGN | 1 << 51, bits_of(2.0)) == (SIGN, DENORMAL)


def test_conversions_between_the_precisions_use_ieee_singles():
    rng = random.Random(3)
    for _ in range(1500):
        bits, mode = some_double(rng), rng.randrange(4)
        expected, flags = rounded(Fraction(float_of(bits)), mode, 24, -126, 127)
        word = int.from_bytes(struct.pack(">f", expected))
        assert on_doubles("frds", bits, mode=mode) == (word << 32, flags)
        if abs(expected) >= np.finfo(np.float32).tiny.item():
            assert on_doubles("fesd", word << 32 | 0xDEAD) == (bits_of(expected), 0)
    assert on_doubles("fesd", 0xFFFFFFFF << 32) == (DEFAULT_NAN, NAN)
    assert on_doubles("fesd", 1 << 32) == (0, DENORMAL)
    assert on_doubles("frds", DEFAULT_NAN | 77) == (0x7FC00000 << 32, NAN)


def test_double_compares_and_special_classes():
    ascending = [
        (SIGN | INFINITY, 0x10),
        (bits_of(-2.0), 0),
        (SIGN | 1, 1),
        (0, 8),
        (1, 2),
        (bits_of(2.0), 0),
    ]
    ascending.append((INFINITY, 0x20))
    for (i, (a, _)), (j, (b, _)) in itertools.product(enumerate(ascending, -3), repeat=2):
        for name, holds in {
            "dfceq": i == j,
            "dfcgt": i > j,
            "dfcmeq": abs(i) == abs(j),
            "dfcmgt": abs(i) > abs(j),
        }.items():
            assert on_doubles(name, a, b)[0] == (2**64 - 1) * holds
            assert on_doubles(name, a, DEFAULT_NAN)[0] == on_doubles(name, DEFAULT_NAN, b)[0] == 0
    assert on_doubles("dfceq", 0, SIGN)[0] == 2**64 - 1
    for bits, special in [*ascending, (SIGN, 4), (SIGN | DEFAULT_NAN, 0x40)]:
        assert sum(1 << n for n in range(7) if on_doubles("dftsv", bits, immediate=[1 << n])[0]) == special


def test_the_status_keeps_only_its_defined_bits_and_its_flags_stick():
    status = OPERATIONS["fscrwr"](0, 2**128 - 1)[1]
    assert words(status) == [0xF07, 0x3F07, 0x3F07, 0xF07]
    assert OPERATIONS["fa"](status, 0, 0)[1] == OPERATIONS["dfa"](status, 0, 0)[1] == status
    assert OPERATIONS["fscrrd"](status) == (status, status)
