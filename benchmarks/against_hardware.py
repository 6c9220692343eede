"""Compares the timing model with what was measured on a PS3. With `--all` it prints every point.

The measurements are CellGov's (github.com/RoyalAce22/CellGov, MIT or Apache-2.0), but for two loops of
cellmark's (github.com/sagemono/cellmark).
"""

from __future__ import annotations

import statistics
import struct
import sys
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import spulab

LOOPS = tomllib.loads((Path(__file__).parents[1] / "tests" / "simulator" / "ps3-loops.toml").read_text())

GET, PUT, LIST = 0x40, 0x20, 0x04
GETLLAR, PUTLLC, PUTLLUC = 0xD0, 0xB4, 0xB0
BUFFER, ELEMENTS = 0x10000, 0x8000
EMPTY_WAIT = 80
"""What the probes take with nothing queued. Most of it is their own."""
TICKING = spulab.PROCESSORS["cbe"].changed(cycles_per_tick=1)

# spu_dma_timing, by size: a get, a get 16 bytes into its line, and the same two as puts.
SINGLE = {
    16: (562, 551, 352, 346),
    32: (555, 539, 346, 350),
    64: (554, 541, 346, 352),
    128: (545, 561, 348, 381),
    256: (559, 586, 388, 399),
    512: (615, 612, 409, 428),
    1024: (658, 696, 478, 484),
    2048: (782, 979, 595, 614),
    4096: (1296, 1420, 880, 909),
    8192: (2230, 2281, 1450, 1478),
    16384: (4080, 4136, 2594, 2618),
}
# spu_dma_contention: 1, 2, 4, 8 and 16 commands, or as many elements of one list.
SEVERAL = {
    (GET, 1024): (825, 825, 1395, 2290, 4175),
    (GET, 16384): (4170, 7865, 15320, 30195, 60280),
    (PUT, 1024): (515, 635, 920, 1510, 2615),
    (PUT, 16384): (2620, 4920, 9480, 18650, 37400),
    (GET | LIST, 128): (570, 640, 745, 975, 1425),
    (GET | LIST, 1024): (715, 835, 1365, 2300, 4220),
    (GET | LIST, 4096): (1360, 2295, 4160, 7880, 15040),
    (PUT | LIST, 1024): (515, 645, 925, 1510, 2725),
}
# spu_dma_contention: so many gets of such a size, with one to six SPUs in all on the bus.
CONTENDED = {
    (1, 16384): (4152, 4772, 6469, 8212, 10582, 12474),
    (16, 4096): (15365, 17430, 24115, 31180, 37975, 44845),
    (1, 1024): (728, 834, 915, 1222, 1608, 2091),
}
ATOMIC = {GETLLAR: 215, PUTLLC: 215, PUTLLUC: 191}
NAMES = {GET: "get", PUT: "put", GET | LIST: "getl element", PUT | LIST: "putl element"}
NAMES |= {GETLLAR: "getllar", PUTLLC: "putllc", PUTLLUC: "putlluc"}

WAIT = "il $9,4; wrch $MFC_WrTagMask,$9; il $9,2; wrch $MFC_WrTagUpdate,$9; rdch $9,$MFC_RdTagStat\n"
ATOMIC_WAIT = "rdch $9,$MFC_RdAtomicStat\n"


class Row(NamedTuple):
    name: str
    ps3: int
    model: float


def loop_cycles(loop: Mapping[str, Any], engine: str = "auto") -> float:
    """Of one iteration, once the loop is steady."""
    program = spulab.assemble(f"""
        f:   il $4,0; il $9,0; lr $8,$3
             {"hbrr back,top" if loop["hinted"] else "lnop"}
             br top
             .org 128 + {loop["offset"]}
        top: {loop["body"]}
        out: bi $0
    """)
    long, short = (spulab.Spu(program, engine=engine).call("f", count).cycles for count in (300, 100))
    return (long - short) / 200


def command(opcode: int, local: int, effective: int, size: int) -> str:
    values = (local, 0, effective, size, 2, opcode)
    loads = [f"ila ${10 + n},{value}" for n, value in enumerate(values)]
    return "; ".join([*loads, *(f"wrch $ch{16 + n},${10 + n}" for n in range(6))]) + "\n"


