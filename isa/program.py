"""A linked program: what the assembler and the ELF reader give, and what the simulator loads."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from spulab.isa.prototypes import Prototype
from spulab.support.errors import Location, SpuError, did_you_mean

if TYPE_CHECKING:
    from spulab.isa.instruction_set import InstructionSet

LOCAL_STORE_SIZE = 0x40000


def too_large(size: int | None = None) -> SpuError:
    needs = f": it needs {size:,} bytes" if size else ""
    return SpuError(f"the program is too large for the 256 KiB local store{needs}")


class Segment(NamedTuple):
    address: int
    data: bytes
    executable: bool


class SourceLine(NamedTuple):
    location: Location
    text: str
    """The statement as the user wrote it, with its comment."""


class SymbolEntry(NamedTuple):
    """A row of an ELF symbol table. `binding` and `type` are ELF's numbers."""

    name: str
    value: int
    size: int
    binding: int
    type: int
    absolute: bool


def _built_in_instructions() -> InstructionSet:
    # Meanings need the local store's size, so the table imports this module.
    from spulab.isa.instruction_set import INSTRUCTIONS

    return INSTRUCTIONS


@dataclass(frozen=True, eq=False)
class Program:
    segments: tuple[Segment, ...]
    """In order of address. Zero-filled data is spelt out."""
    symbols: Mapping[str, int]
    entry: int | None = None
    functions: Mapping[str, range] = field(default_factory=dict)
    """The addresses of each function: by `.type` and `.size`, or else from one named label to the next."""
    lines: Mapping[int, SourceLine] = field(default_factory=dict)
    """Where the instruction at an address came from, if that is known."""
    constants: frozenset[str] = frozenset()
    """The symbols that are plain numbers, not places in the program."""
    undefined: Mapping[str, int] = field(default_factory=dict)
    """With `allow_undefined`: the symbols that nothing defines, each at an address past the program."""
    instructions: InstructionSet = field(default_factory=_built_in_instructions)
    """Those of the processor that it was assembled or loaded for."""
    # What an ELF file says besides: a name for each segment, and every symbol with its binding.
    _segment_names: tuple[str, ...] = field(default=(), repr=False)
    _symbol_table: tuple[SymbolEntry, ...] = field(default=(), repr=False)

    _prototypes: Callable[[int], Prototype | None] | None = field(default=None, repr=False)

    def __repr__(self) -> str:
        return f"<Program: {self.end:,} bytes, {len(self.symbols):,} symbols>"

    @property
    def end(self) -> int:
        """The first address past the program."""
        return max((segment.address + len(segment.data) for segment in self.segments), default=0)

    def function_at(self, address: int) -> str | None:
        return next((name for name, span in self.functions.items() if address in span), None)

    def describe(self, address: int) -> str:
        """An address for a message, such as `0x1a4 (fe_mul+0x24)`."""
        name = self.function_at(address)
        if name is None:
            return f"{address:#x}"
        offset = address - self.functions[name].start
        return f"{address:#x} ({name}+{offset:#x})" if offset else f"{address:#x} ({name})"


def symbol_named(program: Program, name: str) -> int:
    """A C++ function also answers to its plain name, unless several have that."""
    mangled = [s for s in program.symbols if s.startswith((f"_Z{len(name)}{name}", f"_ZL{len(name)}{name}"))]
    if name not in program.symbols and len(mangled) != 1:
        hint = f"; choose from {', '.join(mangled)}" if mangled else did_you_mean(name, program.symbols)
        raise SpuError(f"the program has no symbol '{name}'{hint}")
    return program.symbols[name if name in program.symbols else mangled[0]]


def sections(program: Program) -> list[tuple[str, Segment]]:
    """Each segment with the name of its section, or with none if that is not known."""
    return list(zip(program._segment_names or [""] * len(program.segments), program.segments, strict=True))


def prototype_at(program: Program, address: int) -> Prototype | None:
    """Of the C function that starts here. A clone that the compiler made, such as `f.isra.0`, has none."""
    found = program._prototypes(address) if program._prototypes else None
    return None if found is None or "." in (program.function_at(address) or "") else found


def symbol_extent(program: Program, name: str) -> range:
    """The addresses of a variable: by its `.size`, or else up to the next symbol or its segment's end."""
    start = program.symbols[name]
    sizes = [entry.size for entry in program._symbol_table if (entry.name, entry.value) == (name, start)]
    ends = [at for other, at in program.symbols.items() if other not in program.constants]
    ends += [segment.address + len(segment.data) for segment in program.segments]
    end = start + max(sizes) if any(sizes) else min((at for at in ends if at > start), default=start)
    return range(start, end)
