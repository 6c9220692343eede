"""Runs stream.c on one to six SPUs, and shows where the bus stops it. It needs spu-gcc.

python examples/stream.py [PLOT.png]
"""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

import spulab

CHUNK_BYTES, CHUNKS = 16384, 120
DEGREES = (8, 32)
CLOCK, BUS_GB_PER_S = 3.2e9, 25.6


def run(program: spulab.Program, degree: int, spus: int) -> spulab.Cell:
    """Python is the PPE: it fills main memory, gives each SPU its part, and checks the results."""
    x = np.random.default_rng(0).random(CHUNKS * CHUNK_BYTES // 4, np.float32)
    host = spulab.Host(memory=x.nbytes)
    host.mem_write(0, x.astype(">f4").tobytes())
    cell, each = spulab.Cell([program] * spus, host=host), CHUNKS // spus
    cell.run([(number * each * CHUNK_BYTES, each) for number in range(spus)])
    results = np.frombuffer(host.mem_read(0, x.nbytes), ">f4")
    np.testing.assert_allclose(results, np.polyval(np.ones(degree + 1), x.astype(float)), rtol=1e-5)
    return cell


def gb_per_s(cell: spulab.Cell) -> float:
    return 2 * CHUNKS * CHUNK_BYTES / cell.cycles * CLOCK / 1e9


def plot(series: Mapping[int, Sequence[spulab.Cell]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for (degree, cells), style in zip(series.items(), ("o-", "s--"), strict=True):
        axes.plot(range(1, 7), [gb_per_s(cell) for cell in cells], style, label=f"degree {degree}")
    axes.axhline(BUS_GB_PER_S, color="grey", linestyle=":", label="the bus")
    axes.set(xlabel="SPUs", ylabel="GB/s, in and out", ylim=(0, 28))
    axes.legend(frameon=False, loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    series = {}
    print("| Degree | SPUs | Cycles | GB/s | The bus is busy |\n|--:|--:|--:|--:|--:|")
    for degree in DEGREES:
        program = spulab.load(Path(__file__).with_name("stream.c"), defines={"DEGREE": str(degree)})
        series[degree] = [run(program, degree, spus) for spus in range(1, 7)]
        for spus, cell in enumerate(series[degree], 1):
            print(f"| {degree} | {spus} | {cell.cycles:,} | {gb_per_s(cell):.1f} | {cell.bus_busy:.0%} |")
    if sys.argv[1:]:
        plot(series, sys.argv[1])


if __name__ == "__main__":
    main()
