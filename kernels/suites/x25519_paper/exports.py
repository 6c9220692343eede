"""How each function is declared, checked against Python's integers, and compared with the paper."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from random import Random

from spulab.kernels.curves.curve25519 import rfc7748
from spulab.kernels.curves.curve25519.rfc7748 import PAPER, P
from spulab.kernels.kernel import Call, Export, Kernel, Published
from spulab.kernels.suites.x25519_paper.elements import OPERAND_BOUNDS, PRODUCT_BOUNDS, position
from spulab.kernels.suites.x25519_paper.functions import ELEMENT_BYTES, generate

_SOURCE = f"{PAPER}, section 5.3"
_NOTES = """\
An element modulo p = 2^255 - 19 is 20 words, limb 0 first. Limb i counts in units of 2^ceil(12.75 i).
A result need not be the least residue, but it can always be an operand again."""


def _draw(random: Random, bounds: Sequence[int] = OPERAND_BOUNDS) -> bytes:
    """Half of the limbs are at an end of their range."""
    limbs = (
        random.choice([0, bound, random.randint(0, bound), random.randint(0, bound)]) for bound in bounds
    )
    return struct.pack(f">{len(bounds)}I", *limbs)


def _value(words: bytes | bytearray) -> int:
    return sum(limb << position(i) for i, (limb,) in enumerate(struct.iter_unpack(">I", words))) % P


def _result(call: Call, function: str, *operands: bytes) -> int:
    r = bytearray(ELEMENT_BYTES)
    call(function, r, *operands)
    return _value(r)


def _check_mul(call: Call, random: Random) -> bool:
    a, b = _draw(random), _draw(random)
    return _result(call, "fe_mul", a, b) == _value(a) * _value(b) % P


def _check_square(call: Call, random: Random) -> bool:
    a = _draw(random)
    return _result(call, "fe_square", a) == _value(a) ** 2 % P


def _check_reduce(call: Call, random: Random) -> bool:
    wide = _draw(random, PRODUCT_BOUNDS)
    return _result(call, "fe_reduce", wide) == _value(wide)


def _check_invert(call: Call, random: Random) -> bool:
    a = _draw(random)
    return _result(call, "fe_invert", a) == pow(_value(a), P - 2, P)


def _check_ladder_step(call: Call, random: Random) -> bool:
    before = [_draw(random) for _ in range(5)]
    state = bytearray(b"".join(before))
    call("ladder_step", state)
    after = [state[i : i + ELEMENT_BYTES] for i in range(0, len(state), ELEMENT_BYTES)]
    return after[0] == before[0] and tuple(map(_value, after[1:])) == rfc7748.ladder_step(
        *map(_value, before)
    )


def kernel() -> Kernel:
    exports = [
        rfc7748.SCALARMULT,
        rfc7748.SCALARMULT_BASE,
        Export(
            "void ladder_step(uint32_t state[100])",
            "One step of the Montgomery ladder on the elements X1, X2, Z2, X3, Z3, in place.",
            _check_ladder_step,
            building_block=True,
            published=Published(2433, _SOURCE),
        ),
        Export(
            "void fe_mul(uint32_t r[20], const uint32_t a[20], const uint32_t b[20])",
            "r = a b modulo p.",
            _check_mul,
            building_block=True,
            published=Published(444, _SOURCE),
        ),
        Export(
            "void fe_square(uint32_t r[20], const uint32_t a[20])",
            "r = a a modulo p.",
            _check_square,
            building_block=True,
            published=Published(424, _SOURCE),
        ),
        Export(
            "void fe_reduce(uint32_t r[20], const uint32_t wide[40])",
            "r = wide modulo p, where wide is a product's 39 coefficients and a zero word.",
            _check_reduce,
            building_block=True,
            published=Published(244, f"{_SOURCE}, without loads, stores or the call"),
        ),
        Export(
            "void fe_invert(uint32_t r[20], const uint32_t a[20])",
            "r = 1 / a modulo p, or 0 if a is 0.",
            _check_invert,
            building_block=True,
        ),
    ]
    return Kernel(
        "x25519-paper", "X25519 by the algorithms of Costigan and Schwabe", generate, exports, notes=_NOTES
    )
