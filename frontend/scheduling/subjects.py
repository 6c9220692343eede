"""The assembly to schedule, from any kind of source."""

from __future__ import annotations

import re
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

_INSTRUCTION = re.compile(r"\s+[a-z]")


class Subject(NamedTuple):
    text: str
    name: str
    """Its lines are counted under this."""
    results: Mapping[str, int] | None = None
    """How many registers each function returns, where a prototype says."""
    lines: Mapping[int, Location] | None = None
    """For compiled code, the source of each line."""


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
    text = decode_source(assembly, file)
    annotated = decode_source(compile_c(toolchain, [file], options, [*flags, "-g1", "-S"]), file)
    # A larger result goes through memory, and its address may come back in $3.
    results = {function: count if count <= MOST_ARGUMENTS else 1 for function, count in results.items()}
    return Subject(text, file, results, _source_lines(text, annotated, file))


def _source_lines(text: str, annotated: str, file: str) -> dict[int, Location]:
    """`annotated` has the same instructions, with `.loc` before them. A line counts as its next
    instruction's."""
    places, files, place = [], {"1": file}, Location(file, 1)
    for line in annotated.splitlines():
        if named := re.fullmatch(r'\s*\.file (\d+) "(.*)"', line):
            files[named[1]] = named[2]
        elif located := re.match(r"\s*\.loc (\d+) (\d+)", line):
            place = Location(files[located[1]], int(located[2]))
        elif _INSTRUCTION.match(line):
            places.append(place)
    lines, seen = {}, 0
    for number, line in enumerate(text.splitlines(), 1):
        lines[number] = places[seen] if seen < len(places) else place
        seen += bool(_INSTRUCTION.match(line))
    return lines
