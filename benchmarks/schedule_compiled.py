"""The time that `spulab.schedule` takes for hard code from spu-gcc, which this needs.

The baseline is the block of 2,500 instructions of schedule_scaling.py, in the same run. Of GCC's torture
programs it takes those that are known to be hard, or with --all every one, and shows the slowest functions.
"""

from __future__ import annotations

import contextlib
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from schedule_scaling import SIZES, measure

import spulab
from spulab.support.toolchain import require_toolchain, toolchain_sources

HARD = ("pr92904", "builtin-bitops-1", "pr51581-1", "20030914-1", "pr65401")


def assembly(source: Path, level: str = "-O2") -> str:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "a.s")
        require_toolchain("this benchmark").run("gcc", level, "-w", "-S", source, "-o", output)
        return output.read_text("latin-1")


def seconds(text: str, functions: list[str] | None = None) -> float:
    start = time.process_time()
    spulab.schedule(text, functions=functions)
    return time.process_time() - start


def torture_programs() -> Iterator[tuple[str, str]]:
    sources = toolchain_sources()
    for source in sorted(sources.glob("gcc/gcc/testsuite/gcc.c-torture/execute/*.c")) if sources else ():
        if source.stem not in HARD and "--all" not in sys.argv:
            continue
        with contextlib.suppress(spulab.SpuError):  # A few are not for the SPU.
            text = assembly(source)
            spulab.assemble(text, allow_undefined=True)
            yield source.name, text


def slowest_function(text: str) -> tuple[float, str]:
    """Without the time for reading and checking the rest of its file."""
    names, reading = spulab.assemble(text, allow_undefined=True).functions, seconds(text, [])
    return max((seconds(text, [name]) - reading, name) for name in names)


def main() -> None:
    baseline = measure(SIZES[0]).seconds

    def show(title: str, taken: float) -> None:
        print(f"{title:<44}{taken:6.1f} s{taken / baseline:6.2f}x", flush=True)

    show(f"a block of {SIZES[0]:,} instructions", baseline)
    show("butterflies.c", seconds(assembly(Path(__file__).parent / "programs" / "butterflies.c", "-O3")))
    programs = list(torture_programs())
    if len(programs) > len(HARD):
        programs.sort(key=lambda program: -seconds(program[1]))
    for name, text in programs[: 4 * len(HARD)]:
        taken, function = slowest_function(text)
        show(f"{function} in {name}", taken)


if __name__ == "__main__":
    main()
