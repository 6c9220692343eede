"""Small ELF files put together by hand, so that the readers have tests without a toolchain."""

import struct

from spulab import assemble
from spulab.isa.linking.elf import write_executable

SOURCE = """
    .global _start, f
    .type f,@function
    SIZE = 48
f:  lqr $3,datum
    bi $0
    .size f,.-f
_start: brsl $0,f
    stop 0x2000
    .section .rodata
    .align 4
    .long 1
    .data
datum: .long 5, room
    .comm room,SIZE,16
"""


def executable():
    return write_executable(assemble(SOURCE))


def relocatable():
    """`g: brsl $0,outside ; .long g+8`, with `g` global."""
    code = bytes.fromhex("33000000 00000000")
    relocations = struct.pack(">IIiIIi", 0, 2 << 8 | 7, 0, 4, 1 << 8 | 6, 8)
    names = b"\0g\0outside\0.text\0"
    symbols = (
        bytes(16) + struct.pack(">3I2BH", 1, 0, 8, 0x12, 0, 1) + struct.pack(">3I2BH", 3, 0, 0, 0x10, 0, 0)
    )
    body, headers = b"", bytes(40)
    for name, kind, flags, data, link, info in (
        (11, 1, 6, code, 0, 0),
        (0, 4, 0, relocations, 3, 1),
        (0, 2, 0, symbols, 4, 1),
        (0, 3, 0, names, 0, 0),
    ):
        headers += struct.pack(">10I", name, kind, flags, 0, 52 + len(body), len(data), link, info, 4, 0)
        body += data
    header = struct.pack(
        ">16s2H5I6H", b"\x7fELF\1\2\1", 1, 23, 1, 0, 0, 52 + len(body), 0, 52, 0, 0, 40, 5, 4
    )
    return header + body + headers


def archive():
    """A library with `relocatable()` in it."""

    def member(name, data):
        return f"{name:48}{len(data):<10}`\n".encode() + data + b"\n" * (len(data) % 2)

    index = struct.pack(">II", 1, 8 + 60 + 10) + b"g\0"
    return b"!<arch>\n" + member("/", index) + member("g.o/", relocatable())
