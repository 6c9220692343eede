"""Says where the digits of a whole number lie, so that a formula can speak of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from spulab.isa.contract import FRAME
from spulab.isa.formulas import Digit, Number, Source, Stored
from spulab.kernels.builder.mistakes import caller
from spulab.support.errors import SpuError

if TYPE_CHECKING:
    from spulab.kernels.builder.values import Buffer, Value


def source_of(quadword: Value | Stored) -> Source:
    return quadword if isinstance(quadword, Stored) else quadword.function._source(quadword)


def stored(buffer: Buffer, count: int, *, on_return: bool) -> list[Stored]:
    place = buffer._place
    if place is None or place.base == FRAME or place.offset % 16:
        raise SpuError("a formula speaks of memory only at a fixed offset from an argument", caller())
    return [Stored(place.base, place.offset + 16 * index, on_return) for index in range(count)]


def number_in_words(
    words: Sequence[Value | Stored], bits: int | Sequence[int] = 32, *, signed: bool = False
) -> Number:
    """Four numbers, one to a lane, with a word of each in every quadword, the least significant first.

    `bits` is the distance between two words, or the position of each.
    """
    shifts = range(0, bits * len(words), bits) if isinstance(bits, int) else bits
    digits = list(zip(map(source_of, words), shifts, strict=True))
    return Number(
        tuple(
            tuple(Digit(source, 4 * lane, 4, signed, shift) for source, shift in digits) for lane in range(4)
        )
    )


def number_in_bytes(quadwords: Sequence[Value | Stored], size: int) -> Number:
    """The number that the first `size` bytes spell, little-endian."""
    sources = list(map(source_of, quadwords))
    return Number((tuple(Digit(sources[at // 16], at % 16, 1, False, 8 * at) for at in range(size)),))
