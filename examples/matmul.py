"""A 64 x 64 single-precision matrix product: `spulab bench matmul.py`.

The work is 65,536 `fma`, and so as many cycles of the even pipe. All else has to fit the odd pipe, or be
rare. A tile of 4 rows by 16 columns stays in registers, so each quadword of B serves four `fma`, and so does
each element of A. The whole of k is written out, and one iteration does a row of tiles.
"""

from __future__ import annotations

from random import Random

import numpy as np

from spulab.kernels import Buffer, Call, Claim, Export, Function, Kernel, Published, Value

SIZE = 64
ROW_BYTES, ROW_QUADWORDS = 4 * SIZE, SIZE // 4
TILE_ROWS, TILE_QUADWORDS = 4, 4


def matmul() -> Function:
    f = Function("matmul")
    c = f.pointer("c", SIZE * ROW_BYTES, reads=False, writes=True, secret=False, apart=True)
    a, b = (f.pointer(name, SIZE * ROW_BYTES, secret=False) for name in "ab")
    halves = b, b.at(b.address + SIZE // 2 * ROW_BYTES)
    with f.loop(SIZE // TILE_ROWS) as loop:
        a_rows, c_rows = (loop.carry(matrix.address, Claim(secret=False)) for matrix in (a, c))
        for column in range(0, ROW_QUADWORDS, TILE_QUADWORDS):
            for (row, quadword), total in tile(f, a.at(a_rows), halves, column).items():
                c.at(c_rows)[row * ROW_QUADWORDS + column + quadword] = total
        for rows in (a_rows, c_rows):
            loop.update(rows, rows + TILE_ROWS * ROW_BYTES)
    return f


def tile(f: Function, a: Buffer, halves: tuple[Buffer, Buffer], column: int) -> dict[tuple[int, int], Value]:
    """A load reaches 8 KiB from its register, so B has a pointer for each half."""
    sums: dict[tuple[int, int], Value] = {}
    for first in range(0, SIZE, 4):
        elements = [a[row * ROW_QUADWORDS + first // 4] for row in range(TILE_ROWS)]
        for k in range(first, first + 4):
            half, within = divmod(k, SIZE // 2)
            b_row = (halves[half] + 16 * (within * ROW_QUADWORDS + column)).load(TILE_QUADWORDS)
            for row, four in enumerate(elements):
                factor = f.shufb(four, four, 0x00010203 + 0x04040404 * (k % 4))
                for quadword, numbers in enumerate(b_row):
                    place = row, quadword
                    sums[place] = f.fma(factor, numbers, sums[place]) if k else f.fm(factor, numbers)
    return sums


def check(call: Call, random: Random) -> bool:
    """Small integers, whose products and sums are exact."""
    a, b = np.array(random.choices(range(-99, 100), k=2 * SIZE * SIZE), ">f4").reshape(2, SIZE, SIZE)
    c = bytearray(SIZE * ROW_BYTES)
    call("matmul", c, a.tobytes(), b.tobytes())
    return bool((np.frombuffer(c, ">f4").reshape(SIZE, SIZE) == a @ b).all())


KERNEL = Kernel(
    "matmul",
    "A 64 x 64 single-precision matrix product",
    lambda: [matmul()],
    [
        Export(
            "void matmul(float *c, const float *a, const float *b)",
            "c = a b, all in row order.",
            check,
            published=Published(65_670, "Alvaro, Kurzak and Dongarra 2009: 99.80% of the peak"),
        )
    ],
)
