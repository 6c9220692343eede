"""Multiplication of four pairs at once modulo a prime that is just below a power of two.

The product is brought to digits of weight 2^16. Each digit above the prime's length is then folded down, from
the top, by the few terms of a power of two modulo p. That is Solinas's reduction for the NIST primes, and a
multiplication by a small constant for 2^255 - 19 and its kin.
"""

from __future__ import annotations

from spulab.kernels.builder import Function, Value
from spulab.kernels.limbs import multiword
from spulab.kernels.limbs.convolution import Convolution, Number
from spulab.kernels.limbs.limb import Limb, LimbOverflow, range_of
from spulab.kernels.limbs.multiword import ONES, WORD, constant_words, word_count
from spulab.kernels.limbs.radix import (
    DIGIT,
    Radix,
    add_multiple,
    lower_half,
    to_digits,
    to_words,
    upper_half,
)
from spulab.kernels.suites.modular.layouts import Layout
from spulab.kernels.suites.modular.streams import given, input_number, output_number, returned

_ROOM_TO_SUBTRACT = 1 << 26
"""What each digit starts from if folding subtracts. The ranges show whether it is enough."""


class Folding:
    """The generator, for one prime and layout. Inputs and results are below 2^`size`."""

    def __init__(self, prime: int, size: int, layout: Layout) -> None:
        self._prime, self._size, self._words = prime, size, word_count(size)
        self._blocks = layout.blocks
        self._radix = Radix(size, layout.bits, layout.centred)
        self._length = -(-prime.bit_length() // DIGIT)
        """The prime's digits."""

    def functions(self) -> list[Function]:
        return [self.multiply(), self.canonical()]

    def multiply(self) -> Function:
        f = Function("modmul_x4")
        r = output_number(f, "r", self._size)
        a, b = input_number(f, "a", self._size), input_number(f, "b", self._size)
        a_limbs, b_limbs = (self._radix.limbs(number.load(self._words)) for number in (a, b))

        product = Convolution((a_limbs, b_limbs), blocks=self._blocks)
        columns = [product.column(index) for index in range(2 * self._radix.count - 1)]
        r.store(self._below_size(f, self._top_folded(self._folded(columns))))
        f.computes(
            returned(r, self._size),
            lambda a, b: a * b,
            modulo=self._prime,
            name="r = a b (mod p)",
            a=given(a, self._size),
            b=given(b, self._size),
        )
        return f

    def canonical(self) -> Function:
        f = Function("canonical_x4")
        r, a = output_number(f, "r", self._size), input_number(f, "a", self._size)
        words = a.load(self._words)
        for _ in range(((1 << self._size) - 1) // self._prime):
            words = multiword.subtract_if_possible(f, words, constant_words(self._prime, self._words))
        r.store(self._cut_to_size(words))
        f.computes(
            returned(r, self._size),
            lambda a: a,
            modulo=self._prime,
            reduced=True,
            name="r = a mod p",
            a=given(a, self._size),
        )
        return f

    def _folded(self, columns: list[Limb]) -> list[Number]:
        """As many digits as the prime has, though each may fill a word."""
        length, bits = self._length, self._radix.bits
        terms = self._terms(DIGIT * length)
        floor = _ROOM_TO_SUBTRACT if min(terms.values()) < 0 else 0
        count = bits * (len(columns) - 1) // DIGIT + 2
        digits = to_digits(columns, 0, bits, [floor] * length + [0] * (count - length), self._prime)

        low, high = digits[:length], digits[length:]
        if any(abs(factor) == 1 for factor in terms.values()):
            # A digit that is added whole must be short first.
            kept = [*map(lower_half, high[:-1]), high[-1]]
            high = [digit + upper_half(below) for digit, below in zip(kept, [0, *high], strict=False)]
        digits = low + high
        while len(digits) > length:
            top = digits.pop()
            _fold(digits, len(digits) - length, top, terms)
        return digits

    def _top_folded(self, digits: list[Number]) -> list[Number]:
        """Folds what the two top digits hold beyond the prime's bits, so that the sum barely exceeds them."""
        *digits, second, top = digits
        top += upper_half(second)
        kept = self._prime.bit_length() - DIGIT * (self._length - 1)
        digits += [lower_half(second), lower_half(top) if kept == DIGIT else top & (1 << kept) - 1]
        beyond = upper_half(top) if kept == DIGIT else top >> kept
        _fold(digits, 0, beyond, self._terms(self._prime.bit_length()))
        return digits

    def _below_size(self, f: Function, digits: list[Number]) -> list[Value]:
        """The digits' sum in words, less p where it reaches 2^size."""
        largest = sum(range_of(digit).high << DIGIT * index for index, digit in enumerate(digits))
        if largest >= (1 << self._size) + self._prime or range_of(digits[-1]).high >> DIGIT:
            raise LimbOverflow("the prime is too far below a power of two to be reduced by folding")
        words, carry = to_words(f, digits)
        if largest >> self._size == 0:
            return words
        excess = words[-1] >> self._size % WORD if self._size % WORD else carry
        gap = constant_words((1 << self._size) - self._prime, self._words)
        correction = [_times_bit(word, excess) for word in gap]
        return self._cut_to_size(multiword.add(f, words, correction)[0])

    def _cut_to_size(self, words: list[Value]) -> list[Value]:
        spare = -self._size % WORD
        return [*words[:-1], words[-1] & ONES >> spare] if spare else words

    def _terms(self, exponent: int) -> dict[int, int]:
        """The signed digits of 2^exponent modulo p that are not zero, by their places."""
        terms, rest = {}, pow(2, exponent, self._prime)
        for place in range(self._length + 1):
            rest, digit = divmod(rest + (1 << DIGIT - 1), 1 << DIGIT)
            if digit != 1 << DIGIT - 1:
                terms[place] = digit - (1 << DIGIT - 1)
        if max(terms) > self._length - 2:
            raise LimbOverflow("the prime is too far below a power of two to be reduced by folding")
        return terms


def _times_bit(word: int, bit: Value) -> multiword.Word:
    if word <= 1:
        return bit if word else 0
    return -bit if word == ONES else -bit & word


def _fold(digits: list[Number], start: int, number: Number, terms: dict[int, int]) -> None:
    for place, factor in terms.items():
        index = start + place
        if isinstance(number, int):
            digits[index] += number * factor
        elif abs(factor) == 1:
            digits[index] = digits[index] + number if factor > 0 else digits[index] - number
        else:
            add_multiple(digits, index, number if factor > 0 else -number, abs(factor))
