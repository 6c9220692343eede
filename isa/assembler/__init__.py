"""An assembler for the syntax of GNU as.

`source` cuts the text into statements, `expansion` runs macros and conditions, and `driver` hands each
statement that is left to `instructions`, `data` or `directives`. They fill a `unit`, which ends as an
object file for the linker. No SPU instruction changes its size, so one pass is enough.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from spulab.isa.assembler.driver import Assembler, SourceOptions, StrPath
from spulab.isa.linking.linker import link
from spulab.isa.processor import ProcessorLike, processor
from spulab.isa.program import Program


def assemble(
    text: str,
    *,
    name: str = "<source>",
    include_dirs: Sequence[StrPath] = (),
    defines: Mapping[str, str | int] | None = None,
    defsyms: Mapping[str, int] | None = None,
    preprocess: bool | None = None,
    allow_undefined: bool = False,
    cpu: ProcessorLike = "cbe",
) -> Program:
    """Assembles GNU syntax and links it at address 0.

    `name` is for messages. The C preprocessor runs first if `preprocess` is set, if `name` ends in `.S`, or
    if there are `defines` for it. `defsyms` are symbols with values, as from `.set`. With `allow_undefined`
    the code may name symbols that it does not define; such a program is for reading, not for running.
    `cpu` matters if it has added instructions.
    """
    if preprocess is None and defines:
        preprocess = True
    instructions = processor(cpu).instructions
    options = SourceOptions(include_dirs, defines or {}, defsyms or {}, preprocess, instructions)
    program = link([Assembler(name, options).run(text)], allow_undefined=allow_undefined)
    return replace(program, instructions=instructions)
