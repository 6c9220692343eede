"""Logical lines and preprocessing tokens. In assembly `$` is no letter, and a quote need not be closed."""

from __future__ import annotations

import functools
import io
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spulab.isa.assembler.source import MAX_STATEMENT_LENGTH, STRING
from spulab.support.errors import Location, SpuError

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_QUOTED = rf"""{STRING}|'(?:[^'\\]++|\\.)*+'|["'].*"""
_TOKEN = (
    rf"L(?=[\"'])(?:{_QUOTED})|{NAME.pattern}|\.?[0-9](?:[eEpP][+-]|[A-Za-z0-9_.])*+|{_QUOTED}"
    r"|\.\.\.|<<=?|>>=?|\#\#|&&|\|\||\+\+|--|->|[-+*/%&|^<>=!]=|\S"
)
_SPACED_TOKEN = re.compile(rf"(\s*+)({_TOKEN})")
_COMMENT_OR_QUOTED = re.compile(rf"{_QUOTED}|/\*|//")


class Token(NamedTuple):
    text: str
    spaced: bool = False
    """Whether white space comes before it."""
    spent: bool = False
    """It named a macro within that macro's own expansion, and so is never expanded."""
    at_seam: bool = False
    """Whether an expansion begins or has ended just before it."""


class Row(NamedTuple):
    """A logical line: a backslash or a comment joins lines."""

    code: str
    comment: str
    number: int
    """Of its first line."""
    last_number: int


def tokenise(text: str) -> list[Token]:
    return [Token(word, bool(space)) for space, word in _SPACED_TOKEN.findall(text.rstrip())]


def spell(tokens: Iterable[Token]) -> str:
    """With a space wherever two tokens would otherwise be read as others."""
    parts, previous = [], ""
    for text, spaced, _, at_seam in tokens:
        if spaced or (at_seam and previous and _would_join(previous, text)):
            parts.append(" ")
        parts.append(previous := text)
    return "".join(parts)


@functools.lru_cache(maxsize=1 << 12)
def _would_join(left: str, right: str) -> bool:
    if left == "\\":
        return bool(NAME.fullmatch(right))
    if NAME.fullmatch(left) and right[0].isdigit():
        return right.isalnum()
    return tokenise(left + right)[0].text != left or left + right[0] in ("//", "/*", "..")


def logical_rows(text: str, name: str) -> Iterator[Row]:
    code: list[str] = []
    comments: list[str] = []
    spliced: list[str] = []
    first = comment_start = length = 0
    for number, line in enumerate(io.StringIO(text + "\n\n"), 1):
        line = line.rstrip()
        if not line and not first:
            continue
        first = first or number
        length += 0 if comment_start else len(line)
        if length > MAX_STATEMENT_LENGTH:
            limit = f"{MAX_STATEMENT_LENGTH >> 20} MiB"
            raise SpuError(f"the line is longer than the limit of {limit}", Location(name, first))
        if line.endswith("\\"):
            spliced.append(line[:-1])
            continue
        is_open = _part_comments("".join([*spliced, line]), bool(comment_start), code, comments)
        comment_start = (comment_start or number) if is_open else 0
        spliced = []
        if not comment_start:
            yield Row("".join(code), " ".join(" ".join(comments).split()), first, number)
            code, comments, first, length = [], [], 0, 0
    if comment_start:
        raise SpuError("this /* comment never ends", Location(name, comment_start))


def _part_comments(line: str, in_comment: bool, code: list[str], comments: list[str]) -> bool:
    """Adds the line's parts to the two lists, and says whether a comment is still open."""
    at = 0
    while True:
        if in_comment:
            end = line.find("*/", at)
            comments.append(line[at:] if end < 0 else line[at:end])
            if end < 0:
                return True
            at = end + 2
        opener = next((m for m in _COMMENT_OR_QUOTED.finditer(line, at) if m[0] in ("/*", "//")), None)
        if opener is None:
            code.append(line[at:])
            return False
        code.append(line[at : opener.start()] + " ")
        at, in_comment = opener.end(), True
        if opener[0] == "//":
            comments.append(line[at:])
            return False
