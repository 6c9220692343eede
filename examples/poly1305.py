"""Poly1305 (RFC 8439) as a kernel of your own: `spulab bench poly1305.py`, `spulab prove poly1305.py`.

The tag is a polynomial in r whose coefficients are the message's blocks. Each lane takes every fourth block
and multiplies by r^4, until the last pass, where the lanes multiply by r^4, r^3, r^2 and r. Zero blocks in
front change nothing, so they round the number of blocks up to a multiple of four.
"""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from spulab.kernels import (
    Buffer,
    Call,
    Claim,
    Element,
    Export,
    Field,
    Function,
    Kernel,
    Range,
    Value,
    load_words,
    store_words,
)

P = 2**130 - 5
CLAMP = 0x0FFFFFFC_0FFFFFFC_0FFFFFFC_0FFFFFFF
LOCAL_STORE = 256 * 1024
FIRST_WORD_TO_ALL = 0x00010203


def poly1305() -> Function:
    f = Function("poly1305")
    field = Field(f, P)
    tag = f.pointer("tag", 16, reads=False, writes=True, aligned=False)
    message = f.pointer("message", None, aligned=False)
    length = f.scalar("length", within=Range(0, LOCAL_STORE))
    key = load_words(f.pointer("key", 32, aligned=False), 8)

    r = field.from_words([word & (CLAMP >> 32 * i) % 2**32 for i, word in enumerate(key[:4])])
    r2, one = r.square(), field.constant(1)
    powers = by_lane(f, field, r2, r2, r2, r) * by_lane(f, field, r2, r, one, one)
    field.computes(
        [powers.number.lane(i) for i in range(4)],
        lambda r: [r**4, r**3, r**2, r],
        r=r.number.lane(0),
        name="the powers of r",
    )
    r4 = powers.lanes(0, 0, 0, 0)

    length = f.shufb(length, length, FIRST_WORD_TO_ALL)
    blocks = (length + 15) >> 4
    first_offsets = f.constant((0, 16, 32, 48)) - ((-blocks & 3) << 4)
    with f.loop((blocks + 3) >> 2) as loop:
        h = field.carry(loop, field.constant(0), name="h")
        offsets = loop.carry(first_offsets, Claim(secret=False))
        is_last = f.ceqi(f.shufb(loop.remaining, loop.remaining, FIRST_WORD_TO_ALL), 1)
        block = field.from_words(padded_blocks(f, message, length, offsets), bits=129)
        power = field.select(is_last, r4, powers)
        following = (h + block) * power
        field.computes(
            following,
            lambda h, block, power: (h + block) * power,
            h=h,
            block=block,
            power=power,
            name="Horner's step",
        )
        field.update(loop, h, following)
        loop.update(offsets, offsets + 64)

    h = field.final(loop, h)
    h += h.lanes(1, 0, 3, 2)
    h += h.lanes(2, 3, 0, 1)
    store_words(tag, add_words(f, h.to_words()[:4], key[4:]))
    return f


def by_lane(f: Function, field: Field, *elements: Element) -> Element:
    """Lane i of the i-th element."""
    merged = elements[0]
    for i in (1, 2, 3):
        if elements[i] is not elements[i - 1]:
            merged = field.select(f.constant([-(lane >= i) for lane in range(4)]), merged, elements[i])
    return merged


def padded_blocks(f: Function, message: Buffer, length: Value, offsets: Value) -> list[Value]:
    """Five words of the block at each offset: its bytes, then a byte 1. A negative offset gives zero."""
    before = f.cgt(0, offsets)
    starts = f.andc(offsets, before)
    size = f.selb(length - offsets, 16, f.cgti(length - offsets, 16)) | before
    lasts = f.andc(starts + size - 1, before)
    blocks = [block_at(f, message, *(f.rotqbyi(at, 4 * lane) for at in (starts, lasts))) for lane in range(4)]
    words = [*transposed(f, blocks), f.constant(0)]
    for i, word in enumerate(words):
        left = size - 4 * i
        one = f.andc(f.shl(1, (left & 3) << 3), f.truncating(f.clgti(left, 3)))
        words[i] = word & (one - 1) & f.cgti(left, -1) | one
    return words


def block_at(f: Function, message: Buffer, start: Value, last: Value) -> Value:
    """Four little-endian words. Only the quadwords of its first and last bytes are loaded."""
    first = message + start
    misalignment = f.andbi(f.shufb(first.address, first.address, 0x03030303), 15)
    window = f.constant([byte ^ 3 for byte in range(16)]) + misalignment
    return f.shufb(first[0], (message + last)[0], window)


def transposed(f: Function, rows: Sequence[Value]) -> list[Value]:
    """Two rounds of interleaving the words of rows that lie two apart."""
    left, right = (
        f.constant([4 * word + byte for word in words for byte in range(4)])
        for words in ((0, 4, 1, 5), (2, 6, 3, 7))
    )
    for _ in range(2):
        rows = [f.shufb(rows[i], rows[i + 2], half) for i in (0, 1) for half in (left, right)]
    return list(rows)


def add_words(f: Function, a: Sequence[Value], b: Sequence[Value]) -> list[Value]:
    """The sum, less the carry out of its last word."""
    total, carry = [], f.constant(0)
    for x, y in zip(a, b, strict=True):
        total.append(f.addx(x, y, carry))
        carry = f.cgx(x, y, carry)
    f.truncating(total[-1])
    return total


def on_integers(message: bytes, key: bytes) -> bytes:
    r, s, h = int.from_bytes(key[:16], "little") & CLAMP, int.from_bytes(key[16:], "little"), 0
    for start in range(0, len(message), 16):
        h = (h + int.from_bytes(message[start : start + 16] + b"\x01", "little")) * r % P
    return ((h + s) % 2**128).to_bytes(16, "little")


def check(call: Call, random: Random) -> bool:
    """The last length is the one that `spulab bench` times."""
    for length in (0, random.randrange(1, 200), 1024):
        tag, message, key = bytearray(16), random.randbytes(length), random.randbytes(32)
        call("poly1305", tag, message, length, key)
        if tag != on_integers(message, key):
            return False
    return True


KERNEL = Kernel(
    "poly1305",
    "The Poly1305 one-time authenticator, four blocks at a time",
    lambda: [poly1305()],
    [
        Export(
            "void poly1305(uint8_t tag[16], const uint8_t *message, uint32_t length, const uint8_t key[32])",
            "The tag of a message, as in RFC 8439.",
            check,
        )
    ],
)