def timed(code: str, engine: str, before: str = "", elements: bytes = b"") -> int:
    source = f"f: {before} .align 7; rdch $3,$SPU_RdDec; {code} rdch $4,$SPU_RdDec; sf $3,$4,$3; bi $0"
    spu = spulab.Spu(spulab.assemble(source), cpu=TICKING, engine=engine, host=spulab.Host(memory=1 << 20))
    spu.mem_write(ELEMENTS, elements)
    return spu.call("f").value


def dma_rows(engine: str = "auto") -> list[Row]:
    own = EMPTY_WAIT - timed(WAIT, engine)
    rows = [
        Row(name, ps3, timed(code + WAIT, engine, "", table) + own) for name, ps3, code, table in _frames()
    ]
    reserve = command(GETLLAR, BUFFER, 0, 128) + ATOMIC_WAIT
    for opcode, ps3 in ATOMIC.items():
        rows.append(
            Row(NAMES[opcode], ps3, timed(command(opcode, BUFFER, 0, 128) + ATOMIC_WAIT, engine, reserve))
        )
    return rows


def _frames() -> Iterator[tuple[str, int, str, bytes]]:
    for size, times in SINGLE.items():
        for (opcode, offset), ps3 in zip(((GET, 0), (GET, 16), (PUT, 0), (PUT, 16)), times, strict=True):
            yield (
                f"{NAMES[opcode]} of {size} at +{offset}",
                ps3,
                command(opcode, BUFFER + offset, offset, size),
                b"",
            )
    for (opcode, size), series in SEVERAL.items():
        for count, ps3 in zip((1, 2, 4, 8, 16), series, strict=True):
            name = f"{count} {NAMES[opcode]} of {size}"
            if opcode & LIST:
                elements = b"".join(struct.pack(">II", size, n * size) for n in range(count))
                yield name, ps3, command(opcode, BUFFER, ELEMENTS, len(elements)), elements
            else:
                offsets = (n % 8 * size for n in range(count))
                yield name, ps3, "".join(command(opcode, BUFFER + at, at, size) for at in offsets), b""


def bus_rows(engine: str = "auto") -> list[Row]:
    """The others repeat a get of 16 KiB, a get of a line and a wait. A time is the mean of several starts."""
    own = EMPTY_WAIT - timed(WAIT, engine)
    traffic = command(GET, BUFFER, 0, 16384) + command(GET, ELEMENTS, 0, 128) + WAIT
    other = spulab.assemble(f"f: {traffic} br f")
    rows = []
    for (count, size), series in CONTENDED.items():
        gets = "".join(command(GET, BUFFER + n * size, n * size, size) for n in range(count))
        probe = spulab.assemble(f"""f: ai $3,$3,-1; brnz $3,f; .align 7
            rdch $3,$SPU_RdDec; {gets} {WAIT} rdch $4,$SPU_RdDec; sf $3,$4,$3; bi $0""")
        for spus, ps3 in enumerate(series, 1):
            times = []
            for delay in range(1000, 2000, 125):
                programs, host = [probe] + [other] * (spus - 1), spulab.Host(memory=1 << 20)
                cell = spulab.Cell(programs, cpu=TICKING, engine=engine, host=host)
                cell.start([(delay,)] * spus, call="f")
                times.append(cell.wait_for_stop(0).value + own)
            rows.append(Row(f"{count} get of {size}, {spus} SPUs", ps3, round(statistics.mean(times))))
    return rows


def loop_rows() -> list[Row]:
    return [Row(name, loop["ps3"], loop_cycles(loop)) for name, loop in LOOPS.items()]


def summary() -> str:
    lines = ["| Measured on a PS3 | Points | Exact | Within 10% | Mean error |", "|---|--:|--:|--:|--:|"]
    tables = {"Small loops": loop_rows, "DMA and atomic commands": dma_rows, "Gets on a shared bus": bus_rows}
    for title, measure in tables.items():
        rows = measure()
        errors = [abs(row.model / row.ps3 - 1) for row in rows]
        near = sum(error <= 0.1 for error in errors)
        lines.append(
            f"| {title} | {len(rows)} | {errors.count(0)} | {near} | {statistics.mean(errors):.2%} |"
        )
    return "\n".join(lines)


if __name__ == "__main__":
    for row in (*loop_rows(), *dma_rows(), *bus_rows()) if "--all" in sys.argv else ():
        print(f"{row.name:<28} {row.ps3:>7,} {row.model:>9,g} {row.model / row.ps3 - 1:+7.1%}")
    print(summary())
