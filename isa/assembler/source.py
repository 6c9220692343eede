"""From a file's bytes to its statements: encodings, line ends, comments and `;`."""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from spulab.support.errors import Location, SpuError, shorten
from spulab.support.files import MAX_FILE_BYTES, read_bytes

MAX_NESTING = 100
MAX_STATEMENT_LENGTH = 4 << 20

STRING = r'"(?:[^"\\]++|\\.)*+"'
CHARACTER = r"'(?:\\(?:[0-7]{1,3}|.)|.)'?"
_ROW = re.compile(r"\S.*")
_NEEDS_CARE = re.compile(r"""["';/]""")
_PIECE = re.compile(rf"""{STRING}|{CHARACTER}|/\*|//|[#;]|[^"'/#;]+|.""")
_COMMA_OR_QUOTED = re.compile(rf"{STRING}|{CHARACTER}|,")
_SHOWN_CALLS = 10


class Line(NamedTuple):
    """One statement, with its labels."""

    text: str
    comment: str
    location: Location
    call: Call | None = None

    def error(self, cause: str) -> SpuError:
        chain = []
        call = self.call
        while call:
            chain.append(f"{call.line.location}: note: {call.description}")
            call = call.line.call
        if len(chain) > _SHOWN_CALLS:
            chain[_SHOWN_CALLS - 2 : -1] = [f"    ... and {len(chain) - _SHOWN_CALLS + 1} more"]
        return SpuError(cause, self.location, (f"    {shorten(self.text, 120)}", *chain))


class Call(NamedTuple):
    description: str
    line: Line


def read_source(path: str | os.PathLike[str]) -> str:
    return decode_source(read_bytes(path), os.fspath(path))


def decode_source(data: bytes, name: str) -> str:
    """Bytes that are not UTF-8 survive as surrogates, so a Latin-1 string assembles to its own bytes."""
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return data.decode("utf-32", "replace")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    if b"\0" in data:
        raise SpuError(
            "this is neither assembly source nor an SPU ELF file: it has NUL bytes", Location(name)
        )
    return data.decode("utf-8", "surrogateescape")


def normalise(text: str, name: str) -> str:
    if len(text) > MAX_FILE_BYTES:
        raise SpuError(f"the source is larger than the limit of {MAX_FILE_BYTES >> 20} MiB", Location(name))
    # Byte-order marks turn up inside files that were joined, and Ctrl-Z ends some from DOS.
    text = text.removeprefix("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def numbered_rows(text: str, name: str) -> Iterator[tuple[str, Location]]:
    text = normalise(text, name)
    number, counted = 1, 0
    for row in _ROW.finditer(text):
        number += text.count("\n", counted, row.start())
        counted = row.end()
        yield row[0], Location(name, number)


def statements_of(rows: Iterable[tuple[str, Location]], call: Call | None = None) -> Iterator[Line]:
    """A comment on a row of its own comes as a statement with no text."""
    open_comment: Location | None = None
    begun = Line("", "", Location(""))
    """A statement that a comment over several rows has interrupted."""
    for row, location in rows:
        if len(row) > MAX_STATEMENT_LENGTH:
            raise SpuError(f"the line is longer than the limit of {MAX_STATEMENT_LENGTH >> 20} MiB", location)
        if open_comment is None and not _NEEDS_CARE.search(row):
            text, _, comment = row.partition("#")
            yield Line(text.strip(), comment.strip(), location, call)
            continue
        texts, comment, open_comment = _split_row(row, location, open_comment)
        lines = [Line(text, "", location, call) for text in texts]
        if begun.text:
            lines[0] = begun._replace(text=f"{begun.text} {texts[0]}".strip())
        begun = lines.pop() if open_comment else begun._replace(text="")
        lines = [line for line in lines if line.text] or [Line("", "", location, call)]
        yield from lines[:-1]
        yield lines[-1]._replace(comment=comment)
    if open_comment:
        raise SpuError("this /* comment never ends", open_comment)


def _split_row(
    row: str, location: Location, open_comment: Location | None
) -> tuple[list[str], str, Location | None]:
    statements: list[list[str]] = [[]]
    comments = []
    at = 0
    while at < len(row):
        if open_comment:
            end = row.find("*/", at)
            comments.append(row[at:] if end < 0 else row[at:end])
            if end < 0:
                break
            at, open_comment = end + 2, None
            continue
        match = _PIECE.match(row, at)
        assert match
        piece, at = match[0], match.end()
        if piece in ("#", "//"):
            comments.append(row[at:])
            break
        if piece == '"':
            raise SpuError("this string never ends", location)
        if piece == "/*":
            open_comment = location
            statements[-1].append(" ")
        elif piece == ";":
            statements.append([])
        elif piece == "' ":
            statements[-1].append("' '")  # so that stripping the statement does not take the space
        else:
            statements[-1].append(piece)
    texts = ["".join(pieces).strip() for pieces in statements]
    return texts, " ".join(comment.strip() for comment in comments).strip(), open_comment


def split_operands(text: str) -> list[str]:
    """Splits at the commas that are outside strings and character constants."""
    if '"' not in text and "'" not in text:
        return [part.strip() for part in text.split(",")] if text else []
    commas = [match.start() for match in _COMMA_OR_QUOTED.finditer(text) if match[0] == ","]
    return [text[start + 1 : end].strip() for start, end in zip([-1, *commas], [*commas, None], strict=True)]


_STRING = re.compile(rf"\s*({STRING})")
_ESCAPE = re.compile(rb"\\(?:([0-9]{1,3})|[xX]([0-9a-fA-F]+)|(.))", re.DOTALL)
_NAMED_ESCAPES = {b"b": b"\b", b"f": b"\f", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}


def unescape(text: str) -> bytes:
    def replace(match: re.Match[bytes]) -> bytes:
        octal, hexadecimal, letter = match.groups()
        if octal:
            return bytes([sum(int(chr(digit)) << 3 * n for n, digit in enumerate(reversed(octal))) & 0xFF])
        return bytes([int(hexadecimal[-2:], 16)]) if hexadecimal else _NAMED_ESCAPES.get(letter, letter)

    try:
        return _ESCAPE.sub(replace, text.encode("utf-8", "surrogateescape"))
    except UnicodeEncodeError:
        raise SpuError("the string is not valid Unicode") from None


def string_bytes(text: str) -> bytes:
    """The bytes of one string in double quotes, or of several in a row."""
    parts: list[bytes] = []
    at = 0
    while at < len(text) or not parts:
        match = _STRING.match(text, at)
        if not match:
            raise SpuError(f"expected a string in double quotes, not '{shorten(text[at:])}'")
        parts.append(unescape(match[1][1:-1]))
        at = match.end()
    return b"".join(parts)


def unquote(text: str) -> str:
    return string_bytes(text).decode("utf-8", "surrogateescape") if text.startswith('"') else text
