"""Section 5.2: an element modulo p = 2^255 - 19 is 20 limbs in radix 2^12.75, and where those limbs live.

The paper keeps limbs in registers in two ways. *Packed*, one element fills 5 registers. *Digit-sliced*, four
elements fill 20 registers, a lane each. An `Element` only says where each of its limbs is now, and `packed`
and `four` make the shuffles that bring them into either form.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from spulab.isa.contract import Claim, Range
from spulab.isa.formulas import Digit, Number, Stored
from spulab.kernels.builder import Value

LIMBS = 20
_ZERO_BYTE = 0x80


def position(limb: int) -> int:
    """The limb counts in units of 2 to this power: ceil(12.75 * limb)."""
    return -(-51 * limb // 4)


def width(limb: int) -> int:
    return position(limb + 1) - position(limb)


def doubles(i: int, j: int) -> bool:
    """Whether the product of limbs i and j counts twice in coefficient i + j, since positions round up."""
    return position(i) + position(j) > position(i + j)


OPERAND_BOUNDS = (1 << 13,) * LIMBS
"""The largest limbs that an operation takes. The paper says 2^13 - 1, but its results exceed that."""
RESULT_BOUNDS = tuple((1 << width(i)) - 1 + (i in (8, 12, 16, 19)) for i in range(LIMBS))
"""The largest limbs that Algorithm 3 leaves. Its four last carries are added to limbs that it has masked."""
PRODUCT_BOUNDS = tuple(
    sum(
        OPERAND_BOUNDS[i] * OPERAND_BOUNDS[k - i] << doubles(i, k - i)
        for i in range(LIMBS)
        if 0 <= k - i < LIMBS
    )
    for k in range(2 * LIMBS)
)


class Lane(NamedTuple):
    register: Value
    number: int


Word = Lane | int | None
"""A word of a register, a constant, or one whose value does not matter."""
Element = Sequence[Word]

ZERO: Element = (0,) * LIMBS
ONE: Element = (1, *ZERO[1:])
UNUSED: Element = (None,) * LIMBS


def p_times(multiple: int) -> Element:
    """A zero with large limbs, to add before a subtraction."""
    return [multiple * ((1 << width(i)) - (19 if i == 0 else 1)) for i in range(LIMBS)]


def gather(*words: Word) -> Value:
    """A register that holds these four words."""
    f = next(word for word in words if isinstance(word, Lane)).register.function
    constants = [word if isinstance(word, int) else 0 for word in words]
    words = tuple(Lane(f.constant(constants), i) if constants[i] else word for i, word in enumerate(words))
    sources = _sources(words)
    if all(word in (None, Lane(sources[0], i)) for i, word in enumerate(words)):
        return sources[0]
    if len(sources) > 2:
        left, right = gather(*words[:2], None, None), gather(None, None, *words[2:])
        return gather(Lane(left, 0), Lane(left, 1), Lane(right, 2), Lane(right, 3))
    return f.shufb(sources[0], sources[-1], _pattern(words, sources))


def gather_either(mask: Value, if_zeros: Sequence[Word], if_ones: Sequence[Word]) -> Value:
    """One of two arrangements of words from two registers. The mask may be secret."""
    f, sources = mask.function, _sources([*if_zeros, *if_ones])
    first, second = sources
    return f.shufb(first, second, f.selb(_pattern(if_zeros, sources), _pattern(if_ones, sources), mask))


def _sources(words: Sequence[Word]) -> list[Value]:
    return list(dict.fromkeys(word.register for word in words if isinstance(word, Lane)))


def _pattern(words: Sequence[Word], sources: Sequence[Value]) -> Value:
    pattern: list[int] = []
    for word in words:
        if isinstance(word, Lane):
            first_byte = 16 * sources.index(word.register) + 4 * word.number
            pattern += range(first_byte, first_byte + 4)
        else:
            pattern += [_ZERO_BYTE] * 4
    return sources[0].function.constant(pattern)


def packed(element: Element) -> list[Value]:
    """The paper's a03, a47, ... a1619."""
    return [gather(*element[i : i + 4]) for i in range(0, len(element), 4)]


def from_packed(registers: Sequence[Value]) -> Element:
    return [Lane(register, number) for register in registers for number in range(4)]


@dataclass(frozen=True)
class Four:
    """Four elements or products, digit-sliced: register i holds limb i of each."""

    limbs: Sequence[Value]

    def __iter__(self) -> Iterator[Element]:
        return ([Lane(limb, number) for limb in self.limbs] for number in range(4))

    def __add__(self, other: Four) -> Four:
        return Four([a + b for a, b in zip(self.limbs, other.limbs, strict=True)])

    def __sub__(self, other: Four) -> Four:
        return Four([a - b for a, b in zip(self.limbs, other.limbs, strict=True)])


def four(a: Element, b: Element, c: Element, d: Element) -> Four:
    return Four([gather(*words) for words in zip(a, b, c, d, strict=True)])


def packed_claims(name: str, bounds: Sequence[int]) -> list[Claim]:
    return [
        Claim(tuple(Range(0, bound) for bound in bounds[i : i + 4]), name=f"{name}[{i}..{i + 3}]")
        for i in range(0, len(bounds), 4)
    ]


def packed_number(quadwords: Sequence[Stored]) -> Number:
    """For a formula."""
    limbs = range(4 * len(quadwords))
    return Number((tuple(Digit(quadwords[i // 4], i % 4 * 4, 4, False, position(i)) for i in limbs),))
