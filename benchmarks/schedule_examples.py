"""Compares `spulab schedule` with spu-gcc on the C examples, in simulated cycles.

Each example is compiled with both sets of flags, and both results are scheduled with `--no-alias`, which says
what the examples' `restrict` says. The speed-up is spu-gcc's better call over the scheduler's better one.

    python benchmarks/schedule_examples.py [NAME...] [--effort best] [--loops]
"""

from __future__ import annotations

import argparse
import statistics
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import spulab
from spulab.isa.assembler.driver import SourceOptions
from spulab.scheduling.subjects import compiled

EXAMPLES = Path(__file__).parent.parent / "examples" / "intrinsics"
FLAGS = (("-O3",), ("-O3", "-funroll-loops", "-fmodulo-sched"))
BUFFER = 16384
"""The most that one DMA transfer moves, and so the usual unit of work. The largest buffer has this size."""


def floats(size: int) -> NDArray[np.float32]:
    return np.random.default_rng(size).uniform(-1.5, 1.5, size // 4).astype(np.float32)


def words(size: int) -> NDArray[np.uint32]:
    return np.random.default_rng(size).integers(0, 1 << 32, size // 4, np.uint32)


def crc_table() -> NDArray[np.uint32]:
    entries = [zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)]
    return np.repeat(np.array(entries, np.uint32), 4)


WORKLOADS: dict[str, Callable[[], tuple[Any, ...]]] = {
    "blend": lambda: (words(BUFFER), words(BUFFER)[::-1].copy(), BUFFER // 16),
    "chacha20": lambda: (words(BUFFER), words(BUFFER), words(64), BUFFER // 256),
    "colour": lambda: (words(BUFFER), words(BUFFER), BUFFER // 16),
    "crc32": lambda: (words(BUFFER), crc_table(), BUFFER // 16),
    "fft_stage": lambda: (floats(BUFFER), floats(BUFFER), floats(BUFFER // 2), BUFFER // 64),
    "fir": lambda: (floats(BUFFER), floats(BUFFER), floats(64), BUFFER // 16 - 4),
    "mandelbrot": lambda: (words(1024), floats(1024), floats(1024)[::-1].copy(), 16, 100),
    "matmul": lambda: (floats(BUFFER), floats(BUFFER), floats(BUFFER)[::-1].copy(), 64),
    "motion": lambda: (words(1024), words(256), words(16 * 128), 8, 64),
    "nbody": lambda: (floats(48), floats(BUFFER), floats(16), BUFFER // 64),
    "saxpy": lambda: (floats(BUFFER), floats(BUFFER), 0.75, BUFFER // 64),
    "sha256": lambda: (words(128), words(BUFFER), words(1024), BUFFER // 256),
    "sort16": lambda: (words(BUFFER), words(BUFFER), BUFFER // 64),
    "transpose": lambda: (words(BUFFER), words(BUFFER), 64),
    "vertices": lambda: (floats(BUFFER), floats(BUFFER), floats(64), BUFFER // 48),
}


class Trial(NamedTuple):
    """One example under one set of flags."""

    before: int
    after: int
    scheduled: spulab.Scheduled
    seconds: float


def called(name: str, assembly: str, results: int) -> tuple[spulab.Run, list[bytes]]:
    """The run, and all that it computed."""
    arguments = WORKLOADS[name]()
    spu = spulab.Spu(spulab.assemble(assembly))
    run = spu.call(name, *arguments)
    buffers = [argument.tobytes() for argument in arguments if isinstance(argument, np.ndarray)]
    return run, [spu.regs[3].tobytes() if results else b"", *buffers]


def trial(name: str, flags: tuple[str, ...], effort: str = "default") -> Trial:
    assembly, _, results, _ = compiled(str(EXAMPLES / f"{name}.c"), SourceOptions(), list(flags))
    start = time.process_time()
    scheduled = spulab.schedule(assembly, name=f"{name}.s", no_alias=True, results=results, effort=effort)
    seconds = time.process_time() - start
    (before, expected), (after, found) = (
        called(name, text, (results or {})[name]) for text in (assembly, scheduled.text)
    )
    if found != expected:
        raise SystemExit(f"{name} {' '.join(flags)}: the scheduled code computes something else")
    if {warning.kind for warning in after.warnings} - {warning.kind for warning in before.warnings}:
        raise SystemExit(f"{name} {' '.join(flags)}: {after.warnings[0]}")
    assert before.call_cycles and after.call_cycles
    return Trial(before.call_cycles, after.call_cycles, scheduled, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--effort", default="default")
    parser.add_argument("--loops", action="store_true", help="list every loop")
    options = parser.parse_args()
    print(f"{'':12}{'spu-gcc':>18}{'scheduled':>20}")
    print(f"{'':12}{'-O3':>9}{'unrolled':>9} {'-O3':>10}{'unrolled':>9}  speed-up  CPU s")
    speed_ups, from_plain, loops = [], [], []
    for name in options.names:
        plain, unrolled = (trial(name, flags, options.effort) for flags in FLAGS)
        best = min(plain, unrolled, key=lambda each: each.after)
        speed_ups.append(min(plain.before, unrolled.before) / best.after)
        from_plain.append(min(plain.before, unrolled.before) / plain.after)
        print(
            f"{name:12}{plain.before:9}{unrolled.before:9} {plain.after:10}{unrolled.after:9}"
            f"{speed_ups[-1]:10.2f}{best.seconds:7.1f}"
        )
        for each in (plain, unrolled):
            for loop in (loop for function in each.scheduled.functions for loop in function.loops):
                loops.append(loop)
                if options.loops:
                    print(
                        f"    {loop.label}: {loop.before:g} -> {loop.after:.4g}, bound {loop.bound:.4g}"
                        f" ({loop.limit}), {loop.stages} stages x {loop.unrolling}, set-up {loop.setup}",
                        loop.note,
                    )
    print(f"geometric mean {statistics.geometric_mean(speed_ups):.3f}", end="")
    print(f" ({statistics.geometric_mean(from_plain):.3f} from -O3 alone)")
    for name, share, cycles in (("5% or one cycle", 0.05, 1), ("1%", 0.01, 0)):
        near = sum(loop.after <= loop.bound + max(share * loop.bound, cycles) for loop in loops)
        print(f"{near} of {len(loops)} loops are within {name} of their bound")


if __name__ == "__main__":
    main()
