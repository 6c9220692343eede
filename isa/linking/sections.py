"""Where sections go in the local store: in the order, and with the gaps, of GNU ld's script for the SPU."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from spulab.isa.linking.objects import ObjectFile, Section, align_up
from spulab.isa.program import LOCAL_STORE_SIZE, too_large

COMMON = "COMMON"
"""The name of the section that holds the `.comm` symbols."""

# Each output section, and patterns for the names of the input sections that it takes, in their order.
# Those in brackets are for sections of any other name, which keep that name.
_SCRIPT = {
    ".interrupt": [r"\.interrupt"],
    ".init": [r"\.init"],
    ".text": [
        r"\.text\.(unlikely(\..*)?|.*_unlikely)",
        *(rf"\.text\.{group}(\..*)?" for group in ("exit", "startup", "hot")),
        r"\.text(\..*)?|\.gnu\.linkonce\.t\..*",
    ],
    "(code)": [],
    ".fini": [r"\.fini"],
    ".rodata": [r"\.rodata(\..*)?|\.gnu\.linkonce\.r\..*"],
    "(constants)": [],
    ".eh_frame": [r"\.eh_frame"],
    ".preinit_array": [r"\.preinit_array"],
    ".init_array": [r"\.init_array\.[0-9]{1,5}", r"\.init_array"],
    ".fini_array": [r"\.fini_array\.[0-9]{1,5}", r"\.fini_array"],
    ".ctors": [r"\.ctors(\.[0-9]{1,5})?"],
    ".dtors": [r"\.dtors(\.[0-9]{1,5})?"],
    ".jcr": [r"\.jcr"],
    ".data.rel.ro": [r"\.data\.rel\.ro\.local.*", r"\.data\.rel\.ro(\..*)?"],
    ".data": [r"\.data(\..*)?|\.gnu\.linkonce\.d\..*"],
    "(data)": [],
    ".bss": [r"\.bss(\..*)?|\.gnu\.linkonce\.b\..*", COMMON],
    "(zeros)": [],
    ".toe": [r"\.toe"],
}
_PATTERNS = [
    (re.compile(pattern), output, rank) for output, row in _SCRIPT.items() for rank, pattern in enumerate(row)
]
_FIRST_WRITABLE = ".preinit_array"
_DMA_ALIGNMENT = 128
_STACK_TOP = 0x3FFF0


class Output(NamedTuple):
    name: str
    address: int
    size: int
    sections: list[Section]


@dataclass
class Layout:
    outputs: list[Output] = field(default_factory=list)
    addresses: dict[Section, int] = field(default_factory=dict)
    provided: dict[str, int] = field(default_factory=dict)
    """The symbols that the linker defines, such as `_end`."""


def lay_out(objects: Iterable[ObjectFile]) -> Layout:
    slots: dict[str, dict[str, list[tuple[tuple[int, int], Section]]]] = {slot: {} for slot in _SCRIPT}
    for file in objects:
        for section in file.sections:
            if section.loaded:
                slot, rank = _slot(section)
                name = section.name if slot.startswith("(") else slot
                slots[slot].setdefault(name, []).append(((rank, _priority(slot, section, file)), section))
    layout = Layout()
    at = 0
    starts, ends = {}, {}
    for slot, outputs in slots.items():
        if slot == _FIRST_WRITABLE or (slot == ".toe" and outputs):
            at = align_up(at, _DMA_ALIGNMENT)
        starts[slot] = at
        for name, ranked in outputs.items():
            sections = [section for _, section in sorted(ranked, key=lambda pair: pair[0])]
            start, at = _place(layout, name, sections, at)
            starts[slot] = starts[slot] if slot == ".bss" else start
        ends[slot] = at
    if at > LOCAL_STORE_SIZE:
        raise too_large(at)
    layout.provided = {
        **{"__executable_start": 0, "__stack": _STACK_TOP, "_end": align_up(at, 16)},
        **{"_etext": ends[".fini"], "__etext": ends[".fini"]},
        **{"_edata": starts[".bss"], "__bss_start": starts[".bss"]},
    }
    for slot in (".preinit_array", ".init_array", ".fini_array"):
        layout.provided |= {f"__{slot[1:]}_start": starts[slot], f"__{slot[1:]}_end": ends[slot]}
    for output in layout.outputs:
        if output.name.isidentifier():
            layout.provided[f"__start_{output.name}"] = output.address
            layout.provided[f"__stop_{output.name}"] = output.address + output.size
    return layout


def _place(layout: Layout, name: str, sections: list[Section], at: int) -> tuple[int, int]:
    if not any(section.data for section in sections):
        layout.addresses |= {section: align_up(at, section.alignment) for section in sections}
        return at, at
    start = at = align_up(at, max(section.alignment for section in sections))
    for section in sections:
        layout.addresses[section] = at = align_up(at, section.alignment)
        at += len(section.data)
    if name == ".bss":
        at = align_up(at, 16)
    layout.outputs.append(Output(name, start, at - start, sections))
    return start, at


def _slot(section: Section) -> tuple[str, int]:
    for pattern, output, rank in _PATTERNS:
        if pattern.fullmatch(section.name):
            return output, rank
    if section.executable or section.zero_filled:
        return "(code)" if section.executable else "(zeros)", 0
    return "(data)" if section.writable else "(constants)", 0


def _priority(slot: str, section: Section, file: ObjectFile) -> int:
    """Constructors and destructors go by the number in their section's name; `crtend.o` ends their list."""
    if slot not in (".init_array", ".fini_array", ".ctors", ".dtors"):
        return 0
    if file.name.endswith("crtend.o"):
        return sys.maxsize
    return int(section.name.removeprefix(slot).removeprefix(".") or -1)
