"""Algorithms 1 and 4: the Montgomery ladder, four field operations at a time."""

from __future__ import annotations

from spulab.isa.contract import Claim
from spulab.kernels.builder import Function, Value
from spulab.kernels.curves.curve25519.rfc7748 import A
from spulab.kernels.suites.x25519_paper.elements import (
    ONE,
    RESULT_BOUNDS,
    UNUSED,
    ZERO,
    Element,
    Four,
    Lane,
    four,
    from_packed,
    gather,
    gather_either,
    p_times,
    packed,
    packed_claims,
)
from spulab.kernels.suites.x25519_paper.products import (
    Multiplicand,
    multiplicand,
    multiply,
    multiply_four,
    scale_four,
)
from spulab.kernels.suites.x25519_paper.reduction import reduce, reduce_four

A24 = (A + 2) // 4

Points = tuple[Element, Element, Element, Element]
"""X2, Z2, X3, Z3."""
Wide = tuple[Value, Value]
"""256 bits, the high half first."""


def ladder_step(x1: Multiplicand, points: Points) -> Points:
    """Algorithm 4. Each subtraction first adds a multiple of p whose limbs cover those subtracted."""
    x2, z2, x3, z3 = points
    # The paper adds 2p here too, but its 12-bit limbs come to 8190, and the caller's may be larger.
    p2, p3, a24_p2 = p_times(2), p_times(3), p_times(2 * A24)

    t1, t2, t3, t4 = reduce_four(four(x2, x2, x3, x3) + four(z2, p3, z3, p3) - four(ZERO, z2, ZERO, z3))
    t6, t7, t8, t9 = squares = reduce_four(multiply_four(four(t1, t2, t4, t3), four(t1, t2, t1, t2)))
    t10, t11, _, _ = scale_four(squares, [A24, A24 - 1, A24, A24])
    t5, t4, t1, t0 = reduce_four(four(t6, t10, t8, t8) + four(p2, a24_p2, p2, t9) - four(t7, t11, t9, ZERO))
    x2, z2, x3, t2 = reduce_four(multiply_four(four(t6, t5, t0, t1), four(t7, t4, t0, t1)))
    z3 = reduce(multiply(t2, x1))
    return x2, z2, x3, z3


def ladder(f: Function, scalar: Wide, x1: Element) -> tuple[Element, Element]:
    """Algorithm 1 over the 255 bits of an even scalar. In place of its branch, the two points change places
    whenever a bit differs from the one before.
    """
    factor = multiplicand(x1)
    changes = [a ^ b for a, b in zip(scalar, _shift_left(scalar), strict=True)]
    start = four(ONE, ZERO, x1, UNUSED)
    with f.loop(255) as loop:
        # The state stays as a step leaves it: three elements digit-sliced, and Z3 packed.
        sliced = [
            loop.carry(limb, Claim.words(0, bound, name=f"limb {i} of X2, Z2 and X3"))
            for i, (limb, bound) in enumerate(zip(start.limbs, RESULT_BOUNDS, strict=True))
        ]
        z3_packed = [
            loop.carry(f.constant([int(i == 0), 0, 0, 0]), claim)
            for i, claim in enumerate(packed_claims("Z3", RESULT_BOUNDS))
        ]
        high, low = (loop.carry(change, Claim(name="swaps")) for change in changes)

        x2, z2, x3, _ = Four(sliced)
        x2, z2, x3, z3 = ladder_step(factor, _swap((x2, z2, x3, from_packed(z3_packed)), top_bit_of=high))

        results = [*four(x2, z2, x3, UNUSED).limbs, *packed(z3), *_shift_left((high, low))]
        for variable, result in zip([*sliced, *z3_packed, high, low], results, strict=True):
            loop.update(variable, result)
    x2, z2, _, _ = Four([loop.final(limb) for limb in sliced])
    return x2, z2


def _swap(points: Points, *, top_bit_of: Value) -> Points:
    f = top_bit_of.function
    mask = f.rotmai(gather(*[Lane(top_bit_of, 0)] * 4), -31)
    limbs = zip(*points, strict=True)
    x2, z2, x3, z3 = Four([gather_either(mask, (a, b, c, d), (c, d, a, b)) for a, b, c, d in limbs])
    return x2, z2, x3, z3


def _shift_left(number: Wide) -> Wide:
    high, low = number
    f = high.function
    return f.shlqbii(high, 1) | f.rotqmbii(f.rotqmbyi(low, -15), -7), f.shlqbii(low, 1)
