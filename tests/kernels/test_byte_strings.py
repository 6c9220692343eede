from random import Random

import pytest

from spulab import Hook, Spu
from spulab.kernels import Export, Kernel
from spulab.kernels.builder import Function
from spulab.kernels.byte_strings import load_bytes, store_bytes
from spulab.kernels.packaging.build import build

AREA = 0x30000


def copier(size, stored):
    f = Function("copy")
    to, source = f.pointer("to", stored, writes=True, aligned=False), f.pointer("source", size, aligned=False)
    store_bytes(to, load_bytes(source, size))
    export = Export("void copy(char *to, const char *source)", "", lambda call, random: True)
    return Spu(build(Kernel("copy", "", lambda: [f], [export])).program)


@pytest.mark.parametrize(("size", "stored"), [(16, 16), (32, 32), (64, 64), (1, 16), (20, 32)])
def test_a_copy_between_any_two_alignments_touches_only_its_own_quadwords(size, stored):
    spu, noise, touched = copier(size, stored), Random(0).randbytes(256), set()
    spu.hook_add(
        Hook.MEM_READ | Hook.MEM_WRITE,
        lambda spu, kind, at, *_: touched.add(at - AREA),
        begin=AREA - 64,
        end=AREA + 320,
    )
    for source in range(16):
        for to in range(128, 144):
            spu.mem_write(AREA, noise)
            touched.clear()
            spu.call("copy", AREA + to, AREA + source)
            after = spu.mem_read(AREA, 256)
            assert after[: to + size] == noise[:to] + noise[source : source + size]
            assert after[to + stored :] == noise[to + stored :]
            assert touched == {at & -16 for at in (*range(source, source + size), *range(to, to + stored))}
