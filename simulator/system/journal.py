"""A log of what a run asked of the world, so that the run can be repeated without doing any of it again."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from spulab.support.errors import SpuError

_Answer = TypeVar("_Answer")


class Diverged(SpuError):
    """A repeated run asks for something other than the first one did."""


class _Entry(NamedTuple):
    request: object
    answer: Any
    failure: OSError | None


class Journal:
    """It records until it is first rewound, and from then on answers from its record."""

    def __init__(self) -> None:
        self._entries: list[_Entry] = []
        self._next: int | None = None
        self._goes_on = False

    @property
    def is_replaying(self) -> bool:
        if self._goes_on and self._next == len(self):
            self._next = None
        return self._next is not None

    @property
    def position(self) -> int:
        return len(self) if self._next is None else self._next

    def __len__(self) -> int:
        return len(self._entries)

    def rewind(self) -> None:
        self._next, self._goes_on = 0, False

    def seek(self, position: int) -> None:
        """Answers from its record from here on, and records again once that is used up."""
        self._next, self._goes_on = position, True

    def is_next(self, request: object) -> bool:
        return (
            self._next is not None and self._next < len(self) and self._entries[self._next].request == request
        )

    def replace_since(self, length: int, request: object, answer: object) -> None:
        """Puts one entry in place of those that were recorded since the log had this length."""
        self._entries[length:] = [_Entry(request, answer, None)]

    def replay(self, request: object) -> Any:
        if self._next is None or not self.is_next(request):
            raise Diverged("the program's output differs from that of its first run")
        _, answer, failure = self._entries[self._next]
        self._next += 1
        if failure:
            raise failure
        return answer

    def once(self, request: object, action: Callable[[], _Answer]) -> _Answer:
        answer: _Answer
        if self.is_replaying:
            answer = self.replay(request)
            return answer
        try:
            answer = action()
        except OSError as failure:
            self._entries.append(_Entry(request, None, failure))
            raise
        self._entries.append(_Entry(request, answer, None))
        return answer
