"""`montmul-N`: Montgomery's multiplication, with its checks and the figures that it is compared with."""

from __future__ import annotations

from collections.abc import Callable
from random import Random

from spulab.kernels.kernel import Call, Export, Kernel, Published
from spulab.kernels.suites.modular import streams
from spulab.kernels.suites.modular.layouts import MONTGOMERY, Layout
from spulab.kernels.suites.modular.montgomery import Montgomery
from spulab.kernels.suites.modular.streams import BOS, STREAMS, byte_size, draw, pack, unpack

_CYCLES_IN_BOS = {
    192: (159, 1188, 877),
    224: (237, 1188, 877),
    256: (300, 1188, 877),
    384: (719, 2092, 1610),
    512: (1560, 3275, 2700),
}
"""His own, then those that he gives for IBM's library as MPM and uMPM."""


def kernel(size: int, *, layout: Layout | None = None) -> Kernel:
    generator = Montgomery(size, layout or MONTGOMERY[size])
    big_r = 1 << generator.r_bits

    def set_up(call: Call, moduli: list[int]) -> tuple[int, bytes]:
        context = bytearray(generator.context_size)
        return call("montmul_setup_x4", context, pack(moduli, size)), bytes(context)

    def checker(function: str, inputs: int, right: Callable[..., bool]) -> Callable[[Call, Random], bool]:
        def check(call: Call, random: Random) -> bool:
            moduli = [m | 1 for m in draw(random, size)]
            status, context = set_up(call, moduli)
            numbers, result = [draw(random, size) for _ in range(inputs)], bytearray(byte_size(size))
            call(function, result, *(pack(number, size) for number in numbers), context)
            return status == 0 and all(map(right, unpack(result), moduli, *numbers))

        return check

    check_to_mont = checker("to_mont_x4", 1, lambda r, m, a: (r - a * big_r) % m == 0)

    def check_setup(call: Call, random: Random) -> bool:
        one_even = [m | 1 for m in draw(random, size)]
        one_even[random.randrange(STREAMS)] -= 1
        return set_up(call, one_even)[0] != 0 and check_to_mont(call, random)

    figures = list(map(Published, _CYCLES_IN_BOS.get(size, ()), (BOS, "IBM's MPM", "IBM's MPM (uMPM)")))
    return Kernel(
        f"montmul-{size}",
        f"Four Montgomery multiplications at once, modulo any odd numbers of up to {size} bits",
        generator.functions,
        [
            Export(
                "void montmul_x4(uint32_t *r, const uint32_t *a, const uint32_t *b, const uint32_t *ctx)",
                f"r = a b / R (mod m), below 2^{size}",
                checker("montmul_x4", 2, lambda r, m, a, b: (r * big_r - a * b) % m == 0),
                streams=STREAMS,
                published=figures[0] if figures else None,
                others=figures[1:],
                building_block=True,
            ),
            Export(
                "int montmul_setup_x4(uint32_t *ctx, const uint32_t *m)",
                "Fills ctx for four odd moduli. Returns 0, or has bit 3 - i set if modulus i is even",
                check_setup,
                streams=STREAMS,
                building_block=True,
            ),
            Export(
                "void to_mont_x4(uint32_t *r, const uint32_t *a, const uint32_t *ctx)",
                f"r = a R (mod m), below 2^{size}",
                check_to_mont,
                streams=STREAMS,
                building_block=True,
            ),
            Export(
                "void from_mont_x4(uint32_t *r, const uint32_t *a, const uint32_t *ctx)",
                "r = a / R (mod m), below m",
                checker("from_mont_x4", 1, lambda r, m, a: r < m and (r * big_r - a) % m == 0),
                streams=STREAMS,
                building_block=True,
            ),
        ],
        notes=f"{streams.notes(size)} R is 2^{generator.r_bits}. ctx is {generator.context_size} bytes.",
        defines={**streams.defines(size), "R_BITS": generator.r_bits, "CTX_BYTES": generator.context_size},
    )
