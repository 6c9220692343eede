"""What has to change in the sources before they build for the SPU."""

from __future__ import annotations

import re
from pathlib import Path

from spulab.support.errors import Location, SpuError


def repair_binutils(tree: Path) -> None:
    """Makes `nop 127` an instruction: newer binutils take it for their `.nop` directive."""
    edit(tree / "gas/config/tc-spu.c", r'^(?=  \{"set", NULL, 0\},)', '  {"nop", NULL, 0},\n')


def repair_newlib(tree: Path) -> None:
    """The SPU port fell behind newlib's common headers."""
    edit(
        tree / "libc/machine/spu/sys/sched.h",
        r"^(?=int sched_yield)",
        "struct sched_param { int sched_priority; };\n",
    )
    edit(tree / "libc/include/machine/ieeefp.h", r"^#define is(inf|nan)\(__x\) .*__is(inf|nan)d.*\n", "")
    edit(tree / "libc/include/math.h", r"^extern int (finitef|isinff|isnanf) ", r"extern int (\1) ")
    # The port has its own <fenv.h> functions, which clash with the generic stubs.
    for stub in (tree / "libm/fenv").glob("*.c"):
        stub.write_text("")


def edit(file: Path, pattern: str, replacement: str) -> None:
    text, count = re.subn(pattern, replacement, file.read_text("latin-1"), flags=re.MULTILINE)
    if not count:
        raise SpuError("this version of the package needs another repair", Location(str(file)))
    file.write_text(text, "latin-1")
