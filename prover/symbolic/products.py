"""The bounds of a form, which takes some care where it sums products.

Karatsuba's middle term `(a + b)(c + d) - ac - bd` is far smaller than its parts' bounds suggest. So among
the factors of a form's products we pick a basis, narrowest first, which finds the limbs `a`, `b`, `c` and
`d`. Written over that basis, the form is the schoolbook's `ad + bc`. Any basis gives true bounds; a good one
gives tight ones.
"""

from __future__ import annotations

import math
from collections import defaultdict
from fractions import Fraction
from typing import NamedTuple, TypeVar

from spulab.prover.symbolic.forms import Atom, Form

Interval = tuple[int, int]
_Ratio = int | Fraction
_Key = TypeVar("_Key")
_ONE = 0
"""The basis begins with the constant 1."""


def bounds(form: Form) -> Interval:
    if form.known_bounds is None:
        low, high = _termwise(form.terms)
        products = {atom: times for atom, times in form.terms.items() if atom.factors}
        if len(products) > 1:
            loose = _termwise(products)
            least, most = _tightest(products, loose)
            low, high = low + least - loose[0], high + most - loose[1]
        form.known_bounds = (low + form.offset, high + form.offset)
    return form.known_bounds


def product_bounds(left: Interval, right: Interval, *, square: bool) -> Interval:
    corners = [x * y for x in left for y in right]
    return max(min(corners), 0) if square else min(corners), max(corners)


def _termwise(terms: dict[Atom, int]) -> Interval:
    low = high = 0
    for atom, times in terms.items():
        low += times * (atom.low if times > 0 else atom.high)
        high += times * (atom.high if times > 0 else atom.low)
    return low, high


def _tightest(products: dict[Atom, int], interval: Interval) -> Interval:
    """Guessing at limbs that are not factors helps a lone cross term, but misleads where `a + b` meets `a -
    c`."""
    for guesses in (True, False):
        basis = _Basis(guesses_limbs=guesses)
        if found := _over_a_basis(products, basis):
            interval = max(interval[0], found[0]), min(interval[1], found[1])
        if not basis.has_guessed:
            break
    return interval


def _over_a_basis(products: dict[Atom, int], basis: _Basis) -> Interval | None:
    """None if no factor is a combination of others."""
    factors = {factor.key: factor for atom in products for factor in atom.factors or ()}
    written = {factor.key: basis.write(factor) for factor in sorted(factors.values(), key=_width)}
    if basis.is_trivial:
        return None
    weights: dict[tuple[int, int], _Ratio] = defaultdict(int)
    for atom, times in products.items():
        left, right = (written[factor.key].items() for factor in atom.factors or ())
        for i, x in left:
            for j, y in right:
                weights[(i, j) if i < j else (j, i)] += times * x * y
    low: _Ratio = 0
    high: _Ratio = 0
    for (i, j), weight in weights.items():
        if weight:
            least, most = product_bounds(basis.intervals[i], basis.intervals[j], square=i == j)
            low += weight * (least if weight > 0 else most)
            high += weight * (most if weight > 0 else least)
    return math.ceil(low), math.floor(high)


def _width(form: Form) -> int:
    low, high = bounds(form)
    return high - low


class _Row(NamedTuple):
    """A sum of atoms and a constant, and the same number as a combination of the basis."""

    age: int
    terms: dict[Atom, _Ratio]
    offset: _Ratio
    over_basis: dict[int, _Ratio]


class _Basis:
    """Gaussian elimination, a form at a time."""

    def __init__(self, *, guesses_limbs: bool) -> None:
        self._guesses_limbs, self.has_guessed = guesses_limbs, False
        self.intervals: list[Interval] = [(1, 1)]
        self.is_trivial = True
        """Whether it is just the forms that were written."""
        self._rows: dict[Atom, _Row] = {}

    def write(self, form: Form) -> dict[int, _Ratio]:
        """`form` as a combination of the basis, which grows if it has to."""
        rest: dict[Atom, _Ratio] = dict(form.terms)
        offset: _Ratio = form.offset
        combination: dict[int, _Ratio] = {}
        # A row holds no older row's pivot, so taking the oldest first ends.
        while pivots := [atom for atom in rest if atom in self._rows]:
            pivot = pivots[0] if len(pivots) == 1 else min(pivots, key=lambda atom: self._rows[atom].age)
            row = self._rows[pivot]
            exact = not rest[pivot] % row.terms[pivot]
            times = rest[pivot] // row.terms[pivot] if exact else Fraction(rest[pivot], row.terms[pivot])
            _add_multiple(rest, row.terms, -times)
            _add_multiple(combination, row.over_basis, times)
            offset -= times * row.offset
        if not rest:
            self.is_trivial = False
            return combination | {_ONE: offset} if offset else combination
        index = len(self.intervals)
        # Of `a` and `b - a`, the limb `b` is the better member, though it is not a factor here.
        left_over = _whole(rest, offset) if combination and self._guesses_limbs else None
        if left_over and _width(left_over) < _width(form):
            self.is_trivial, self.has_guessed = False, True
            self.intervals.append(bounds(left_over))
            self._rows[next(iter(rest))] = _Row(index, rest, offset, {index: 1})
            return combination | {index: 1}
        self.intervals.append(bounds(form))
        over_basis = {index: 1} | {member: -times for member, times in combination.items()}
        self._rows[next(iter(rest))] = _Row(index, rest, offset, over_basis)
        return {index: 1}


def _whole(terms: dict[Atom, _Ratio], offset: _Ratio) -> Form | None:
    if any(number.denominator != 1 for number in (offset, *terms.values())):
        return None
    return Form({atom: int(times) for atom, times in terms.items()}, int(offset))


def _add_multiple(total: dict[_Key, _Ratio], terms: dict[_Key, _Ratio], times: _Ratio) -> None:
    for key, weight in terms.items():
        if value := total.get(key, 0) + times * weight:
            total[key] = value
        else:
            del total[key]
