"""The secret scalar, as eight words with a scalar in each lane."""

from __future__ import annotations

from collections.abc import Sequence

from spulab.isa.contract import Claim
from spulab.kernels.builder import Loop, Value, number_in_words

LADDER_STEPS = 255


def clamped(words: Sequence[Value]) -> list[Value]:
    scalar = [words[0] & -8, *words[1:-1], words[-1] & 0x3FFFFFFF | 0x40000000]
    words[0].function.computes(
        number_in_words(scalar),
        lambda n: n & 2**254 - 8 | 2**254,
        name="the scalar is clamped",
        n=number_in_words(words),
    )
    return scalar


class Swaps:
    """For each step of a ladder, whether its bit of the clamped scalar differs from the one before.

    The first bit is one, so a ladder starts as if it had swapped already: with the point, then the neutral
    element. The last bit is zero, so no swap is owed at the end.
    """

    def __init__(self, scalar: Sequence[Value], *, uniform: bool = False) -> None:
        """`uniform` says that all lanes have one scalar."""
        f = scalar[0].function
        self._scalar, self._uniform = scalar, uniform

        def shifted(i: int, bits: int) -> Value:
            word = scalar[i] << bits
            return word | scalar[i - 1] >> 32 - bits if i else word

        # Bit r is for the step after the one at which r steps remain.
        self._memory = f.local(len(scalar))
        self._address = self._memory.address
        self._memory.store([shifted(i, 1) ^ shifted(i, 2) for i in range(len(scalar))])

    def mask(self, loop: Loop) -> Value:
        """All ones in the lanes that swap. It is fetched a step ahead, so that no step waits for it."""
        f = self._memory.function
        mask = loop.carry(0, Claim.words(-1, 0, name="swap", uniform=self._uniform))
        # A load ignores its address's last four bits.
        word = self._memory.at(self._address + f.rotqmbii(loop.remaining, -1))[0]
        bit = f.rot(1, f.shufb(loop.remaining, loop.remaining, 0x00010203))
        following = f.ceq(word & bit, bit)
        loop.update(mask, following)
        f.computes(
            number_in_words([following], signed=True),
            lambda k, left: -((k << 1 ^ k << 2) >> left & 1),
            name="the next swap is the change between two bits of the scalar",
            k=number_in_words(self._scalar),
            left=number_in_words([loop.remaining]).lane(0),
        )
        return mask
