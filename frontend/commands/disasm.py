"""`spulab disasm`: the instructions of a program or of a raw file."""

from __future__ import annotations

import bisect
import json
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from spulab.commands.options.inputs import Cflags, Define, Defsym, Files, Include, load_program
from spulab.commands.options.machine import CpuOption
from spulab.support.errors import Location, SpuError, did_you_mean, shorten

if TYPE_CHECKING:
    from spulab.isa.decoder import CsInsn
    from spulab.isa.processor import Processor
    from spulab.isa.program import Program

JSON_VERSION = 1
_NOT_RAW = (".s", ".S", ".sx", ".spu", ".asm", ".o", ".a", ".elf", ".py")


def disasm(
    files: Files,
    function: Annotated[
        str | None, typer.Option("--function", metavar="SYMBOL", help="Show only this function.")
    ] = None,
    raw: Annotated[
        bool, typer.Option("--raw", help="Take the file as bare code, whatever its name.")
    ] = False,
    address: Annotated[
        str | None, typer.Option("--address", metavar="N", help="Where bare code starts. It implies --raw.")
    ] = None,
    cpu: CpuOption = "cbe",
    include: Include = None,
    define: Define = None,
    defsym: Defsym = None,
    cflags: Cflags = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Disassemble the code of an ELF file, source or a kernel. Any other file is taken as bare code."""
    from spulab.isa.processor import processor

    model = processor(cpu)
    if raw or address is not None or _is_bare_code(files):
        program = _bare_code(files, address or "0")
    else:
        program = load_program(
            files, include, define, defsym, cflags, cpu=model, allow_undefined=_has_objects(files)
        )
    labels: dict[int, list[str]] = defaultdict(list)
    for name, at in program.symbols.items():
        if name not in program.constants:
            labels[at].append(name)
    listed = _instructions(program, function, model)
    if as_json:
        rows = [
            {
                "address": insn.address,
                "bytes": insn.bytes.hex(),
                "mnemonic": insn.mnemonic,
                "op_str": insn.op_str,
                "labels": labels.get(insn.address, []),
            }
            for insn in listed
        ]
        print(json.dumps({"version": JSON_VERSION, "instructions": rows}))
    else:
        sys.stdout.writelines(f"{line}\n" for line in _listing(listed, labels))


def _has_objects(files: list[str]) -> bool:
    """A part of a program is worth reading without the rest."""
    return all(name.endswith((".o", ".s", ".S")) for name in files)


def _is_bare_code(files: list[str]) -> bool:
    from spulab.isa.linking.elf.structure import is_elf
    from spulab.isa.linking.loader import C_SUFFIXES
    from spulab.support.files import read_bytes

    name = files[0]
    if len(files) > 1 or name.endswith(_NOT_RAW + C_SUFFIXES) or not os.path.isfile(name):
        return False
    return not is_elf(read_bytes(name))


def _bare_code(files: list[str], address: str) -> Program:
    from spulab.commands.options.values import integer
    from spulab.isa.program import LOCAL_STORE_SIZE, Program, Segment
    from spulab.support.files import read_bytes

    if len(files) > 1:
        raise SpuError("bare code is read from one file at a time")
    try:
        start = integer(address)
    except SpuError:
        start = -1
    if start not in range(0, LOCAL_STORE_SIZE, 4):
        raise SpuError(f"--address takes a multiple of 4 within the local store, not '{shorten(address)}'")
    code = read_bytes(files[0])
    if start + len(code) > LOCAL_STORE_SIZE:
        raise SpuError(
            f"{len(code):,} bytes from {start:#x} do not fit the 256 KiB local store", Location(files[0])
        )
    return Program((Segment(start, code, executable=True),), {})


def _instructions(program: Program, function: str | None, cpu: Processor) -> list[CsInsn]:
    from spulab.isa.decoder import Cs

    if function is not None and function not in program.functions:
        raise SpuError(f"no function '{shorten(function)}'{did_you_mean(function, program.functions)}")
    decoder = Cs(skipdata=True, cpu=cpu)
    listed = [
        insn
        for segment in program.segments
        if segment.executable
        for insn in decoder.disasm(segment.data, segment.address)
        if function is None or insn.address in program.functions[function]
    ]
    if not listed:
        raise SpuError("there is no code to disassemble")
    return listed


def _listing(listed: list[CsInsn], labels: dict[int, list[str]]) -> Iterator[str]:
    places = sorted(labels)

    def describe(address: int) -> str:
        below = bisect.bisect_right(places, address) - 1
        if below < 0:
            return ""
        name, offset = labels[places[below]][0], address - places[below]
        return f"{name}+{offset:#x}" if offset else name

    for index, insn in enumerate(listed):
        if insn.address in labels and index:
            yield ""
        yield from (f"{name}:" for name in labels.get(insn.address, ()))
        decoded = insn._decoded if places else None
        target = describe(decoded.values["target"]) if decoded and "target" in decoded.values else ""
        text = f"{insn.address:8x}:  {insn.bytes.hex():<8}  {insn.mnemonic:<9} {insn.op_str}"
        yield f"{text:<52} # {target}" if target else text.rstrip()
