"""The errors that a user can cause. Any other exception is a fault of ours."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import NamedTuple


class Location(NamedTuple):
    """A place in a user's file. Line 0 stands for the file as a whole."""

    file: str
    line: int = 0

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file


class SpuError(Exception):
    """Bad input, or a program that went wrong. Prints as `file:line: error: cause`."""

    def __init__(self, cause: str, location: Location | None = None, notes: tuple[str, ...] = ()) -> None:
        super().__init__(cause, location, notes)
        self.cause = cause
        self.location = location
        self.notes = notes

    def __str__(self) -> str:
        place = f"{self.location}: " if self.location else ""
        return "\n".join([f"{place}error: {self.cause}", *self.notes])


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """The end of a message that suggests the nearest known name, or nothing if none is near."""
    nearest = difflib.get_close_matches(name[:100], sorted(known), n=1)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


def shorten(text: str, length: int = 60) -> str:
    """Users' text made fit for a message: short, and without control characters."""
    shown = "".join(c if c.isprintable() else " " if c == "\t" else ascii(c)[1:-1] for c in text[:length])
    return shown + "..." if len(text) > length else shown


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def reader_has_gone(error: BaseException | None) -> bool:
    """As after `| head`. Typer and the simulator each raise an error of their own over that one."""
    while error is not None and not isinstance(error, BrokenPipeError):
        error = error.__context__
    return error is not None
