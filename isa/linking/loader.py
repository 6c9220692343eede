"""From files of any kind that holds SPU code to one Program."""

from __future__ import annotations

import os
import re
import shlex
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from spulab.isa.assembler.driver import Assembler, SourceOptions, StrPath, is_path
from spulab.isa.assembler.source import decode_source
from spulab.isa.linking.elf.executable import read_executable
from spulab.isa.linking.elf.relocatable import ARCHIVE_MAGIC, Archive, read_object
from spulab.isa.linking.elf.structure import ET_REL, ElfFile, is_elf
from spulab.isa.linking.linker import ENTRY_SYMBOL, link
from spulab.isa.linking.objects import Binding, ObjectFile, Symbol
from spulab.isa.processor import ProcessorLike, processor
from spulab.isa.program import Program
from spulab.support.errors import Location, SpuError
from spulab.support.files import note_inputs, read_bytes
from spulab.support.toolchain import HOW_TO_GET, Toolchain, find_toolchain, require_toolchain

CPP_SUFFIXES = (".cc", ".cpp", ".cxx")
C_SUFFIXES = (".c", ".i", *CPP_SUFFIXES)
DEFAULT_CFLAGS = ("-O2", "-g")
"""`-g` gives the instructions their source lines and the functions their prototypes, and changes no code."""

_FLAGS_FOR_GNU_LD = ("-Wl,", "-Xlinker", "-T", "-flto")
_CPP_RUNTIME = ("_Z", "__cxa_", "__gxx_", "__dynamic_cast")
_COMPILERS_MARK = re.compile(rb'\.ident\s+"GCC')


def load(
    *paths: StrPath,
    include_dirs: Sequence[StrPath] = (),
    defines: Mapping[str, str | int] | None = None,
    defsyms: Mapping[str, int] | None = None,
    cflags: str | Sequence[str] = (),
    allow_undefined: bool = False,
    cpu: ProcessorLike = "cbe",
) -> Program:
    """Reads one ELF executable, or links assembly (`.s`, `.S`), C, object files and archives.

    C needs spu-gcc, which gets `-O2` and then `cflags`. Compiled code is linked with the toolchain's
    libraries, and with its start-up code if there is a `main` and no `_start`. The other options are as
    for `assemble`; with `allow_undefined` nothing of the toolchain's is added.
    """
    if not paths:
        raise SpuError("no file was given")
    if not all(map(is_path, paths)):
        raise SpuError("load takes each file's name as an argument of its own, a string or a path")
    instructions = processor(cpu).instructions
    options = SourceOptions(include_dirs, defines or {}, defsyms or {}, instructions=instructions)
    names = [os.fspath(path) for path in paths]
    return replace(_load(names, options, split_flags(cflags), allow_undefined), instructions=instructions)


def _load(names: list[str], options: SourceOptions, flags: list[str], allow_undefined: bool) -> Program:
    if any(flag.startswith(_FLAGS_FOR_GNU_LD) for flag in flags):
        toolchain = require_toolchain("linking with GNU ld's options")
        symbols = [f"-Wa,--defsym,{name}={value}" for name, value in options.defsyms.items()]
        libraries = ["-lstdc++", "-lm"] if toolchain.has_cpp else ["-lm"]
        return read_executable(compile_c(toolchain, names, options, [*flags, *symbols, *libraries]), names[0])
    inputs: list[ObjectFile | Archive] = []
    compiled = False
    for name in names:
        data = read_bytes(name)
        if is_elf(data) and len(names) == 1 and ElfFile(data, name).header.type != ET_REL:
            return read_executable(data, name)
        if b"__gnu_lto_slim" in data and (is_elf(data) or data.startswith(ARCHIVE_MAGIC)):
            return _load(names, options, [*flags, "-flto"], allow_undefined)  # It has no machine code yet.
        if name.endswith(C_SUFFIXES):
            data = compile_c(
                require_toolchain("compiling C", Location(name)), [name], options, [*flags, "-c"]
            )
        compiled |= is_elf(data) or bool(_COMPILERS_MARK.search(data))
        if data.startswith(ARCHIVE_MAGIC):
            inputs.append(Archive(data, name))
        elif is_elf(data):
            inputs.append(read_object(data, name))
        else:
            inputs.append(Assembler(name, options).run(decode_source(data, name)))
    objects = [item for item in inputs if isinstance(item, ObjectFile)]
    if not objects:
        raise SpuError(
            "an archive only supplies what other files need, and there are none", Location(names[0])
        )
    inputs.insert(1, _wanted_constants(objects, options.defsyms))
    if allow_undefined:
        return link(inputs, allow_undefined=True)
    return _link_with_runtime(inputs, flags, compiled)


