"""Compares limb layouts for the four-stream kernels, and says whether the one that is kept is still the best.

    python benchmarks/modular_layouts.py [KERNEL...]

With no names it takes the kernels that Bos measured. The even pipe bounds all of this code, so the layouts
are ranked by their even-pipe instructions, and the first few are scheduled, run and checked. Exits 1 if one
of them beats the layout in kernels/suites/modular/layouts.py by more than a hundredth.
"""

from __future__ import annotations

import argparse
import contextlib
import itertools
import sys
from collections.abc import Callable, Iterator
from functools import partial

from spulab.isa.processor import CBE, EVEN
from spulab.kernels.builder import finish
from spulab.kernels.kernel import Kernel
from spulab.kernels.limbs.limb import LimbOverflow
from spulab.kernels.packaging.build import build
from spulab.kernels.packaging.catalogue import find_kernel
from spulab.kernels.packaging.harness import Harness
from spulab.kernels.suites.modular import modmul, montmul
from spulab.kernels.suites.modular.layouts import FOLDING, MONTGOMERY, Layout
from spulab.scheduler.generated.usage import without_dead_code
from spulab.scheduler.ir.operations import Op
from spulab.support.errors import SpuError

MEASURED_BY_BOS = [
    *(f"modmul-p{bits}" for bits in FOLDING),
    *(f"montmul-{size}" for size in (192, 224, 256, 384, 512)),
]
WIDTHS = range(15, 10, -1)
CUTS = [(), *((k,) for k in range(2, 9)), *itertools.product(range(2, 5), range(2, 7))]
BLOCK_LIMBS = (3.5, 11)
"""Smaller blocks cost more in differences than they save, and larger ones are worth cutting again."""
TOLERANCE = 1.01

Generator = Callable[..., Kernel]


def even_instructions(kernel: Kernel) -> int:
    steps = without_dead_code(finish(kernel.generate()[0]).body, set())
    return sum(isinstance(step, Op) and CBE.pipe_of(step.definition) == EVEN for step in steps)


def widest_limbs(generator: Generator, centred: bool) -> Iterator[Layout]:
    """The schoolbook layout with the widest limbs whose columns fit."""
    for bits in WIDTHS:
        with contextlib.suppress(LimbOverflow):
            generator(layout=Layout(bits, (), centred)).generate()
            yield Layout(bits, (), centred)
            return


def ranked_layouts(generator: Generator, size: int) -> list[tuple[int, Layout]]:
    ranked = []
    for plain in (*widest_limbs(generator, False), *widest_limbs(generator, True)):
        for blocks in CUTS:
            limbs = size / plain.bits
            for count in blocks:
                limbs /= count
            if not blocks or BLOCK_LIMBS[0] <= limbs <= BLOCK_LIMBS[1]:
                layout = plain._replace(blocks=blocks)
                with contextlib.suppress(LimbOverflow):
                    ranked.append((even_instructions(generator(layout=layout)), layout))
    return sorted(ranked)


def call_cycles(kernel: Kernel) -> int | None:
    """None if the code keeps more values than a stack frame holds, scheduled or not."""
    try:
        build(kernel, scheduled=False)
        built = build(kernel)
    except SpuError:
        return None
    right, call = Harness(built).check(kernel.exports[0])
    if not right:
        raise SystemExit(f"{kernel.name} gives a wrong result")
    return call.call_cycles


def compare(name: str, finalists: int) -> bool:
    find_kernel(name)
    number = int(name.rpartition("-")[2].removeprefix("p"))
    family, table = (montmul, MONTGOMERY) if name.startswith("montmul") else (modmul, FOLDING)
    generator, kept = partial(family.kernel, number), table[number]

    print(f"{name}\n  {'layout':<50}{'even pipe':>10}{'call_cycles':>13}")
    measured: dict[Layout, int] = {}
    for instructions, layout in ranked_layouts(generator, number):
        shown = ""
        if len(measured) < finalists or layout == kept:
            cycles = call_cycles(generator(layout=layout))
            shown = f"{cycles:,}" if cycles else "does not fit"
            measured |= {layout: cycles} if cycles else {}
        print(f"  {layout!s:<50}{instructions:>10,}{shown:>13}{'  kept' * (layout == kept)}", flush=True)
    return kept in measured and measured[kept] <= TOLERANCE * min(measured.values())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kernels", nargs="*", default=MEASURED_BY_BOS, metavar="KERNEL")
    parser.add_argument("--finalists", type=int, default=3, help="how many layouts to schedule and run")
    options = parser.parse_args()
    if strangers := [name for name in options.kernels if not name.startswith(("montmul-", "modmul-"))]:
        parser.error(f"{strangers[0]} is neither montmul-N nor modmul-pN")
    try:
        beaten = [name for name in options.kernels if not compare(name, options.finalists)]
    except SpuError as error:
        parser.exit(2, f"{error}\n")
    if beaten:
        print(f"A better layout than the one kept was found for {', '.join(beaten)}.")
    return int(bool(beaten))


if __name__ == "__main__":
    sys.exit(main())
