"""The host's time for DMA and for several SPUs, as ratios to baselines that are measured in the same run.

The first two rows compare with the release of commit 3249cc5, so they need a git checkout.
"""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import spulab

RELEASE = "3249cc5"
ROUNDS = 5

_PUT = """
        wrch $MFC_LSA,$6; wrch $MFC_EAH,$0; wrch $MFC_EAL,$6
        wrch $MFC_Size,$7; wrch $MFC_TagID,$5; wrch $MFC_Cmd,$8
"""
_WAIT = "wrch $MFC_WrTagUpdate,$9; rdch $10,$MFC_RdTagStat"
_LOOP = """
_start: il $0,0; il $3,20000; il $4,1; il $5,0; ila $6,0x10000; il $7,128; il $8,0x20; il $9,2
        wrch $MFC_WrTagMask,$4
next:   {before}
        .rept 200; ai $20,$20,1; .endr
        {after}
        ai $3,$3,-1; brnz $3,next
        wrch $MFC_WrTagMask,$0; stop 0
"""
PROGRAMS = {
    "20,000 puts, one at a time": _LOOP.format(before=_PUT, after=_WAIT),
    "20,000 pairs of puts that overlap": _LOOP.format(before=f"{_PUT} xor $6,$6,$7 {_PUT}", after=_WAIT),
}
_COMPUTING = (
    "f: hbrr 2f,1f\n1: .rept 40; mpya $4,$4,$5,$3; rotqbyi $6,$6,4; .endr; ai $3,$3,-1\n2: brnz $3,1b; bi $0"
)


def best(work: Callable[[], object], rounds: int = ROUNDS) -> float:
    times = []
    for _ in range(rounds):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def dma_seconds(name: str) -> float:
    program = spulab.assemble(PROGRAMS[name])
    return best(lambda: spulab.Spu(program, host=spulab.Host(memory=1 << 17)).run(), 3)


def unpack_release(folder: Path) -> None:
    """As an installation lays it out."""
    package = folder / "spulab"
    package.mkdir()
    others = ["support", "isa", "simulator", "scheduler", "prover", "kernels"]
    for tree in [f"{RELEASE}:frontend"], [RELEASE, *others]:
        archive = subprocess.check_output(["git", "archive", *tree], cwd=Path(__file__).parents[1])
        subprocess.run(["tar", "x", "-C", package], input=archive, check=True)


def six_over_one() -> float:
    program = spulab.assemble(_COMPUTING)
    alone, cell = spulab.Spu(program), spulab.Cell([program] * 6)
    count = 2_000_000
    return best(lambda: cell.run([(count,)] * 6, call="f")) / best(lambda: alone.call("f", count))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        unpack_release(Path(folder))
        for name in PROGRAMS:
            environment = os.environ | {"PYTHONPATH": folder}
            released = float(subprocess.check_output([sys.executable, __file__, name], env=environment))
            print(f"{name}: {released / dma_seconds(name):.1f} times the release's speed", flush=True)
    print(f"Six SPUs that only compute: {six_over_one():.1f} times the time of one")


if __name__ == "__main__":
    if sys.argv[1:]:
        print(dma_seconds(sys.argv[1]))
    else:
        main()
