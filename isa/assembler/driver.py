"""One pass over a source file, from its statements to an object file."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path

from spulab.isa.assembler.data import DATA_DIRECTIVES
from spulab.isa.assembler.directives import DIRECTIVES
from spulab.isa.assembler.expansion import LABEL, Expander, Item
from spulab.isa.assembler.instructions import (
    Parsed,
    emit_instruction,
    emit_word,
    mnemonics,
    parse_instruction,
    plain_word,
)
from spulab.isa.assembler.source import Line, numbered_rows, statements_of
from spulab.isa.assembler.unit import Unit
from spulab.isa.instruction_set import INSTRUCTIONS, InstructionSet
from spulab.isa.linking.objects import ObjectFile
from spulab.support.errors import Location, SpuError, did_you_mean, shorten

StrPath = str | os.PathLike[str]
PREPROCESSED_SUFFIXES = (".S", ".sx")
_FOR_THE_PREPROCESSOR = re.compile(
    r'#(?<![^\n]#)(define[ \t]+\w|include[ \t]*["<]|ifn?def\b|if[ \t]+[01]\b|endif\b)'
)


@dataclass(frozen=True)
class SourceOptions:
    include_dirs: Sequence[StrPath] = ()
    defines: Mapping[str, str | int] = field(default_factory=dict)
    """Macros of the C preprocessor."""
    defsyms: Mapping[str, int] = field(default_factory=dict)
    """Symbols of the assembler."""
    preprocess: bool | None = None
    """By default, whether the file's name ends in `.S` or `.sx`."""
    instructions: InstructionSet = INSTRUCTIONS

    def __post_init__(self) -> None:
        folders: object = self.include_dirs
        # One string would pass for a list of folders with a letter each.
        if isinstance(folders, str | os.PathLike) or not all(map(is_path, self.include_dirs)):
            raise SpuError("include_dirs must be a list of folders")
        if not _maps_names(self.defines, (str, Integral)):
            raise SpuError("defines must map names to strings or integers")
        if not _maps_names(self.defsyms, (int,)):
            raise SpuError("defsyms must map names to integers")

    def preprocesses(self, name: str) -> bool:
        return name.endswith(PREPROCESSED_SUFFIXES) if self.preprocess is None else self.preprocess


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _maps_names(mapping: object, kinds: tuple[type, ...]) -> bool:
    return isinstance(mapping, Mapping) and all(
        isinstance(name, str) and isinstance(value, kinds) for name, value in mapping.items()
    )


class Assembler:
    def __init__(self, name: str, options: SourceOptions, *, symbolic_registers: bool = False) -> None:
        self.options = options
        self.symbolic_registers = symbolic_registers
        self.mnemonics = mnemonics(options.instructions)
        self.unit = Unit(name, [Path(folder) for folder in options.include_dirs], options.defsyms)
        self.expander = Expander(self.unit)

    def run(self, text: str, act: Callable[[Item], object] | None = None) -> ObjectFile:
        """`act` stands in for `self.act`, for a caller that wants to see each statement."""
        if not isinstance(text, str):
            raise SpuError(f"assembly source must be a string, not {type(text).__name__}")
        act = act or self._act_quickly
        try:
            for item in self.expander.expand(self._lines(text)):
                act(item)
            return self.unit.finish()
        except SpuError as error:
            raise error if error.location else self.unit.line.error(error.cause) from None

    def _act_quickly(self, item: Item) -> None:
        definition = self.mnemonics.get(item.word)
        word = plain_word(item.word, definition, item.rest) if definition else None
        if word is None:
            self.act(item)
        else:
            emit_word(self.unit, word)

    def act(self, item: Item) -> Parsed | None:
        unit, word = self.unit, item.word
        if definition := self.mnemonics.get(word):
            parsed = parse_instruction(
                unit, word, definition, item.rest, symbolic_registers=self.symbolic_registers
            )
            emit_instruction(unit, parsed)
            return parsed
        if word == LABEL:
            unit.define_label(item.rest)
        elif word:
            self._directive(word, item.rest)
        return None

    def _directive(self, word: str, rest: str) -> None:
        # GNU as for the SPU lets a directive go without its dot.
        name = word if word.startswith(".") else f".{word}"
        if name in DATA_DIRECTIVES:
            # What is not loaded is for debuggers, and may need what only GNU as computes.
            if self.unit.section.loaded or self.unit.struct_offset is not None:
                DATA_DIRECTIVES[name](self.unit, rest)
        elif name in DIRECTIVES:
            DIRECTIVES[name](self.unit, rest)
        elif word.startswith("."):
            known = [*DATA_DIRECTIVES, *DIRECTIVES, *self.expander.known_words()]
            raise SpuError(f"unknown directive '{shorten(word)}'{did_you_mean(word, known)}")
        else:
            known = [*self.mnemonics, *self.expander.macros]
            raise SpuError(f"unknown mnemonic '{shorten(word)}'{did_you_mean(word, known)}")

    def _lines(self, text: str) -> Iterable[Line]:
        name = self.unit.name
        if not self.options.preprocesses(name):
            if meant := _FOR_THE_PREPROCESSOR.search(text):
                place = Location(name, text.count("\n", 0, meant.start()) + 1)
                self.unit.say("warning", "this line is a comment unless the file's name ends in .S", place)
            return statements_of(numbered_rows(text, name))
        from spulab.isa.preprocessor.driver import preprocess

        return statements_of(preprocess(text, name, self.unit.include_dirs, self.options.defines))
