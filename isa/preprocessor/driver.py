"""Runs the directives of a file and of those that it includes, and gives the lines that are left."""

from __future__ import annotations

import functools
import itertools
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from spulab.isa.assembler.source import MAX_NESTING, STRING, normalise, read_source, unquote
from spulab.isa.assembler.unit import MAX_STATEMENTS
from spulab.isa.preprocessor import conditions, predefined
from spulab.isa.preprocessor.macros import Expander, Macro, Stream, macro_name, parse_macro
from spulab.isa.preprocessor.tokens import NAME, Row, Token, logical_rows, spell, tokenise
from spulab.support.errors import Location, SpuError, shorten
from spulab.support.toolchain import find_toolchain

_DIRECTIVE = re.compile(rf"\s*#\s*({NAME.pattern})?")
_HEADER_NAME = re.compile(r'\s*(?:"([^"]+)"|<([^>]+)>)')
_OPENS_CONDITION = ("if", "ifdef", "ifndef")
_HAS_INCLUDE = ("__has_include", "__has_include_next")
_ROWS_FOR_AN_INCLUDE = 30


class _Text(NamedTuple):
    """A line that is no directive."""

    code: str
    comment: str
    location: Location


@dataclass
class _Condition:
    opened: SpuError
    """What to say if it is never closed."""
    active: bool
    settled: bool
    """No later branch can be taken."""
    had_else: bool = False


@dataclass
class _File:
    path: str
    rows: Iterator[Row]
    next_folder: int
    """Where in the search path `#include_next` starts."""
    shown_as: str
    line_shift: int = 0
    """`#line` changes these two."""
    last_line: int = 0
    conditions: list[_Condition] = field(default_factory=list)


def preprocess(
    text: str, name: str, include_dirs: Sequence[Path], defines: Mapping[str, str | int]
) -> Iterator[tuple[str, Location]]:
    preprocessor = _Preprocessor(text, name, include_dirs)
    try:
        for macro, value in defines.items():
            if not NAME.fullmatch(macro.partition("(")[0]):
                raise SpuError(f"'{shorten(macro)}' cannot be the name of a macro")
            defined = parse_macro(tokenise(f"{macro} {value}"))
            preprocessor.macros[defined.name] = defined
        yield from preprocessor.run()
    except SpuError as error:
        raise SpuError(error.cause, error.location or preprocessor.location, error.notes) from None


@functools.cache
def _predefined() -> dict[str, Macro]:
    return {macro.name: macro for macro in map(parse_macro, map(tokenise, predefined.definitions()))}


