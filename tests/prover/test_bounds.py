"""Each idiom is proved as it stands, and refused with one fault planted, at the line marked `# here`."""

import inspect
import re

import pytest
from helpers.small_kernels import small_kernel

import spulab
from spulab.kernels import Claim, Function, Range

LOW_HALVES = [byte for word in range(0, 16, 4) for byte in (16 + word + 2, 16 + word + 3, word + 2, word + 3)]
UPPER_HALF = [byte for word in range(0, 16, 4) for byte in (0x80, 0x80, word, word + 1)]
LOWER_HALF = [byte for word in range(0, 16, 4) for byte in (0x80, 0x80, word + 2, word + 3)]


def unsigned(bits):
    return Claim.words(0, 2**bits - 1)


def signed(bits):
    return Claim.words(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def function(before, after=(), name="f"):
    f = Function(name)
    r = f.pointer("r", 16 * max(len(after), 1), reads=False, writes=True, after=after)
    return f, r, f.pointer("a", 16 * len(before), before=before)


def limb_one_bit_too_wide(fault):
    f, r, a = function([unsigned(14 + fault), unsigned(14)])
    r[0] = f.mpy(a[0] + a[1], a[1])  # here: the multiply may drop bits of an operand
    return [f]


def signed_limb_in_an_unsigned_multiply(fault):
    f, r, a = function([signed(13)])
    r[0] = f.op("mpyu" if fault else "mpy", a[0], a[0])  # here: the multiply may drop bits
    return [f]


def column_that_overflows(fault):
    f, r, a = function([unsigned(15)] * 5)
    total = f.constant(0)
    for limb in a.load(4 + fault):
        total = f.mpya(limb, limb, total)
    r[0] = total >> 15  # here: a sum that may have wrapped
    return [f]


def difference_that_goes_negative(fault):
    f, r, a = function([unsigned(13)] * 2)
    r[0] = (a[0] + (8190 if fault else 8191) - a[1]) >> 13  # here: it lies in \[-1, 16381\]
    return [f]


def wrapped_sum_that_is_stored(fault):
    f, r, a = function([unsigned(31), unsigned(31 + fault)])
    r[0] = a[0] + a[1]
    return [f]


def wrapped_sum_that_is_returned(fault):
    f = Function("f")
    x = f.scalar("x", within=Range(0, 2 ** (31 + fault) - 1))
    f.returns(x + x)
    return [f]


def missing_carry_in_a_loop(fault):
    f, r, a = function([unsigned(13)])
    first = a[0]
    with f.loop(100) as loop:
        x = loop.carry(first, Claim.words(0, 16382, name="x"))
        wide = f.mpy(x, 4096)
        carry = wide >> 13
        loop.update(x, (wide if fault else wide & 8191) + carry)  # here: after an iteration.*lies in
    r[0] = loop.final(x)
    return [f]


def centred_carry(fault):
    f, r, a = function([signed(30)], [signed(13)])
    column = a[0]
    carry = f.rotmai(column + (4095 if fault else 4096), -13)
    r[0] = column - (carry << 13)  # here: lies in \[-4095, 4096\], not in \[-4096, 4095\]
    return [f]


def karatsuba(fault):
    """The product of the sums alone is far beyond the claim."""
    f, r, a = function([unsigned(15)] * 4, [Claim.words(0, 2 * 32767**2)])
    w, x, y, z = a.load(4)
    outer = f.mpy(w, y) + (0 if fault else f.mpy(x, z))
    r[0] = f.mpyu(w + x, y + z) - outer  # here: r\[0\] on return lies in
    return [f]


def karatsuba_with_a_missing_limb(fault):
    f, r, a = function([unsigned(13)] * 3, [unsigned(26 - fault)])
    x, y, z = a.load(3)
    r[0] = f.mpy(x, y) - f.mpy(-x, z - y)  # here: lies in \[0, 67092481\]
    return [f]


def two_limbs_in_a_word(fault):
    f, r, a = function([signed(15), signed(15 + fault)])
    pair = f.shufb(a[0], a[1], f.constant(LOW_HALVES))
    doubled = f.ah(pair, pair)
    r[0] = f.mpyhha(doubled, pair, f.mpy(doubled, pair))  # here: must lie in \[-32768, 32767\]
    return [f]


def wide_limb_packed_into_a_half(fault):
    f, r, a = function([unsigned(16), unsigned(16 + fault)])
    pair = f.shufb(a[0], a[1], f.constant(LOW_HALVES))
    r[0] = f.mpyhhu(pair, pair)  # here: it takes a number's lower bits for the whole
    return [f]


def halves_of_a_column(fault):
    f, r, a = function([unsigned(16), unsigned(16), unsigned(16), unsigned(16 + fault)], [unsigned(17)])
    x, y, carry, limb = a.load(4)
    column = f.mpyu(x, y) + carry + limb
    upper, lower = (f.shufb(column, column, f.constant(half)) for half in (UPPER_HALF, LOWER_HALF))
    r[0] = upper + lower  # here: a sum that may have wrapped
    return [f]


def carry_chain(fault):
    f, r, a = function([Claim(), Claim(), unsigned(30), unsigned(30)], [Claim()] * 2)
    w, x, y, z = a.load(4)
    r.store([w + x, y + z if fault else f.addx(y, z, f.cg(w, x))])
    return [f]


def swap_under_a_secret_mask(fault):
    f, r, a = function([signed(13), Claim.words(-4096, 4095 + fault), Claim()], [signed(13)])
    x, y = a[0] + 1 - 1, f.ori(a[1], 0) + 1 - 1  # here: lies in \[-4096, 4096\]
    pattern = f.selb(f.constant(range(16)), f.constant(range(16, 32)), f.rotmai(a[2], -31))
    r[0] = f.shufb(x, y, pattern)
    return [f]


def table_scan(fault):
    f, r, a = function([Claim()], [signed(13)])
    entries = [-4096, 17, 4095, -4097 if fault else 0, 1 << 20]
    table = f.table(b"".join(entry.to_bytes(4, signed=True) * 4 for entry in entries))
    start, digit = table.address, a[0]
    with f.loop(4) as loop:
        found, pointer = loop.carry(0, signed(13)), loop.carry(start)
        loop.update(found, f.selb(found, table.at(pointer)[0], f.ceq(digit, loop.remaining)))
        loop.update(pointer, pointer + 16)
    r[0] = loop.final(found)
    return [f]


def array_filled_by_a_loop(fault):
    f, r, a = function([Claim()], [unsigned(8)] * 4)
    word, start = a[0], r.address
    with f.loop(4 - fault) as loop:
        pointer = loop.carry(start)
        r.at(pointer)[0] = word & 255
        loop.update(pointer, pointer + 16)
    return [f]


def store_past_a_buffer(fault):
    f, r, a = function([Claim()], [Claim()] * 2)
    r[1 + fault] = a[0]  # here: it may reach offsets 32 to 32, outside r
    return [f]


def output_that_is_an_input(fault):
    f, r, a = function([unsigned(13)] * 2, [unsigned(26)] * 2)
    r[0] = f.mpy(a[0], a[1])
    r[1] = f.mpy(a[1 - fault], a[1])  # here: the multiply may drop bits
    return [f]


def argument_of_a_call(fault):
    callee, r, a = function([unsigned(14)], [unsigned(13)], "square")
    r[0] = callee.mpy(a[0], a[0]) >> 15
    f, r, a = function([unsigned(13)], [unsigned(13)])
    local = f.local(1)
    local[0] = a[0] + (8193 if fault else 8192)  # here: square's a\[0\] lies in \[8193, 16384\]
    f.call("square", local, local)
    f.call("square", r, local)
    return [f, callee]


def buffers_that_overlap_in_part(fault):
    callee, r, a = function([Claim()] * 2, [Claim()] * 2, "copy")
    r.store(a.load(2))
    f, r, a = function([Claim()] * 4, [Claim()] * 4)
    f.call("copy", r, a + (16 if fault else 32))
    return [f, callee]


def loop_that_may_be_skipped(fault):
    f, r, a = function([unsigned(13 + fault)], [unsigned(13)])
    first = a[0]
    with f.loop(f.scalar("count")) as loop:
        x = loop.carry(first, unsigned(14))
        loop.update(x, f.mpy(x, x) >> 15)
    r[0] = loop.final(x)
    return [f]


def marked_truncation(fault):
    f, r, a = function([unsigned(30)])
    quotient = f.mpyu(a[0], 12345)  # here: the multiply may drop bits
    r[0] = f.mpyu(quotient if fault else f.truncating(quotient), 3)
    return [f]


def garbage_in_an_unused_lane(fault):
    lanes = (Range(0, 8191), Range(0, 8191), None, None)
    f, r, a = function(
        [Claim(lanes)], [Claim((Range(0, 2**26),) * 2 + (Range(0, 2**32 - 1) if fault else None, None))]
    )
    r[0] = f.mpyu(a[0], a[0])  # here: the multiply may drop bits
    return [f]


def secret_index(fault):
    f, r, a = function([Claim(secret=bool(fault))])
    r[0] = (f.table(bytes(range(64))) + (a[0] & 48))[0]  # here: address depends on the content of a
    return [f]


def secret_count(fault):
    f = Function("f")
    with f.loop(f.scalar("count", secret=bool(fault))) as loop:
        x = loop.carry(1)
        loop.update(x, x ^ 5)
    f.returns(loop.final(x))
    return [f]


def secret_that_takes_two_passes_to_reach_an_index(fault):
    f, r, a = function([Claim()])
    key, table = a[0], f.table(bytes(range(64)))
    with f.loop(10) as loop:
        near, far = loop.carry(0), loop.carry(0)
        r[0] = (table + (near & 48))[0]  # here: the address depends on the content of a
        loop.update(near, far)
        loop.update(far, key if fault else far ^ 16)
    return [f]


def secret_in_a_public_result(fault):
    f, r, a = function([Claim(secret=False), Claim()], [Claim(secret=False)])
    r[0] = a[0] ^ (a[1] if fault else 1)
    return [f]


IDIOMS = [
    value
    for value in list(globals().values())
    if inspect.isfunction(value) and list(inspect.signature(value).parameters) == ["fault"]
]
# These faults show at an instruction that the scheduler made, and that has no line of the generator's.
ELSEWHERE = {
    wrapped_sum_that_is_stored: r"test_bounds.py:\d+: .*a sum that may have wrapped.*\n +a ",
    wrapped_sum_that_is_returned: r"test_bounds.py:\d+: .*a sum that may have wrapped.*\n +a ",
    carry_chain: r"test_bounds.py:\d+: .*a sum that may have wrapped.*\n +a ",
    table_scan: r"after an iteration of the loop lies in \[-4097, 4095\]",
    array_filled_by_a_loop: r"r\[3\] on return lies in",
    buffers_that_overlap_in_part: "copy's r and a may overlap without being equal",
    loop_that_may_be_skipped: r"r\[0\] on return lies in \[0, 16383\]",
    secret_count: r"the branch depends on count, which is secret.*\n *brn?z",
    secret_in_a_public_result: r"the public r\[0\] on return depends on the content of a",
}


@pytest.mark.parametrize("scheduled", [True, False], ids=["scheduled", "unscheduled"])
@pytest.mark.parametrize("idiom", IDIOMS)
def test_the_right_code_is_proved(idiom, scheduled):
    assert spulab.prove(small_kernel(*idiom(0), scheduled=scheduled)).failures == ()


@pytest.mark.parametrize("idiom", IDIOMS)
def test_the_planted_fault_is_named(idiom):
    proof = spulab.prove(small_kernel(*idiom(1)))
    assert not proof
    if idiom in ELSEWHERE:
        assert any(re.search(ELSEWHERE[idiom], str(failure)) for failure in proof.failures), proof.failures
        return
    lines, first = inspect.getsourcelines(idiom)
    ((number, cause),) = [(n, t.split("# here: ")[1]) for n, t in enumerate(lines, first) if "# here: " in t]
    here = [failure for failure in proof.failures if failure.instruction.endswith(f"test_bounds.py:{number}")]
    assert any(re.search(cause.strip(), failure.cause) for failure in here), proof.failures
    assert here[0].location == ("test_bounds.py", number)


def test_an_assumption_is_used_and_listed():
    f, r, a = function([unsigned(14)] * 2, [unsigned(14)])
    r[0] = f.assume(a[0] - a[1], Range(0, 16383), "a is sorted")
    proof = spulab.prove(small_kernel(f))
    assert proof and proof.assumptions == ("a is sorted", "no formula covers the values of f")
