"""The ways to write a quadword."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping

from spulab.support.errors import SpuError, shorten


def single(bits: int) -> float:
    """As the SPU reads it: with no denormals, infinities or NaNs."""
    exponent = bits >> 23 & 0xFF
    magnitude = math.ldexp(1 << 23 | bits & 0x7FFFFF, exponent - 150) if exponent else 0.0
    return -magnitude if bits >> 31 else magnitude


def _numbers(layout: str, style: str) -> Callable[[bytes], str]:
    return lambda quadword: " ".join(format(lane, style) for lane in struct.unpack(layout, quadword))


LANES: Mapping[str, Callable[[bytes], str]] = {
    "words": _numbers(">4I", "08x"),
    "halfwords": _numbers(">8H", "04x"),
    "bytes": _numbers("16B", "02x"),
    "ints": _numbers(">4i", "11d"),
    "floats": lambda quadword: " ".join(f"{single(word):13.7g}" for word in struct.unpack(">4I", quadword)),
    "doubles": _numbers(">2d", "22.15g"),
}


def lanes_named(name: str) -> Callable[[bytes], str]:
    if name not in LANES:
        raise SpuError(f"there are no lanes '{shorten(name)}'; choose from {', '.join(LANES)}")
    return LANES[name]
