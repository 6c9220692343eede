import pytest
from helpers.x25519_vectors import EDGES, ITERATED, NINE, RFC_7748, P, by_cryptography

from spulab.kernels.curves.curve25519.inversion import invert
from spulab.kernels.curves.curve25519.rfc7748 import x25519


@pytest.mark.parametrize(("scalar", "point", "result"), RFC_7748 + EDGES, ids=lambda value: value[:2].hex())
def test_the_ladder_on_integers_agrees_with_the_rfc_and_cryptography(scalar, point, result):
    assert x25519(scalar, point) == result


def test_the_iterated_vector_is_copied_rightly():
    k = u = NINE
    for _ in range(1000):
        k, u = by_cryptography(k, u), k
    assert k == ITERATED[1000]


def test_the_addition_chain_reaches_p_minus_2_in_254_squarings_and_11_multiplications():
    squarings, multiplications = [], []

    def multiply(a, b):
        multiplications.append(1)
        return a + b

    def square(a, times):
        squarings.append(times)
        return a << times

    assert invert(1, multiply, square) == P - 2
    assert (sum(squarings), sum(multiplications)) == (254, 11)
