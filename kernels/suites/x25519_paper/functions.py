"""The kernel's functions, each with its contract."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from spulab.isa.formulas import Number
from spulab.kernels.builder import Buffer, Function
from spulab.kernels.curves.curve25519 import rfc7748
from spulab.kernels.curves.curve25519.inversion import invert
from spulab.kernels.curves.curve25519.rfc7748 import BASE_POINT, P
from spulab.kernels.suites.x25519_paper import encoding, ladder
from spulab.kernels.suites.x25519_paper.elements import (
    LIMBS,
    OPERAND_BOUNDS,
    PRODUCT_BOUNDS,
    RESULT_BOUNDS,
    Element,
    from_packed,
    packed,
    packed_claims,
    packed_number,
)
from spulab.kernels.suites.x25519_paper.products import multiplicand, multiply, square
from spulab.kernels.suites.x25519_paper.reduction import reduce

ELEMENT_BYTES = 4 * LIMBS
_QUADWORDS = LIMBS // 4
_SQUARINGS_AN_ITERATION = 7
"""A loop's branch straight after a call must wait for its hint, so an iteration makes several calls."""


def fe_mul() -> Function:
    f = Function("fe_mul")
    r, a, b = _result(f), _operand(f, "a"), _operand(f, "b")
    _store(r, reduce(multiply(_load(a), multiplicand(_load(b)))))
    f.computes(_returned(r), lambda a, b: a * b, modulo=P, name="r = a b", a=_given(a), b=_given(b))
    return f


def fe_square() -> Function:
    f = Function("fe_square")
    r, a = _result(f), _operand(f, "a")
    _store(r, reduce(square(_load(a))))
    f.computes(_returned(r), lambda a: a * a, modulo=P, name="r = a^2", a=_given(a))
    return f


def fe_reduce() -> Function:
    f = Function("fe_reduce")
    r, wide = _result(f), _operand(f, "wide", PRODUCT_BOUNDS)
    _store(r, reduce(wide.load(2 * _QUADWORDS)))
    f.computes(
        _returned(r),
        lambda wide: wide,
        modulo=P,
        name="r = wide",
        wide=packed_number(wide.on_entry(2 * _QUADWORDS)),
    )
    return f


def fe_invert() -> Function:
    """As in the paper, a row of calls."""
    f = Function("fe_invert")
    r, a = _result(f), _operand(f, "a")

    def product(x: Buffer, y: Buffer) -> Buffer:
        result = f.local(_QUADWORDS)
        f.call("fe_mul", result, x, y)
        return result

    def square_in_place(x: Buffer, times: int) -> None:
        for _ in range(times):
            f.call("fe_square", x, x)

    def squares(x: Buffer, times: int) -> Buffer:
        result = f.local(_QUADWORDS)
        f.call("fe_square", result, x)
        passes, rest = divmod(times - 1, _SQUARINGS_AN_ITERATION)
        if passes:
            with f.loop(passes) as loop:
                loop.holds(result, packed_claims("power", RESULT_BOUNDS))
                square_in_place(result, _SQUARINGS_AN_ITERATION)
        square_in_place(result, rest)
        return result

    _store(r, _load(invert(a, product, squares)))
    f.computes(_returned(r), lambda a: a ** (P - 2), modulo=P, name="r = a^(p - 2)", a=_given(a))
    return f


def ladder_step() -> Function:
    f = Function("ladder_step")
    names = ("X1", "X2", "Z2", "X3", "Z3")
    before = [claim for name in names for claim in packed_claims(name, OPERAND_BOUNDS)]
    after = before[:_QUADWORDS] + [
        claim for name in names[1:] for claim in packed_claims(name, RESULT_BOUNDS)
    ]
    state = f.pointer("state", len(names) * ELEMENT_BYTES, writes=True, before=before, after=after)
    places = [state + i * ELEMENT_BYTES for i in range(len(names))]
    x1, x2, z2, x3, z3 = map(_load, places)
    for place, element in zip(
        places[1:], ladder.ladder_step(multiplicand(x1), (x2, z2, x3, z3)), strict=True
    ):
        _store(place, element)
    inputs: dict[str, Any] = {name.lower(): _given(place) for name, place in zip(names, places, strict=True)}
    f.computes(
        list(map(_returned, places[1:])), rfc7748.ladder_step, modulo=P, name="Montgomery's step", **inputs
    )
    return f


def crypto_scalarmult() -> Function:
    f = Function("crypto_scalarmult")
    q, n = _result_and_scalar(f)
    p = f.pointer("p", 32, aligned=False)
    x, z = f.local(_QUADWORDS), f.local(_QUADWORDS)
    x2, z2 = ladder.ladder(f, encoding.load_scalar(n), encoding.load_element(p))
    _store(x, x2)
    _store(z, z2)
    f.call("fe_invert", z, z)
    f.call("fe_mul", x, x, z)
    encoding.store_element(q, _load(x))
    f.returns(0)
    f.rests_on("Algorithm 4's formulas double and add points, and z^(p - 2) is the inverse of z")
    return f


def crypto_scalarmult_base() -> Function:
    """As in the paper, the base point gets no method of its own."""
    f = Function("crypto_scalarmult_base")
    q, n = _result_and_scalar(f)
    f.returns(f.call("crypto_scalarmult", q, n, f.table(BASE_POINT)))
    return f


def generate() -> list[Function]:
    makers = (crypto_scalarmult, crypto_scalarmult_base, ladder_step, fe_mul, fe_square, fe_reduce, fe_invert)
    return [make() for make in makers]


def _result_and_scalar(f: Function) -> tuple[Buffer, Buffer]:
    return f.pointer("q", 32, reads=False, writes=True, aligned=False), f.pointer("n", 32, aligned=False)


def _result(f: Function) -> Buffer:
    return f.pointer("r", ELEMENT_BYTES, reads=False, writes=True, after=packed_claims("r", RESULT_BOUNDS))


def _operand(f: Function, name: str, bounds: Sequence[int] = OPERAND_BOUNDS) -> Buffer:
    return f.pointer(name, 4 * len(bounds), before=packed_claims(name, bounds))


def _given(buffer: Buffer) -> Number:
    return packed_number(buffer.on_entry(_QUADWORDS))


def _returned(buffer: Buffer) -> Number:
    return packed_number(buffer.on_return(_QUADWORDS))


def _load(buffer: Buffer) -> Element:
    return from_packed(buffer.load(_QUADWORDS))


def _store(buffer: Buffer, element: Element) -> None:
    buffer.store(packed(element))
