"""Single precision in translated code, to the bit and flag as `isa.floating.single` has it.

Every SPU single, with exponent 255 too, is a host double, and so is the product of two. A sum is rounded by
the host, but the sign of its rounding error is enough to truncate it rightly.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from spulab.isa.floating import estimates
from spulab.isa.floating.single import MAGNITUDE, SIGN
from spulab.isa.floating.status import SINGLE_DIFFERS, SINGLE_OVERFLOW, SINGLE_UNDERFLOW, divided_by_zero
from spulab.simulator.jit.text import Text, Value, literal

_LEAST_NORMAL = 1 << 23
_FRACTION = _LEAST_NORMAL - 1
_EXPONENT = 255 << 23
_SPARE_BITS = 52 - 23
_REBIAS = 1023 - 127


def two_sum(text: Text, left: Value, right: Value) -> tuple[Value, Value]:
    """Knuth's: the rounded sum, and exactly what rounding took from it."""
    total = text.binary("fadd", left, right)
    right_part = text.binary("fsub", total, left)
    left_part = text.binary("fsub", total, right_part)
    errors = text.binary("fsub", left, left_part), text.binary("fsub", right, right_part)
    return total, text.binary("fadd", *errors)


class Singles:
    """Lowers one instruction. `flags` gathers what it adds to the status register."""

    def __init__(self, text: Text) -> None:
        self._text = text
        self.flags: list[Value] = []

    def _flag(self, where: Value, flags: int) -> None:
        self.flags.append(self._text.select(where, literal([flags] * 4, 32), 0))

    def _magnitude(self, word: Value) -> Value:
        return self._text.binary("and", word, MAGNITUDE)

    def _is_normal(self, word: Value) -> Value:
        return self._text.compare("sgt", self._magnitude(word), _FRACTION)

    def _value(self, word: Value) -> Value:
        text = self._text
        magnitude = self._magnitude(word)
        # The double's two halves are made in words, which keeps the work in 128-bit vectors.
        high = text.binary("add", text.binary("lshr", magnitude, 32 - _SPARE_BITS), _REBIAS << 20)
        high = text.binary("or", high, text.binary("and", word, SIGN))
        low = text.binary("shl", word, _SPARE_BITS)
        low, high = (text.select(self._is_normal(word), half, 0) for half in (low, high))
        return text.cast(text.shuffle(low, high, [0, 4, 1, 5, 2, 6, 3, 7]), 64, floating=True)

    def operand(self, word: Value) -> Value:
        text = self._text
        magnitude = self._magnitude(word)
        denormal = text.binary("xor", text.compare("sgt", magnitude, 0), self._is_normal(word))
        self._flag(text.binary("or", denormal, text.compare("sge", magnitude, _EXPONENT)), SINGLE_DIFFERS)
        return self._value(word)

    def truncated(self, value: Value, error: Value | None = None) -> Value:
        text = self._text
        bits = text.cast(value, 64)
        if error is not None:
            # Both are far from the doubles' limits, so their product is negative if rounding went outward.
            zero = text.cast(text.like(bits, 0), 64, floating=True)
            outward = text.compare("olt", text.binary("fmul", value, error), zero)
            bits = text.binary("add", bits, text.resize(outward, 64, signed=True))
        halves = text.cast(bits, 32)
        low, high = (text.shuffle(halves, halves, range(first, 8, 2)) for first in (0, 1))
        top = text.binary("sub", self._magnitude(high), _REBIAS << 20)
        normal, overflow = text.compare("sge", top, 1 << 20), text.compare("sge", top, 256 << 20)
        underflow = text.binary("xor", normal, text.compare("sgt", self._magnitude(high), 0))
        self._flag(underflow, SINGLE_UNDERFLOW | SINGLE_DIFFERS)
        self._flag(overflow, SINGLE_OVERFLOW)
        self._flag(text.compare("sge", top, 255 << 20), SINGLE_DIFFERS)
        parts = text.binary("shl", top, 32 - _SPARE_BITS), text.binary("lshr", low, _SPARE_BITS)
        magnitude = text.select(overflow, text.like(top, MAGNITUDE), text.binary("or", *parts))
        return text.select(normal, text.binary("or", magnitude, text.binary("and", high, SIGN)), 0)

    def negated(self, value: Value) -> Value:
        return value._replace(name=self._text.pure(f"fneg {value}"))

    def sum(self, left: Value, right: Value) -> Value:
        return self.truncated(*two_sum(self._text, left, right))

    def product(self, ra: Value, rb: Value) -> Value:
        return self._text.binary("fmul", self.operand(ra), self.operand(rb))

    def _scaled(self, value: Value, power: int) -> Value:
        factor = self._text.cast(literal([1023 + power << 52] * 4, 64), 64, floating=True)
        return self._text.binary("fmul", value, factor)

    def from_integer(self, conversion: str, word: Value, scale: int) -> Value:
        return self.truncated(self._scaled(self._text.convert(conversion, word, 64, floating=True), -scale))

    def to_integer(self, word: Value, scale: int, *, signed: bool) -> Value:
        text = self._text
        value = self._scaled(self._value(word), scale)
        for test, end in (("olt", -SIGN * signed), ("ogt", MAGNITUDE if signed else 2 * SIGN - 1)):
            limit = text.convert("sitofp", literal([end] * 4, 64), 64, floating=True)
            value = text.select(text.compare(test, value, limit), limit, value)
        return text.convert("fptosi" if signed else "fptoui", value, 32)

    def compare(self, test: str, ra: Value, rb: Value, *, magnitudes: bool = False) -> Value:
        text = self._text

        def rank(word: Value) -> Value:
            size = text.select(self._is_normal(word), self._magnitude(word), 0)
            negative = text.binary("sub", text.like(size, 0), size)
            return size if magnitudes else text.select(text.compare("slt", word, 0), negative, size)

        return text.resize(text.compare(test, rank(ra), rank(rb)), 32, signed=True)

    def estimate(self, function: Callable[[int], int], word: Value, *, signed: bool) -> Value:
        text = self._text
        exponents, lines = _estimate_tables(function)

        def looked_up(name: str, values: list[int], shift: int) -> Value:
            table = text.table(f"{function.__name__}_{name}", values)
            offsets = text.binary("and", text.binary("lshr", word, shift - 2), 4 * len(values) - 4)
            return text.row(
                [text.load(text.offset(table, text.element(offsets, i)), 1, 32) for i in range(4)]
            )

        zeros = [text.binary("xor", text.element(self._is_normal(word), slot), 1) for slot in range(4)]
        marks = [text.select(zero, literal([divided_by_zero(i)], 32), 0) for i, zero in enumerate(zeros)]
        self.flags.append(text.row([literal([0], 32)] * 3 + [text.join("or", marks)]))
        parts = looked_up("exponents", exponents, 23), looked_up("lines", lines, 18)
        return text.join("or", [*parts, text.binary("and", word, SIGN * signed)])

    def interpolate(self, word: Value, estimate: Value) -> Value:
        text = self._text
        base = text.binary("or", text.binary("and", text.binary("lshr", estimate, 10), 0x1FFF), 1 << 13)
        drop = text.binary("mul", text.binary("and", estimate, 0x3FF), text.binary("and", word, 0x7FFFF))
        base, drop = (text.convert("sitofp", part, 64, floating=True) for part in (base, drop))
        line = text.binary("fsub", self._scaled(base, 19), drop)
        exponent = text.binary(
            "add", text.binary("and", text.binary("lshr", estimate, 23), 255), _REBIAS - 32
        )
        top = text.binary("or", text.binary("shl", exponent, 20), text.binary("and", estimate, SIGN))
        power = text.cast(text.binary("shl", text.resize(top, 64), 32), 64, floating=True)
        self.operand(estimate)  # For its flags.
        nothing = text.cast(text.like(text.cast(line, 64), 0), 64, floating=True)
        return self.truncated(
            text.select(self._is_normal(estimate), text.binary("fmul", line, power), nothing)
        )


