"""Shows that assembling and disassembling ten times the input takes about ten times as long.

Times are of the process's CPU, the better of two; `--memory` compares peak memory too. Exits 1 if a
ratio is above 15.
"""

from __future__ import annotations

import random
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

from rich.console import Console
from rich.table import Table

import spulab
from spulab.isa import Cs
from spulab.isa.linking.elf import read_executable, write_executable

SMALL, LARGE = 6_000, 60_000
WORST_RATIO = 15

Job = Callable[[], object]


def generated(count: int) -> str:
    rng = random.Random(count)
    forms = ("mpya ${},${},${},${}", "a ${},${},${}", "lqd ${},32(${})", "rotmi ${},${},-13  # carry")
    return "\n".join(rng.choice(forms).format(*rng.sample(range(128), 4)) for _ in range(count))


def with_labels(count: int) -> str:
    return "\n".join(f"f{n}: brnz $3,f{(n + 7) % (count // 2)}\nila $4,f{n}+4" for n in range(count // 2))


def with_macros(count: int) -> str:
    macro = ".macro step r\nai $\\r,$\\r,1\n1: brnz $\\r,1b\n.endm\n"
    return macro + "\n".join(f"step {n % 128}" for n in range(count // 2))


def with_defines(count: int) -> str:
    return "#define SUM $3\n#define ADD(x) a SUM,SUM,$x\n" + "\n".join(
        f"ADD({n % 128})" for n in range(count)
    )


def assembling(source: Callable[[int], str], name: str, count: int) -> Job:
    return partial(spulab.assemble, source(count), name=name)


def through_elf(count: int) -> Job:
    program = spulab.assemble(with_labels(count))
    return lambda: read_executable(write_executable(program), "a.elf")


def disassembling(count: int) -> Job:
    code = spulab.assemble(generated(count)).segments[0].data
    return lambda: [f"{instruction.mnemonic} {instruction.op_str}" for instruction in Cs().disasm(code, 0)]


JOBS: dict[str, Callable[[int], Job]] = {
    "assemble generated code": partial(assembling, generated, "a.s"),
    "assemble labels and branches": partial(assembling, with_labels, "a.s"),
    "assemble macro calls": partial(assembling, with_macros, "a.s"),
    "assemble C macro calls": partial(assembling, with_defines, "a.S"),
    "write and read ELF": through_elf,
    "disassemble": disassembling,
}


def seconds(job: Job, runs: int = 1) -> float:
    times = []
    for _ in range(2):
        started = time.process_time()
        for _ in range(runs):
            job()
        times.append((time.process_time() - started) / runs)
    return min(times)


def peak_bytes(job: Job) -> int:
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main() -> int:
    table = Table("Job", f"{SMALL:,} instructions", f"{LARGE:,}", "Time", "Memory")
    ratios = []
    for name, make in JOBS.items():
        small, large = make(SMALL), make(LARGE)
        # Both are timed over about as long, or the short one would find the quieter moments.
        short, long = seconds(small, LARGE // SMALL), seconds(large)
        memory = peak_bytes(large) / peak_bytes(small) if "--memory" in sys.argv else 0
        ratios += [long / short, memory]
        table.add_row(
            name,
            f"{short:.2f} s",
            f"{long:.2f} s",
            f"x{long / short:.1f}",
            f"x{memory:.1f}" if memory else "-",
        )
    Console().print(table)
    return int(max(ratios) > WORST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
