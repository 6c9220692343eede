"""The expression of an `#if`, computed as C does: in 64 bits, signed unless an operand is unsigned."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from spulab.isa.assembler.source import MAX_NESTING, unescape
from spulab.isa.preprocessor.tokens import NAME
from spulab.support.errors import SpuError, shorten

_BITS = 64
_LEVELS = (",", "?", "||", "&&", "|", "^", "&", "== !=", "< > <= >=", "<< >>", "+ -", "* / %")
_RANKS = {name: rank for rank, names in enumerate(_LEVELS) for name in names.split()}
_COMPARISONS = {
    **{"==": operator.eq, "!=": operator.ne},
    **{"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
}
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    **{"|": operator.or_, "^": operator.xor, "&": operator.and_},
    **{"+": operator.add, "-": operator.sub, "*": operator.mul},
}
_INTEGER = re.compile(r"(0x[0-9a-f]{1,99}|0b[01]{1,99}|[0-9]{1,99})(u?l{0,2}|l{1,2}u)", re.IGNORECASE)


class _Number(NamedTuple):
    value: int
    unsigned: bool = False


def _fitted(value: int, unsigned: bool) -> _Number:
    least = 0 if unsigned else -(1 << _BITS - 1)
    return _Number((value - least) % (1 << _BITS) + least, unsigned)


def holds(words: Sequence[str]) -> bool:
    """`words` are the tokens after expansion. A name that is left counts as 0."""
    parser = _Parser(words)
    result = parser.expression(0, 0, counts=True)
    if parser.ahead:
        raise parser.unexpected(parser.ahead[-1])
    return bool(result.value)


class _Parser:
    def __init__(self, words: Sequence[str]) -> None:
        self.ahead = list(reversed(words))

    def unexpected(self, word: str) -> SpuError:
        cause = f"'{shorten(word)}' is out of place" if word else "it is incomplete"
        return SpuError(f"could not evaluate the condition: {cause}")

    def _take(self, expected: str | None = None) -> str:
        word = self.ahead.pop() if self.ahead else ""
        if not word or expected not in (None, word):
            raise self.unexpected(word)
        return word

    def expression(self, lowest: int, depth: int, *, counts: bool) -> _Number:
        """Where it `counts` for nothing, as after `0 &&`, it may divide by zero."""
        left = self._operand(depth, counts)
        while self.ahead and (rank := _RANKS.get(self.ahead[-1], -1)) >= lowest:
            name, is_true = self._take(), bool(left.value)
            if name == "?":
                chosen = self.expression(0, depth + 1, counts=counts and is_true)
                self._take(":")
                other = self.expression(rank, depth + 1, counts=counts and not is_true)
                left = _fitted((chosen if is_true else other).value, chosen.unsigned or other.unsigned)
                continue
            is_decided = name == ("||" if is_true else "&&")
            right = self.expression(rank + 1, depth + 1, counts=counts and not is_decided)
            if name in ("&&", "||"):
                left = _Number(int(is_true if is_decided else bool(right.value)))
            else:
                left = _binary(name, left, right, counts)
        return left

    def _operand(self, depth: int, counts: bool) -> _Number:
        if depth > MAX_NESTING:
            raise SpuError(f"the condition is nested deeper than the limit of {MAX_NESTING}")
        word = self._take()
        if word == "(":
            inner = self.expression(0, depth + 1, counts=counts)
            self._take(")")
            return inner
        if word in ("+", "-", "~", "!"):
            value, unsigned = self._operand(depth + 1, counts)
            if word == "!":
                return _Number(int(not value))
            return _fitted({"+": value, "-": -value, "~": ~value}[word], unsigned)
        if NAME.fullmatch(word):
            return _Number(0)
        if character := re.fullmatch(r"(L?)'(.+)'", word):
            data = unescape(character[2].replace("\\a", "\a").replace("\\e", "\x1b"))
            # `char` is unsigned on the SPU; several characters, or a wide one, make an `int`.
            is_char = len(data) == 1 and not character[1]
            return _Number(int.from_bytes(data[-4:], signed=len(data) >= 4), is_char)
        integer = _INTEGER.fullmatch(word)
        if not integer or re.fullmatch(r"0[0-7]*[89].*", integer[1]):
            raise self.unexpected(word)
        digits = integer[1]
        value = int(digits, 8 if digits[0] == "0" and digits.isdigit() else 0)
        return _fitted(value, "u" in integer[2].lower() or value >> _BITS - 1 == 1)


def _binary(name: str, left: _Number, right: _Number, counts: bool) -> _Number:
    if name == ",":
        return right
    if name in ("<<", ">>"):
        distance = right.value if name == "<<" else -right.value
        shifted = left.value << min(distance, _BITS) if distance > 0 else left.value >> min(-distance, _BITS)
        return _fitted(shifted, left.unsigned)
    unsigned = left.unsigned or right.unsigned
    x, y = _fitted(left.value, unsigned).value, _fitted(right.value, unsigned).value
    if name in _COMPARISONS:
        return _Number(int(_COMPARISONS[name](x, y)))
    if name in _ARITHMETIC:
        return _fitted(_ARITHMETIC[name](x, y), unsigned)
    if not y:
        if counts:
            raise SpuError("could not evaluate the condition: it divides by zero")
        return _Number(0, unsigned)
    quotient = abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)
    return _fitted(quotient if name == "/" else x - quotient * y, unsigned)
