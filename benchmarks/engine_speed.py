"""The simulator's speed, as ratios to baselines that are measured in the same run. Cycle counting is on.

Times are the process's processor time. Each is the best of several rounds, in which the two sides take turns.
The scalar rows need spu-gcc and the host's gcc.
"""

from __future__ import annotations

import ctypes
import functools
import multiprocessing
import resource
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

import spulab
from spulab.kernels.packaging.build import build
from spulab.support.toolchain import find_toolchain

SCALAR_SOURCE = Path(__file__).parent / "programs" / "scalar.c"
SCALAR, POINT = bytes(range(32)), bytes(range(9, 41))
ROUNDS = 15


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    start = time.process_time()
    for _ in range(repeats):
        work()
    return (time.process_time() - start) / repeats


def race(ours: Callable[[], object], baseline: Callable[[], object], repeats: int) -> tuple[float, float]:
    rounds = [(seconds(ours, repeats), seconds(baseline, repeats)) for _ in range(ROUNDS)]
    return min(first for first, _ in rounds), min(second for _, second in rounds)


def row(work: str, ours: float, baseline: float, cycles: int) -> str:
    times = f"{ours * 1e3:10.3f} ms {baseline * 1e3:10.3f} ms"
    return f"{work:<48}{times} {ours / baseline:6.2f}x {cycles / ours / 1e6:9.1f} M cycles/s"


def warm_x25519(kernel: str) -> str:
    spu, result = spulab.Spu(build(kernel).program), bytearray(32)
    private, public = X25519PrivateKey.from_private_bytes(SCALAR), X25519PublicKey.from_public_bytes(POINT)
    simulate = functools.partial(spu.call, "crypto_scalarmult", result, SCALAR, POINT)
    seconds(simulate, 500)
    assert result == private.exchange(public)
    times = race(simulate, functools.partial(private.exchange, public), 100)
    return row(f"warm {kernel}, against cryptography", *times, simulate().cycles)


def scalar_code() -> Iterator[str]:
    if not (find_toolchain() and shutil.which("gcc")):
        yield "scalar C: skipped, since it needs spu-gcc and gcc"
        return
    spu = spulab.Spu(spulab.load(SCALAR_SOURCE))
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "scalar.so")
        subprocess.run(["gcc", "-O2", "-shared", "-fPIC", SCALAR_SOURCE, "-o", library], check=True)
        host = ctypes.CDLL(str(library))
    for name in ("sort", "hash_table", "interpreter"):
        simulate, native = functools.partial(spu.call, name, 10), functools.partial(host[name], 10)
        seconds(simulate, 5)
        assert simulate().value == native() % 2**32
        yield row(f"{name} in C, against gcc -O2", *race(simulate, native, 1), simulate().cycles)


def _first_run(assembly: str, engine: str) -> tuple[float, int]:
    program = spulab.assemble(assembly)
    spu = spulab.Spu(program, engine=engine)
    return seconds(lambda: spu.call("crypto_scalarmult", bytearray(32), SCALAR, POINT)), spu.cycles


def first_x25519() -> str:
    """Each run has a new process, so it pays for decoding, timing, loading LLVM and translating."""
    assembly = build("x25519-paper").assembly()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        runs = [pool.submit(_first_run, assembly, engine).result() for engine in ("auto", "reference") * 3]
    (ours, cycles), (baseline, _) = min(runs[::2]), min(runs[1::2])
    return row("first x25519-paper, against the reference engine", ours, baseline, cycles)


def memory_over_a_long_run() -> str:
    spu = spulab.Spu(spulab.assemble("f: ai $3,$3,-1; stqd $3,-16($1); brnz $3,f; bi $0"), max_cycles=10**11)
    spu.call("f", 10**6)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    cycles = spu.call("f", 5 * 10**8).cycles
    after = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"peak memory after {cycles:,} more cycles: {after / before:.3f}x"


def main() -> None:
    print(memory_over_a_long_run(), flush=True)
    print(f"{'':<48}{'simulator':>13} {'baseline':>13}   ratio")
    for kernel in ("x25519-paper", "x25519"):
        print(warm_x25519(kernel), flush=True)
    for line in scalar_code():
        print(line, flush=True)
    print(first_x25519())


if __name__ == "__main__":
    main()
