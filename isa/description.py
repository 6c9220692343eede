"""An instruction's definition, for people to read."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable

from spulab.isa.definition import Definition


def bit_pattern(definition: Definition) -> str:
    """The word from left to right, such as `00011000000 rb:7 ra:7 rt:7`. A dash is a reserved bit."""
    fields = {
        field.shift + field.width - 1: (operand.name, field.width)
        for operand in definition.operands
        for field in operand.fields
    }
    pattern, bit = "", 31
    while bit >= 0:
        if bit in fields:
            name, width = fields[bit]
            pattern, bit = f"{pattern} {name}:{width} ", bit - width
        else:
            pattern += str(definition.opcode >> bit & 1) if definition.opcode_mask >> bit & 1 else "-"
            bit -= 1
    return " ".join(pattern.split())


def meaning_as_python(definition: Definition) -> str | None:
    """The source of the meaning, and of the helpers that it calls. None where that would tell nothing."""
    if definition.opaque or definition.body is None or not definition.meaning.roots:
        return None
    functions: list[Callable[..., object]] = [definition.body]
    for function in functions:
        for name in function.__code__.co_names:
            helper = function.__globals__.get(name)
            is_helper = inspect.isfunction(helper) and (
                ".instructions." in helper.__module__ or helper.__globals__ is definition.body.__globals__
            )
            if helper is not None and is_helper and helper not in functions:
                functions.append(helper)
    return "\n\n".join(map(_bare_source, functions))


def _bare_source(function: Callable[..., object]) -> str:
    tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(tree, ast.FunctionDef)
    tree.decorator_list = []
    tree.body = tree.body[1:] if ast.get_docstring(tree) else tree.body
    return ast.unparse(tree)
