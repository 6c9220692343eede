"""Section 5.3: Algorithm 3, on one packed product or on four digit-sliced ones.

It comes down to one move, `chain`: carries in a row, from one coefficient up. The four chains of each of the
algorithm's paragraphs do not depend on each other, and the scheduler interleaves them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from spulab.kernels.builder import Value
from spulab.kernels.suites.x25519_paper.elements import LIMBS, Element, Four, Lane, from_packed, gather, width


class _Coefficients(ABC):
    @abstractmethod
    def chain(self, first: int, carries: int) -> Value | None:
        """Carries from r[first] on. The fourth carry, if there is one, is given back for `receive`."""

    @abstractmethod
    def receive(self, index: int, carry: Value) -> None:
        """Adds to r[index]."""

    @abstractmethod
    def fold(self) -> None:
        """Adds 19 r20 to r0, 19 r21 to r1, and so on."""

    def chains(self, *firsts: int, last: int) -> None:
        """A paragraph of the algorithm: chains side by side, of four carries each but none beyond r[last]."""
        carries = {first + 4: self.chain(first, min(4, last - first)) for first in firsts}
        for index, carry in carries.items():
            if carry is not None:
                self.receive(index, carry)

    def reduce_product(self) -> None:
        self.chains(20, 24, 28, 32, last=39)
        self.chains(24, 28, 32, 36, last=39)
        self.fold()
        self.reduce_low_half()

    def reduce_low_half(self) -> None:
        r20 = self.chain(16, 4)
        assert r20 is not None
        # This r20 has up to 20 bits, too many for a multiply instruction.
        self.receive(0, (r20 << 4) + (r20 + r20 + r20))
        self.chains(0, 4, 8, 12, last=19)
        self.chains(4, 8, 12, 16, last=19)


class _Packed(_Coefficients):
    """A carry is a `rotmi`, a `shufb` and an `a`. One `and` masks a whole chain."""

    def __init__(self, registers: Sequence[Value]) -> None:
        self.registers = list(registers)

    def chain(self, first: int, carries: int) -> Value | None:
        register, out = self.registers[first // 4], None
        for lane in range(carries):
            words: list[Lane | int] = [0] * 4
            words[(lane + 1) % 4] = Lane(register >> width(lane), lane)
            if lane < 3:
                register += gather(*words)
            else:
                out = gather(*words)
        masks = [(1 << width(lane)) - 1 if lane < carries else -1 for lane in range(4)]
        self.registers[first // 4] = register & register.function.constant(masks)
        return out

    def receive(self, index: int, carry: Value) -> None:
        self.registers[index // 4] += carry

    def fold(self) -> None:
        self.registers = _folded(self.registers)


class _Sliced(_Coefficients):
    """A carry is a `rotmi`, an `and` and an `a`, for four elements at once."""

    def __init__(self, limbs: Sequence[Value]) -> None:
        self.limbs = list(limbs)

    def chain(self, first: int, carries: int) -> Value | None:
        for i in range(first, first + carries):
            carry = self.limbs[i] >> width(i)
            self.limbs[i] &= (1 << width(i)) - 1
            if i == first + 3:
                return carry
            self.receive(i + 1, carry)
        return None

    def receive(self, index: int, carry: Value) -> None:
        if index < len(self.limbs):
            self.limbs[index] += carry
        else:
            self.limbs.append(carry)

    def fold(self) -> None:
        self.limbs = _folded(self.limbs)


def _folded(registers: Sequence[Value]) -> list[Value]:
    half = len(registers) // 2
    return [
        low.function.mpya(high, 19, low) for low, high in zip(registers[:half], registers[half:], strict=True)
    ]


def reduce(product: Sequence[Value]) -> Element:
    """r03, r47, ... r3639 to an element."""
    coefficients = _Packed(product)
    coefficients.reduce_product()
    return from_packed(coefficients.registers)


def reduce_four(values: Four) -> Four:
    """Four products, or four sums, which need only the algorithm's second half."""
    coefficients = _Sliced(values.limbs)
    if len(values.limbs) > LIMBS:
        coefficients.reduce_product()
    else:
        coefficients.reduce_low_half()
    return Four(coefficients.limbs)
