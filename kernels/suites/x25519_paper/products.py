"""Section 5.2: the 39 coefficients of a product, before reduction."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence

from spulab.kernels.builder import Value
from spulab.kernels.suites.x25519_paper.elements import (
    LIMBS,
    Element,
    Four,
    Lane,
    Word,
    doubles,
    gather,
    packed,
)

Multiplicand = Sequence[Sequence[Value]]
"""Packed limbs in four forms, the paper's b03, b03s1, b03s2 and b03s3: form s is what a limb s modulo 4 is
multiplied by."""


def multiplicand(b: Element) -> Multiplicand:
    """15 shifts."""
    registers = packed(b)
    f = registers[0].function
    shifts = [f.constant([int(doubles(s, j)) for j in range(4)]) for s in (1, 2, 3)]
    return [registers, *([f.shl(register, shift) for register in registers] for shift in shifts)]


def multiply(a: Element, b: Multiplicand) -> list[Value]:
    """36 `mpy` and 64 `mpya`, each of one limb of a by four of b."""
    return _join((i + 4 * g, _splat(a[i]), b[i % 4][g]) for i in range(LIMBS) for g in range(5))


def square(a: Element) -> list[Value]:
    """36 `mpy` and 24 `mpya`: of two equal products from different registers, one is taken twice.

    The paper shifts the four limbs once more for that. Doubling the single limb instead keeps both factors
    within `mpy`'s signed 16 bits when a limb is 2^13.
    """
    b = multiplicand(a)
    twice = [Lane(register + register, number) for register in b[0] for number in range(4)]
    return _join(
        (i + 4 * g, _splat(a[i] if g == i // 4 else twice[i]), b[i % 4][g])
        for i in range(LIMBS)
        for g in range(i // 4, 5)
    )


def multiply_four(a: Four, b: Four) -> Four:
    """Four products at once, in 400 multiply instructions."""
    return Four(
        [
            _sum_of_products(
                (a.limbs[k - j], limb + limb if doubles(k - j, j) else limb)
                for j, limb in enumerate(b.limbs)
                if 0 <= k - j < LIMBS
            )
            for k in range(2 * LIMBS - 1)
        ]
    )


def scale_four(a: Four, factors: Sequence[int]) -> Four:
    """Each element times its constant. a24 is too wide for `mpy`, but close enough to 2^17."""
    f = a.limbs[0].function
    excess = f.constant([factor - (1 << 17) for factor in factors])
    return Four([f.mpya(limb, excess, limb << 17) for limb in a.limbs])


def _splat(word: Word) -> Value:
    return gather(word, word, word, word)


def _sum_of_products(pairs: Iterable[tuple[Value, Value]]) -> Value:
    (a, b), *rest = pairs
    total = a.function.mpy(a, b)
    for a, b in rest:
        total = a.function.mpya(a, b, total)
    return total


def _join(terms: Iterable[tuple[int, Value, Value]]) -> list[Value]:
    """Sums the terms (k, x, y), each x * y in coefficients k to k + 3, into r03, r47, ... r3639."""
    factors: dict[int, list[tuple[Value, Value]]] = {}
    for k, x, y in terms:
        factors.setdefault(k, []).append((x, y))
    partial = {k: _sum_of_products(factors[k]) for k in sorted(factors)}

    def share(coefficient: int, offset: int) -> Word:
        """What the partial results r(k)(k+3) with k = offset modulo 4 hold of the coefficient."""
        number = (coefficient - offset) % 4
        return Lane(partial[coefficient - number], number) if coefficient - number in partial else 0

    rows = ([[share(k + j, offset) for j in range(4)] for offset in range(4)] for k in range(0, 2 * LIMBS, 4))
    return [functools.reduce(operator.add, (gather(*words) for words in row if any(words))) for row in rows]
