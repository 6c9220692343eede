import pytest
from helpers.monitor import ContractError, Monitor
from helpers.small_kernels import small_kernel

from spulab.kernels import Claim, Function, Range


def words(value):
    return value.to_bytes(4, signed=True) * 4


@pytest.fixture(scope="module")
def monitor():
    f = Function("f")
    r = f.pointer("r", 16, reads=False, writes=True, after=[Claim.words(-50, 100)])
    a = f.pointer("a", 16, before=[Claim.words(-100, 100)])
    first = f.assume(a[0] + 1, Range(-70, 101), "a is not very small")
    with f.loop(f.scalar("count", within=Range(0, 20))) as loop:
        x = loop.carry(first, Claim.words(-100, 110, name="x"))
        loop.update(x, x + 1)
    r[0] = loop.final(x)
    kernel = small_kernel(f, scheduled=False)
    return Monitor(kernel.program, kernel.contracts)


def test_a_run_within_the_contract_gives_its_result(monitor):
    result = bytearray(16)
    monitor("f", result, words(-9), 3)
    assert result == words(-5)


@pytest.mark.parametrize(
    ("a", "count", "message"),
    [
        (101, 0, r"lane 0 of a\[0\] on entry is 101, outside -100 to 100"),
        (0, 21, "lane 0 of count is 21"),
        (-80, 0, "a is not very small, is -79"),
        (100, 20, "x at the loop's head is 111"),
        (-60, 1, r"r\[0\] on return is -58"),
    ],
)
def test_each_kind_of_claim_is_asserted(monitor, a, count, message):
    with pytest.raises(ContractError, match=message):
        monitor("f", bytearray(16), words(a), count)
