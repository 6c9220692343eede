"""The secret scalar, as eight words with a scalar in each lane."""

from __future__ import annotations

from collections.abc import Sequence

from spulab.isa.contract import Claim
from spulab.kernels.builder import Loop, Value

LADDER_STEPS = 255


def clamped(words: Sequence[Value]) -> list[Value]:
    return [words[0] & -8, *words[1:-1], words[-1] & 0x3FFFFFFF | 0x40000000]


class Swaps:
    """For each step of a ladder, whether its bit of the clamped scalar differs from the one before.

    The first bit is one, so a ladder starts as if it had swapped already: with the point, then the neutral
    element. The last bit is zero, so no swap is owed at the end.
    """

    def __init__(self, scalar: Sequence[Value]) -> None:
        f = scalar[0].function

        def shifted(i: int, bits: int) -> Value:
            word = scalar[i] << bits
            return word | scalar[i - 1] >> 32 - bits if i else word

        # Bit r is for the step after the one at which r steps remain.
        self._memory = f.local(len(scalar))
        self._memory.store([shifted(i, 1) ^ shifted(i, 2) for i in range(len(scalar))])

    def mask(self, loop: Loop) -> Value:
        """All ones in the lanes that swap. It is fetched a step ahead, so that no step waits for it."""
        f = self._memory.function
        mask = loop.carry(0, Claim.words(-1, 0, name="swap"))
        word = (self._memory + (f.rotqmbii(loop.remaining, -1) & 0x70))[0]
        bit = f.rot(1, f.shufb(loop.remaining, loop.remaining, 0x00010203))
        loop.update(mask, f.ceq(word & bit, bit))
        return mask
