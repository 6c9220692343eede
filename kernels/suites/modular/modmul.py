"""`modmul-pN`: multiplication modulo the NIST primes and 2^255 - 19, with its checks."""

from __future__ import annotations

from random import Random
from typing import NamedTuple

from spulab.kernels.kernel import Call, Export, Kernel, Published
from spulab.kernels.suites.modular import streams
from spulab.kernels.suites.modular.folding import Folding
from spulab.kernels.suites.modular.layouts import FOLDING, Layout
from spulab.kernels.suites.modular.streams import BOS, STREAMS, byte_size, draw, pack, unpack


class _Prime(NamedTuple):
    value: int
    formula: str
    size: int
    """Inputs and results are below 2^size."""
    published: Published | None = None
    """Bos gives cycles for 2^255 - 19 alone."""


_PRIMES = {
    192: _Prime(2**192 - 2**64 - 1, "2^192 - 2^64 - 1", 192),
    224: _Prime(2**224 - 2**96 + 1, "2^224 - 2^96 + 1", 224),
    255: _Prime(2**255 - 19, "2^255 - 19", 256, Published(180, BOS)),
    256: _Prime(2**256 - 2**224 + 2**192 + 2**96 - 1, "2^256 - 2^224 + 2^192 + 2^96 - 1", 256),
    384: _Prime(2**384 - 2**128 - 2**96 + 2**32 - 1, "2^384 - 2^128 - 2^96 + 2^32 - 1", 384),
    521: _Prime(2**521 - 1, "2^521 - 1", 521),
}


def kernel(bits: int, *, layout: Layout | None = None) -> Kernel:
    p, formula, size, published = _PRIMES[bits]

    def check_multiply(call: Call, random: Random) -> bool:
        a, b, result = draw(random, size), draw(random, size), bytearray(byte_size(size))
        call("modmul_x4", result, pack(a, size), pack(b, size))
        return all(
            r >> size == 0 and (r - x * y) % p == 0 for r, x, y in zip(unpack(result), a, b, strict=True)
        )

    def check_canonical(call: Call, random: Random) -> bool:
        # Hardly any random number reaches p.
        a, result = (
            [p - 1, p, random.randrange(p, 1 << size), random.getrandbits(size)],
            bytearray(byte_size(size)),
        )
        call("canonical_x4", result, pack(a, size))
        return unpack(result) == [x % p for x in a]

    return Kernel(
        f"modmul-p{bits}",
        f"Four multiplications at once, modulo {formula}",
        Folding(p, size, layout or FOLDING[bits]).functions,
        [
            Export(
                "void modmul_x4(uint32_t *r, const uint32_t *a, const uint32_t *b)",
                f"r = a b (mod p), below 2^{size}",
                check_multiply,
                streams=STREAMS,
                published=published,
                building_block=True,
            ),
            Export(
                "void canonical_x4(uint32_t *r, const uint32_t *a)",
                "r = a (mod p), below p",
                check_canonical,
                streams=STREAMS,
                building_block=True,
            ),
        ],
        notes=f"p is {formula}. {streams.notes(size)}",
        defines=streams.defines(size),
    )
