"""Between RFC 7748's 32 little-endian bytes and what the ladder works on. The paper leaves this to C."""

from __future__ import annotations

import functools
import operator

from spulab.kernels.builder import Buffer, Value
from spulab.kernels.byte_strings import load_bytes, store_bytes
from spulab.kernels.suites.x25519_paper.elements import (
    LIMBS,
    Element,
    Lane,
    from_packed,
    gather,
    position,
    width,
)


def load_scalar(string: Buffer) -> tuple[Value, Value]:
    """The clamped scalar's high and low 128 bits."""
    f = string.function
    low, high = (f.shufb(half, half, f.constant(range(15, -1, -1))) for half in load_bytes(string, 32))
    high = high & f.constant([0x7FFFFFFF, -1, -1, -1]) | f.constant([0x40000000, 0, 0, 0])
    return high, low & f.constant([-1, -1, -1, -8])


def load_element(string: Buffer) -> Element:
    """Bit 255 is in no limb, and so is ignored."""
    f = string.function
    low, high = load_bytes(string, 32)
    registers = []
    for first in range(0, LIMBS, 4):
        limbs = range(first, first + 4)
        words = f.shufb(
            low, high, f.constant([(position(i) // 8 + b) % 32 for i in limbs for b in (3, 2, 1, 0)])
        )
        aligned = f.rotm(words, f.constant([-(position(i) % 8) for i in limbs]))
        registers.append(aligned & f.constant([(1 << width(i)) - 1 for i in limbs]))
    return from_packed(registers)


def store_element(string: Buffer, element: Element) -> None:
    """Writes the least residue of an element that is below 2p."""
    f = string.function
    limbs = _least_residue([gather(limb, limb, limb, limb) for limb in element])
    words = [Lane(_word(limbs, bit), 0) for bit in range(0, 256, 32)]
    little_endian = f.constant([i ^ 3 for i in range(16)])
    store_bytes(
        string, [f.shufb(half, half, little_endian) for half in (gather(*words[:4]), gather(*words[4:]))]
    )


def _least_residue(limbs: list[Value]) -> list[Value]:
    """The number is p or more just if adding 19 carries into bit 255. Then adding 19 and dropping that bit
    subtracts p.
    """
    f = limbs[0].function
    carry = f.constant(19)
    for i, limb in enumerate(limbs):
        carry = (limb + carry) >> width(i)
    carry = f.mpyi(carry, 19)
    result = []
    for i, limb in enumerate(limbs):
        total = limb + carry
        result.append(total & (1 << width(i)) - 1)
        carry = total >> width(i)
    return result


def _word(limbs: list[Value], bit: int) -> Value:
    """The 32 bits from this one up."""
    f = limbs[0].function
    parts = [
        f.truncating(limb << position(i) - bit) if position(i) > bit else limb >> bit - position(i)
        for i, limb in enumerate(limbs)
        if position(i) < bit + 32 and position(i + 1) > bit
    ]
    return functools.reduce(operator.or_, parts)
