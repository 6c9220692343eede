"""`{spu}` in an option's value."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Sequence

from spulab.support.errors import SpuError, shorten

NUMBER = "{spu}"
_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
}
_SUM = re.compile(
    r"(?P<symbol>[A-Za-z_.$][\w.$]*(?=[-+]))?(?P<sum>(?:0x[0-9a-fA-F]+|[-+*/%()\d\s]|\{spu\}){1,200})"
)


def for_spu(texts: Sequence[str] | None, spu: int) -> list[str]:
    return [_replaced(text, spu) for text in texts or ()]


def spans_for_spu(texts: Sequence[str] | None, spu: int) -> list[str]:
    """For ADDRESS:SIZE=FILE."""
    parts = (text.partition("=") for text in texts or ())
    return [_replaced(span, spu) + equals + file.replace(NUMBER, str(spu)) for span, equals, file in parts]


def _replaced(text: str, spu: int) -> str:
    """In the name of a file, or in text, nothing is computed."""
    numbers, *rest = re.split(r"(?=file:|text:|hex:)", text, maxsplit=1)
    computed = (_computed(part, spu) if NUMBER in part else part for part in re.split("([,=:])", numbers))
    return "".join([*computed, *rest]).replace(NUMBER, str(spu))


def _computed(text: str, spu: int) -> str:
    found = _SUM.fullmatch(text)
    if not found:
        return text
    try:
        value = _value(ast.parse(found["sum"].replace(NUMBER, str(spu)).strip(), mode="eval").body)
    except (SyntaxError, ValueError, ZeroDivisionError):
        raise SpuError(
            f"cannot compute '{shorten(text)}': it takes whole numbers, + - * / % and brackets"
        ) from None
    return f"{found['symbol']}{value:+}" if found["symbol"] else str(value)


def _value(node: ast.expr) -> int:
    match node:
        case ast.Constant(value=int() as number):
            return number
        case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign):
            return _value(node.operand) * (-1 if isinstance(sign, ast.USub) else 1)
        case ast.BinOp() if type(node.op) in _OPERATORS:
            return _OPERATORS[type(node.op)](_value(node.left), _value(node.right))
    raise ValueError