def _wanted_constants(objects: list[ObjectFile], defsyms: Mapping[str, int]) -> ObjectFile:
    """The assembler has had these symbols already, but compiled code may refer to them too."""
    wanted = {symbol.name for file in objects for symbol in file.symbols if symbol.value is None}
    symbols = [Symbol(name, value, Binding.WEAK) for name, value in defsyms.items() if name in wanted]
    return ObjectFile("--defsym", [], symbols)


def split_flags(cflags: str | Sequence[str]) -> list[str]:
    try:
        return shlex.split(cflags) if isinstance(cflags, str) else list(cflags)
    except ValueError as error:
        raise SpuError(f"cannot read the compiler's flags: {str(error).lower()}") from None


def compile_c(
    toolchain: Toolchain, names: Sequence[str], options: SourceOptions, flags: Sequence[str]
) -> bytes:
    """What spu-gcc makes of the files: an object with `-c`, assembly with `-S`. It may print warnings."""
    if any(name.endswith(CPP_SUFFIXES) for name in names) and not toolchain.has_cpp:
        raise SpuError(
            f"{toolchain.gcc} has no C++; `spulab toolchain` builds one that has", Location(names[0])
        )
    arguments = [
        *DEFAULT_CFLAGS,
        *(f"-I{os.fspath(folder) or '.'}" for folder in options.include_dirs),
        *(f"-D{macro}={value}" for macro, value in options.defines.items()),
        # A name must not be taken for an option, or for a file of options.
        *(f"./{name}" if name.startswith(("-", "@")) else name for name in names),
        *flags,
    ]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        rules = Path(folder, "dependencies")
        said = toolchain.communicate("gcc", *arguments, "-o", output, dependencies=rules)[1]
        sys.stderr.write(said)
        if rules.exists():
            note_inputs(_prerequisites(os.fsdecode(rules.read_bytes())))
        if not output.exists():
            raise SpuError("with these flags spu-gcc writes no code", Location(names[0]))
        return output.read_bytes()


def _prerequisites(rules: str) -> list[str]:
    """The files that GCC's rules for make name."""
    words = re.findall(r"(?:\\[ #]|\S)+", rules.replace("\\\n", " "))
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words if not word.endswith(":")]


def _link_with_runtime(inputs: list[ObjectFile | Archive], flags: list[str], compiled: bool) -> Program:
    """Hand-written assembly that needs nothing from outside is the same with or without a toolchain."""
    symbols = [symbol for item in inputs if isinstance(item, ObjectFile) for symbol in item.symbols]
    defined = {s.name for s in symbols if s.value is not None or s.common_alignment}
    has_main = any(
        s.name == "main" and s.value is not None and s.binding is not Binding.LOCAL for s in symbols
    )
    lacks_start = has_main and ENTRY_SYMBOL not in defined
    lacks_symbols = any(symbol.name not in defined for symbol in symbols)
    wants_runtime = (compiled and lacks_start) or (lacks_symbols and (compiled or has_main or bool(flags)))
    toolchain = find_toolchain() if wants_runtime else None
    if toolchain is None:
        try:
            return link(inputs)
        except SpuError as error:
            if wants_runtime and error.cause.startswith("undefined symbol"):
                note = f"If it is the C library's, that comes with spu-gcc. {HOW_TO_GET}"
                raise SpuError(error.cause, error.location, (*error.notes, note)) from None
            raise
    is_cpp = any(symbol.name.startswith(_CPP_RUNTIME) and symbol.name not in defined for symbol in symbols)
    recipe = toolchain.link_recipe([*flags, "-lstdc++"] if is_cpp and toolchain.has_cpp else flags)
    first, last = (
        [read_object(read_bytes(path), os.path.normpath(path)) for path in group if lacks_start]
        for group in (recipe.first, recipe.last)
    )
    standard = [Archive(read_bytes(path), path.name) for path in recipe.libraries]
    return link(inputs, standard, first=first, last=last)