@functools.cache
def _estimate_tables(function: Callable[[int], int]) -> tuple[list[int], list[int]]:
    """An estimate's exponent follows from the operand's, and its line from the six bits above bit 18."""
    exponents = [function(exponent << 23) & _EXPONENT for exponent in range(256)]
    return exponents, [function(1 << 30 | index << 18) & _FRACTION for index in range(64)]


OPERATIONS: dict[str, Callable[..., Value]] = {
    "fa": lambda s, ra, rb: s.sum(s.operand(ra), s.operand(rb)),
    "fs": lambda s, ra, rb: s.sum(s.operand(ra), s.negated(s.operand(rb))),
    "fm": lambda s, ra, rb: s.truncated(s.product(ra, rb)),
    "fma": lambda s, ra, rb, rc: s.sum(s.product(ra, rb), s.operand(rc)),
    "fms": lambda s, ra, rb, rc: s.sum(s.product(ra, rb), s.negated(s.operand(rc))),
    "fnms": lambda s, ra, rb, rc: s.sum(s.negated(s.product(ra, rb)), s.operand(rc)),
    "frest": lambda s, ra: s.estimate(estimates.reciprocal, ra, signed=True),
    "frsqest": lambda s, ra: s.estimate(estimates.reciprocal_root, ra, signed=False),
    "fi": Singles.interpolate,
    "csflt": lambda s, ra, scale: s.from_integer("sitofp", ra, scale),
    "cuflt": lambda s, ra, scale: s.from_integer("uitofp", ra, scale),
    "cflts": lambda s, ra, scale: s.to_integer(ra, scale, signed=True),
    "cfltu": lambda s, ra, scale: s.to_integer(ra, scale, signed=False),
    "fceq": lambda s, ra, rb: s.compare("eq", ra, rb),
    "fcmeq": lambda s, ra, rb: s.compare("eq", ra, rb, magnitudes=True),
    "fcgt": lambda s, ra, rb: s.compare("sgt", ra, rb),
    "fcmgt": lambda s, ra, rb: s.compare("sgt", ra, rb, magnitudes=True),
}
