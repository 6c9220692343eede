"""The numbers that limbs make, and the formulas that the library states of its own work."""

from __future__ import annotations

from collections.abc import Sequence

from spulab.isa.formulas import Digit, Formula, Number, Statement, Stored
from spulab.kernels.builder import Function, Value, number_in_words
from spulab.kernels.builder.mistakes import caller
from spulab.kernels.builder.numbers import source_of
from spulab.kernels.limbs.layout import Layout
from spulab.kernels.limbs.limb import Limb
from spulab.kernels.limbs.multiword import ONES, WORD
from spulab.kernels.limbs.pairs import LANES, Half


def number_in_pairs(layout: Layout, quadwords: Sequence[Value | Stored]) -> Number:
    sources = list(map(source_of, quadwords))
    return Number(
        tuple(
            tuple(
                Digit(sources[i // 2], 4 * lane + 2 - 2 * (i % 2), 2, True, layout.bits * i)
                for i in range(layout.count)
            )
            for lane in LANES
        )
    )


def number_in_halves(layout: Layout, halves: Sequence[Half]) -> Number:
    digits = (
        Digit(source_of(half.value), half.offset, 2, True, layout.bits * i) for i, half in enumerate(halves)
    )
    return Number((tuple(digits),))


def state_own(
    f: Function, name: str, result: Number, formula: Formula, *, prime: int | None = None, **inputs: Number
) -> None:
    """With a prime, the result is the least residue."""
    f._state(Statement(name, (result,), formula, inputs, caller(), prime, prime is not None, supporting=True))


def state_limbs_of_words(limbs: Number, words: Sequence[Value], bits: int) -> None:
    used = words[: -(-bits // WORD)]
    state_own(
        used[0].function,
        "words become limbs",
        limbs,
        lambda words: words % 2**bits,
        words=number_in_words(used),
    )


def state_words_of_element(
    layout: Layout, element: Number, limbs: Sequence[Limb], words: Sequence[Value]
) -> None:
    """Each word has a statement, since a generator may leave some of them unused."""
    f, residue = words[0].function, number_in_words([limb.value for limb in limbs], layout.bits)
    state_own(f, "limbs are reduced fully", residue, lambda x: x, prime=layout.prime, x=element)
    for index, word in enumerate(words):
        state_own(f, "limbs become words", number_in_words([word]), _word(index), limbs=residue)


def _word(index: int) -> Formula:
    return lambda limbs: limbs >> WORD * index & ONES
