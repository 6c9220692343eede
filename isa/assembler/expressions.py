"""GNU as's expressions. What can be computed at once is; the rest becomes a tree for the linker."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator

from spulab.isa.assembler.source import CHARACTER, MAX_NESTING, STRING, unescape, unquote
from spulab.isa.linking.objects import Binding, Offset, Operation, Section, Symbol, Value
from spulab.support.errors import SpuError, shorten

Lookup = Callable[[str], Value]
"""Gives the value of a symbol, of `.`, or of a numeric label such as `1f`."""

NUMERIC_LABEL = re.compile(r"([0-9]{1,9})([bf])")
TOKEN = re.compile(rf"[\w.$]+|{CHARACTER}|{STRING}|@\w+|%(?i:hi|lo|pic)(?=\()|<<|>>|[<>=!]=|<>|&&|\|\||\S")
_NUMBER = re.compile(r"(?:0x([0-9a-f_]+)|0b([01]+)|(0[0-7]*)|([1-9][0-9]*))(?:u?l{0,2}|l{1,2}u)", re.I | re.A)
_MAX_DIGITS = 140
_WORD_MASK = (1 << 64) - 1


def _signed(value: int) -> int:
    return ((value + (1 << 63)) & _WORD_MASK) - (1 << 63)


def _divide(left: int, right: int) -> int:
    if right == 0:
        raise SpuError("division by zero")
    quotient = abs(left) // abs(right)
    return quotient if (left < 0) == (right < 0) else -quotient


def _on_64_bits(function: Callable[[int, int], int]) -> Callable[[int, int], int]:
    return lambda left, right: _signed(function(_signed(left), _signed(right)))


def _comparison(holds: Callable[[int, int], bool]) -> Callable[[int, int], int]:
    return lambda left, right: -int(holds(left, right))


# From the loosest to the tightest. Unlike in C, `|` and `&` bind tighter than `+`, and true is -1.
_COMPARISONS = {
    **{"==": operator.eq, "!=": operator.ne, "<>": operator.ne},
    **{"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
}
_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda a, b: int(bool(a or b))},
    {"&&": lambda a, b: int(bool(a and b))},
    {name: _comparison(holds) for name, holds in _COMPARISONS.items()},
    {"+": operator.add, "-": operator.sub},
    {"|": operator.or_, "&": operator.and_, "^": operator.xor, "!": lambda a, b: a | ~b},
    {
        "*": operator.mul,
        "/": _divide,
        "%": lambda a, b: a - b * _divide(a, b),
        "<<": lambda a, b: a << b if 0 <= b < 64 else 0,
        ">>": lambda a, b: (a & _WORD_MASK) >> b if 0 <= b < 64 else 0,
    },
)
_RANKS = {name: rank for rank, level in enumerate(_LEVELS) for name in level}
_OPERATORS = {name: _on_64_bits(function) for level in _LEVELS for name, function in level.items()}
_CLOSERS = {"(": ")", "[": "]"}


def evaluate(text: str, lookup: Lookup) -> Value:
    parser = _Parser(text, lookup)
    value = parser.with_suffix(0)
    if parser.token:
        raise SpuError(f"unexpected '{shorten(parser.token)}' in '{shorten(text)}'")
    return value


def combine(name: str, left: Value, right: Value) -> Value:
    if isinstance(left, int) and isinstance(right, int):
        return _OPERATORS[name](left, right)
    if name == "+" and isinstance(left, int):
        left, right = right, left
    if name in "+-" and isinstance(left, Offset) and isinstance(right, int):
        return Offset(left.base, _OPERATORS[name](left.addend, right))
    if (name == "-" or name in _COMPARISONS) and isinstance(left, Offset) and isinstance(right, Offset):
        (left_base, left_offset), (right_base, right_offset) = anchor(left), anchor(right)
        if left_base is right_base:
            return _OPERATORS[name](left_offset, right_offset)
    return Operation(_OPERATORS[name], left, right)


def anchor(value: Offset) -> tuple[Section | Symbol, int]:
    """The section, or failing that the symbol, that a value is a known distance from."""
    base = value.base
    if isinstance(base, Symbol) and isinstance(base.value, Offset):
        return base.value.base, base.value.addend + value.addend
    return base, value.addend


def settle(value: Value, depth: int = 0) -> Value:
    """Takes in what was defined since, as for `size = end - start` ahead of `end:`."""
    if isinstance(value, int) or depth > 8:
        return value
    if isinstance(value, Operation):
        return combine(operator_of(value), settle(value.left, depth + 1), settle(value.right, depth + 1))
    base = value.base
    if isinstance(base, Section) or base.value is None or base.is_label or base.binding is Binding.WEAK:
        return value
    return combine("+", settle(base.value, depth + 1), value.addend)


def operator_of(operation: Operation) -> str:
    return next(name for name, function in _OPERATORS.items() if function is operation.apply)


def offsets_in(value: Value) -> Iterator[Offset]:
    """The places that a value is computed from."""
    if isinstance(value, Offset):
        yield value
    elif isinstance(value, Operation):
        yield from offsets_in(value.left)
        yield from offsets_in(value.right)


def half(value: Value, which: str) -> Value:
    """`@h` or `@l`."""
    return combine("&", combine(">>", value, 16) if which == "h" else value, 0xFFFF)


class _Parser:
    def __init__(self, text: str, lookup: Lookup) -> None:
        self.text = text
        self.lookup = lookup
        self.tokens = iter(TOKEN.findall(text))
        self.token: str = next(self.tokens, "")

    def take(self) -> str:
        token, self.token = self.token, next(self.tokens, "")
        return token

    def with_suffix(self, depth: int) -> Value:
        value = self.binary(0, depth)
        if self.token.lower() in ("@h", "@l"):
            return half(value, self.take()[1].lower())
        if self.token.lower() == "@ppu":
            raise SpuError("'@ppu' is an address in a PPE program, and there is none here")
        return value

    def binary(self, lowest: int, depth: int) -> Value:
        value = self.operand(depth)
        while (rank := _RANKS.get(self.token, -1)) >= lowest:
            value = combine(self.take(), value, self.binary(rank + 1, depth + 1))
        return value

    def operand(self, depth: int) -> Value:
        if depth > MAX_NESTING:
            raise SpuError(f"the expression is nested deeper than the limit of {MAX_NESTING}")
        token = self.take()
        if not token:
            raise SpuError(f"'{shorten(self.text)}' is incomplete" if self.text else "an operand is missing")
        first = token[0]
        if "0" <= first <= "9":
            return self.lookup(token) if NUMERIC_LABEL.fullmatch(token) else _number(token)
        if first.isalpha() or first in "_.$":
            return self.lookup(token)
        if token in _CLOSERS:
            value = self.with_suffix(depth + 1)
            if self.take() != _CLOSERS[token]:
                raise SpuError(f"a '{_CLOSERS[token]}' is missing in '{shorten(self.text)}'")
            return value
        if token in ("-", "+", "~", "!"):
            return _unary(token, self.operand(depth + 1))
        if first == "%" and len(token) > 1:
            value = self.operand(depth + 1)
            return value if token.lower() == "%pic" else half(value, token[1].lower())
        if first == "'" and len(token) > 1:
            return unescape(token[1:])[0]
        if first == '"' and len(token) > 2 and token[1] not in "0123456789":
            return self.lookup(unquote(token))
        raise SpuError(f"unexpected '{shorten(token)}' in '{shorten(self.text)}'")


def _unary(name: str, value: Value) -> Value:
    if name == "!":
        return combine("&", combine("==", value, 0), 1)
    if name == "+":
        return value
    # A literal keeps all its bits, for `.octa`.
    if isinstance(value, int):
        return -value if name == "-" else ~value
    return combine("-", 0 if name == "-" else -1, value)


def _number(token: str) -> int:
    match = _NUMBER.fullmatch(token) if len(token) < _MAX_DIGITS else None
    if not match or not match[match.lastindex or 0].strip("_"):
        raise SpuError(f"'{shorten(token)}' is not an integer")
    hexadecimal, binary, octal, decimal = match.groups()
    if hexadecimal:
        # Underscores part the 32-bit words of a long constant.
        words = hexadecimal.split("_")
        return int("".join([words[0], *(word.zfill(8) for word in words[1:])]), 16)
    return int(binary, 2) if binary else int(octal, 8) if octal else int(decimal)
