"""From placed sections and a symbol table, whether the linker's or an ELF file's, to a Program."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence

from spulab.isa.linking.objects import Binding, SymbolType
from spulab.isa.program import Program, Segment, SourceLine, SymbolEntry


def make_program(
    named_segments: Sequence[tuple[str, Segment]],
    table: Sequence[SymbolEntry],
    entry: int | None,
    lines: Mapping[int, SourceLine],
    undefined: Mapping[str, int] | None = None,
) -> Program:
    segments = tuple(segment for _, segment in named_segments)
    by_name = _with_unique_names(table)
    return Program(
        segments=segments,
        symbols={name: symbol.value for name, symbol in by_name.items()},
        entry=entry,
        functions=_functions(by_name, segments),
        lines=lines,
        constants=frozenset(name for name, symbol in by_name.items() if symbol.absolute),
        undefined=undefined or {},
        _segment_names=tuple(name for name, _ in named_segments),
        _symbol_table=tuple(table),
    )


def _with_unique_names(table: Sequence[SymbolEntry]) -> dict[str, SymbolEntry]:
    """A global symbol keeps its name. Local ones of the same name become `name.1`, `name.2` and so on."""
    by_name: dict[str, SymbolEntry] = {}
    clashes: dict[str, int] = {}
    for symbol in sorted(table, key=lambda symbol: symbol.binding == Binding.LOCAL):
        name = symbol.name
        if symbol.absolute and name in by_name:
            continue
        while name in by_name:
            clashes[symbol.name] = clashes.get(symbol.name, 0) + 1
            name = f"{symbol.name}.{clashes[symbol.name]}"
        by_name[name] = symbol
    return by_name


def _functions(symbols: Mapping[str, SymbolEntry], segments: Sequence[Segment]) -> dict[str, range]:
    """A label inside a function that has a `.type` starts none of its own."""
    in_order = sorted(
        (item for item in symbols.items() if not item[1].absolute),
        key=lambda item: (item[1].value, item[1].type != SymbolType.FUNCTION),
    )
    addresses = [symbol.value for _, symbol in in_order]
    functions = {}
    for segment in segments:
        if not segment.executable:
            continue
        end = segment.address + len(segment.data)
        inside = in_order[bisect.bisect_left(addresses, segment.address) : bisect.bisect_left(addresses, end)]
        labels = [symbol.value for _, symbol in inside] + [end]
        declared = [s.value for _, s in inside if s.type != SymbolType.NONE or s.binding != Binding.LOCAL] + [
            end
        ]
        covered = segment.address
        for name, symbol in inside:
            start = symbol.value
            typed = symbol.type == SymbolType.FUNCTION
            if symbol.type == SymbolType.OBJECT or (not typed and start < covered):
                continue
            stops = declared if typed else labels
            stop = min(start + symbol.size, end) if symbol.size else stops[bisect.bisect_right(stops, start)]
            functions[name] = range(start, stop)
            if typed or symbol.size:
                covered = max(covered, stop)
    return functions
