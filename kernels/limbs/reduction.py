"""From 32-bit columns back to paired, centred limbs, with no chain of carries.

The multiplier reads either half of a word at no cost, so a column is cut at bit 16 first: its upper half
goes to the next column in one multiply-add. What is left has about 19 bits. A quadword shift brings its
carry into the upper half, and shuffles do the masking. That is three even-pipe instructions for two limbs,
where shifts, masks and additions take seven.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from spulab.isa.contract import Range
from spulab.kernels.limbs.halves import HALF, plus_lower_half, plus_upper_half
from spulab.kernels.limbs.layout import Layout
from spulab.kernels.limbs.limb import Limb, LimbOverflow, sum_range
from spulab.kernels.limbs.pairs import LOWER, UPPER, Pair, joined

Columns = Callable[[int], Limb]
"""Makes a column when it is asked for. So the code comes out column by column, which needs few registers."""


def reduce(layout: Layout, column: Columns, count: int, tail: int = 0) -> list[Pair]:
    """`count` columns modulo the prime. The first `layout.count` come with `layout.bias` added."""
    n = layout.count

    @functools.cache
    def upper(i: int) -> Limb | None:
        beyond = column(n + i) if 0 <= i < count - n else None
        if i:
            return beyond
        # The last limb's carry is too large to wrap into a finished limb, so it is folded with this column.
        return beyond + (last >> layout.bits) if beyond else last >> layout.bits

    @functools.cache
    def folded(i: int) -> Limb:
        below, above, total = upper(i - 1), upper(i), column(i)
        if below:
            total = plus_upper_half(total, below, layout.wrap * layout.half_weight)
        if above:
            total = plus_lower_half(total, above, layout.wrap)
        return total

    last = plus_upper_half(folded(n - 1), folded(n - 2), layout.half_weight)
    return carry(layout, folded, last & layout.radix - 1, tail)


def carry(layout: Layout, column: Columns, last: Limb, tail: int = 0) -> list[Pair]:
    """Centred limbs from biased columns. `last` stands for the last of them: it is not carried, and has had
    the upper half of the column before it added already. The final `tail` columns are shifted on the even
    pipe, which pays where no multiplies follow."""
    f, spare = last.value.function, 16 - layout.bits
    offset = f.constant(carry_offset(layout))

    @functools.cache
    def split(i: int) -> Limb:
        """The carry out of a column in the upper half of a word, and what stays at the top of the lower.
        The range is the carry's."""
        if i < 0:
            return Limb(f.constant([-layout.bias] * 8), -layout.bias, -layout.bias)
        rest = Limb(joined(column(i).value, LOWER, offset, UPPER), *HALF)
        if i:
            rest = plus_upper_half(rest, column(i - 1), layout.half_weight)
        shift = f.shlqbii if i < layout.count - tail else f.shli
        return Limb(shift(rest.value, spare), *carry_range(layout, rest.range))

    def pair(i: int) -> Pair:
        before, own = split(i - 1), split(i)
        is_last = i + 2 == layout.count
        shift = f.rotqmbii if i < layout.count - tail else f.rotmi
        digits = shift(joined(own.value, LOWER, (own if is_last else split(i + 1)).value, LOWER), -spare)
        digit = Range(0, layout.radix - 1)
        return Pair(
            f.ah(
                joined(digits, LOWER, last.value, LOWER) if is_last else digits,
                joined(before.value, UPPER, own.value, UPPER),
            ),
            sum_range(digit, before.range),
            sum_range(last.range if is_last else digit, own.range),
        )

    return [pair(i) for i in range(0, layout.count, 2)]


def carry_offset(layout: Layout) -> int:
    """Added to a word, this takes the bias from its carry, which centres the limb that gets the carry. The
    word's top bits stay zero, so a quadword shift moves nothing from one lane into the next."""
    return (0x10000 - layout.bias) << layout.bits


def carry_range(layout: Layout, word: Range, *, first_lane: bool = False) -> Range:
    """The carry of a word that has had `carry_offset` added. The first lane has no neighbour to spoil."""
    carry = Range(*((end >> layout.bits) - layout.bias for end in word))
    if carry.high >= 0 and not first_lane:
        raise LimbOverflow(f"a carry of up to {carry.high + layout.bias:,} is more than half of a limb")
    return carry
