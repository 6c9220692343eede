"""The assembly to schedule, from any kind of source."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from spulab.isa.abi import MOST_ARGUMENTS
from spulab.isa.assembler.driver import SourceOptions
from spulab.isa.assembler.source import decode_source
from spulab.isa.linking.elf import is_elf
from spulab.isa.linking.elf.relocatable import ARCHIVE_MAGIC, read_object
from spulab.isa.linking.linker import link
from spulab.isa.linking.loader import C_SUFFIXES, compile_c, split_flags
from spulab.isa.processor import ProcessorLike
from spulab.isa.program import prototype_at
from spulab.kernels.packaging.catalogue import names_a_kernel
from spulab.support.errors import Location, SpuError
from spulab.support.files import read_bytes
from spulab.support.toolchain import require_toolchain


class Subject(NamedTuple):
    text: str
    name: str
    """Its lines are counted under this."""
    results: Mapping[str, int] | None = None
    """How many registers each function returns, where a prototype says."""


def read_subject(file: str, options: SourceOptions, cflags: str | None, cpu: ProcessorLike) -> Subject:
    if names_a_kernel(file):
        return _kernel(file, cpu)
    data = read_bytes(file)
    if is_elf(data) or data.startswith(ARCHIVE_MAGIC):
        raise SpuError(
            "only source can be scheduled: machine code does not say which words are addresses",
            Location(file),
        )
    if file.endswith(C_SUFFIXES):
        return compiled(file, options, split_flags(cflags or ""))
    return Subject(decode_source(data, file), file)


def _kernel(name: str, cpu: ProcessorLike) -> Subject:
    from spulab.kernels.packaging.build import build

    built = build(name, scheduled=False, cpu=cpu)
    results = {function: int(contract.returns) for function, contract in built.contracts.items()}
    return Subject(built.assembly(), f"{built.kernel.name}.s", results)


def compiled(file: str, options: SourceOptions, flags: list[str]) -> Subject:
    toolchain = require_toolchain("a C file", Location(file))
    assembly = compile_c(toolchain, [file], options, ["-g0", *flags, "-S"])
    with_prototypes = read_object(compile_c(toolchain, [file], options, [*flags, "-g", "-c"]), file)
    program = link([with_prototypes], allow_undefined=True)
    prototypes = {name: prototype_at(program, span.start) for name, span in program.functions.items()}
    results = {name: found.result.registers for name, found in prototypes.items() if found}
    name = f"{file.rpartition('.')[0]}.s"
    # A larger result goes through memory, and its address may come back in $3.
    return Subject(
        decode_source(assembly, name), name, {f: n if n <= MOST_ARGUMENTS else 1 for f, n in results.items()}
    )
