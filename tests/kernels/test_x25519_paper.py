import struct
from collections import Counter
from random import Random

import pytest
from helpers.kernel_rules import assert_rules, built
from helpers.x25519_vectors import (
    ALICE,
    ALICE_PUBLIC,
    BOB,
    BOB_PUBLIC,
    EDGES,
    RFC_7748,
    P,
    by_cryptography,
)
from hypothesis import given
from hypothesis import strategies as st

from spulab.kernels import Export, Kernel
from spulab.kernels.builder import Function, finish
from spulab.kernels.packaging.build import build
from spulab.kernels.packaging.harness import Harness
from spulab.kernels.suites.x25519_paper import elements, encoding, functions

POSITIONS = [-(-51 * i // 4) for i in range(40)]
FULL = [2**13] * 20
PUBLISHED = {
    "crypto_scalarmult": 697_080,
    "crypto_scalarmult_base": 697_080,
    "ladder_step": 2433,
    "fe_mul": 444,
    "fe_square": 424,
}
CYCLES = {
    "crypto_scalarmult": 576_858,
    "crypto_scalarmult_base": 577_107,
    "ladder_step": 2028,
    "fe_mul": 343,
    "fe_square": 305,
    "fe_reduce": 242,
    "fe_invert": 80_818,
}

limbs = st.lists(
    st.sampled_from([0, 2**12, 2**13 - 1, 2**13]) | st.integers(0, 2**13), min_size=20, max_size=20
)


@pytest.fixture(scope="module")
def call():
    return Harness(built("x25519-paper"))


def words(numbers):
    return struct.pack(f">{len(numbers)}I", *numbers)


def value(numbers):
    return sum(number << position for number, position in zip(numbers, POSITIONS, strict=False)) % P


def limbs_of(number):
    return [number >> POSITIONS[i] & (1 << POSITIONS[i + 1] - POSITIONS[i]) - 1 for i in range(20)]


def result_limbs(content):
    result = struct.unpack(">20I", content)
    assert all(limb <= bound for limb, bound in zip(result, elements.RESULT_BOUNDS, strict=True))
    return result


def field(call, function, *operands):
    r = bytearray(80)
    call(function, r, *map(words, operands))
    return result_limbs(r)


def scalarmult(call, scalar, point):
    q = bytearray(32)
    assert call("crypto_scalarmult", q, scalar, point) == 0
    return q


def test_the_cycles_are_pinned_and_within_the_papers(call):
    cycles = {export.name: call.check(export)[1].call_cycles for export in call.built.kernel.exports}
    assert all(cycles[name] <= published for name, published in PUBLISHED.items())
    assert cycles == CYCLES


@pytest.mark.parametrize("function", CYCLES)
@pytest.mark.long
def test_the_rules_of_kernels(function):
    assert_rules("x25519-paper", function)


@pytest.mark.parametrize(("scalar", "point", "result"), RFC_7748 + EDGES, ids=lambda value: value[:2].hex())
def test_known_results(call, scalar, point, result):
    assert scalarmult(call, scalar, point) == result


@pytest.mark.parametrize(
    ("secret", "public"), [(ALICE, ALICE_PUBLIC), (BOB, BOB_PUBLIC)], ids=["alice", "bob"]
)
def test_the_public_keys_of_the_diffie_hellman_example(call, secret, public):
    q = bytearray(32)
    assert call("crypto_scalarmult_base", q, secret) == 0
    assert q == public


def test_random_inputs_agree_with_cryptography(call):
    random = Random(7748)
    for _ in range(8):
        scalar, point = random.randbytes(32), random.randbytes(32)
        assert scalarmult(call, scalar, point) == by_cryptography(scalar, point)


@given(limbs, limbs)
def test_products_and_squares(call, a, b):
    assert value(field(call, "fe_mul", a, b)) == value(a) * value(b) % P
    assert value(field(call, "fe_square", a)) == value(a) ** 2 % P


@pytest.mark.parametrize("a", [FULL, [2**13 - 1] * 20, [0] * 20, limbs_of(1), limbs_of(P - 1), limbs_of(P)])
def test_field_operations_at_the_bounds(call, a):
    assert value(field(call, "fe_mul", a, FULL)) == value(a) * value(FULL) % P
    assert value(field(call, "fe_square", a)) == value(a) ** 2 % P
    assert value(field(call, "fe_invert", a)) == pow(value(a), P - 2, P)


def test_the_largest_coefficients_are_reduced(call):
    wide = elements.PRODUCT_BOUNDS
    assert max(wide) > 2**31 and wide[39] == 0
    assert value(field(call, "fe_reduce", wide)) == value(wide)


def test_algorithm_3_can_leave_a_limb_above_the_papers_bound(call):
    # Limb 3 carries into limb 4 only after that chain's first pass, and the second pass runs on to limb 8.
    wide = [0, 0, 0, 2**12, 2**13 - 1, 2**13 - 1, 2**13 - 1, 2**12 - 1, 2**13 - 1] + [0] * 31
    result = field(call, "fe_reduce", wide)
    assert result[8] == 2**13 and value(result) == value(wide)


@pytest.mark.parametrize("full", range(32))
def test_a_ladder_step_with_each_element_full_or_zero(call, full):
    """The paper's 2p would not cover a full Z subtracted from a zero X."""
    before = [FULL if full >> i & 1 else [0] * 20 for i in range(5)]
    state = bytearray(b"".join(map(words, before)))
    call("ladder_step", state)
    x1, x2, z2, x3, z3 = map(value, before)
    # RFC 7748, section 5.
    aa, bb, da, cb = (x2 + z2) ** 2, (x2 - z2) ** 2, (x3 - z3) * (x2 + z2), (x3 + z3) * (x2 - z2)
    expected = [aa * bb, (aa - bb) * (aa + 121665 * (aa - bb)), (da + cb) ** 2, x1 * (da - cb) ** 2]
    assert [value(result_limbs(state[i : i + 80])) for i in range(80, 400, 80)] == [e % P for e in expected]
    assert state[:80] == words(before[0])


def test_packing_gives_the_least_residue():
    """A ladder all but never ends on such an element."""
    f = Function("pack")
    q, a = f.pointer("q", 32, writes=True, aligned=False), f.pointer("a", 80)
    encoding.store_element(q, elements.from_packed(a.load(5)))
    export = Export("void pack(char *q, const uint32_t *a)", "", lambda call, random: True)
    call = Harness(build(Kernel("pack", "", lambda: [f], [export])))
    for a in [
        *map(limbs_of, (0, 1, P - 1, P, P + 1, 2**255 - 1)),
        elements.RESULT_BOUNDS,
        [0] * 19 + [2**12],
    ]:
        q = bytearray(32)
        call("pack", q, words(a))
        assert int.from_bytes(q, "little") == value(a)


@pytest.mark.parametrize(
    ("make", "mpy", "mpya"),
    # The reduction has 5 mpya more.
    [(functions.fe_mul, 36, 64 + 5), (functions.fe_square, 36, 24 + 5), (functions.fe_reduce, 0, 5)],
)
def test_the_instruction_counts_are_the_papers(make, mpy, mpya):
    counts = Counter(op.definition.mnemonic for op in finish(make()).body)
    carries = 31 + 4 + 31
    assert (counts["mpy"], counts["mpya"], counts["rotmi"]) == (mpy, mpya, carries)


def test_the_inversion_is_254_squarings_and_11_multiplications(call):
    field(call, "fe_invert", FULL)
    costs = call.latest["fe_invert"].run.profile.functions
    assert (costs["fe_square"].entries, costs["fe_mul"].entries) == (254, 11)