class _Preprocessor:
    def __init__(self, text: str, name: str, include_dirs: Sequence[Path]) -> None:
        self.location = Location(name)
        self.macros = dict(_predefined())
        self._folders = list({os.path.realpath(folder): str(folder) for folder in include_dirs}.values())
        self._files = [_File(name, logical_rows(normalise(text, name), name), 0, name)]
        self._once: set[str] = set()
        self._included: set[str] = set()
        self._pushed: dict[str, list[Macro | None]] = {}
        self._read_ahead: _Text | None = None
        self._rows = 0
        self._read = functools.cache(read_source)
        counter = itertools.count()
        self._expander = Expander(
            self.macros,
            {
                "__LINE__": lambda: str(self.location.line),
                "__FILE__": lambda: _as_string(self.location.file),
                "__BASE_FILE__": lambda: _as_string(name),
                "__INCLUDE_LEVEL__": lambda: str(len(self._files) - 1),
                "__COUNTER__": lambda: str(next(counter)),
                "__DATE__": lambda: f'"{time.asctime()[4:10]} {time.asctime()[-4:]}"',
                "__TIME__": lambda: time.strftime('"%H:%M:%S"'),
            },
        )
        self._directives: dict[str, Callable[[str], None]] = {
            "define": self._define,
            "undef": self._undefine,
            **{
                word: functools.partial(self._include, word) for word in ("include", "include_next", "import")
            },
            "line": self._line,
            "error": self._error,
            "warning": self._warning,
            "pragma": self._pragma,
            **{word: functools.partial(_refuse, f"#{word}") for word in ("assert", "unassert")},
        }

    def run(self) -> Iterator[tuple[str, Location]]:
        while text := self._next_text():
            code, self.location = text.code, text.location
            # Any other line that starts with `#` is one of the assembler's comments.
            if not code.lstrip().startswith("#") and any(map(self._is_defined, NAME.findall(code))):
                code = spell(self._expanded(code, self._continuation))
            yield f" {code} # {text.comment}" if text.comment else f" {code}", text.location

    def _is_defined(self, name: str) -> bool:
        if name in self.macros or name in self._expander.built_in:
            return True
        if name[0] == "_" and predefined.UNSUPPORTED.fullmatch(name):
            _refuse(name, "")
        return name in _HAS_INCLUDE

    def _expanded(
        self, code: str, next_row: Callable[[bool], list[Token] | None] = lambda _: None
    ) -> list[Token]:
        self._expander.start_row()
        tokens = list(self._expander.expand(Stream(self._expander, tokenise(code), next_row)))
        for token in tokens:
            self._is_defined(token.text)
        return tokens

    def _continuation(self, only_if_call: bool) -> list[Token] | None:
        location = self.location
        text = self._next_text()
        while text and not text.code.strip():
            text = self._next_text()
        self.location = location
        if text and only_if_call and not text.code.lstrip().startswith("("):
            self._read_ahead = text
            return None
        return tokenise(text.code) if text else None

    def _next_text(self) -> _Text | None:
        if text := self._read_ahead:
            self._read_ahead = None
            return text
        while self._files:
            file = self._files[-1]
            row = next(file.rows, None)
            if row is None:
                if file.conditions:
                    raise file.conditions[-1].opened
                if len(self._files) == 1:
                    break
                self._files.pop()
                continue
            self._count(1 + (len(row.code) >> 6))
            self.location, file.last_line = (
                Location(file.shown_as, row.number + file.line_shift),
                row.last_number,
            )
            is_active = not file.conditions or file.conditions[-1].active
            directive = _DIRECTIVE.match(row.code)
            word, rest = (directive[1], row.code[directive.end() :]) if directive else ("", "")
            if word in (*_OPENS_CONDITION, "elif", "else", "endif"):
                self._conditional(word, rest, is_active)
            elif is_active and word in self._directives:
                self._directives[word](rest)
            elif is_active:
                return _Text(row.code, row.comment, self.location)
        return None

    def _count(self, rows: int) -> None:
        self._rows += rows
        if self._rows > MAX_STATEMENTS:
            raise SpuError(f"the source expands to more than the limit of {MAX_STATEMENTS:,} statements")

    # Conditions

    def _conditional(self, word: str, rest: str, is_active: bool) -> None:
        open_ones = self._files[-1].conditions
        if word in _OPENS_CONDITION:
            holds = is_active and self._holds(word, rest)
            opened = SpuError(f"unterminated #{word} {shorten(rest.strip())}", self.location)
            open_ones.append(_Condition(opened, holds, holds or not is_active))
        elif not open_ones or (open_ones[-1].had_else and word != "endif"):
            raise SpuError(f"misplaced #{word}")
        elif word == "endif":
            open_ones.pop()
        else:
            condition = open_ones[-1]
            condition.had_else = word == "else"
            condition.active = not condition.settled and (condition.had_else or self._holds("if", rest))
            condition.settled |= condition.active

    def _holds(self, word: str, rest: str) -> bool:
        if word != "if":
            return self._is_defined(macro_name(tokenise(rest), f"#{word}")) == (word == "ifdef")
        self._expander.start_row()
        stream, words = Stream(self._expander, tokenise(rest)), []
        tokens = self._expander.expand(stream)
        for token in tokens:
            if token.text == "defined":
                words.append(str(int(self._is_defined(_operand_of_defined(stream)))))
            elif self._is_defined(token.text) and token.text in _HAS_INCLUDE:
                inside = list(itertools.takewhile(lambda token: token.text != ")", tokens))[1:]
                found = self._find("".join(token.text for token in inside), token.text.endswith("next"))[1]
                words.append(str(int(found is not None)))
            else:
                words.append(token.text)
        return conditions.holds(words)

    # Other directives

    def _define(self, rest: str) -> None:
        macro = parse_macro(tokenise(rest))
        if self.macros.get(macro.name, macro) != macro:
            self._warning(f"macro {macro.name} is defined again, differently")
        self.macros[macro.name] = macro

    def _undefine(self, rest: str) -> None:
        self.macros.pop(macro_name(tokenise(rest), "#undef"), None)

    def _include(self, word: str, rest: str) -> None:
        name, found = self._find(rest, word == "include_next")
        if found is None:
            raise SpuError(f"cannot find the file '{shorten(name, 200)}'; -I adds a folder to search")
        if len(self._files) > MAX_NESTING:
            raise SpuError(f"includes are nested deeper than the limit of {MAX_NESTING}")
        path, next_folder = found
        real = os.path.realpath(path)
        self._count(_ROWS_FOR_AN_INCLUDE)
        is_skipped = real in (self._included if word == "import" else self._once)
        self._included.add(real)
        if word == "import":
            self._once.add(real)
        if not is_skipped:
            text = self._read(path)
            self._count(len(text) >> 6)
            self._files.append(_File(path, logical_rows(normalise(text, path), path), next_folder, path))

    def _find(self, operand: str, is_next: bool) -> tuple[str, tuple[str, int] | None]:
        """The header's name; and if it exists, its path and where a search from within it goes on."""
        named = _HEADER_NAME.match(operand) or _HEADER_NAME.match(spell(self._expanded(operand)))
        if not named:
            raise SpuError('expected #include "FILE" or #include <FILE>')
        name, file = named[1] or named[2], self._files[-1]
        is_next &= len(self._files) > 1
        beside = [(0, os.path.dirname(file.path))] if named[1] and not is_next else []
        folders = enumerate(itertools.chain(self._folders, _system_folders()), 1)
        searched = itertools.islice(folders, file.next_folder if is_next else 0, None)
        for next_folder, folder in itertools.chain(beside, searched):
            if os.path.isfile(path := os.path.join(folder, name)):
                return name, (path, next_folder)
        return name, None

    def _line(self, rest: str) -> None:
        given = re.match(rf"\s*([0-9]{{1,9}})\b\s*({STRING}|$)", spell(self._expanded(rest)))
        if not given:
            raise SpuError('expected #line NUMBER or #line NUMBER "FILE"')
        file = self._files[-1]
        file.line_shift, file.shown_as = (
            int(given[1]) - file.last_line - 1,
            unquote(given[2]) or file.shown_as,
        )

    def _error(self, rest: str) -> None:
        raise SpuError(f"#error {shorten(rest.strip(), 400)}")

    def _warning(self, rest: str) -> None:
        print(f"{self.location}: warning: {shorten(rest.strip(), 400)}", file=sys.stderr)

    def _pragma(self, rest: str) -> None:
        match [token.text for token in tokenise(rest)]:
            case ["once"]:
                self._once.add(os.path.realpath(self._files[-1].path))
            case ["push_macro", "(", name, ")"]:
                self._pushed.setdefault(unquote(name), []).append(self.macros.get(unquote(name)))
            case ["pop_macro", "(", name, ")"] if self._pushed.get(unquote(name)):
                self.macros.pop(unquote(name), None)
                if macro := self._pushed[unquote(name)].pop():
                    self.macros[macro.name] = macro
            case ["GCC", "error" | "warning" as kind, text]:
                self._directives[kind](unquote(text))
            case ["GCC", "poison", *_]:
                _refuse("#pragma GCC poison", rest)


def _operand_of_defined(stream: Stream) -> str:
    token = stream.take()
    if token and token.text == "(":
        token, closer = stream.take(), stream.take()
        token = token if closer and closer.text == ")" else None
    return macro_name([token] if token else [], "'defined'")


def _system_folders() -> Iterator[str]:
    """The compiler is asked only when a search gets this far."""
    if toolchain := find_toolchain():
        yield from map(str, toolchain.include_folders())


def _as_string(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _refuse(what: str, _: str) -> None:
    raise SpuError(f"spulab's preprocessor does not have {what}; run spu-gcc -E on the file first")
